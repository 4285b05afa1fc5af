package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Hold is why a group, or one of its keys, may not run.
type Hold struct {
	Paused      bool
	Until       time.Time // the end of a throttle
	Reason, Who string
	Since       time.Time
}

// controlRecord is a group's pause. It is never deleted, so a missing one is known to be lost.
type controlRecord struct {
	Group     string    `json:"group"`
	Pause     *Action   `json:"pause,omitempty"`     // set while paused
	ResumedAt time.Time `json:"resumed_at,omitzero"` // throttles from before it are void
	History   history   `json:"history"`
}

// Controls are the pause and the throttles of one group, on every replica. Its methods are safe for concurrent use.
type Controls struct {
	f     *Fleet
	group string
	any   atomic.Bool // paused, or has throttles: spares Check the lock

	mu        sync.Mutex
	record    controlRecord
	rev       uint64
	throttles map[string]*throttle
	waiters   waiters
}

// Check reports whether a message with this key is held. A pause, and a throttle of the key "", hold every key.
// If it is, w is woken when an operator acts; the caller times Until itself. w may be nil. It never blocks.
func (c *Controls) Check(key string, now time.Time, w Waiter) (Hold, bool) {
	if !c.any.Load() {
		return Hold{}, false
	}
	key = shortKey(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	var hold Hold
	if p := c.record.Pause; p != nil {
		hold = Hold{Paused: true, Reason: p.Reason, Who: p.Who, Since: p.At}
	} else {
		for _, t := range [...]*throttle{c.throttles[""], c.throttles[key]} {
			if t != nil && c.end(t.throttleRecord).After(latest(now, hold.Until)) {
				hold = Hold{Until: t.Until, Reason: t.Reason, Since: t.Since}
			}
		}
		if hold.Until.IsZero() {
			return Hold{}, false
		}
	}
	c.waiters.add(w)
	return hold, true
}

// Pause holds the group until Resume. by.Before, if set, is recorded as the state before. It fails without effect
// if it cannot be recorded.
func (c *Controls) Pause(ctx context.Context, by Action) error {
	return c.act(ctx, by, ActionPause, func(r *controlRecord, action Action) { r.Pause = &action })
}

// Resume ends the pause and every throttle, and is recorded like Pause.
func (c *Controls) Resume(ctx context.Context, by Action) error {
	return c.act(ctx, by, ActionResume, func(r *controlRecord, action Action) {
		r.Pause, r.ResumedAt = nil, action.At
		for _, t := range c.throttles {
			r.ResumedAt = latest(r.ResumedAt, t.Since) // even one set by a clock that is ahead
		}
	})
}

// History returns the pauses and resumes. The slice must not be changed.
func (c *Controls) History() []Action {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record.History
}

func (c *Controls) act(ctx context.Context, by Action, what string, apply func(*controlRecord, Action)) error {
	err := c.commit(ctx, func(r *controlRecord, _ uint64) error {
		now, before := time.Now(), clip(by.Before, maxKeyLength)
		if before == "" {
			before = c.state(r, now)
		}
		r.Group, r.History = c.group, r.History.merge(c.record.History).with(by, what, before, now)
		apply(r, r.History.last())
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s group %s: %w", what, c.group, err)
	}
	return nil
}

func (c *Controls) state(r *controlRecord, now time.Time) string {
	if r.Pause != nil {
		return "paused"
	}
	if t := c.throttles[""]; t != nil && c.end(t.throttleRecord).After(now) {
		return "throttled"
	}
	return "running"
}

// send restores the record to a bucket that has lost it.
func (c *Controls) send(ctx context.Context) error {
	return c.commit(ctx, func(r *controlRecord, _ uint64) error {
		if !c.record.History.last().At.After(r.History.last().At) {
			return errUnchanged
		}
		*r = c.record
		return nil
	})
}

// commit updates the stored record, calling change under the lock.
func (c *Controls) commit(ctx context.Context, change func(*controlRecord, uint64) error) error {
	stored, rev, err := update(ctx, c.f.kv, controlPrefix+Token(c.group), func(r *controlRecord, rev uint64) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		return change(r, rev)
	})
	if err == nil {
		c.see(stored, rev)
	}
	return err
}

// see takes in a stored record. Its last action tells how new it is, in whichever bucket it was stored.
func (c *Controls) see(stored controlRecord, rev uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stored.History.last().At.Before(c.record.History.last().At) {
		return
	}
	c.record, c.rev = stored, rev
	c.changed()
	c.waiters.wakeAll()
}

func (c *Controls) changed() { c.any.Store(c.record.Pause != nil || len(c.throttles) > 0) }

// controlSet holds the controls of every group that has been asked for or seen in the bucket.
type controlSet struct {
	f       *Fleet
	mu      sync.Mutex
	byGroup map[string]*Controls
}

func newControlSet(f *Fleet) *controlSet { return &controlSet{f: f, byGroup: map[string]*Controls{}} }

// Controls returns a group's controls, which are the same ones across reloads.
func (f *Fleet) Controls(group string) *Controls {
	s := f.controls
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.byGroup[group]
	if c == nil {
		c = &Controls{f: f, group: group, throttles: map[string]*throttle{}}
		s.byGroup[group] = c
	}
	return c
}

// each calls do for every group's controls, under their lock.
func (s *controlSet) each(do func(*Controls)) {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.byGroup))
	s.mu.Unlock()
	for _, c := range all {
		c.mu.Lock()
		do(c)
		c.mu.Unlock()
	}
}

func (s *controlSet) see(e Entry) error {
	if err := route(e, controlPrefix, func(r controlRecord, rev uint64) { s.f.Controls(r.Group).see(r, rev) }); err != nil {
		return err
	}
	return route(e, throttlePrefix, func(r throttleRecord, rev uint64) { s.f.Controls(r.Group).seeThrottle(r, rev) })
}

func (s *controlSet) reread() {
	s.each(func(c *Controls) {
		c.rev = 0
		for _, t := range c.throttles {
			t.rev = 0
		}
	})
}

func (s *controlSet) refill() {
	now := time.Now()
	s.each(func(c *Controls) {
		if c.rev == 0 && len(c.record.History) > 0 {
			s.f.outbox.post(c, atOnce)
		}
		for key, t := range c.throttles {
			if t.rev == 0 && c.end(t.throttleRecord).After(now) {
				s.f.outbox.post(throttleParcel{c, key}, soon)
			}
		}
	})
}

func (s *controlSet) sweep(sw *sweeper) { s.each(func(c *Controls) { c.sweep(sw) }) }
