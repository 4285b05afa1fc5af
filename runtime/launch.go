package runtime

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/group"
)

// launch lets the groups go once the broker can be reached and the fleet's state is known, so that a replica that
// starts during an outage makes no call. From then on it creates the streams that go missing.
func (p *process) launch(ctx context.Context) error {
	for connected, _ := p.broker.Connected(); !connected; connected, _ = p.broker.Connected() {
		if !await.Sleep(ctx, 20*time.Millisecond) {
			return nil
		}
	}
	p.ensureStorage(ctx)
	select {
	case <-p.fleet.Synced():
	case <-ctx.Done():
		return nil
	}
	p.groups.release()
	for _, g := range p.groups.list() {
		for !g.Looked() {
			if !await.Sleep(ctx, 2*time.Millisecond) {
				return nil
			}
		}
	}
	p.ready.Store(true)
	p.options.onReady(Addresses{Admin: p.admin.Addr(), NATS: p.broker.URL()})

	tick := time.NewTicker(2 * time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.newStreams:
			p.ensureStorage(ctx)
		case <-tick.C:
			if slices.ContainsFunc(p.groups.list(), (*group.Group).LacksStream) {
				p.ensureStorage(ctx)
			}
		}
	}
}

// ensureStorage creates the streams that the file lists, and the dead-letter stream, so that a fault in it shows
// before the first dead letter does.
func (p *process) ensureStorage(ctx context.Context) {
	timed, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	plan := p.plan.Load()
	if err := p.ensureStreams(timed, plan); err != nil && ctx.Err() == nil {
		p.logs.Bounded.Error("a stream can't be created", "error", err)
	}
	if _, err := p.broker.DeadLetterStream(timed, plan); err != nil && ctx.Err() == nil {
		p.logs.Bounded.Error("dead letters can't be stored; messages that need one will stay pending", "error", err)
	}
}

// ensureStreams creates the streams that the file lists, and tells each group how its own fared.
func (p *process) ensureStreams(ctx context.Context, plan *config.Plan) error {
	groups := p.groups.list()
	var bound []*broker.Durable
	for _, g := range groups {
		if d := g.Durable(); d != nil {
			bound = append(bound, d)
		}
	}
	err := p.broker.EnsureStreams(ctx, plan, bound...)
	failed, _ := errors.AsType[broker.StreamErrors](err)
	for _, g := range groups {
		g.StreamEnsured(failed[g.Config().Stream])
	}
	return err
}
