package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/group"
)

// Groups lists every group that any replica runs, trouble first and then by name.
func (o *Ops) Groups(ctx context.Context) api.Groups {
	list := o.groups.get(ctx, func(ctx context.Context) api.Groups {
		reports, letters, partial := o.gatherGroups(ctx, "")
		list := api.Groups{View: view(partial), Groups: make([]api.Group, 0, len(reports))}
		for _, name := range slices.Sorted(maps.Keys(reports)) {
			list.Groups = append(list.Groups, merge(reports[name], letters))
		}
		slices.SortStableFunc(list.Groups, func(a, b api.Group) int { return cmp.Compare(urgency(a), urgency(b)) })
		return list
	})
	list.View = view(list.Partial)
	return list
}

// Group describes one group in full.
func (o *Ops) Group(ctx context.Context, name string) (api.GroupDetail, error) {
	reports, letters, partial := o.gatherGroups(ctx, name)
	if len(reports[name]) == 0 {
		return api.GroupDetail{}, missing("group", name, partial)
	}
	d := api.GroupDetail{View: view(partial), Group: merge(reports[name], letters)}
	for _, r := range reports[name] {
		d.Replicas = append(d.Replicas, api.GroupReplica{Replica: r.from, State: r.value.State, Reason: r.value.Reason, InFlight: r.value.InFlight})
	}
	d.History = append(history(o.opts.Fleet.Controls(name).History()), o.journal.read(bookOf(name))...)
	slices.SortStableFunc(d.History, func(a, b api.Action) int { return b.At.Compare(a.At) })
	return d, nil
}

// Pause holds a group on every replica until Resume.
func (o *Ops) Pause(ctx context.Context, name string, by Actor) (api.GroupDetail, error) {
	return o.control(ctx, name, fleet.ActionPause, (*fleet.Controls).Pause, by, func(g api.Group) bool { return g.Paused })
}

// Resume ends a group's pause and its throttles.
func (o *Ops) Resume(ctx context.Context, name string, by Actor) (api.GroupDetail, error) {
	return o.control(ctx, name, fleet.ActionResume, (*fleet.Controls).Resume, by, func(g api.Group) bool {
		return !g.Paused && g.State != string(group.Throttled)
	})
}

func (o *Ops) control(ctx context.Context, name, what string, act func(*fleet.Controls, context.Context, fleet.Action) error,
	by Actor, obeys func(api.Group) bool,
) (api.GroupDetail, error) {
	before, err := o.Group(ctx, name)
	if err != nil {
		return api.GroupDetail{}, err
	}
	if err := act(o.opts.Fleet.Controls(name), ctx, fleet.Action{Who: by.Who, Reason: by.Reason, Before: before.State}); err != nil {
		return api.GroupDetail{}, err
	}
	settle(ctx, func() bool {
		answers, _ := o.askGroups.gatherOthers(ctx, name)
		return !slices.ContainsFunc(answers, func(a answer[[]api.Group]) bool { return len(a.value) > 0 && !obeys(a.value[0]) })
	})
	o.acted(what, "group "+name, by)
	return o.Group(ctx, name)
}

// gatherGroups returns each replica's report of one group, or with an empty name of all, and the counts of dead letters.
func (o *Ops) gatherGroups(ctx context.Context, name string) (reports map[string][]report, letters map[string]uint64, partial string) {
	var counting sync.WaitGroup
	counting.Go(func() { letters = o.letterCounts.get(ctx, o.countLetters) })
	answers, partial := o.askGroups.gather(ctx, name)
	counting.Wait()

	reports = map[string][]report{}
	for _, a := range answers {
		for _, g := range a.value {
			reports[g.Name] = append(reports[g.Name], report{a.from, g})
		}
	}
	return reports, letters, partial
}

// ownNamed returns this replica's group of that name, if it has one, or with an empty name all of them.
func (o *Ops) ownNamed(name string) []*group.Group {
	groups := o.opts.Groups()
	if name == "" {
		return groups
	}
	i, found := slices.BinarySearchFunc(groups, name, func(g *group.Group, name string) int { return strings.Compare(g.Config().Name, name) })
	if !found {
		return nil
	}
	return groups[i : i+1]
}

func (o *Ops) ownGroups(_ context.Context, name string) (reports []api.Group) {
	for _, g := range o.ownNamed(name) {
		reports = append(reports, o.describe(g))
	}
	return reports
}

func (o *Ops) describe(g *group.Group) api.Group {
	base := o.sampler.baseline(g) // before the status, so that no count is ahead of it
	st, now := g.Status(), time.Now()
	c := st.Counts
	d := api.Group{
		Name: st.Name, Stream: st.Stream, State: string(st.State), Reason: st.Reason, Since: st.Since.UTC(), Breaker: st.Breaker,
		Backlog: st.Backlog, AckPending: st.AckPending, InFlight: st.InFlight, HeldKeys: st.HeldKeys,
		Totals: api.Totals{Ack: c.Ack, Retry: c.Retry, Deferred: c.Deferred, DeadLetter: c.DeadLetter, Discard: c.Discard, Failures: c.Failures},
	}
	if !st.Oldest.IsZero() {
		d.OldestAgeSeconds = max(0, now.Sub(st.Oldest).Seconds())
	}
	if b := g.Config().Breaker; b != nil {
		d.Keyed = b.KeyBy.IsSet()
	}
	d.Active = st.Active
	hold, _ := o.opts.Fleet.Controls(st.Name).Check("", now, nil)
	if d.Paused = hold.Paused; d.Paused && st.State == group.Paused {
		d.Since = hold.Since.UTC() // which may be before this process started
	}

	span := max(now.Sub(base.at).Seconds(), 1)
	acks, failures := float64(c.Ack-base.Ack), float64(c.Failures-base.Failures)
	d.Throughput, d.Failures = acks/span, failures/span
	d.RateLimitWaitSeconds = (c.RateLimitWait - base.RateLimitWait).Seconds() / max(acks+failures, 1)
	return d
}

// history turns the fleet's record of actions round, to be newest first.
func history(actions []fleet.Action) []api.Action {
	out := make([]api.Action, 0, len(actions))
	for _, a := range slices.Backward(actions) {
		out = append(out, api.Action{At: a.At.UTC(), Who: a.Who, What: a.What, Reason: a.Reason, Before: a.Before})
	}
	return out
}
