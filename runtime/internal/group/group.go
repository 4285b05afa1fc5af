// Package group runs one consumer group: it pulls what can run soon, passes each message through the circuit breaker
// and the rate limits to a handler, and settles it by the error policy.
//
// A Group lasts as long as its name is in the config. It binds the durable and serves it through sessions. A session
// is everything that this replica holds of one durable under one lease, and is dropped whole when either is lost.
package group

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/fleet"
)

// Deps is what a group needs of its process.
type Deps struct {
	Broker  *broker.Broker
	Fleet   *fleet.Fleet
	Letters *deadletter.Store
	Solo    *Solo
	Log     *slog.Logger

	// Grace is how long a drain waits for calls that have outlasted their timeout.
	Grace func() time.Duration

	HandlerSeconds   prometheus.Observer
	LimitWaitSeconds prometheus.Observer
}

// Group is one consumer group on this replica. Its methods are safe for concurrent use.
type Group struct {
	deps    Deps
	name    string
	counts  counters
	recheck await.Signal // asks the watcher to look at the durable now

	leftovers leftovers

	mu      sync.Mutex // taken before a session's
	setup   *setup
	session *session
	durable *broker.Durable
	owed    broker.Reach // how far the next look must go
	oldest  time.Time
	unbound error  // why the durable can't be used, or can't be seen
	absent  error  // why its listed stream can't be created
	fault   notice // a message can't be finished
	state   State
	since   time.Time
}

// New returns a group that will run cfg with h. It takes over h, and closes it after its last message.
// The fleet must already be configured with cfg's policies.
func New(deps Deps, cfg *config.Group, h *Handlers) *Group {
	return &Group{deps: deps, name: cfg.Name, recheck: await.NewSignal(), setup: newSetup(deps.Fleet, cfg, h), owed: broker.Narrow}
}

// Config returns the settings in force.
func (g *Group) Config() *config.Group {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.setup.Group
}

// Apply puts new settings in force for every call that starts from now on. With a nil h, the handlers stay.
// It must not be called once Run's ctx has ended.
func (g *Group) Apply(cfg *config.Group, h *Handlers) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.setup
	if h == nil {
		h = old.handlers
		h.retain()
	}
	g.setup = newSetup(g.deps.Fleet, cfg, h)
	if g.session != nil {
		g.session.apply(g.setup)
	}
	old.handlers.release()
	g.owed = max(g.owed, reachOf(old.Group, cfg))
	g.askRecheck()
}

// reachOf lets only a reload that is about the filter narrow it. Any other would undo what a newer revision has added.
func reachOf(old, cfg *config.Group) broker.Reach {
	if old.Stream == cfg.Stream && slices.Equal(old.Subjects, cfg.Subjects) && old.AllowNarrowing == cfg.AllowNarrowing && old.Adopt == cfg.Adopt {
		return broker.Update
	}
	return broker.Narrow
}

// Reapply is Apply for settings that haven't changed. A durable that someone has made unfit is changed back,
// but never narrowed.
func (g *Group) Reapply() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.owed = max(g.owed, broker.Reread)
	if g.unbound != nil {
		g.owed = max(g.owed, broker.Update)
	}
	g.askRecheck()
}

// StreamEnsured tells the group how an attempt to create the listed streams went for its own.
// If it is waiting for that stream, it looks again at once.
func (g *Group) StreamEnsured(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.absent = err; err == nil && errors.Is(g.unbound, broker.ErrNoStream) {
		g.askRecheck()
	}
}

// Durable returns the durable as it was last seen, or nil if the group has never bound one.
func (g *Group) Durable() *broker.Durable {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.durable
}

// Run consumes until ctx ends, then drains: running calls finish and are settled, and the rest goes back at once.
// When abort ends, running calls are cancelled, and Run returns without those that ignore it.
func (g *Group) Run(ctx, abort context.Context) {
	for ctx.Err() == nil {
		if d, cfg := g.bind(ctx); d != nil {
			g.consume(ctx, abort, d, cfg)
		}
	}
	g.mu.Lock()
	h := g.setup.handlers
	g.mu.Unlock()
	h.release()
}

// consume serves d until ctx ends or the watcher finds that it must be bound again.
func (g *Group) consume(ctx, abort context.Context, d *broker.Durable, cfg *config.Group) {
	ctx, stop := context.WithCancel(ctx)
	serving, served := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer served()
	defer stop()
	watcher.Go(func() {
		g.watch(ctx, d, cfg)
		stop()
		g.trail(serving, cfg)
	})

	if !cfg.Exclusive() {
		g.serve(cfg, ending{drain: ctx.Done(), abort: abort.Done()})
		return
	}
	g.deps.Fleet.Lead(ctx, g.role(), func(lease context.Context, yield <-chan struct{}) {
		g.serve(cfg, ending{drain: yield, abort: abort.Done(), lost: lease.Done()})
	})
}

// role names the lease of a group that runs on one replica at a time.
func (g *Group) role() string { return "group:" + g.name }

// serve runs one session to its end, unless a reload has changed the group's shape since it was bound as cfg.
func (g *Group) serve(cfg *config.Group, end ending) {
	g.mu.Lock()
	if !sameShape(cfg, g.setup.Group) {
		g.mu.Unlock()
		return
	}
	s := newSession(g, g.setup, g.durable)
	g.session = s
	g.mu.Unlock()

	if err := s.run(end); err != nil {
		g.deps.Log.Warn("stopped uncleanly; some messages may be delivered again", "error", err)
	}

	g.mu.Lock()
	g.session = nil
	g.mu.Unlock()
}

// sameShape reports whether a session that began under a can go on under b.
func sameShape(a, b *config.Group) bool {
	return a.Stream == b.Stream && a.OrderBy == b.OrderBy && a.Cumulative == b.Cumulative
}

// current returns the session, or nil on a replica that is standing by or unbound.
func (g *Group) current() *session {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.session
}

func (g *Group) askRecheck() { g.recheck.Raise() }
