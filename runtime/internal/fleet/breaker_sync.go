package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// How long a circuit is kept after anything last happened to it.
const (
	keepHistory          = 30 * 24 * time.Hour // with an operator's action
	keepUnconfigured     = time.Hour           // closed, and not of this replica's configuration
	keepUnconfiguredOpen = 7 * 24 * time.Hour  // likewise, but not closed: another revision may still need it
)

var errNewEra = errors.New("the store was changed or read anew")

type circuitParcel struct {
	b   *Breaker
	key string
}

func (p circuitParcel) send(ctx context.Context) error {
	return p.b.commit(ctx, p.key, func(*circuitRecord, resilience.BreakerSettings) error { return nil })
}

func (b *Breaker) post(c *circuit, at pace) { b.f.outbox.post(circuitParcel{b, c.Key}, at) }

// commit stores the view of a circuit, merged with the stored record and then edited by change. The view shows
// the edit only once it is stored. If change returns errUnchanged, nothing is written.
func (b *Breaker) commit(ctx context.Context, key string, change func(*circuitRecord, resilience.BreakerSettings) error) error {
	b.mu.Lock()
	store, era, known := b.store, b.era, b.circuit(key).rev
	b.mu.Unlock()

	var written circuitRecord
	_, rev, err := update(ctx, store, circuitKey(b.name, key), func(r *circuitRecord, rev uint64) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.era != era {
			return errNewEra
		}
		c := b.circuit(key)
		if rev < known && c.rev == known {
			c.rev = 0 // a read is never stale, so the record was purged or the bucket is a new one
		}
		b.absorb(c, *r, rev)
		*r = c.draft()
		err := change(r, c.settings)
		written = *r
		return err
	})
	if errors.Is(err, errNewEra) {
		return b.commit(ctx, key, change)
	} else if err != nil {
		return err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if c := b.circuit(key); b.era == era {
		b.absorb(c, written, rev)
		c.unsent = c.unsent && c.LastFailure.At.After(written.LastFailure.At)
	}
	return nil
}

// absorb brings the view up to a stored record, and makes the transitions that only the two together call for.
func (b *Breaker) absorb(c *circuit, stored circuitRecord, rev uint64) {
	if rev <= c.rev {
		return
	}
	now := time.Now()
	c.rebase(stored, rev)
	if b.config != nil {
		c.Circuit.Expire(c.settings, now)
		c.Circuit.Conclude(c.settings, now)
		if c.unsent {
			b.judge(c, now)
		}
	}
	b.moved(c, now)
	if c.Circuit.Epoch != c.base && (c.Circuit.State != resilience.Closed || stored.Circuit.State != resilience.Closed) {
		b.post(c, atOnce)
	}
}

// see takes in a record from the bucket. A process-scoped breaker heeds only what operators did.
func (b *Breaker) see(stored circuitRecord, rev uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.store == Store(b.f.kv) {
		b.absorb(b.circuit(stored.Key), stored, rev)
		return
	}
	action, now := stored.History.last(), time.Now()
	if action.What != ActionOpen && now.Sub(action.At) > keepHistory {
		return // none, or one that may have been obeyed and then forgotten
	}
	if c := b.circuit(stored.Key); action.At.After(c.History.last().At) {
		c.History = c.History.merge(stored.History)
		c.obey(action.What, now)
		b.moved(c, now)
		b.post(c, atOnce)
	}
}

func (b *Breaker) reread() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.store == Store(b.f.kv) {
		b.era++
		for _, c := range b.circuits {
			c.rev = 0
		}
	}
}

func (b *Breaker) refill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, c := range b.circuits {
		switch {
		case c.rev != 0:
		case c.Circuit.State != resilience.Closed:
			b.post(c, atOnce)
		case len(c.History) > 0 || c.Circuit.FailureCount(c.settings, now) > 0:
			b.post(c, eventually)
		}
	}
}

// configure applies new settings to the circuits as they are. With nil, the breaker keeps its last.
func (b *Breaker) configure(cfg *config.Breaker) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listed = cfg != nil; cfg == nil {
		return
	}
	own := *cfg
	own.Overrides = make(map[string]resilience.BreakerSettings, len(cfg.Overrides))
	for key, s := range cfg.Overrides {
		own.Overrides[shortKey(key)] = s
	}
	b.config = &own
	if store := b.f.store(cfg.Scope); store != b.store {
		b.moveTo(store)
	}
	if !cfg.KeyBy.IsSet() {
		b.circuit("")
	}
	now := time.Now()
	for key, c := range b.circuits {
		c.settings = b.settings(key)
		epoch := c.Circuit.Epoch
		if c.Circuit.Conclude(c.settings, now); c.Circuit.Epoch != epoch {
			b.post(c, atOnce)
		}
		b.moved(c, now)
	}
}

// moveTo changes the scope. The views stay, and are merged into the new store.
func (b *Breaker) moveTo(store Store) {
	for key, c := range b.circuits {
		if b.store == Store(b.f.memory) {
			_ = b.f.memory.Purge(context.Background(), circuitKey(b.name, key), c.rev) // it cannot fail
		}
		c.rev, c.base = 0, 0
	}
	if store == Store(b.f.kv) {
		b.f.kv.rewatch() // for the records that were ignored until now, and the refill that follows
	}
	b.store = store
	b.era++
}

// tend renews this replica's probes, and wakes those who wait for the place of one that has lapsed.
func (b *Breaker) tend(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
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

// inUse reports whether messages can reach a key's circuit under the current configuration.
func (b *Breaker) inUse(key string) bool { return b.listed && (key == "" || b.config.KeyBy.IsSet()) }

// spent returns the time from which a circuit is not worth keeping, unless it must be kept for good.
func (b *Breaker) spent(c *circuit) (at time.Time, ever bool) {
	var keep time.Duration
	switch closed := c.Circuit.State == resilience.Closed; {
	case !b.inUse(c.Key) && closed:
		keep = keepUnconfigured
	case !b.inUse(c.Key):
		keep = keepUnconfiguredOpen
	case !closed || !b.config.KeyBy.IsSet():
		return time.Time{}, false
	default:
		keep = max(c.settings.SamplingWindow, b.config.RampUp)
	}
	active := latest(c.LastFailure.At, latest(c.Circuit.ClosedAt, c.Circuit.PausedAt))
	return latest(active.Add(keep), c.History.last().At.Add(keepHistory)), true
}

func (b *Breaker) sweep(s *sweeper) {
	b.mu.Lock()
	for key, c := range b.circuits {
		if at, ever := b.spent(c); ever && s.forget(at, b.store, func() string { return circuitKey(b.name, key) }, c.rev) {
			if c.LastSuccess.After(b.traffic.lastSuccess(key)) {
				b.traffic.succeeded(key, c.LastSuccess)
			}
			delete(b.circuits, key)
			delete(b.blocked, c)
		}
	}
	for key, calls := range b.traffic.calls {
		if _, total := calls.FailedShare(b.settings(key), s.now); total == 0 {
			delete(b.traffic.calls, key)
		}
	}
	uncounted := b.traffic.uncounted
	b.traffic.uncounted = 0
	b.mu.Unlock()

	if uncounted > 0 {
		b.f.warn("a breaker has no room for more failing keys, which stay closed: choose a key_by with fewer values",
			"breaker", b.name, "circuits", maxKeys, "uncounted_failures", uncounted)
	}
}
