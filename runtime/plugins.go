package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/policy"
)

const (
	constructTimeout = 30 * time.Second
	// constructGrace lets a constructor whose context has ended say what it was waiting for.
	constructGrace = time.Second
)

var errSlowConstructor = fmt.Errorf("the handlers were not constructed within %s", constructTimeout)

// plugins are the handlers that one revision of a group has constructed.
type plugins struct {
	byRoute []handlers.Handler
	built   *policy.Handlers
	cancel  context.CancelFunc
	log     *slog.Logger
	closed  chan struct{}
}

// construct builds a group's handlers. The context that their constructors get lasts as long as they do, unless ctx
// ends or constructTimeout passes before they are built. A constructor that goes on then is left behind.
func (p *process) construct(ctx context.Context, cfg *config.Group) (*plugins, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stopTimer := context.WithTimeoutCause(ctx, constructTimeout, errSlowConstructor)
	defer stopTimer()

	ps := &plugins{cancel: cancel, log: p.logs.Plain.With("group", cfg.Name), closed: make(chan struct{})}
	result := make(chan error, 1)
	go func() {
		var err error
		ps.built, err = policy.Construct(life, cfg, func() *handlers.Env {
			return &handlers.Env{Logger: ps.log, NATS: p.broker.Control, JetStream: p.broker.JS, Metrics: p.metrics.Registry}
		})
		result <- err
	}()

	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		cancel()
		select {
		case err = <-result:
			err = errors.Join(context.Cause(ctx), err)
		case <-time.After(constructGrace):
			go func() {
				ps.log.Info("a constructor that was given up has returned; its handlers are being closed", "error", <-result)
				p.closing.start(ps)
			}()
			return nil, fmt.Errorf("groups.%s: %w; a constructor ignores its context, and was given up", cfg.Name, context.Cause(ctx))
		}
	}
	if err != nil {
		p.closing.start(ps)
		return nil, fmt.Errorf("groups.%s: %w", cfg.Name, err)
	}
	for _, h := range ps.built.ByRoute {
		ps.byRoute = append(ps.byRoute, p.tracing.Wrap(cfg.Name, h))
	}
	return ps, nil
}

// close frees what the handlers hold.
func (ps *plugins) close() {
	defer close(ps.closed)
	defer ps.cancel()
	if err := ps.built.Close(); err != nil {
		ps.log.Warn("a plugin did not close cleanly", "error", err)
	}
}
