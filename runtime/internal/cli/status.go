package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
)

const clearScreen = "\x1b[H\x1b[2J"

// A snapshot is one look at all groups, or at one.
type snapshot struct {
	answer any
	view   api.View
	groups []api.Group
	draw   func(*sheet)
}

func (r *remote) statusCommand() *cobra.Command {
	var watch, check bool
	var interval time.Duration
	cmd := r.command("status [GROUP]", "Say what each group is doing, or why it isn't", func(args []string) error {
		if watch && check {
			return misuse(r.cmd, "--check looks once, so it does not go with --watch")
		}
		if watch {
			return r.watch(args, interval)
		}
		now, err := r.look(args)
		if err == nil {
			err = r.print(now.answer, now.draw)
		}
		if err == nil && check {
			err = now.check()
		}
		return err
	})
	cmd.Long = "Say what each group is doing on the whole fleet, or why it isn't. Trouble comes first.\n" +
		"With a group's name, also show its state on each replica, and what operators have done to it."
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep looking until interrupted")
	cmd.Flags().DurationVar(&interval, "interval", 2*time.Second, "the time between looks, with --watch")
	cmd.Flags().BoolVar(&check, "check", false, "exit 7 if a group is in trouble or the view is partial")
	return r.completeArgs(cmd, r.groupNames)
}

func (r *remote) look(args []string) (snapshot, error) {
	if len(args) == 0 {
		list, err := get[api.Groups](r, "/groups", nil)
		return snapshot{list, list.View, list.Groups, func(s *sheet) { s.groups(list) }}, err
	}
	g, err := get[api.GroupDetail](r, path("groups", args[0]), nil)
	return snapshot{g, g.View, []api.Group{g.Group}, func(s *sheet) { s.group(g) }}, err
}

func (s snapshot) check() error {
	for _, g := range s.groups {
		if g.Trouble {
			return fail(exitTrouble, "group %s is in trouble: %s", g.Name, g.Reason)
		}
	}
	if s.view.Partial != "" {
		return fail(exitTrouble, "the view is partial: %s", s.view.Partial)
	}
	return nil
}

// watch looks again and again. Once it has had an answer, it outlasts the replica's absence, and says so.
func (r *remote) watch(args []string, interval time.Duration) error {
	if interval < 100*time.Millisecond {
		return misuse(r.cmd, "--interval is at least 100ms")
	}
	out := r.cmd.OutOrStdout()
	redraw := !r.json && terminalWidth(out) > 0
	for seen := (time.Time{}); ; {
		now, err := r.look(args)
		if r.cmd.Context().Err() != nil {
			return nil
		}
		if err != nil && (seen.IsZero() || codeOf(err) != exitUnavailable) {
			return err
		}
		if redraw {
			fmt.Fprint(out, clearScreen)
		}
		if err != nil {
			r.note("Lost contact %s ago; still trying: %v", span(time.Since(seen)), err)
		} else if err := r.print(now.answer, func(s *sheet) {
			s.line("%s  %s", stamp(now.view.Now), r.base)
			now.draw(s)
			s.line("")
		}); err != nil {
			return err
		} else {
			seen = time.Now()
		}
		if !r.sleep(interval) {
			return nil
		}
	}
}

func (s *sheet) groups(list api.Groups) {
	if len(list.Groups) == 0 {
		s.line("No groups.")
	} else {
		s.table([]string{"group", "state", "for", "backlog", "oldest", "in flight", "ok/s", "fail/s", "dead", "reason"},
			rowsOf(list.Groups, func(g api.Group) []string {
				return []string{
					g.Name, g.State, span(list.Now.Sub(g.Since)), number(g.Backlog), cmp.Or(oldest(g), blank), number(g.InFlight),
					perSecond(g.Throughput), perSecond(g.Failures), deadLetters(g), g.Reason,
				}
			}))
	}
	s.partial(list.View)
}

func (s *sheet) group(g api.GroupDetail) {
	var held, wait string
	if g.HeldKeys > 0 {
		held = number(g.HeldKeys) + "; see weir held list --group " + g.Name
	}
	if g.RateLimitWaitSeconds > 0 {
		wait = seconds(g.RateLimitWaitSeconds).Round(time.Millisecond).String() + " a message"
	}
	s.fields(
		"Group", g.Name, "Stream", g.Stream, "State", g.State, "Reason", g.Reason, "Since", stampAndAge(g.Since, g.Now),
		"Circuit breaker", g.Breaker, "Active replica", g.Active,
		"Backlog", number(g.Backlog)+" ("+number(g.AckPending)+" delivered at least once)", "Oldest message", oldest(g.Group),
		"In flight", number(g.InFlight), "Each second", perSecond(g.Throughput)+" handled, "+perSecond(g.Failures)+" failed",
		"Rate-limit wait", wait, "Held keys", held, "Dead letters", deadLetters(g.Group),
	)
	s.section("On each replica", []string{"replica", "state", "in flight", "reason"}, rowsOf(g.Replicas, func(r api.GroupReplica) []string {
		return []string{r.Replica, r.State, number(r.InFlight), r.Reason}
	}))
	s.history(g.History)
	s.partial(g.View)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func oldest(g api.Group) string {
	if g.OldestAgeSeconds == 0 {
		return ""
	}
	return span(seconds(g.OldestAgeSeconds))
}

func perSecond(rate float64) string {
	if rate >= 100 {
		return number(int(rate))
	}
	return humanize.FtoaWithDigits(rate, 1)
}

func deadLetters(g api.Group) string {
	if g.DeadLetters == nil {
		return "?"
	}
	return number(*g.DeadLetters)
}

// controlCommand is pause or resume.
func (r *remote) controlCommand(action, short, result string) *cobra.Command {
	var req api.Request
	cmd := r.command(action+" GROUP", short, func(args []string) error {
		g, err := post[api.GroupDetail](r, path("groups", args[0], action), req)
		if err != nil {
			return err
		}
		return r.print(g, func(s *sheet) {
			s.line("Group %s %s.", g.Name, result)
			if g.Trouble && g.State != "paused" {
				s.line("Its state is %s: %s", g.State, g.Reason)
			}
			if g.Paused && g.InFlight > 0 {
				s.line("Still in handlers: %s.", plural(g.InFlight, "message"))
			}
			s.partial(g.View)
		})
	})
	reasonFlag(cmd, &req)
	return r.completeArgs(cmd, r.groupNames)
}
