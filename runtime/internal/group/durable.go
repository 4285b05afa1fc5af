package group

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
)

const (
	lookTimeout = 5 * time.Second

	// The time between two looks at the durable.
	lookAtMost  = 20 * time.Millisecond
	lookInDoubt = 250 * time.Millisecond
	lookUnbound = time.Second
	lookBusy    = 2 * time.Second
	lookIdle    = 15 * time.Second

	sweepEvery = time.Minute
)

// bind waits until the durable is fit for use, and returns it with the settings that it was checked against.
// It returns nil when ctx ends.
func (g *Group) bind(ctx context.Context) (*broker.Durable, *config.Group) {
	for {
		g.mu.Lock()
		last := g.durable
		g.mu.Unlock()
		if d, cfg, err := g.look(ctx, last); err == nil {
			return d, cfg
		}
		if !g.pause(ctx, lookUnbound) {
			return nil, nil
		}
	}
}

// watch follows d, and returns when ctx ends or the group can't go on as it was bound.
func (g *Group) watch(ctx context.Context, d *broker.Durable, bound *config.Group) {
	var swept time.Time
	for wait := lookBusy; g.pause(ctx, wait); {
		began := time.Now()
		next, cfg, err := g.look(ctx, d)
		s := g.current()

		var conflict *broker.Conflict
		switch {
		case !sameShape(bound, cfg):
			return
		case errors.As(err, &conflict):
			// The server may now ack what the session holds, so handing it back could lose it.
			if conflict.Field != "ack" || s == nil || !s.windDown() {
				return
			}
			wait = lookUnbound
			continue
		case errors.Is(err, broker.ErrNoStream), err == nil && !sameDurable(d, next):
			// The ack subjects that the session holds may now name other messages.
			if s != nil {
				s.locked(s.abandon)
			}
			return
		case err != nil:
			wait = lookInDoubt
			continue
		}

		d, wait = next, lookBusy
		g.leftovers.handBack(g.deps.Broker, d, cfg.Exclusive())
		if s == nil {
			continue
		}
		s.keepPace(d.AckWait)
		wait = s.observe(d, began)
		if wait != lookInDoubt && time.Since(swept) > sweepEvery { // messages must not wait for a sweep
			swept = time.Now()
			s.sweep(ctx, d.AckFloor.Stream)
		}
	}
}

// windDown stops pulls until the durable is next seen to be fit, and reports whether any message can still be finished.
func (s *session) windDown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.upkeep.unfit = true
	return s.holding() > 0 && !s.doubt.active
}

// trail follows AckWait alone, until ctx ends. A session that is draining still has deadlines to extend, and the
// replica that replaces this one may shorten them.
func (g *Group) trail(ctx context.Context, bound *config.Group) {
	for g.pause(ctx, lookUnbound) {
		if s := g.current(); s != nil {
			if ackWait, err := g.deps.Broker.AckWait(ctx, bound); err == nil {
				s.keepPace(ackWait)
			}
		}
	}
}

// keepPace has the session extend its deadlines in time for ackWait, from its next step on and in any phase.
func (s *session) keepPace(ackWait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := *s.durable; ackWait < d.AckWait {
		d.AckWait, d.AckWaitFalls = ackWait, true
		s.durable, s.upkeep.scanAt = &d, time.Time{}
		s.absences = absences{} // the server brings their delays forward too
	}
}

func sameDurable(a, b *broker.Durable) bool {
	return a.Stream == b.Stream && a.StreamCreated.Equal(b.StreamCreated) && a.Created.Equal(b.Created)
}

// look reads the durable, creating it if need be, and records what it found for the status. last may be nil.
func (g *Group) look(ctx context.Context, last *broker.Durable) (*broker.Durable, *config.Group, error) {
	g.mu.Lock()
	cfg, reach := g.setup.Group, g.owed
	g.owed = broker.Look
	g.mu.Unlock()
	timed, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()

	d, err := g.deps.Broker.Bind(timed, cfg, last, reach)
	g.mu.Lock()
	if err != nil {
		g.owed = max(g.owed, reach)
	} else if d.Unfinished {
		g.owed = max(g.owed, broker.Update)
	}
	g.mu.Unlock()
	if connected, _ := g.deps.Broker.Connected(); err != nil && (!connected || ctx.Err() != nil) {
		g.Status()
		return nil, cfg, err // which says nothing of the durable
	}

	g.mu.Lock()
	if g.unbound = err; err == nil {
		g.durable = d
	}
	g.mu.Unlock()
	if err == nil {
		g.findOldest(timed, d)
	}
	g.Status() // logs a change of state
	return d, cfg, err
}

// findOldest notes when the oldest unfinished message was published. If that can't be read, the last answer stands.
func (g *Group) findOldest(ctx context.Context, d *broker.Durable) {
	// Messages may be waiting for this look to end, so a stream without a leader gets little time.
	ctx, cancel := context.WithTimeout(ctx, lookInDoubt+2*d.RTT*time.Duration(1+len(d.Filter)))
	defer cancel()
	if oldest, err := g.deps.Broker.OldestPending(ctx, d); err == nil {
		g.mu.Lock()
		g.oldest = oldest
		g.mu.Unlock()
	}
}

// pause waits for d, or until a look is asked for. It reports false when ctx has ended.
func (g *Group) pause(ctx context.Context, d time.Duration) bool {
	// Looks fall on the wall clock's grid, so that many groups wake the process once.
	timer := time.NewTimer(time.Until(time.Now().Truncate(d).Add(d)))
	defer timer.Stop()
	earliest := time.Now().Add(lookAtMost)
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
	case <-g.recheck:
		time.Sleep(time.Until(earliest))
	}
	return true
}
