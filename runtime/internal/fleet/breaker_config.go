package fleet

import (
	"context"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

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
	rekeyed := b.config != nil && b.config.KeyBy != cfg.KeyBy
	b.config, b.keyBy = &own, cfg.KeyBy.String()
	if store := b.f.store(cfg.Scope); store != b.store {
		b.moveTo(store)
	}
	if !cfg.KeyBy.IsSet() {
		b.circuit("")
	}
	now := time.Now()
	if rekeyed {
		b.standIn(now)
	}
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

// inUse reports whether messages can reach a key's circuit under the current configuration.
func (b *Breaker) inUse(key string) bool { return b.listed && (key == "" || b.config.KeyBy.IsSet()) }

// reachable is inUse, less the keys of another key_by that no operator holds open.
func (b *Breaker) reachable(c *circuit) bool {
	return b.inUse(c.Key) && (c.Key == "" || c.Circuit.Held || !b.outdated(c))
}

func (b *Breaker) settings(key string) resilience.BreakerSettings {
	if b.config == nil {
		return resilience.BreakerSettings{}
	}
	if s, ok := b.config.Overrides[key]; ok {
		return s
	}
	return b.config.Settings
}
