package resilience

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// State is the position of a circuit.
type State uint8

// The states. Their numbers are the values of the state metric.
const (
	Closed   State = iota // calls run, and failures are counted
	Open                  // nothing runs
	HalfOpen              // only probes run
)

var stateNames = []string{"closed", "open", "half_open"}

// String returns closed, open or half_open.
func (s State) String() string {
	if int(s) >= len(stateNames) {
		return fmt.Sprintf("State(%d)", s)
	}
	return stateNames[s]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts the names that String returns.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown circuit state %q: use closed, open or half_open", text)
	}
	*s = State(i)
	return nil
}

// BreakerSettings tune a Breaker. They may differ from one call to the next.
type BreakerSettings struct {
	FailureThreshold int           // the circuit opens on this many failures in the window
	SamplingWindow   time.Duration // how long a failure counts
	PauseDuration    time.Duration // from opening, or from a failed probe, to the next probe
	MaxPauseDuration time.Duration // if longer than PauseDuration, each failed probe doubles the pause up to this
	HalfOpenProbes   int           // this many probes must pass; at least 1
	FailureRate      float64       // if set, this share of calls must also have failed
}

// Breaker is the state of one circuit. The zero value is closed. Read its fields freely, and change them only
// through its methods. It is not safe for concurrent use, and a copy must be made with Clone.
//
// A caller notes Epoch when it starts a call on a closed circuit. If the call fails and the circuit still Admits
// that epoch, it calls Fail and then Judge. While the circuit is not closed, only a Claim allows a call.
type Breaker struct {
	State State `json:"state"`
	// Epoch grows at every transition. It follows the clock, in microseconds, so that it also orders transitions
	// that were made on different copies.
	Epoch        int64     `json:"epoch,omitzero"`
	Held         bool      `json:"held,omitzero"` // open, and no probe falls due
	OpenedAt     time.Time `json:"opened_at,omitzero"`
	PausedAt     time.Time `json:"paused_at,omitzero"` // start of the current pause
	ClosedAt     time.Time `json:"closed_at,omitzero"`
	FailedProbes int       `json:"failed_probes,omitzero"`
	Failures     []Tally   `json:"failures,omitempty"`
	Probes       []Probe   `json:"probes,omitempty"`
}

// Clone returns a copy that shares no memory with b.
func (b *Breaker) Clone() Breaker {
	c := *b
	c.Failures, c.Probes = slices.Clone(b.Failures), slices.Clone(b.Probes)
	return c
}

// Admits reports whether the circuit has stayed closed since a call began in the given epoch. If it has not, the
// call's result is stale and must be dropped.
func (b *Breaker) Admits(epoch int64) bool { return b.State == Closed && b.Epoch <= epoch }

// Judge opens a closed circuit whose window holds enough failures. failedShare is the share of calls that failed
// (see Calls), and matters only with a FailureRate.
func (b *Breaker) Judge(s BreakerSettings, failedShare float64, now time.Time) {
	if b.FailureCount(s, now) >= max(s.FailureThreshold, 1) && failedShare >= s.FailureRate {
		b.Trip(now)
	}
}

// Trip opens a closed circuit at once.
func (b *Breaker) Trip(now time.Time) {
	if b.State == Closed {
		b.pause(now)
	}
}

// HoldOpen opens the circuit until ProbeNow or Close.
func (b *Breaker) HoldOpen(now time.Time) {
	b.pause(now)
	b.Held = true
}

// ProbeNow ends the pause or hold of an open circuit.
func (b *Breaker) ProbeNow(now time.Time) {
	if b.State == Open {
		b.State, b.Epoch, b.Held, b.PausedAt = HalfOpen, b.stamp(now), false, now
	}
}

// Close closes the circuit and empties its window. A closed circuit is left as it is.
func (b *Breaker) Close(now time.Time) {
	if b.State != Closed {
		*b = Breaker{Epoch: b.stamp(now), ClosedAt: now}
	}
}

// NextProbe returns when probing starts or started, or the zero time if the circuit is closed or held open.
func (b *Breaker) NextProbe(s BreakerSettings) time.Time {
	switch {
	case b.State == Closed || b.Held:
		return time.Time{}
	case b.State == HalfOpen:
		return b.PausedAt
	}
	doubled := math.Ldexp(float64(s.PauseDuration), b.FailedProbes)
	if doubled < float64(s.MaxPauseDuration) {
		return b.PausedAt.Add(time.Duration(doubled))
	}
	return b.PausedAt.Add(max(s.PauseDuration, s.MaxPauseDuration))
}

// Rebase brings a private copy up to date with the shared one, keeping what only the private copy knows. base is
// the shared copy's Epoch at the previous Rebase. Failures and the outcomes of probes add up, however often they
// are merged. A transition made on the private copy stands if nobody else has moved the circuit, or if it is a
// trip that came after their closing; Rebase reports whether one did.
func (b *Breaker) Rebase(shared Breaker, base int64) (ahead bool) {
	ahead = b.Epoch > shared.Epoch && (shared.Epoch == base ||
		shared.State == Closed && (b.State == Closed || b.OpenedAt.After(shared.ClosedAt)))

	other := shared
	if !ahead {
		other, *b = *b, shared.Clone()
	} else if shared.ClosedAt.After(b.ClosedAt) {
		b.ClosedAt = shared.ClosedAt
	}
	b.mergeFailures(other.Failures)
	if b.State != Closed {
		b.mergeProbes(other.Probes)
	}
	return ahead
}

func (b *Breaker) pause(now time.Time) {
	if b.State == Closed {
		b.OpenedAt = now
	}
	b.State, b.Epoch, b.PausedAt = Open, b.stamp(now), now
}

// stamp returns a number above every epoch and probe ID so far, even if the clock has stepped back.
func (b *Breaker) stamp(now time.Time) int64 {
	last := b.Epoch
	for _, p := range b.Probes {
		last = max(last, p.ID)
	}
	return max(last+1, now.UnixMicro())
}
