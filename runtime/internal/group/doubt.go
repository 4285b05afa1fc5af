package group

import (
	"maps"
	"time"

	"github.com/weir/weir/runtime/internal/broker"
)

// doubt is raised when deliveries may not be what they seem: the durable may have been replaced or widened, or, in an
// exclusive group, some may have gone elsewhere. New messages wait until a later look at the durable clears it.
type doubt struct {
	active      bool
	raised      time.Time
	consumerSeq uint64 // of the last delivery

	// An exclusive group must also come to hold every pending message.
	gap     bool // some delivery went elsewhere, or was lost
	missing int
	streak  int // redeliveries in a row
	askAt   time.Time
	start   *broker.Durable // as it was when the count began
}

// question raises a doubt.
func (s *session) question(now time.Time) {
	s.doubt.active, s.doubt.raised = true, now
	s.g.askRecheck()
}

// follow checks that a delivery comes where it should in the durable's sequence.
func (s *session) follow(d broker.Delivery, now time.Time) {
	last := s.doubt.consumerSeq
	s.doubt.consumerSeq = d.ConsumerSeq
	if d.ConsumerSeq <= last {
		s.forgetDeliveries()
	}
	if d.ConsumerSeq <= last || (s.role != "" && d.ConsumerSeq != last+1) {
		s.doubt.gap = true
		s.question(now)
	}
}

// forgetDeliveries is for when the durable may have been reset, so as to run its messages again.
func (s *session) forgetDeliveries() {
	s.done, s.absences = seqSet{}, absences{}
	clear(s.spared)
}

// took notes a message that came during the doubt.
func (d *doubt) took(delivery broker.Delivery, g *Group) {
	if delivery.Count == 1 {
		d.streak = 0
		return
	}
	d.streak++
	if d.missing--; d.missing == 0 {
		g.askRecheck()
	}
}

// recall pulls the pending messages that an exclusive group lacks. They come once their deadline has passed, and until
// then a pull brings fresh ones instead, so it asks for one now and then, and for more while redeliveries keep coming.
func (s *session) recall(now time.Time) {
	d := &s.doubt
	if d.missing <= 0 || s.puller.Asked() > 0 || (d.streak == 0 && now.Before(d.askAt)) {
		return
	}
	d.askAt = now.Add(min(s.durable.AckWait/20, time.Second))
	s.puller.Ask(min(d.missing, max(1, 4*d.streak)), now)
}

// observe takes in the durable as it was at some time after began, and says when to look again.
func (s *session) observe(d *broker.Durable, began time.Time) (next time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.puller == nil || s.phase != serving {
		return lookInDoubt
	}
	now := time.Now()
	last := s.durable
	s.durable = d
	s.puller.Fit(d)
	s.pace.fit(d.RTT)
	s.upkeep.observe(last, d, began)
	if d.Delivered.Consumer < last.Delivered.Consumer {
		s.forgetDeliveries()
	}
	if s.doubt.active && began.After(s.doubt.raised) {
		s.resolve(d, now)
	}
	s.done.forgetThrough(d.AckFloor.Stream)
	s.forgetThrough(d.AckFloor.Stream)
	if d.AckFloor.Stream != last.AckFloor.Stream {
		maps.DeleteFunc(s.spared, func(seq, _ uint64) bool { return seq <= d.AckFloor.Stream })
	}
	s.advance(now)

	switch {
	case s.doubt.active:
		return lookInDoubt
	case s.dozing && d.Pending == 0 && d.AckPending == 0 && d.Delivered.Consumer == last.Delivered.Consumer:
		s.upkeep.resting = true
		return lookIdle
	}
	return lookBusy
}

// countMissing returns how many of d's pending messages aren't held here. The server only tells their number.
func (s *session) countMissing(d *broker.Durable) int {
	if s.doubt.start == nil {
		s.doubt.start = d
	}
	if start := s.doubt.start; d.AckPending < start.AckPending+s.heldBetween(start.Delivered.Stream, d.Delivered.Stream) {
		// Some message has left the pending ones, say by a late ack from the last leader. If it is held here, it would
		// be counted in place of a missing one. So all go back, and those that are still pending come again.
		s.doubt.start, s.doubt.streak = d, 1
		for _, it := range s.items() {
			if it.stage == unverified && it.guest == nil {
				s.giveBack(it)
			}
		}
	}
	return d.AckPending - s.heldBetween(d.AckFloor.Stream, d.Delivered.Stream)
}

func (s *session) heldBetween(after, through uint64) (n int) {
	for seq := range s.held {
		if seq > after && seq <= through {
			n++
		}
	}
	return n
}

// resolve ends the doubt, unless an exclusive group still lacks some of the messages that were pending in d.
func (s *session) resolve(d *broker.Durable, now time.Time) {
	if s.role != "" {
		gap := s.doubt.gap || d.Delivered.Consumer > s.doubt.consumerSeq
		if gap && !s.setup.Cumulative && len(s.held) > s.count[unverified] {
			// A message held from before may have left the stream, and would be counted in place of a missing one.
			// The next session starts from nothing. (Cumulative acks are refused on streams that remove any but the oldest.)
			s.phase = draining
			return
		}
		s.doubt.consumerSeq = max(s.doubt.consumerSeq, d.Delivered.Consumer)
		if s.doubt.missing = s.countMissing(d); s.doubt.missing > 0 {
			return
		}
	}
	s.doubt = doubt{consumerSeq: s.doubt.consumerSeq}
	s.lift(&s.whole)
	if s.count[unverified] == 0 {
		return
	}
	for _, it := range s.items() {
		switch {
		case it.stage != unverified:
		case it.deliveries > 1 && s.done.has(it.seq):
			s.settler.Ack(it.reply)
			s.release(it, true)
		default:
			s.accept(it, now)
		}
	}
}
