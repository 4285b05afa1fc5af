package fleet

import (
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// Gate is a circuit's answer to a message that wants to run.
type Gate struct {
	State     resilience.State
	ProbeFree bool      // a probe is due and unclaimed
	NextProbe time.Time // zero when closed or held open; in the past without ProbeFree while probes are running
	Ramp      float64   // in (0, 1]: the share of its concurrency that a group may use after the circuit closed
	Ticket    Ticket    // when closed
}

// Ticket allows one call, and ties its result to the circuit as it was.
type Ticket struct {
	Probe bool
	key   string
	epoch int64
	id    int64 // of the probe
}

// Breaker is a circuit for each key, which is "" without key_by. A key that has not failed lately is closed and has no
// circuit in memory. Its methods are safe for concurrent use.
type Breaker struct {
	f    *Fleet
	name string

	mu       sync.Mutex
	config   *config.Breaker // nil while the breaker is known only from other replicas' records
	keyBy    string          // the config's, as text
	listed   bool            // in the current configuration
	store    Store
	era      int // grows whenever revisions stop being comparable with earlier ones
	circuits map[string]*circuit
	blocked  map[*circuit]struct{} // with waiters for a place that another probe fills
	probing  map[Ticket]struct{}   // this replica's probes
	traffic  traffic
	calm     calm
}

// Check asks whether a message may run. Unless the circuit is closed, w is woken when the circuit moves or a
// running probe gives up its place; the caller times NextProbe itself. w may be nil. It never blocks.
func (b *Breaker) Check(key string, now time.Time, w Waiter) Gate {
	if epoch, ok := b.calm.epoch(); ok && key == "" {
		return Gate{Ramp: 1, Ticket: Ticket{epoch: epoch}}
	}
	return b.check(key, now, w)
}

func (b *Breaker) check(key string, now time.Time, w Waiter) Gate {
	key = shortKey(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	standsIn := b.standsIn(now)
	if standsIn {
		key = ""
	}
	gate := Gate{Ramp: 1, Ticket: Ticket{key: key}}
	c := b.circuits[key]
	if c == nil {
		return gate
	}
	if gate.State = c.Circuit.State; gate.State == resilience.Closed {
		gate.Ticket.epoch = c.Circuit.Epoch
		if ramp := b.config.RampUp; ramp > 0 && !c.Circuit.ClosedAt.IsZero() {
			gate.Ramp = float64(min(max(now.Sub(c.Circuit.ClosedAt), 1), ramp)) / float64(ramp)
		}
		return gate
	}
	if !standsIn {
		c.KeyBy = b.keyBy // its key still names messages
	}
	gate.NextProbe, gate.ProbeFree = c.Circuit.NextProbe(c.settings), c.Circuit.ProbeFree(c.settings, now)
	c.waiters.add(w)
	if w != nil && !gate.ProbeFree && !c.Circuit.Held && !now.Before(gate.NextProbe) {
		b.blocked[c] = struct{}{}
	}
	return gate
}

// Current reports whether the circuit has not moved since the ticket was given. It never blocks.
func (b *Breaker) Current(t Ticket) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.circuits[t.key]
	if t.Probe {
		return c != nil && c.Circuit.Awaits(b.f.replica, t.id)
	}
	return c == nil || c.Circuit.Admits(t.epoch)
}

// circuit returns a key's circuit, making it if need be.
func (b *Breaker) circuit(key string) *circuit {
	c := b.circuits[key]
	if c == nil {
		key = strings.Clone(key)
		c = &circuit{settings: b.settings(key)}
		c.Breaker, c.Key, c.LastSuccess = b.name, key, b.traffic.lastSuccess(key)
		b.circuits[key] = c
	}
	return c
}

// moved tells everyone concerned that a circuit may have changed.
func (b *Breaker) moved(c *circuit, now time.Time) {
	b.calm.end(c)
	c.noteState(now)
	if state := c.Circuit.State; state != c.announced {
		c.announced = state
		if state == resilience.Closed {
			delete(b.traffic.calls, c.Key)
		}
		if b.listed {
			b.f.breakers.transitioned(b.name, c.Key, state)
		}
	}
	delete(b.blocked, c)
	c.waiters.wakeAll()
}
