package group

import (
	"slices"
	"time"

	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/policy"
)

// weigh says what one message's failure tells the breaker.
func (s *session) weigh(c *call, it *item, f policy.Failure) fleet.Result {
	counts, immediate := f.Counts(c.setup.Breaker)
	if !counts {
		return fleet.Result{Kind: fleet.Neutral}
	}
	if p := it.past; p.Count > 0 && !c.ticket.Probe {
		// A message that fails alike before and after many successes is the odd one out. It stays so when traffic
		// ends, or the last few bad messages would open the circuit and never reach the dead letters.
		p.Outlier = !immediate && slices.Equal(f.Classes, p.Classes) && (p.Outlier || s.streakOf(c).since(p.LastFailure))
		if p.Outlier || c.setup.breaker.SucceededSince(c.key, p.LastFailure) {
			return fleet.Result{Kind: fleet.Neutral}
		}
	}
	return fleet.Result{Kind: fleet.Failure, Immediate: immediate, Error: f.Text, Message: s.describe(it)}
}

// weightier picks the result that speaks for a batch: a failure that trips at once, then a success, then a failure.
func weightier(a, b fleet.Result) fleet.Result {
	if a.Kind == fleet.Failure && b.Kind == fleet.Failure {
		a.Message, b.Message = "", "" // no one message is to blame
	}
	if !a.Immediate && (b.Immediate || b.Kind == fleet.Success || a.Kind == fleet.Neutral) {
		return b
	}
	return a
}

// streakOf returns the successes that this replica has seen on a call's circuit.
func (s *session) streakOf(c *call) *streak {
	if c.setup.keyedBreaker() {
		return &c.lane.brake.streak
	}
	return &s.whole.streak
}

// streakStride is how many successes lie between a streak's two marks.
const streakStride = 8

// A streak tells, in constant space, whether a good number of messages have succeeded since some time.
type streak struct {
	unmarked     int
	older, newer int64 // Unix nanoseconds
}

func (k *streak) add(n int, now time.Time) {
	for k.unmarked += n; k.unmarked >= streakStride; k.unmarked -= streakStride {
		k.older, k.newer = k.newer, now.UnixNano()
	}
}

// since is true after twice streakStride successes, and never before more than streakStride.
func (k *streak) since(t time.Time) bool { return k.older > t.UnixNano() }
