package group

import (
	"slices"
	"time"
)

// shortDelay is the longest retry delay that is waited out here, where it is more punctual and cheaper than at the broker.
const shortDelay = 1500 * time.Millisecond

// maxSpared bounds the memory of which deferred messages have no record to read. The others cost a read and a marker.
const maxSpared = 1 << 17

// finish settles a message for good: it was handled, discarded or stored as a dead letter.
func (s *session) finish(it *item, now time.Time) {
	if it.past != nil && it.past.stored {
		s.ledgerOf(it).Forget(it.seq)
	}
	switch {
	case it.guest != nil:
		s.release(it, true)
	case s.setup.Cumulative:
		s.finishInOrder(it)
	default:
		s.settler.Ack(it.reply)
		s.release(it, true)
	}
	if s.setup.OrderBy.IsSet() {
		s.unchain(it, now)
	}
}

// giveUp is finish for a message that was discarded or stored as a dead letter. If it had been retried or skipped, its
// record stays until the server is seen to have the ack, or the loss of that would start it all over again.
func (s *session) giveUp(it *item, now time.Time) {
	if p := it.past; p != nil && p.stored && it.guest == nil && (p.Count > 1 || p.Skipped) {
		if p.stored = false; len(s.givenUp) < maxSpared { // the sweep finds the rest
			s.givenUp = append(s.givenUp, it.seq)
		}
	}
	s.finish(it, now)
}

// forgetThrough removes the records of the messages that were given up, and that the server has settled.
func (s *session) forgetThrough(ackFloor uint64) {
	s.givenUp = slices.DeleteFunc(s.givenUp, func(seq uint64) bool {
		if seq <= ackFloor {
			s.ledger.Forget(seq)
		}
		return seq <= ackFloor
	})
}

// finishInOrder acks through the last message that has no unfinished one before it.
func (s *session) finishInOrder(it *item) {
	s.move(it, finished)
	reply := ""
	for len(s.unacked) > 0 && s.unacked[0].stage == finished {
		first := s.unacked[0]
		s.unacked[0], s.unacked = nil, s.unacked[1:]
		reply = first.reply
		s.release(first, true)
	}
	if reply != "" {
		s.settler.AckThrough(reply)
		return
	}
	// It may wait long behind a retry, and needs no payload for that.
	freed := len(it.msg.Data)
	s.bytes[finished] -= freed
	s.bytes[gone] += freed
	it.size, it.msg.Data = it.size-freed, nil
}

// postpone has a message start again at due, here or by redelivery.
func (s *session) postpone(it *item, due, now time.Time) {
	p := it.history()
	here := (due.Sub(now) <= shortDelay || p.unsaved) && s.waitingBytes() < byteBudget/2
	if !here && !s.keeps(it) {
		s.delay(it, due)
		return
	}
	s.move(it, sleeping)
	it.alarm = time.AfterFunc(s.beforeExpiry(it, due).Sub(now), func() {
		s.locked(func(now time.Time) {
			if it.stage != sleeping {
				return
			}
			if p.NotBefore = (time.Time{}); p.loading {
				it.past = nil // the record couldn't be read, so that comes first
			}
			s.start(it, now)
		})
	})
}

// delay hands a message back for redelivery at due.
func (s *session) delay(it *item, due time.Time) {
	s.settler.Delay(it.reply, s.beforeExpiry(it, due))
	s.upkeep.delayed++
	s.upkeep.lastDue = latest(s.upkeep.lastDue, due)
	s.release(it, false)
}

// beforeExpiry brings due forward, so that a message doesn't wait on past its max_age.
func (s *session) beforeExpiry(it *item, due time.Time) time.Time {
	if at, expires := s.expiry(it); expires && at.Before(due) && time.Now().Before(at) {
		return at
	}
	return due
}

// giveBack hands a message back for redelivery at once.
func (s *session) giveBack(it *item) {
	if it.guest == nil {
		s.settler.Return(it.reply)
	}
	s.release(it, false)
}

// release stops holding a message.
func (s *session) release(it *item, settled bool) {
	if it.stage == sleeping {
		it.alarm.Stop()
	}
	s.move(it, gone)
	if it.guest != nil {
		s.replays.leave(it, settled)
		return
	}
	delete(s.held, it.seq)
	switch {
	case settled:
		s.done.add(it.seq)
	case it.blank && it.past == nil && len(s.spared) < maxSpared:
		s.spared[it.seq] = it.deliveries
	}
}
