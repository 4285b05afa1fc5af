package group

import "time"

const (
	// A braked lane keeps the messages that it can run within this time, and hands back the rest.
	keepFor = 5 * time.Second
	// longestDeferral bounds the wait for a limit or throttle, in case its replica dies and can't call the message back.
	longestDeferral = time.Minute
	// longestGuess is longestDeferral for a key that is only slow, and may recover at any moment.
	longestGuess = 5 * time.Second
	// redeliveriesPerSecond is the fleet's budget, for each group, of redeliveries that may only be turned away again.
	redeliveriesPerSecond = 1000
)

// keeps reports whether a message must wait here instead of at the broker.
func (s *session) keeps(it *item) bool { return s.role != "" || it.guest != nil }

// turnAway hands a message back if a brake would keep it waiting for long, and reports whether it did.
func (s *session) turnAway(it *item, now time.Time) bool {
	if s.keeps(it) {
		return false
	}
	switch s.whole.why {
	case paused:
		s.giveBack(it)
	case circuitOpen:
		due := now.Add(s.setup.Breaker.Delay)
		if probe := s.whole.until; !probe.IsZero() && probe.Before(due) {
			due = probe
		}
		s.delay(it, due)
	default:
		l := s.lanes[s.setup.laneID(it.msg)]
		if l == nil || !l.brake.on() {
			return false
		}
		others := l.queue.len
		if it.stage == queued {
			others--
		}
		if others < s.capacity(l, now) {
			return false
		}
		due := s.returnTime(l, now)
		if due.Sub(now) > nearlyDue && l.brake.why != busy && !s.durable.AckWaitFalls {
			s.absences.add(l, it, due)
		}
		s.delay(it, due)
		s.pace.this.deferred++
		l.turnedAway++
		l.awayLimit, l.awayUntil = l.brake.about, latest(l.awayUntil, due)
	}
	s.g.counts.deferred.Add(1)
	return true
}

// thin turns away the newest messages of a lane that has just been stopped.
func (s *session) thin(l *lane, now time.Time) {
	if s.role != "" {
		return
	}
	for it := l.queue.back; it != nil; {
		prev := it.links.prev
		if it.guest == nil && !s.turnAway(it, now) {
			return
		}
		it = prev
	}
}

// capacity is the number of messages that a braked lane may hold.
func (s *session) capacity(l *lane, now time.Time) int {
	switch v := l.brake.verdict; {
	case v.why == filling:
		return s.setup.Batch.Size + maxPrefetch
	case v.why == circuitOpen, v.why == paused, v.until.Sub(now) > keepFor:
		return 0
	case s.waitingBytes() > byteBudget/2:
		return 1 // the other half is for keys that can run
	case v.awaitsClaim():
		return maxClaiming / 8 // the claim may bring a whole burst
	case v.pace > 0:
		return max(2, s.setup.Batch.Size, int(min(v.pace*keepFor.Seconds(), byteBudget)))
	}
	return probeChoice
}

// returnTime is when a message that l has no room for should come back.
func (s *session) returnTime(l *lane, now time.Time) time.Time {
	v := l.brake.verdict
	due, longest := latest(v.until, now.Add(time.Second)), longestDeferral
	if v.why == busy {
		longest = longestGuess
	}
	switch {
	case v.why == circuitOpen || v.why == probing || v.why == choosingProbe:
		due = latest(due, now.Add(s.setup.Breaker.Delay))
	case due.Sub(now) >= longest:
		due = now.Add(longest)
	case v.pace > 0:
		// Each comes back about when its turn will have come, so these redeliveries aren't wasted.
		gap := time.Duration(min(1/v.pace, longest.Seconds()) * float64(time.Second))
		if next := latest(due, l.pacedTo).Add(gap); next.Sub(now) < longest {
			l.pacedTo = next
			return next.Truncate(time.Second).Add(time.Second)
		}
		due = now.Add(longest)
	}
	return s.deferrals.book(due, now, s.redeliveryBudget())
}

// redeliveryBudget is this replica's share of redeliveriesPerSecond.
func (s *session) redeliveryBudget() int {
	return max(1, redeliveriesPerSecond/s.g.deps.Fleet.Replicas())
}

// deferrals spreads redeliveries over whole seconds, so that a large pile doesn't churn the broker.
type deferrals struct {
	booked map[int64]int // by Unix second
	pruned int64
}

// book returns the first second from due on that has fewer than perSecond redeliveries.
func (d *deferrals) book(due, now time.Time, perSecond int) time.Time {
	if d.booked == nil {
		d.booked = map[int64]int{}
	}
	if d.pruned != now.Unix() {
		d.pruned = now.Unix()
		for second := range d.booked {
			if second < d.pruned {
				delete(d.booked, second)
			}
		}
	}
	second := due.Unix() + 1
	for d.booked[second] >= perSecond {
		second++
	}
	d.booked[second]++
	return time.Unix(second, 0)
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
