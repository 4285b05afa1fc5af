package group

import (
	"context"
	"slices"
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
		if s.deposed {
			for _, it := range c.items {
				s.g.leftovers.add(s.durable, it)
			}
		}
	case c.failures == nil && !c.skipped:
		c.report(fleet.Result{Kind: fleet.Success}, now)
		for _, it := range c.items {
			s.finish(it, now)
			it.recycle()
		}
		s.countSuccesses(c, len(c.items), now)
		s.pace.this.ran += len(c.items)
		l.noteEase(c, now)
	default:
		s.endBadly(c, now)
		s.brakeIfShut(now)
	}
}

func (s *session) countSuccesses(c *call, n int, now time.Time) {
	s.upkeep.lastSuccess = now
	s.streakOf(c).add(n, now)
	s.g.counts.ack.Add(uint64(n))
}

// report tells the breaker, and returns whether the call ended on a closed circuit.
func (c *call) report(r fleet.Result, now time.Time) (closed bool) {
	return c.setup.breaker == nil || c.setup.breaker.Report(c.ticket, r, now)
}

// A fate is what a call that didn't wholly succeed means for one of its messages.
type fate uint8

const (
	behind fate = iota // an earlier message of its key didn't succeed, so it runs again in its turn
	succeeded
	voided // cut short by a shutdown, which says nothing of the message or the dependency
	unrun  // the batch ended before its turn
	failed
)

// fates also returns the messages that are behind another to their chains.
func (s *session) fates(c *call) []fate {
	fates := make([]fate, len(c.items))
	for i, it := range c.items {
		switch {
		case it.stage != running:
			continue
		case !c.skipped && c.failures[i] == nil:
			fates[i] = succeeded
			continue
		case c.skipped || s.calling.Err() != nil:
			fates[i] = voided
		case c.failures[i].NotRun:
			fates[i] = unrun
		default:
			fates[i] = failed
		}
		s.stepBack(it)
	}
	if fates[0] == unrun && !slices.Contains(fates, succeeded) && !slices.Contains(fates, failed) {
		fates[0] = failed // or the same call would be made for ever
	}
	return fates
}

// endBadly handles a call in which not every message succeeded.
func (s *session) endBadly(c *call, now time.Time) {
	if c.setup != s.setup {
		for _, it := range c.items {
			s.setup.place(it)
		}
	}
	if c.whole != nil && c.whole.AtFault() && len(c.items) > 1 && s.calling.Err() == nil {
		c.report(fleet.Result{Kind: fleet.Neutral}, now)
		s.split(c, now)
		return
	}

	fates := s.fates(c)
	result := fleet.Result{Kind: fleet.Neutral}
	for i, it := range c.items {
		switch fates[i] {
		case succeeded:
			result = weightier(result, fleet.Result{Kind: fleet.Success})
		case failed:
			if it.history().Throttles >= throttlesAllowed {
				c.failures[i] = new(c.failures[i].Unthrottled())
			}
			result = weightier(result, s.weigh(c, it, *c.failures[i]))
		default:
		}
	}
	closed := c.report(result, now)

	var again []*item
	for i, it := range c.items {
		switch fates[i] {
		case behind:
		case succeeded:
			s.finish(it, now)
			s.countSuccesses(c, 1, now)
		case voided:
			s.retry(it, nil)
		case unrun:
			again = append(again, it)
		case failed:
			s.fail(c, it, *c.failures[i], closed, now)
		}
	}
	if len(again) > 0 && now.Sub(c.began) >= c.setup.Timeout {
		c.lane.fits = len(c.items) - len(again)
	}
	s.rerun(again, s.setup.Batch.Size, now)
	if closed {
		s.pace.this.ran += len(c.items) - len(again)
	}
}

// fail applies the error policy to one message. closed says whether its circuit was closed when it failed.
func (s *session) fail(c *call, it *item, f policy.Failure, closed bool, now time.Time) {
	p, cfg := it.past, s.setup.Group
	s.g.counts.failures.Add(1)
	p.LastFailure, p.HeldAt, p.suspect, p.Crashes, it.batchLimit = now, time.Time{}, false, 0, 0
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
	p.NotBefore, s.upkeep.retriedFor = now.Add(d.Delay), f.Text
	s.retry(it, s.logFailure("attempt failed", it, f))
}

// conclude ends a message that will not be tried again.
func (s *session) conclude(it *item, f policy.Failure, action config.Action) {
	switch action {
	case config.ActionDiscard:
		s.g.counts.discard.Add(1)
		log := s.logFailure("message discarded", it, f)
		s.write(it, func(context.Context) error { log(); return nil }, func(_ error, now time.Time) { s.giveUp(it, now) })
	case config.ActionHold:
		s.hold(it, f)
	default:
		s.bury(it, f)
	}
}
