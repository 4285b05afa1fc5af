package group

import (
	"math"
	"time"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
)

// askAgain is how soon a verdict is reconsidered when nothing will announce its end.
const askAgain = 10 * time.Millisecond

// canStart reports whether a worker would find a lane to ask about.
func (s *session) canStart() bool {
	return s.ready.len > 0 && !s.whole.on() && s.pool.calls < s.setup.Concurrency && s.phase == serving
}

// admit fills c with the next call that may run, if there is one.
func (s *session) admit(c *call, now time.Time) bool {
	for s.canStart() {
		l := s.ready.front
		if head := l.queue.front; s.expired(head, now) {
			s.start(head, now)
			continue
		}
		c.reset()
		if v := s.decide(l, c, now); v.why != none {
			s.stop(l, v, now)
		} else if len(c.items) > 0 {
			s.begin(l, c, now)
			return true
		}
	}
	return false
}

// decide is the one admission decision: controls, then the breaker, then the limits. If l may run, c gets its messages
// and ticket. It stays empty when another lane has been put first.
func (s *session) decide(l *lane, c *call, now time.Time) verdict {
	p := s.setup
	if s.role != "" && (s.doubt.active || !s.leading(now)) {
		return verdict{why: waiting, whole: true, until: now.Add(tickBusy)}
	}
	if v := p.held("", now, &s.whole); v.why != none {
		return v
	}
	if l.throttleKey != "" {
		if v := p.held(l.throttleKey, now, &l.brake); v.why != none {
			return v
		}
	}
	if p.breaker != nil {
		if v := s.passCircuit(l, c, now); v.why != none || s.ready.front != l {
			return v
		}
	}
	if p.MaxInFlightPerKey > 0 && s.keyIsBusy(l, p.MaxInFlightPerKey) {
		return verdict{why: busy, pace: l.paceAt(p.MaxInFlightPerKey * p.Batch.Size)}
	}

	head, solo := l.queue.front, s.g.deps.Solo
	if c.alone = head.suspect(); (c.alone && !solo.claim(head, now)) || (!c.alone && solo.taken(now)) {
		return verdict{why: waiting, whole: true, until: now.Add(askAgain)}
	}
	if p.Batch.Size == 1 || c.alone || c.ticket.Probe {
		c.items = append(c.items, head)
	} else if v := s.gather(l, c, now); v.why != none {
		return v
	}

	v := s.takePermits(l, c, now)
	if v.why != none && c.alone {
		solo.leave(head)
	}
	return v
}

// leading reports whether the session's lease still holds. A yes stands for a millisecond.
func (s *session) leading(now time.Time) bool {
	if now.Sub(s.ledAt) > time.Millisecond {
		if !s.g.deps.Fleet.Leading(s.role, now) {
			return false
		}
		s.ledAt = now
	}
	return true
}

// brakeFor returns the brake that a policy with this key_by puts on l.
func (s *session) brakeFor(keyBy config.KeyExpr, l *lane) *brake {
	if keyBy.IsSet() {
		return &l.brake
	}
	return &s.whole
}

// passCircuit gets c a ticket from l's circuit.
func (s *session) passCircuit(l *lane, c *call, now time.Time) verdict {
	p := s.setup
	b := s.brakeFor(p.Breaker.KeyBy, l)
	whole := b == &s.whole
	if b.probe.claimed && !p.breaker.Current(b.probe.ticket) {
		b.probe.drop()
	}
	if b.probe.claimed {
		s.putBestFirst(b)
		c.ticket = b.probe.ticket
		return verdict{}
	}

	gate := p.breaker.Check(l.circuitKey, now, b)
	v := circuitVerdict(gate, now)
	switch {
	case v.why == probeDue:
		v = s.seekProbe(b, l.circuitKey, now)
	case v.why == none && gate.Ramp < 1:
		allowed := max(1, int(math.Ceil(gate.Ramp*float64(p.Concurrency))))
		if (whole && s.pool.calls >= allowed) || (!whole && s.keyIsBusy(l, allowed)) {
			v = verdict{why: busy, until: now.Add(askAgain), pace: l.paceAt(allowed * p.Batch.Size)}
		}
	}
	v.whole, c.ticket = whole, gate.Ticket
	return v
}

// takePermits shrinks c to the permits that every limit grants.
func (s *session) takePermits(l *lane, c *call, now time.Time) verdict {
	p := s.setup
	n := len(c.items)
	for i, limiter := range p.limiters {
		b := s.brakeFor(p.Limits[i].KeyBy, l)
		demand := l.queue.len
		if b == &s.whole {
			demand = s.count[queued] - s.braked
		}
		got, retryAt := limiter.Take(l.limitKeys[i], n, max(n, demand), now, b)
		if got < n {
			for j, earlier := range p.limiters[:i] {
				earlier.Refund(l.limitKeys[j], n-got)
			}
		}
		if n = got; n == 0 {
			v := verdict{
				why: rateLimited, whole: b == &s.whole, until: retryAt,
				pace: s.shareOf(p.Limits[i], limiter, l.limitKeys[i]), about: p.Limits[i].Name,
			}
			if !v.awaitsClaim() {
				s.limitedAt, s.lastLimit = now, v
			}
			return v
		}
	}
	c.items = c.items[:n]
	return verdict{}
}

// shareOf is the permits a second that this replica can expect of a limit.
func (s *session) shareOf(limit *config.Limit, limiter *fleet.Limiter, key string) float64 {
	rate := limiter.Rate(key).PerSecond()
	if limit.Scope == config.Fleet {
		rate /= float64(s.g.deps.Fleet.Replicas())
	}
	return rate
}

// paceAt is the lane's throughput with n messages running at a time, or 0 until a call has returned.
func (l *lane) paceAt(n int) float64 {
	if l.callTime == 0 {
		return 0
	}
	return float64(n) / l.callTime.Seconds()
}
