package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// Circuit describes one circuit as this replica sees it. Its slices must not be changed.
type Circuit struct {
	Key        string // the breaker's name, then ":" and the message key if there is one
	Breaker    string
	MessageKey string // shortened if long or not UTF-8
	Scope      config.Scope

	State    resilience.State
	HeldOpen bool
	Since    time.Time // when it left closed, or came back to it; zero if it never has

	FailureCount  int // in the window; or those that opened it, and the failed probes since
	LastFailureAt time.Time
	LastError     string
	LastMessage   string
	LoneMessage   bool // one message is all that has failed

	Probes      Probes
	NextProbeAt time.Time // zero when closed or held open

	Timeline []Transition // the last 20, oldest first
	History  []Action
}

// Probes is the progress of a half-open circuit.
type Probes struct {
	Needed, Passed int
	Failed         int // since the circuit opened
	Running        []Probe
}

// Probe is a trial call that is under way.
type Probe struct {
	Replica, Message string
	Since            time.Time
}

// Describe returns a key's circuit. It never blocks.
func (b *Breaker) Describe(key string) Circuit {
	key = shortKey(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.describe(b.peek(key), time.Now())
}

// Circuits returns, sorted by key, the circuit of each configured breaker without key_by, and of the others those
// that are not closed, have failed lately or have a history.
func (f *Fleet) Circuits() []Circuit {
	var all []Circuit
	now := time.Now()
	for _, b := range f.breakers.all() {
		b.mu.Lock()
		all = slices.Grow(all, len(b.circuits))
		for _, c := range b.circuits {
			if spent, ever := b.spent(c); b.reachable(c) && (!ever || now.Before(spent)) {
				all = append(all, b.describe(c, now))
			}
		}
		b.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b Circuit) int { return strings.Compare(a.Key, b.Key) })
	return all
}

// peek returns a key's circuit, or a closed one that is not kept.
func (b *Breaker) peek(key string) *circuit {
	if c := b.circuits[key]; c != nil {
		return c
	}
	return &circuit{circuitRecord: circuitRecord{Key: key}, settings: b.settings(key)}
}

func (b *Breaker) describe(c *circuit, now time.Time) Circuit {
	state, last := &c.Circuit, c.LastFailure
	d := Circuit{
		Key: b.name, Breaker: b.name, MessageKey: c.Key, Scope: b.config.Scope,
		State: state.State, HeldOpen: state.Held, Since: latest(state.OpenedAt, state.ClosedAt),
		FailureCount:  state.FailureCount(c.settings, now),
		LastFailureAt: last.At, LastError: last.Error, LastMessage: last.Message,
		Probes:      Probes{Needed: max(c.settings.HalfOpenProbes, 1), Passed: state.ProbesPassed(), Failed: state.FailedProbes},
		NextProbeAt: state.NextProbe(c.settings),
		Timeline:    c.Timeline, History: c.History,
	}
	if c.Key != "" {
		d.Key += ":" + c.Key
	}
	d.LoneMessage = d.FailureCount > 0 && last.Message != "" && last.OtherAt.Before(latest(state.WindowStart(c.settings, now), state.ClosedAt))
	for _, p := range state.Probes {
		if p.Running(now) {
			d.Probes.Running = append(d.Probes.Running, Probe{Replica: p.Holder, Message: p.Label, Since: p.Since})
		}
	}
	return d
}
