package ops

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A value is kept for keepFactor times as long as it took to make, up to keepAtMost. So a small fleet's views are
// all but live, and a large one's cost the same however many people look.
const (
	keepFactor = 100
	keepAtMost = time.Second
)

// A cache keeps one value briefly. Callers share the value, and must not change it. The zero cache is empty.
type cache[T any] struct {
	drops atomic.Uint64

	mu      sync.Mutex // held while the value is made
	value   T
	madeAt  uint64 // drops, before it was made
	expires time.Time
}

// get returns the value, calling build if it is stale. Since others wait for it too, build's ctx is never
// cancelled: it must limit its own time.
func (c *cache[T]) get(ctx context.Context, build func(context.Context) T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began, drops := time.Now(), c.drops.Load(); drops != c.madeAt || !began.Before(c.expires) {
		c.value, c.madeAt = build(context.WithoutCancel(ctx)), drops
		c.expires = time.Now().Add(min(keepFactor*time.Since(began), keepAtMost))
	}
	return c.value
}

// drop makes the value stale, even one that is being made.
func (c *cache[T]) drop() { c.drops.Add(1) }
