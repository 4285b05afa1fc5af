package group

import (
	"cmp"
	"time"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/policy"
)

// Under order_by, each key's messages form a chain, and only the first of a chain goes further.

// chain adds a message to its key's chain, and reports whether it must wait behind another.
func (s *session) chain(it *item, now time.Time) bool {
	last := s.tails[it.orderKey]
	s.tails[it.orderKey] = it
	if last == nil {
		return false
	}
	last.behind, it.lined = it, now
	s.move(it, following)
	if it.unread() {
		s.load(it)
	}
	if last.stage == queued || s.whole.why == filling && s.ready.len > 0 {
		s.liftIfFed(cmp.Or(last.lane, s.ready.front))
	}
	return true
}

// unchain lets the next message of a finished one's key go ahead.
func (s *session) unchain(it *item, now time.Time) {
	next := it.behind
	it.behind = nil
	switch {
	case next == nil:
		delete(s.tails, it.orderKey)
	case next.stage == following:
		s.start(next, now)
	}
}

// withdrawFollowers takes the letters of a replay that has ended out of every chain, so that a new replay can line them up.
func (s *session) withdrawFollowers() {
	for _, it := range s.items() {
		for next := it.behind; next != nil && next.stage == following && next.withdrawn(); next = it.behind {
			if it.behind, next.behind = next.behind, nil; it.behind == nil {
				s.tails[it.orderKey] = it
			}
			s.release(next, false)
		}
	}
}

// stepBack returns the messages that ran in one batch behind a failed one to their chain. They will run again.
func (s *session) stepBack(it *item) {
	for next := it.behind; next != nil && next.stage == running; next = next.behind {
		s.move(next, following)
	}
}

// hold stops a key at a message that would otherwise be a dead letter, until an operator retries or skips it.
func (s *session) hold(it *item, f policy.Failure) {
	p := it.history()
	p.heldFor, p.HeldAt = &f, cmp.Or(p.HeldAt, time.Now())
	s.save(it, s.logFailure("key held until an operator retries or skips it", it, f), func(now time.Time) {
		if s.move(it, onHold); it.withdrawn() {
			s.withdraw(it, now)
		}
	})
}

// holds reports whether the rules still call for a message's hold.
func (p *setup) holds(held *past) bool {
	return policy.Decide(p.Group, *held.heldFor, held.Count).Action == config.ActionHold
}

// HeldKey is an order_by key that waits for an operator.
type HeldKey struct {
	Key      string
	Subject  string
	Class    string
	Error    string
	Sequence uint64
	Attempts int
	Waiting  int // later messages of the key that this replica holds
	Since    time.Time
}

// HeldKeys lists the keys on hold, in stream order. Only the active replica has any.
func (g *Group) HeldKeys() []HeldKey {
	var keys []HeldKey
	g.eachOnHold(func(_ *session, it *item) {
		f := it.past.heldFor
		k := HeldKey{
			Key: it.orderKey, Subject: it.msg.Subject, Sequence: it.sequence(),
			Class: f.Class(), Error: f.Text, Attempts: it.past.Count, Since: it.past.HeldAt,
		}
		for next := it.behind; next != nil; next = next.behind {
			k.Waiting++
		}
		keys = append(keys, k)
	})
	return keys
}

// RetryKey runs a held key's message again with fresh attempts. It reports whether the key was on hold here.
func (g *Group) RetryKey(key string) bool {
	return g.withHeldKey(key, func(s *session, it *item) {
		it.past = &past{Attempts: fleet.Attempts{Pardoned: true}, unproven: true}
		s.retry(it, nil)
	})
}

// SkipKey makes a dead letter of a held key's message, so that the key goes on. It reports whether the key was on hold here.
func (g *Group) SkipKey(key string) bool {
	return g.withHeldKey(key, func(s *session, it *item) {
		p := it.past
		p.Skipped, p.Classes, p.Error = true, p.heldFor.Classes, p.heldFor.Text
		s.retry(it, nil)
	})
}

func (g *Group) withHeldKey(key string, f func(*session, *item)) (found bool) {
	g.eachOnHold(func(s *session, it *item) {
		if it.orderKey == key {
			found = true
			f(s, it)
		}
	})
	return found
}

func (g *Group) eachOnHold(f func(*session, *item)) {
	s := g.current()
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count[onHold] == 0 {
		return
	}
	for _, it := range s.items() {
		if it.stage == onHold {
			f(s, it)
		}
	}
}
