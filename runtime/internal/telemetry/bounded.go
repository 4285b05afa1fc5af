package telemetry

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"
)

// Each logger may write each message this often.
const (
	linesPerSecond = 1
	lineBurst      = 10
	// Messages past this many share one allowance. Only the embedded server words each of its own differently.
	maxKinds = 200
)

// bounded drops lines past their rate, and adds their count to the next that it lets through. A logger made by With
// has allowances of its own, so one group's failures don't hide another's.
type bounded struct {
	slog.Handler

	mu    sync.Mutex
	kinds map[string]*allowance // by message
}

type allowance struct {
	limiter *rate.Limiter
	dropped int
}

func bound(h slog.Handler) *bounded { return &bounded{Handler: h, kinds: map[string]*allowance{}} }

func (b *bounded) Handle(ctx context.Context, r slog.Record) error {
	allowed, dropped := b.allow(r)
	if !allowed {
		return nil
	}
	if dropped > 0 {
		r.AddAttrs(slog.Int("similar_dropped", dropped))
	}
	return b.Handler.Handle(ctx, r)
}

func (b *bounded) allow(r slog.Record) (allowed bool, dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	kind := r.Message
	if b.kinds[kind] == nil && len(b.kinds) >= maxKinds {
		kind = ""
	}
	a := b.kinds[kind]
	if a == nil {
		a = &allowance{limiter: rate.NewLimiter(linesPerSecond, lineBurst)}
		b.kinds[kind] = a
	}
	if !a.limiter.AllowN(r.Time, 1) {
		a.dropped++
		return false, 0
	}
	dropped, a.dropped = a.dropped, 0
	return true, dropped
}

func (b *bounded) WithAttrs(attrs []slog.Attr) slog.Handler { return bound(b.Handler.WithAttrs(attrs)) }
func (b *bounded) WithGroup(name string) slog.Handler       { return bound(b.Handler.WithGroup(name)) }
