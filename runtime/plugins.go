package runtime

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/policy"
)

const constructTimeout = 30 * time.Second

// plugins are the handlers that one revision of a group has constructed.
type plugins struct {
	byRoute []handlers.Handler
	built   *policy.Handlers
	cancel  context.CancelFunc
	log     *slog.Logger
}

// construct builds a group's handlers. The context that their constructors get lasts as long as they do, unless ctx
// ends or constructTimeout passes before they are built.
func (p *process) construct(ctx context.Context, cfg *config.Group) (*plugins, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stopTimer := context.WithTimeout(ctx, constructTimeout)
	defer stopTimer()
	keep := context.AfterFunc(ctx, cancel)

	log := p.logs.Plain.With("group", cfg.Name)
	built, err := policy.Build(life, cfg, func() *handlers.Env {
		return &handlers.Env{Logger: log, NATS: p.broker.Control, JetStream: p.broker.JS, Metrics: p.metrics.Registry}
	})
	inTime := keep()
	if err != nil {
		cancel()
		return nil, fmt.Errorf("groups.%s: %w", cfg.Name, err)
	}

	ps := &plugins{built: built, cancel: cancel, log: log}
	if !inTime {
		ps.close()
		return nil, fmt.Errorf("groups.%s: construct handlers: %w", cfg.Name, ctx.Err())
	}
	for _, h := range built.ByRoute {
		ps.byRoute = append(ps.byRoute, p.tracing.Wrap(cfg.Name, h))
	}
	return ps, nil
}

// close frees what the handlers hold. It does nothing to nil.
func (ps *plugins) close() {
	if ps == nil {
		return
	}
	defer ps.cancel()
	if err := ps.built.Close(); err != nil {
		ps.log.Warn("a plugin did not close cleanly", "error", err)
	}
}
