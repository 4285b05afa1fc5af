package runtime

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/group"
)

// A supervisor keeps the running groups in line with a plan.
type supervisor struct {
	p        *process
	solo     group.Solo
	released chan struct{} // groups wait for it before they pull
	sorted   atomic.Pointer[[]*group.Group]

	alive   context.Context // ends to drain every group
	drain   context.CancelFunc
	patient context.Context // ends to cancel their handlers
	abort   context.CancelFunc
	running sync.WaitGroup // the groups

	mu      sync.Mutex // keeps a swap and the drain apart; never held while a plugin's code runs
	members map[string]*member
	leaving map[string]*member // removed, and perhaps still draining
}

type member struct {
	*group.Group
	drain context.CancelFunc
	done  chan struct{}
}

func newSupervisor(p *process) *supervisor {
	s := &supervisor{p: p, released: make(chan struct{}), members: map[string]*member{}, leaving: map[string]*member{}}
	s.alive, s.drain = context.WithCancel(context.Background())
	s.patient, s.abort = context.WithCancel(context.Background())
	s.sorted.Store(new([]*group.Group))
	return s
}

// list returns the groups in force, by name.
func (s *supervisor) list() []*group.Group { return *s.sorted.Load() }

func (s *supervisor) release() { close(s.released) }

var errStopping = errors.New("the runtime is stopping")

// apply prepares everything that plan needs, and only then swaps it in. After an error nothing has changed.
// Calls must not overlap.
func (s *supervisor) apply(ctx context.Context, plan *config.Plan) error {
	prepared, err := s.prepare(ctx, plan)
	if err == nil {
		err = s.swap(plan, prepared)
	}
	if err != nil {
		for _, unused := range prepared {
			s.p.closing.start(unused)
		}
	}
	return err
}

// prepare constructs the handlers that plan changes, beside its groups. With an error it returns those that it has.
func (s *supervisor) prepare(ctx context.Context, plan *config.Plan) (prepared []*plugins, err error) {
	if s.alive.Err() != nil {
		return nil, errStopping
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.alive, func() { cancel(errStopping) })()

	prepared = make([]*plugins, len(plan.Groups))
	for i, cfg := range plan.Groups {
		if m := s.members[cfg.Name]; m != nil && m.Config().SameHandlers(cfg) {
			continue
		}
		if prepared[i], err = s.p.construct(ctx, cfg); err != nil {
			break
		}
	}
	return prepared, err
}

func (s *supervisor) swap(plan *config.Plan, prepared []*plugins) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return errStopping
	}

	s.p.fleet.Configure(plan.Breakers(), plan.Limits())
	members := make(map[string]*member, len(plan.Groups))
	sorted := make([]*group.Group, len(plan.Groups))
	for i, cfg := range plan.Groups {
		var h *group.Handlers
		if built := prepared[i]; built != nil {
			h = group.NewHandlers(built.byRoute, func() { s.p.closing.start(built) })
		}
		m := s.members[cfg.Name]
		switch {
		case m == nil:
			m = s.add(cfg, h)
		case h != nil || !m.Config().Equal(cfg):
			m.Apply(cfg, h)
		default:
			m.Reapply()
		}
		members[cfg.Name], sorted[i] = m, m.Group
	}
	s.removeAllBut(members)
	s.sorted.Store(&sorted)
	return nil
}

func (s *supervisor) add(cfg *config.Group, h *group.Handlers) *member {
	p := s.p
	deps := group.Deps{
		Broker: p.broker, Fleet: p.fleet, Letters: p.letters, Solo: &s.solo, Log: p.logs.Bounded.With("group", cfg.Name),
		Grace: func() time.Duration { return p.plan.Load().ShutdownTimeout },
	}
	deps.HandlerSeconds, deps.LimitWaitSeconds = p.metrics.AddGroup(cfg.Name)

	ctx, drain := context.WithCancel(s.alive)
	m := &member{Group: group.New(deps, cfg, h), drain: drain, done: make(chan struct{})}
	after := s.released
	if before := s.leaving[cfg.Name]; before != nil && before.Config().Exclusive() {
		after = before.done // it holds the lease that this one would ask for
	}
	s.running.Go(func() {
		defer close(m.done)
		for _, event := range []chan struct{}{s.released, after} {
			select {
			case <-event:
			case <-ctx.Done():
			}
		}
		m.Run(ctx, s.patient)
	})
	return m
}

// removeAllBut drains the other groups. Their durables stay.
func (s *supervisor) removeAllBut(members map[string]*member) {
	maps.DeleteFunc(s.leaving, func(_ string, m *member) bool { return isClosed(m.done) })
	for name, m := range s.members {
		if members[name] == nil {
			m.drain()
			s.leaving[name] = m
			s.p.metrics.RemoveGroup(name)
		}
	}
	s.members = members
}

// stop drains every group. It reports false if handlers had to be cancelled at the timeout.
func (s *supervisor) stop(timeout time.Duration) (inTime bool) {
	deadline := time.AfterFunc(timeout, s.abort)
	s.mu.Lock()
	s.drain()
	s.mu.Unlock()
	s.running.Wait()
	inTime = deadline.Stop()
	s.abort()
	return inTime
}
