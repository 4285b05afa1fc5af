package fleet

import (
	"time"

	"github.com/weir/weir/resilience"
)

// When key_by changes, an open circuit's messages may be under any of the new keys. So the circuit without a key stands
// in for it, and stops them all until its probe is due. Then each key is judged by itself.

// outdated reports whether a circuit was opened under another key_by.
func (b *Breaker) outdated(c *circuit) bool {
	return c.Circuit.State != resilience.Closed && c.KeyBy != b.keyBy
}

// standIn opens the circuit without a key if any outdated one has opened since it last closed. Replicas that reload
// later thus find it done.
func (b *Breaker) standIn(now time.Time) {
	for _, c := range b.circuits {
		if c.Key == "" || !b.outdated(c) {
			continue
		}
		if bare := b.circuit(""); c.Circuit.OpenedAt.After(bare.Circuit.ClosedAt) {
			bare.KeyBy, bare.LastFailure = c.KeyBy, bare.LastFailure.merge(c.LastFailure)
			bare.Circuit.Trip(now)
			b.post(bare, atOnce)
		}
	}
}

// standsIn reports whether the circuit without a key stops every key. It closes one whose time for that is over.
func (b *Breaker) standsIn(now time.Time) bool {
	bare := b.circuits[""]
	if bare == nil || b.keyBy == "" || !b.outdated(bare) {
		return false
	}
	if bare.Circuit.Held || now.Before(bare.Circuit.NextProbe(bare.settings)) {
		return true
	}
	bare.Circuit.Close(now)
	b.moved(bare, now)
	b.post(bare, atOnce)
	return false
}

// Governing returns the key of the circuit that Check asks for this one: itself, except for a pause after a change of key_by.
func (b *Breaker) Governing(key string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.standsIn(time.Now()) {
		return ""
	}
	return key
}
