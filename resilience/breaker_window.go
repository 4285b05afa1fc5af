package resilience

import (
	"slices"
	"time"
)

// The first exactTallies failures in a window are timed one by one. Later ones are counted together in slices of
// the window, which bounds the state whatever the rate of failures; these may expire one slice early.
const (
	exactTallies = 32
	windowSlices = 16
)

// Tally counts the failures that one source saw at about one time. Only that source raises the count, so two
// copies of a tally merge by taking the larger.
type Tally struct {
	Source uint32    `json:"source"`
	At     time.Time `json:"at"`
	Count  int       `json:"count"`
}

// Fail counts a failure on a closed circuit. source tells apart the processes that share the circuit; a lone user
// passes 0. Call Judge next.
func (b *Breaker) Fail(s BreakerSettings, source uint32, now time.Time) {
	if b.State != Closed {
		return
	}
	b.Expire(s, now)
	if now.Before(b.ClosedAt) {
		now = b.ClosedAt // closed by a process whose clock is ahead
	}
	var slice time.Duration
	if len(b.Failures) >= exactTallies {
		slice = s.SamplingWindow / windowSlices
	}
	for i, t := range slices.Backward(b.Failures) {
		if t.Source == source && now.Sub(t.At).Abs() <= slice {
			b.Failures[i].Count++
			return
		}
	}
	b.Failures = append(b.Failures, Tally{Source: source, At: now.Round(0), Count: 1})
}

// FailureCount returns the failures in the window of a closed circuit. For any other, it returns those that opened
// it and the probes that have failed since.
func (b *Breaker) FailureCount(s BreakerSettings, now time.Time) int {
	n, start := b.FailedProbes, b.WindowStart(s, now)
	for _, t := range b.Failures {
		if t.At.After(start) {
			n += t.Count
		}
	}
	return n
}

// WindowStart returns the time after which failures count. The window stands still while the circuit is not closed.
func (b *Breaker) WindowStart(s BreakerSettings, now time.Time) time.Time {
	if b.State != Closed {
		now = b.OpenedAt
	}
	return now.Add(-s.SamplingWindow)
}

// Expire frees the failures that have left the window. Fail does so itself; call it after Rebase.
func (b *Breaker) Expire(s BreakerSettings, now time.Time) {
	start := b.WindowStart(s, now)
	b.Failures = slices.DeleteFunc(b.Failures, func(t Tally) bool { return !t.At.After(start) })
}

func (b *Breaker) mergeFailures(others []Tally) {
	for _, o := range others {
		i := slices.IndexFunc(b.Failures, func(t Tally) bool { return t.Source == o.Source && t.At.Equal(o.At) })
		if i >= 0 {
			b.Failures[i].Count = max(b.Failures[i].Count, o.Count)
		} else if !o.At.Before(b.ClosedAt) {
			b.Failures = append(b.Failures, o)
		}
	}
}

// Calls counts one process's recent calls, for BreakerSettings.FailureRate. It has a fixed size, and forgets calls
// up to an eighth of a window early. The zero value is empty.
type Calls struct {
	slices [8]callSlice
	newest int
}

type callSlice struct {
	start         int64 // Unix nanoseconds
	total, failed int
}

// Add counts a call.
func (c *Calls) Add(s BreakerSettings, failed bool, now time.Time) {
	at := now.UnixNano()
	if at-c.slices[c.newest].start > int64(s.SamplingWindow)/int64(len(c.slices)) {
		c.newest = (c.newest + 1) % len(c.slices)
		c.slices[c.newest] = callSlice{start: at}
	}
	c.slices[c.newest].total++
	if failed {
		c.slices[c.newest].failed++
	}
}

// FailedShare returns the share of the window's calls that failed, and how many calls there were.
func (c *Calls) FailedShare(s BreakerSettings, now time.Time) (share float64, total int) {
	failed, start := 0, now.Add(-s.SamplingWindow).UnixNano()
	for _, slice := range c.slices {
		if slice.start > start {
			failed += slice.failed
			total += slice.total
		}
	}
	return float64(failed) / float64(max(total, 1)), total
}
