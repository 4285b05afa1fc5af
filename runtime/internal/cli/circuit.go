package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
)

func (r *remote) circuitCommand() *cobra.Command {
	cmd := parent("circuit", "Look at circuits; probe, hold open or close one",
		r.circuitList(), r.circuitShow(),
		r.circuitAction("probe", "End a circuit's pause now, so that the next message tries the dependency", nil),
		r.circuitAction("open", "Hold a circuit open until it is probed or closed", nil),
		r.circuitClose(),
	)
	cmd.Long = cmd.Short + ".\nA circuit's KEY is its breaker's name, then a colon and the message key if the breaker has key_by."
	return cmd
}

func (r *remote) circuitList() *cobra.Command {
	var state, search string
	var limit int
	cmd := r.command("list", "List circuits, open ones first", func([]string) error {
		list, err := collect(r, "/circuits", url.Values{"state": {state}, "search": {search}}, limit, api.MaxLimit,
			func(p *api.Circuits) (*[]api.Circuit, *string) { return &p.Circuits, &p.Next })
		if err != nil {
			return err
		}
		return r.print(list, func(s *sheet) { s.circuits(list) })
	})
	cmd.Flags().StringVar(&state, "state", "", "only those in this `state`: open, half_open or closed")
	cmd.Flags().StringVar(&search, "search", "", "only those whose key holds this `text`")
	cmd.Flags().IntVar(&limit, "limit", api.DefaultLimit, "the most to list")
	r.completeFlag(cmd, "state", func([]string, string) []string { return []string{api.Open, api.HalfOpen, api.Closed} })
	return cmd
}

func (r *remote) circuitShow() *cobra.Command {
	return r.completeArgs(r.command("show KEY", "Show a circuit, with its timeline and what operators have done to it", func(args []string) error {
		c, err := get[api.CircuitDetail](r, path("circuits", args[0]), nil)
		if err != nil {
			return err
		}
		return r.print(c, func(s *sheet) { s.circuit(c) })
	}), r.circuitKeys)
}

// circuitAction posts an action, unless before objects.
func (r *remote) circuitAction(action, short string, before func(key, reason string) error) *cobra.Command {
	var req api.Request
	cmd := r.command(action+" KEY", short, func(args []string) error {
		if before != nil {
			if err := before(args[0], req.Reason); err != nil {
				return err
			}
		}
		c, err := post[api.CircuitDetail](r, path("circuits", args[0], action), req)
		if err != nil {
			return err
		}
		return r.print(c, func(s *sheet) {
			if c.State == api.Closed {
				s.line("Circuit %s is closed.", c.Key)
			} else {
				s.line("Circuit %s is %s. Probe: %s.", c.Key, c.State, probe(c.Circuit, c.Now))
			}
			s.partial(c.View)
		})
	})
	reasonFlag(cmd, &req)
	return r.completeArgs(cmd, r.circuitKeys)
}

func (r *remote) circuitClose() *cobra.Command {
	var yes bool
	cmd := r.circuitAction("close", "Force a circuit closed, without a probe", func(key, reason string) error {
		if strings.TrimSpace(reason) == "" {
			return misuse(r.cmd, "forcing a circuit closed needs a --reason")
		}
		c, err := get[api.CircuitDetail](r, path("circuits", key), nil)
		if err != nil {
			return err
		}
		s := newSheet(r.cmd.ErrOrStderr())
		s.fields("Circuit", c.Key, "State", c.State, "Last failure", lastFailure(c), "Last error", cmp.Or(c.LastError, "none"),
			"Would release", backlog(c))
		s.line("")
		s.paragraph(api.CloseAdvice)
		s.line("")
		if r.cmd.PrintErr(s.text.String()); yes {
			return nil
		}
		return r.confirm("Force it closed?")
	})
	cmd.Long = "Force a circuit closed, without a probe. It needs a --reason, and first shows the last error and the backlog.\n\n" + api.CloseAdvice
	yesFlag(cmd, &yes)
	return cmd
}

func (s *sheet) circuits(list api.Circuits) {
	if len(list.Circuits) == 0 {
		s.line("No circuits.")
	} else {
		s.table([]string{"key", "state", "failures", "last failure", "probe", "last error"}, rowsOf(list.Circuits, func(c api.Circuit) []string {
			last := blank
			if c.LastFailureAt != nil {
				last = span(list.Now.Sub(*c.LastFailureAt)) + " ago"
			}
			return []string{c.Key, c.State, number(c.FailureCount), last, cmp.Or(probe(c, list.Now), blank), cmp.Or(c.LastError, blank)}
		}))
	}
	s.more(len(list.Circuits), number(list.Total), list.Next)
	s.partial(list.View)
}

func (s *sheet) circuit(c api.CircuitDetail) {
	message := c.LastMessage
	if c.LoneMessage {
		message += " (no other has failed, so it may be the cause)"
	}
	s.fields(
		"Circuit", c.Key, "State", c.State, "Since", stampAndAge(c.Since, c.Now), "Scope", c.Scope, "Probe", probe(c.Circuit, c.Now),
		"Failures", number(c.FailureCount), "Last failure", lastFailure(c), "Last error", c.LastError, "Last message", message,
		"Backlog", backlog(c),
	)
	s.section("Probes under way", []string{"replica", "for", "message"}, rowsOf(c.Probe.Running, func(p api.ProbeCall) []string {
		return []string{p.Replica, span(c.Now.Sub(p.Since)), p.Message}
	}))
	s.section("On each replica", []string{"replica", "state", "failures"}, rowsOf(c.Replicas, func(r api.CircuitReplica) []string {
		return []string{r.Replica, r.State, number(r.FailureCount)}
	}))
	timeline := rowsOf(c.Timeline, func(t api.Transition) []string { return []string{stamp(t.At), t.State} })
	slices.Reverse(timeline)
	s.section("Timeline, newest first", []string{"when", "state"}, timeline)
	s.history(c.History)
	s.partial(c.View)
}

func probe(c api.Circuit, now time.Time) string {
	switch p := c.Probe; {
	case p.Status == api.ProbeHeld:
		return "none until an operator asks"
	case p.Status == api.ProbeScheduled && c.NextProbeAt != nil:
		return "in " + span(c.NextProbeAt.Sub(now))
	case p.Status == api.ProbeRunning:
		return fmt.Sprintf("running, %d of %d passed", p.Passed, p.Needed)
	case p.Status == api.ProbeDue:
		return "due, with the next message"
	}
	return ""
}

func lastFailure(c api.CircuitDetail) string {
	if c.LastFailureAt == nil {
		return ""
	}
	return stampAndAge(*c.LastFailureAt, c.Now)
}

func backlog(c api.CircuitDetail) string {
	words := plural(c.Backlog, "message") + " of " + strings.Join(c.Groups, ", ")
	if c.MessageKey != "" {
		return "this key's share of " + words
	}
	return words
}
