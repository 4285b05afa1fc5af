package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/policy"
)

// crashesAllowed is how often a message may be running alone when its process dies, before it is given up.
const crashesAllowed = 2

// receive is the subscription's callback.
func (s *session) receive(msg *nats.Msg) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == over {
		return
	}
	switch arrival, d := s.puller.Receive(msg, now); arrival {
	case broker.Message:
		s.take(msg, d, now)
	case broker.Refusal:
		s.question(now)
		s.rouse()
	case broker.PullEnded:
	}
	s.advance(now)
}

// take holds a delivered message.
func (s *session) take(msg *nats.Msg, d broker.Delivery, now time.Time) {
	s.rouse()
	s.follow(d, now)
	if it := s.held[d.Sequence]; it != nil {
		if it.published == d.Published {
			it.reply, it.deliveries, it.extended = msg.Reply, d.Count, now // a duplicate merges into the held one
			return
		}
		s.abandon(now) // the stream was made anew under us, and the sequence number means another message now
	}
	if s.phase == abandoned {
		s.settler.Return(msg.Reply)
		return
	}
	if d.Count > 1 && !s.doubt.active && s.done.has(d.Sequence) {
		s.settler.Ack(msg.Reply) // the first was lost
		return
	}

	it := spareItems.Get().(*item)
	*it = item{
		msg: msg, seq: d.Sequence, published: d.Published, reply: msg.Reply, deliveries: d.Count,
		size: sizeOf(msg), extended: now,
	}
	if it.blank = d.Count == 1; !it.blank {
		// If this is the very next delivery of a message that was spared here, no other replica has had it.
		it.blank = s.spared[it.seq]+1 == d.Count
		delete(s.spared, it.seq)
	}
	s.held[it.seq] = it
	if s.setup.place(it); it.stray {
		// Either another revision has widened the filter, and will run it, or it is left over from a wider one.
		s.question(now)
	}
	if s.doubt.active {
		s.move(it, unverified)
		s.doubt.took(d, s.g)
		return
	}
	s.accept(it, now)
}

// rouse ends the doze, so that a new message has its deadline looked after.
func (s *session) rouse() {
	if s.dozing {
		s.dozing = false
		s.wakeups.signal.Raise()
	}
}

// accept lines a message up. In an exclusive group, messages come here in stream order.
func (s *session) accept(it *item, now time.Time) {
	it.orderKey = s.setup.OrderBy.Of(it.msg.Subject, it.msg.Header)
	if s.setup.Cumulative && it.guest == nil {
		s.unacked = append(s.unacked, it)
	}
	if !s.setup.OrderBy.IsSet() || !s.chain(it, now) {
		s.start(it, now)
	}
}

// start takes a message that is next in line for its key to wherever it must wait, or to its end if its past has
// already decided that. Every retry comes through here too.
func (s *session) start(it *item, now time.Time) {
	if it.withdrawn() {
		s.withdraw(it, now)
		return
	}
	expired := s.expired(it, now)
	if it.unread() {
		if !expired && s.turnAway(it, now) {
			return
		}
		s.load(it)
	}

	switch p := it.past; {
	case p != nil && p.loading:
		s.move(it, loading)
	case p != nil && p.Skipped:
		s.bury(it, p.failure())
	case it.stray:
		s.condemn(it, policy.Unrouted, "the subject is outside the group's subjects")
	case it.route < 0:
		s.condemn(it, policy.Unrouted, "no route matches, and the group has no handler of its own")
	case expired:
		s.condemn(it, policy.Expired, "not finished within max_age ("+s.setup.MaxAge.String()+")")
	case p == nil:
		s.enqueue(it, now)
	case p.Crashes >= crashesAllowed:
		s.condemn(it, policy.Crash, "the process died twice while running this message alone")
	default:
		s.resume(it, now)
	}
}

// resume goes on from a message's last failure. The rules may have changed since, or its dead letter be unwritten.
func (s *session) resume(it *item, now time.Time) {
	p := it.past
	if p.Count > 0 {
		f := p.failure()
		if d := policy.Decide(s.setup.Group, f, p.Count); d.Action != config.ActionRetry {
			s.conclude(it, f, d.Action)
			return
		}
	}
	if p.NotBefore.After(now) {
		s.postpone(it, p.NotBefore, now)
		return
	}
	s.enqueue(it, now)
}

// condemn ends a message that must not run, as the rules for its class say.
func (s *session) condemn(it *item, class, why string) {
	if it.past != nil {
		why = and(why, lastError(it.past.Error))
	}
	f := policy.Failure{Classes: []string{class}, Text: why}
	action := policy.Decide(s.setup.Group, f, 0).Action
	if action == config.ActionRetry {
		action = config.ActionDeadLetter
	}
	s.conclude(it, f, action)
}

// expiry is when a message outlives max_age. A replay or an operator's retry has none.
func (s *session) expiry(it *item) (time.Time, bool) {
	if s.setup.MaxAge == 0 || it.guest != nil || (it.past != nil && it.past.Pardoned) {
		return time.Time{}, false
	}
	return time.Unix(0, it.published).Add(s.setup.MaxAge), true
}

func (s *session) expired(it *item, now time.Time) bool {
	at, expires := s.expiry(it)
	return expires && !now.Before(at)
}

// items lists all that the session holds: the stream's messages in order, then the replays.
func (s *session) items() []*item {
	bySeq := func(a, b *item) int { return cmp.Compare(a.seq, b.seq) }
	return append(slices.SortedFunc(maps.Values(s.held), bySeq), slices.SortedFunc(maps.Values(s.replays.held), bySeq)...)
}
