package group

import "time"

// spareLanes is how many lanes are kept even when empty, so that a steady set of keys allocates nothing.
const spareLanes = 1024

// A lane queues the messages that every policy treats alike. Without key_by there is one. Lanes take turns, and one
// that is braked costs the others nothing.
type lane struct {
	id          string
	circuitKey  string
	throttleKey string
	limitKeys   []string // beside the setup's limiters

	queue      list[item, *item]
	links      links[lane] // in the session's ready list
	brake      brake
	calls      int
	callTime   time.Duration // a moving average
	fits       int           // messages that a call has time for, once one has run out of it; 0 for no bound
	pacedTo    time.Time     // the turn of the last message that it turned away to come back at its pace
	turnedAway int
	awayLimit  string    // the rate limit for which it last did, if it was one
	awayUntil  time.Time // when the last of those returns
}

func (s *session) laneOf(it *item) *lane {
	p, m := s.setup, it.msg
	id := p.laneID(m)
	l := s.lanes[id]
	if l == nil {
		l = &lane{id: id}
		l.brake.lane, l.brake.wakeups = l, &s.wakeups
		l.setKeys(p, it)
		s.lanes[id] = l
	}
	return l
}

func (l *lane) setKeys(p *setup, it *item) {
	m := it.msg
	l.throttleKey = p.throttleKey(m)
	if p.breaker != nil {
		l.circuitKey = p.Breaker.KeyBy.Of(m.Subject, m.Header)
	}
	l.limitKeys = make([]string, len(p.Limits))
	for i, limit := range p.Limits {
		l.limitKeys[i] = limit.KeyBy.Of(m.Subject, m.Header)
	}
}

// enqueue puts a message in its lane, unless the lane would only keep it waiting.
func (s *session) enqueue(it *item, now time.Time) {
	l := s.laneOf(it)
	if (l.brake.on() || s.whole.on()) && s.turnAway(it, now) {
		s.retire(l)
		return
	}
	if it.stage != following {
		it.lined = now
	}
	s.move(it, queued)
	it.lane, it.since = l, now
	if it.batchLimit > 0 {
		l.queue.pushFront(it) // the halves of a split batch stay together
	} else {
		l.queue.pushBack(it)
	}
	if l.brake.on() {
		s.countBraked(l.brake.verdict, 1)
	} else if l.queue.len == 1 {
		s.ready.pushBack(l)
	}
	s.liftIfFed(l)
}

// liftIfFed lifts a brake that was only waiting for more messages.
func (s *session) liftIfFed(l *lane) {
	for _, b := range [...]*brake{&l.brake, &s.whole} {
		if b.why == choosingProbe || (b.why == filling && s.batchIsFull(l)) {
			s.lift(b)
		}
	}
}

func (s *session) dequeue(it *item) {
	l := it.lane
	it.lane = nil
	l.queue.remove(it)
	if l.brake.on() {
		s.countBraked(l.brake.verdict, -1)
	} else if l.queue.len == 0 {
		s.ready.remove(l)
	}
	if l.queue.len == 0 {
		l.brake.probe.drop()
		s.retire(l)
	}
	if s.count[queued] == 1 {
		s.whole.probe.drop()
	}
}

// retire forgets a lane that has nothing left to remember.
func (s *session) retire(l *lane) {
	if len(s.lanes) > spareLanes && l.queue.len == 0 && l.calls == 0 && !l.brake.on() && s.lanes[l.id] == l {
		delete(s.lanes, l.id)
	}
}

// dropLanes forgets the lanes, which must be empty, and lifts every brake.
func (s *session) dropLanes() {
	s.lift(&s.whole)
	for _, l := range s.lanes {
		s.lift(&l.brake)
	}
	clear(s.lanes)
}
