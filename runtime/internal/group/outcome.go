package group

import (
	"context"
	"time"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/policy"
)

// throttlesAllowed is how often one message may be throttled before that becomes an ordinary failure.
const throttlesAllowed = 100

// end frees a call's worker and acts on its result.
func (s *session) end(c *call, now time.Time) {
	l := c.lane
	s.pool.calls--
	l.calls--
	s.g.deps.Solo.exit(c)
	c.setup.handlers.release()
	average(&s.pace.callTime, now.Sub(c.began))
	average(&l.callTime, now.Sub(c.began))
	s.upkeep.lastCall = now
	s.countOut(c)
	s.retire(l)

	switch {
	case s.phase >= abandoned:
		c.report(fleet.Result{Kind: fleet.Neutral}, now)
	case c.failures == nil && !c.skipped:
		c.report(fleet.Result{Kind: fleet.Success}, now)
		for _, it := range c.items {
			s.finish(it, now)
			it.recycle()
		}
		s.upkeep.lastSuccess = now
		s.pace.this.ran += len(c.items)
		s.g.counts.ack.Add(uint64(len(c.items)))
	default:
		s.endBadly(c, now)
		s.brakeIfShut(now)
	}
}

// report tells the breaker, and returns whether the call ended on a closed circuit.
func (c *call) report(r fleet.Result, now time.Time) (closed bool) {
	return c.setup.breaker == nil || c.setup.breaker.Report(c.ticket, r, now)
}

// endBadly handles a call in which not every message succeeded.
func (s *session) endBadly(c *call, now time.Time) {
	if c.setup != s.setup {
		for _, it := range c.items {
			s.setup.place(it)
		}
	}
	// A call that was cut short by a shutdown says nothing of the message or the dependency.
	void := c.skipped || s.calling.Err() != nil
	if !void && c.whole && len(c.items) > 1 && c.blamesAMessage() {
		c.report(fleet.Result{Kind: fleet.Neutral}, now)
		s.split(c, now)
		return
	}

	result := fleet.Result{Kind: fleet.Neutral}
	for i, it := range c.items {
		switch {
		case it.stage != running:
		case !c.skipped && c.failures[i] == nil:
			result = weightier(result, fleet.Result{Kind: fleet.Success})
		case void:
			s.stepBack(it)
		default:
			s.stepBack(it)
			if it.history().Throttles >= throttlesAllowed {
				c.failures[i] = new(c.failures[i].Unthrottled())
			}
			result = weightier(result, s.weigh(c, it, *c.failures[i]))
		}
	}
	closed := c.report(result, now)

	// Settling a message promotes the one behind it, so those that ran are told apart first.
	ran := make([]bool, len(c.items))
	for i, it := range c.items {
		ran[i] = it.stage == running
	}
	for i, it := range c.items {
		switch {
		case !ran[i]:
		case !c.skipped && c.failures[i] == nil:
			s.finish(it, now)
			s.g.counts.ack.Add(1)
		case void:
			s.retry(it, nil)
		default:
			s.fail(c, it, *c.failures[i], closed, now)
		}
	}
	if closed {
		s.pace.this.ran += len(c.items)
	}
}

// weightier picks the result that speaks for a batch: a failure that trips at once, then a success, then a failure.
func weightier(a, b fleet.Result) fleet.Result {
	if !a.Immediate && (b.Immediate || b.Kind == fleet.Success || a.Kind == fleet.Neutral) {
		return b
	}
	return a
}

// blamesAMessage reports whether the call's own error says that some message in it can never succeed.
func (c *call) blamesAMessage() bool {
	for _, f := range c.failures {
		if !f.AtFault() {
			return false
		}
	}
	return true
}

// weigh says what one message's failure tells the breaker.
func (s *session) weigh(c *call, it *item, f policy.Failure) fleet.Result {
	if c.setup.breaker == nil {
		return fleet.Result{Kind: fleet.Neutral}
	}
	// A message that fails again after others have succeeded is the odd one out. It stays so when traffic ends,
	// or the last few bad messages would open the circuit and never reach the dead letters.
	p := it.past
	if !p.Outlier && p.Count > 0 && !c.ticket.Probe {
		p.Outlier = c.setup.breaker.SucceededSince(c.key, p.LastFailure)
	}
	counts, immediate := f.Counts(c.setup.Breaker)
	if !counts || (p.Outlier && !c.ticket.Probe) {
		return fleet.Result{Kind: fleet.Neutral}
	}
	return fleet.Result{Kind: fleet.Failure, Immediate: immediate, Error: f.Text, Message: s.describe(it)}
}

// fail applies the error policy to one message. closed says whether its circuit was closed when it failed.
func (s *session) fail(c *call, it *item, f policy.Failure, closed bool, now time.Time) {
	p, cfg := it.past, s.setup.Group
	s.g.counts.failures.Add(1)
	p.LastFailure, p.suspect, p.Crashes, it.batchLimit = now, false, 0, 0
	if p.FirstFailure.IsZero() {
		p.FirstFailure = now
	}
	throttled := f.Is(policy.Throttled)
	if throttled {
		p.Throttles++
		s.setup.controls.Throttle(s.setup.throttleKey(it.msg), now.Add(f.Throttle), f.Text)
	}

	if !closed || throttled {
		counts := false
		if c.setup.breaker != nil {
			counts, _ = f.Counts(c.setup.Breaker)
		}
		// No attempt is spent, and the message goes on waiting, unless the fault is its own and a rule ends it at once.
		if counts || policy.Decide(cfg, f, 0).Action == config.ActionRetry {
			if c.ticket.Probe {
				p.Probes++
			}
			if throttled {
				s.g.counts.deferred.Add(1)
			} else if !counts {
				p.NotBefore = now.Add(c.setup.Breaker.Delay) // or it would be the next probe too, without a pause
			}
			s.retry(it, s.logFailure("call failed; no attempt spent", it, f))
			return
		}
	}

	p.Count++
	p.Classes, p.Error = f.Classes, f.Text
	d := policy.Decide(cfg, f, p.Count)
	if d.Action != config.ActionRetry {
		s.conclude(it, f, d.Action)
		return
	}
	s.g.counts.retry.Add(1)
	p.NotBefore = now.Add(d.Delay)
	s.retry(it, s.logFailure("attempt failed", it, f))
}

// conclude ends a message that will not be tried again.
func (s *session) conclude(it *item, f policy.Failure, action config.Action) {
	switch action {
	case config.ActionDiscard:
		s.g.counts.discard.Add(1)
		log := s.logFailure("message discarded", it, f)
		s.write(it, func(context.Context) error { log(); return nil }, func(_ error, now time.Time) { s.finish(it, now) })
	case config.ActionHold:
		s.hold(it, f)
	default:
		s.bury(it, f)
	}
}
