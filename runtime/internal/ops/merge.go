package ops

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/group"
)

// A report is a group as one replica sees it.
type report = answer[api.Group]

// byConcern lists the states, with the one that most needs an operator first.
var byConcern = []group.State{
	group.Error, group.Disconnected, group.WaitingForStream, group.Paused, group.CircuitOpen, group.AckWindowFull,
	group.Throttled, group.RateLimited, group.Running, group.Idle, group.Standby,
}

func concern(g api.Group) int { return slices.Index(byConcern, group.State(g.State)) }

// urgency is a group's rank in the list.
func urgency(g api.Group) int {
	if g.Trouble {
		return concern(g)
	}
	return len(byConcern)
}

// merge makes one group of the replicas' reports, of which there is at least one.
func merge(reports []report, letters map[string]uint64) api.Group {
	g := speaker(reports)
	g.InFlight, g.HeldKeys, g.Throughput, g.Failures, g.Totals = 0, 0, 0, 0, api.Totals{}
	var waited float64
	for _, report := range reports {
		r := report.value
		g.InFlight += r.InFlight
		g.HeldKeys += r.HeldKeys
		g.Throughput += r.Throughput
		g.Failures += r.Failures
		waited += r.RateLimitWaitSeconds * (r.Throughput + r.Failures)
		g.Totals = addTotals(g.Totals, r.Totals)
		g.Paused = g.Paused || r.Paused
		// All look at one durable, but an idle or unbound replica's last look is old.
		if g.Active == "" && r.Backlog > g.Backlog {
			g.Backlog, g.AckPending, g.OldestAgeSeconds = r.Backlog, r.AckPending, r.OldestAgeSeconds
		}
	}
	if calls := g.Throughput + g.Failures; calls > 0 {
		g.RateLimitWaitSeconds = waited / calls
	}
	g.Throughput, g.Failures = rounded(g.Throughput), rounded(g.Failures)
	g.RateLimitWaitSeconds, g.OldestAgeSeconds = rounded(g.RateLimitWaitSeconds), rounded(g.OldestAgeSeconds)
	g.Trouble = g.HeldKeys > 0 || !slices.Contains([]group.State{group.Running, group.Idle, group.RateLimited}, group.State(g.State))
	if letters != nil {
		g.DeadLetters = new(letters[g.Name])
	}
	return g
}

// speaker returns the report whose state stands for the group's: the active replica's if it runs on one at a time,
// and otherwise the most worrying. The reason then says where it holds, unless that is everywhere.
func speaker(reports []report) api.Group {
	if i := slices.IndexFunc(reports, func(r report) bool { return r.value.Active == r.from }); i >= 0 {
		return withStandbyError(reports[i].value, reports)
	}
	// While other keys run, open ones don't stop the group: no more so when the calls are on another replica.
	running := slices.ContainsFunc(reports, func(r report) bool { return r.value.State == string(group.Running) })
	candidates := slices.DeleteFunc(slices.Clone(reports), func(r report) bool {
		return running && r.value.Keyed && r.value.State == string(group.CircuitOpen)
	})
	worst := slices.MinFunc(candidates, func(a, b report) int { return cmp.Compare(concern(a.value), concern(b.value)) })
	g, alike := worst.value, 0
	for _, r := range reports {
		if r.value.State == g.State {
			alike++
		}
	}
	switch {
	case len(reports) == 1:
	case alike == 1 || g.State == string(group.Running): // its reason counts one replica's workers
		g.Reason += " (on replica " + worst.from + ")"
	case alike < len(reports):
		g.Reason += fmt.Sprintf(" (on %d of %d replicas)", alike, len(reports))
	}
	return g
}

// withStandbyError keeps an active replica that does well from hiding that another could not replace it.
func withStandbyError(active api.Group, reports []report) api.Group {
	i := slices.IndexFunc(reports, func(r report) bool { return r.value.State == string(group.Error) })
	if i >= 0 && active.State != string(group.Error) {
		broken := reports[i]
		active.State, active.Since = broken.value.State, broken.value.Since
		active.Reason = broken.value.Reason + " (on replica " + broken.from + ", so it cannot take over)"
	}
	return active
}

func addTotals(a, b api.Totals) api.Totals {
	return api.Totals{
		Ack: a.Ack + b.Ack, Retry: a.Retry + b.Retry, Deferred: a.Deferred + b.Deferred,
		DeadLetter: a.DeadLetter + b.DeadLetter, Discard: a.Discard + b.Discard, Failures: a.Failures + b.Failures,
	}
}
