package group

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/fleet"
)

const (
	// Redeliveries wait for KV to tell their attempts for up to ledgerPatience, and then run as if they had none.
	ledgerPatience = 10 * time.Second
	rereadIn       = time.Second
)

func (s *session) ledgerOf(it *item) *fleet.Ledger {
	if it.guest != nil {
		return s.replays.ledger
	}
	return s.ledger
}

// load reads the record of a redelivered message, and starts the message if it is waiting for that.
func (s *session) load(it *item) {
	p := &past{loading: true}
	it.past = p
	s.errands.do(func(ctx context.Context) {
		a, found, err := s.ledgerOf(it).Load(ctx, it.seq)
		newer := errors.Is(err, fleet.ErrNewerVersion)
		if newer {
			s.g.complain("a message is left for a newer release to run", err)
		}
		s.locked(func(now time.Time) {
			switch {
			case it.stage == gone:
			case !s.ledgerIsLost(err, now) && err != nil, newer:
				if it.stage == loading {
					s.postpone(it, now.Add(rereadIn), now)
				} else {
					it.past = nil
				}
			default:
				p.learn(a, found, it.deliveries, s.g.deps.Fleet.Replica())
				if it.stage == loading {
					s.start(it, now)
				}
			}
		})
	})
}

// ledgerIsLost notes the result of a read, and reports whether reads have been failing for too long to wait.
func (s *session) ledgerIsLost(err error, now time.Time) bool {
	if err == nil {
		s.unreadSince = time.Time{}
		return false
	}
	if s.unreadSince.IsZero() {
		s.unreadSince = now
	}
	return now.Sub(s.unreadSince) > ledgerPatience
}

// learn takes in a stored record.
func (p *past) learn(a fleet.Attempts, found bool, deliveries uint64, replica string) {
	*p = past{Attempts: a, stored: found, unproven: deliveries != a.Delivery+1}
	if p.suspect = a.RunningOn != "" && a.RunningOn != replica; p.suspect && a.Alone {
		p.Crashes++
	}
	p.suspect = p.suspect || p.Crashes > 0
	p.RunningOn, p.Alone = "", false
}

// marker returns what KV must hold during a message's next call, so that the death of this process can be traced to
// it. A first delivery and a retry that came when it was asked for need none.
func (s *session) marker(p *past) *fleet.Attempts {
	if !p.unproven && !p.suspect {
		return nil
	}
	p.stored, p.unproven = true, false
	a := p.Attempts
	a.RunningOn, a.Alone, a.Delivery = s.g.deps.Fleet.Replica(), p.suspect, 0
	return &a
}

// mark stores a call's markers, and reports whether it had any. The call goes ahead without one that can't be stored.
func (s *session) mark(c *call) (marked bool) {
	if !slices.ContainsFunc(c.inputs, func(in input) bool { return in.marker != nil }) {
		return false
	}
	var writes errgroup.Group
	writes.SetLimit(maxErrands)
	for i, in := range c.inputs {
		if it := c.items[i]; in.marker != nil {
			writes.Go(func() error { return s.ledgerOf(it).Save(s.calling, it.seq, *in.marker) })
		}
	}
	if err := writes.Wait(); err != nil {
		s.g.deps.Log.Debug("a crash may go untraced, or be laid at the wrong door", "error", err)
	}
	return true
}

// acquit clears the markers of a call that has returned, where its outcome won't do that in time: a suspect's before
// the next gets its chance to crash, and a batch's because some of its messages may run again without a write.
func (s *session) acquit(c *call) {
	if !c.alone && (len(c.items) == 1 || c.failures == nil) {
		return
	}
	for _, in := range c.inputs {
		if a := in.marker; a != nil {
			a.RunningOn, a.Alone, a.Crashes = "", false, 0
		}
	}
	s.mark(c)
}

// acquitStragglers clears the markers of the calls that a session leaves running, or its end would count as their crash.
func (s *session) acquitStragglers() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var writes errgroup.Group
	s.locked(func(time.Time) {
		for _, it := range s.items() {
			if it.stage == running && it.past != nil && it.past.stored {
				a := it.past.Attempts
				writes.Go(func() error { return s.ledgerOf(it).Save(ctx, it.seq, a) })
			}
		}
	})
	if err := writes.Wait(); err != nil {
		s.g.deps.Log.Debug("a call that outlasted the shutdown may be taken for a crash", "error", err)
	}
}

// save stores a message's past, and then calls then. before, if set, runs first, away from the session's mutex.
func (s *session) save(it *item, before func(), then func(now time.Time)) {
	p := it.history()
	p.stored, p.Delivery = true, it.deliveries
	a := p.Attempts
	s.write(it, func(ctx context.Context) error {
		if before != nil {
			before()
		}
		return s.ledgerOf(it).Save(ctx, it.seq, a)
	}, func(err error, now time.Time) {
		p.unsaved = err != nil
		then(now)
	})
}

// retry stores a message's past, and starts it again.
func (s *session) retry(it *item, log func()) {
	s.save(it, log, func(now time.Time) { s.start(it, now) })
}
