package runtime

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/admin"
	"github.com/weir/weir/runtime/internal/admin/deck"
	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/ops"
	"github.com/weir/weir/runtime/internal/telemetry"
	"github.com/weir/weir/runtime/internal/tracing"
)

// A process is one replica: the parts that last from start to exit, whatever the reloads.
type process struct {
	file    string
	options options
	plan    atomic.Pointer[config.Plan]
	ready   atomic.Bool

	logs    *telemetry.Logs
	metrics *telemetry.Metrics
	tracing *tracing.Tracing
	broker  *broker.Broker
	fleet   *fleet.Fleet
	letters *deadletter.Store
	groups  *supervisor
	ops     *ops.Ops
	admin   *admin.Server
	closing closers

	reloading   sync.Mutex
	reloadError atomic.Pointer[string]
	newStreams  await.Signal // a reload may have listed more
	presence    fleet.Presence
}

// open puts a process together. Nothing runs or is consumed yet.
func open(ctx context.Context, file string, plan *config.Plan, o options, logs *telemetry.Logs) (_ *process, err error) {
	p := &process{file: file, options: o, logs: logs, newStreams: await.NewSignal()}
	p.plan.Store(plan)
	p.reloadError.Store(new(""))
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	log := p.logs.Bounded

	if p.tracing, err = tracing.Start(ctx, plan.Name, version()); err != nil {
		return nil, err
	}
	if p.broker, err = broker.Open(plan, log); err != nil {
		return nil, err
	}

	host, _ := os.Hostname() // only a label
	p.presence = fleet.Presence{
		Replica: host + "-" + strings.ToLower(rand.Text()[:6]), Host: host, Version: version(), Started: time.Now(),
	}
	p.metrics = telemetry.NewMetrics()
	p.fleet = fleet.New(fleet.Options{
		Replica: p.presence.Replica, Log: log, Conn: p.broker.Control, Domain: plan.NATS.Domain,
		Bucket:       func(ctx context.Context) (jetstream.KeyValue, error) { return p.broker.StateBucket(ctx, p.plan.Load()) },
		OnTransition: p.metrics.Transition,
	})
	p.announce()
	p.letters = deadletter.New(deadletter.Options{
		Prefix: broker.DeadLetterPrefix(plan.Name), Conn: p.broker.Control, JS: p.broker.JS, Fleet: p.fleet, Log: log,
		Stream: func(ctx context.Context) (jetstream.Stream, error) {
			return p.broker.DeadLetterStream(ctx, p.plan.Load())
		},
	})
	p.groups = newSupervisor(p)
	p.metrics.Observe(p.groups.list, p.fleet, p.letters)

	p.ops = ops.New(ops.Options{
		Name: plan.Name, Version: version(), Conn: p.broker.Control, Fleet: p.fleet, Letters: p.letters,
		Groups: p.groups.list, Log: p.logs.Plain, // the record of operators' actions must be whole
	})
	p.admin, err = admin.Listen(admin.Options{
		Config:  func() config.Admin { return p.plan.Load().Admin },
		Running: func() (string, string) { return p.plan.Load().Revision, *p.reloadError.Load() },
		Ops:     p.ops, Metrics: p.metrics.Handler(log), Ready: p.isReady, Reload: p.reload, Deck: deck.Handler(), Log: log,
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// close releases what open took.
func (p *process) close() {
	if p.admin != nil {
		p.admin.Close()
	}
	if p.broker != nil {
		p.broker.Close()
	}
	if p.tracing != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if err := p.tracing.Shutdown(ctx); err != nil {
			p.logs.Plain.Warn("the last spans were not exported", "error", err)
		}
	}
}

// announce tells the fleet what this replica is running.
func (p *process) announce() {
	presence := p.presence
	presence.Revision, presence.ReloadError = p.plan.Load().Revision, *p.reloadError.Load()
	p.fleet.Announce(presence)
}

func (p *process) isReady() (bool, string) {
	if connected, why := p.broker.Connected(); !connected {
		return false, why
	}
	if !p.ready.Load() {
		return false, "starting or stopping"
	}
	return true, ""
}
