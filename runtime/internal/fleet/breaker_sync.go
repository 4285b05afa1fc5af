package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/resilience"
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
		c.obey(action.What, b.keyBy, now)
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
