package fleet

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/weir/weir/resilience"
)

// ClaimProbe takes a place for a probe, if one is free in the whole fleet, or without KV as far as this replica
// knows. message names the probe in the status. The place is held until the ticket is reported, which it must be.
// It blocks for a request or two.
func (b *Breaker) ClaimProbe(ctx context.Context, key, message string) (Ticket, bool) {
	if !b.Check(key, time.Now(), nil).ProbeFree {
		return Ticket{}, false
	}
	t, claimed := Ticket{Probe: true, key: strings.Clone(shortKey(key))}, false
	claim := func(r *circuitRecord, s resilience.BreakerSettings) error {
		now := time.Now().Round(0)
		lease := resilience.Lease{Holder: b.f.replica, Since: now, Until: now.Add(leaseTerm)}
		if t.id, claimed = r.Circuit.Claim(s, lease, clip(message, maxKeyLength)); !claimed {
			return errUnchanged
		}
		r.noteState(now)
		return nil
	}
	err := b.commit(ctx, t.key, claim)
	if err != nil && (ctx.Err() != nil || errors.Is(err, ErrConflict)) {
		return Ticket{}, false
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		c := b.circuit(t.key)
		if claim(&c.circuitRecord, c.settings) == nil {
			b.moved(c, time.Now())
			b.post(c, atOnce)
		}
	}
	if !claimed {
		return Ticket{}, false
	}
	b.probing[t] = struct{}{}
	return t, true
}

func (b *Breaker) endProbe(t Ticket, r Result, now time.Time) {
	delete(b.probing, t)
	c := b.circuits[t.key]
	if c == nil {
		return
	}
	if c.Circuit.Awaits(b.f.replica, t.id) {
		switch r.Kind {
		case Success:
			c.LastSuccess = latest(c.LastSuccess, now)
		case Failure:
			c.noteFailure(r, now)
		}
	}
	c.Circuit.Finish(c.settings, b.f.replica, t.id, r.Kind, now)
	b.moved(c, now)
	b.post(c, atOnce)
}

// tend renews this replica's probes, and wakes those who wait for the place of one that has lapsed.
func (b *Breaker) tend(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.standsIn(now)
	for t := range b.probing {
		c := b.circuits[t.key]
		if c == nil {
			continue
		}
		for _, p := range c.Circuit.Probes {
			due := p.ID == t.id && p.Until.Sub(now) < leaseTerm-renewInterval
			if due && c.Circuit.Renew(b.f.replica, t.id, now.Add(leaseTerm).Round(0)) {
				b.post(c, atOnce)
			}
		}
	}
	for c := range b.blocked {
		if c.Circuit.ProbeFree(c.settings, now) {
			b.moved(c, now)
		}
	}
}

// resign frees the places of this replica's probes.
func (b *Breaker) resign(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for t := range b.probing {
		b.endProbe(t, Result{Kind: Neutral}, now)
	}
}
