package group

import (
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/policy"
)

// pool counts a session's workers. They are started as they are needed, and woken one at a time: each that finds
// work wakes the next, so a quick handler is not run by more of them than it can keep busy.
type pool struct {
	work    sync.Cond
	idle    int
	calls   int
	summons bool // a worker is on its way to look for work
}

// A call is one run of a handler. Each worker reuses its own.
type call struct {
	setup  *setup
	lane   *lane
	key    string   // the circuit's
	load   *keyLoad // nil without key_by
	ticket fleet.Ticket
	alone  bool
	began  time.Time

	items  []*item
	inputs []input             // beside items
	batch  []*handlers.Message // beside items
	ids    *strings.Builder

	failures []*policy.Failure // beside items; empty when all succeeded
	whole    *policy.Failure   // the call's own, if it failed as a whole
	skipped  bool              // the handler was not called after all
}

// input is what a worker needs of an item without the session's mutex.
type input struct {
	route   int
	attempt int
	waited  time.Duration   // for a permit
	marker  *fleet.Attempts // to be stored before the call
}

func (c *call) reset() {
	clear(c.items)
	*c = call{items: c.items[:0], inputs: c.inputs[:0], ids: c.ids}
}

// dispatch sends a worker for the next call.
func (s *session) dispatch() {
	if s.pool.summons || !s.canStart() {
		return
	}
	s.pool.summons = true
	if s.pool.idle > 0 {
		s.pool.idle--
		s.pool.work.Signal()
	} else {
		s.children.Go(s.work)
	}
}

// work is a worker's life.
func (s *session) work() {
	c := call{ids: new(strings.Builder)}
	defer func() {
		if c.batch != nil { // the handler has called runtime.Goexit, which failed each message
			c.judge(nil)
			s.locked(func(now time.Time) { s.end(&c, now) })
		}
	}()

	s.mu.Lock()
	s.pool.summons = false
	for now := time.Now(); s.phase != over; {
		admitted := s.admit(&c, now)
		s.advance(now)
		if !admitted {
			c.reset()
			s.pool.idle++
			s.pool.work.Wait()
			s.pool.summons = false
			now = time.Now()
			continue
		}
		s.mu.Unlock()
		now = s.invoke(&c)
		if !s.mu.TryLock() {
			s.mu.Lock()
			now = time.Now() // a permit is good for the time at which it is asked for
		}
		s.end(&c, now)
		c.reset()
	}
	s.mu.Unlock()
}

// begin commits the session to an admitted call.
func (s *session) begin(l *lane, c *call, now time.Time) {
	c.setup, c.lane, c.key, c.began = s.setup, l, l.circuitKey, now
	c.setup.handlers.retain()
	s.pool.calls++
	l.calls++
	s.upkeep.deadline = latest(s.upkeep.deadline, now.Add(c.setup.Timeout))
	s.countIn(c)
	if c.ticket.Probe {
		s.brakeFor(c.setup.Breaker.KeyBy, l).probe = probe{}
	}
	s.g.deps.Solo.enter(c, now)

	for _, it := range c.items {
		in := input{route: it.route, attempt: 1}
		if it.stage == queued && !s.limitedAt.Before(it.since) {
			in.waited = now.Sub(it.since)
			s.g.counts.limitWait.Add(int64(in.waited))
		}
		if p := it.past; p != nil {
			in.attempt += p.Count
			in.marker = s.marker(p)
		}
		if it.guest != nil {
			s.replays.started(it.guest)
		}
		c.inputs = append(c.inputs, in)
		s.move(it, running)
	}
	if s.ready.len > 1 && l.queue.len > 0 {
		s.ready.remove(l)
		s.ready.pushBack(l)
	}
}

// invoke runs the handler, without the session's mutex, and returns the time at which it was done.
func (s *session) invoke(c *call) time.Time {
	p, deps := c.setup, &s.g.deps
	if s.mark(c) {
		// That was a wait, in which the lease may have gone or the circuit opened.
		if c.began = time.Now(); s.calling.Err() != nil || (p.breaker != nil && !p.breaker.Current(c.ticket)) {
			c.skipped = true
			return c.began
		}
	}
	if c.ticket.Probe {
		// A probe that ignores its timeout keeps its worker, but must not keep the circuit half-open.
		ticket := c.ticket
		defer time.AfterFunc(p.Timeout+stragglerGrace, func() {
			p.breaker.Report(ticket, fleet.Result{Kind: fleet.Failure, Error: "the probe outlasted its timeout"}, time.Now())
		}).Stop()
	}

	c.batch = s.messages(c)
	err := policy.Call(s.calling, p.handlers.byRoute[c.inputs[0].route], c.batch, c.began.Add(p.Timeout))
	now := time.Now()
	c.judge(err)
	s.acquit(c)

	deps.HandlerSeconds.Observe(now.Sub(c.began).Seconds())
	if len(p.limiters) > 0 {
		for _, in := range c.inputs {
			deps.LimitWaitSeconds.Observe(in.waited.Seconds())
		}
	}
	return now
}

// messages makes a call's messages as its handler sees them. They are new for each call, so a handler may keep them.
func (s *session) messages(c *call) []*handlers.Message {
	slots := make([]struct {
		message handlers.Message
		alone   [1]*handlers.Message // saves a batch of one its own allocation
	}, len(c.items))
	batch := slots[0].alone[:]
	if len(slots) > 1 {
		batch = make([]*handlers.Message, len(slots))
	}
	for i, it := range c.items {
		m := &slots[i].message
		m.ID, m.Sequence = s.id(it, c.ids), it.sequence()
		m.Subject, m.Header, m.Data = it.msg.Subject, it.msg.Header, it.msg.Data
		m.Time, m.Attempt = time.Unix(0, it.published), c.inputs[i].attempt
		m.Key, m.Ordered = c.setup.messageKey(it), c.setup.OrderBy.IsSet()
		batch[i] = m
	}
	return batch
}

// judge classifies what the handler returned, and the failures that it set on single messages.
func (c *call) judge(err error) {
	if err != nil {
		c.whole = new(policy.Classify(err))
	}
	for i, m := range c.batch {
		f := c.whole
		if m.Err() != nil {
			f = new(policy.Classify(m.Err()))
		}
		if f != nil {
			if c.failures == nil {
				c.failures = make([]*policy.Failure, len(c.items))
			}
			c.failures[i] = f
		}
	}
}
