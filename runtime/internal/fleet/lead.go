package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/runtime/internal/await"
)

// ErrLeaseLost is the cause with which a leader's context ends when it can no longer be sure of its role.
var ErrLeaseLost = errors.New("the lease was lost")

// stepDownTimeout is how long a fleet that is stopping waits for the leaders that it has asked to yield.
const stepDownTimeout = 2 * time.Second

// seat is this replica's interest in a role. The roster's lock guards it.
type seat struct {
	askers    int        // calls of Lead whose context has not ended
	offer     chan *term // holds a term until one of them takes it
	term      *term      // from the offer until lead has returned
	freeSince time.Time  // when the role was first seen without a holder
}

// term is one spell in a role.
type term struct {
	session *session
	rev     uint64 // of the record that granted it
	began   time.Time
	ctx     context.Context
	cancel  context.CancelCauseFunc
	yield   context.Context // ends to ask for a handover
	ask     context.CancelFunc
	done    chan struct{}
}

func newTerm(s *session, rev uint64, now time.Time) *term {
	t := &term{session: s, rev: rev, began: now, done: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancelCause(s.ctx)
	t.yield, t.ask = context.WithCancel(context.Background())
	return t
}

// Lead asks for a role until ctx ends, and calls lead each time this replica gets it. One call of lead at most holds a
// role, in the whole fleet. lead's context is cancelled, with the cause ErrLeaseLost, before another replica can take
// over. yield is closed to ask for a graceful handover, because ctx has ended or another replica has fewer roles. The
// role is held until lead returns, and is then released.
//
// Roles spread evenly over the replicas that ask for them. Those whose names agree up to the first ".", ":" or "/"
// are of one kind, and each kind is spread by itself.
func (f *Fleet) Lead(ctx context.Context, role string, lead func(ctx context.Context, yield <-chan struct{})) {
	r := f.roster
	role = shortKey(role)
	s := r.ask(role)
	withdrawn := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(withdrawn)
		r.change(func() { s.askers-- })
	})

	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case t := <-s.offer:
			if !r.serve(ctx, s, t, lead) {
				await.Sleep(ctx, retryInterval) // lead gave up unasked, and may do so again
			}
		}
	}
	<-withdrawn
}

// Leading reports whether this replica holds a role, by its own clock. A process that was frozen learns from it at
// once what its leader's context will tell it a moment later. It never blocks.
func (f *Fleet) Leading(role string, now time.Time) bool {
	role = shortKey(role)
	f.roster.mu.Lock()
	defer f.roster.mu.Unlock()
	s := f.roster.seats[role]
	return s != nil && s.term != nil && s.term.ctx.Err() == nil && s.term.session.live(now)
}

// Leader returns the replica that holds a role, or "". It never blocks.
func (f *Fleet) Leader(role string) string {
	role = shortKey(role)
	f.roster.mu.Lock()
	defer f.roster.mu.Unlock()
	return f.roster.holder(role, time.Now())
}

// change alters what this replica asks for or holds, and has that acted on.
func (r *roster) change(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
	r.announce.Raise()
	r.reelect.Raise()
}

func (r *roster) ask(role string) (s *seat) {
	r.change(func() {
		if s = r.seats[role]; s == nil {
			s = &seat{offer: make(chan *term, 1)}
			r.seats[role] = s
		}
		s.askers++
	})
	return s
}

// serve runs lead for a term, and reports whether it had a reason to return.
func (r *roster) serve(ctx context.Context, s *seat, t *term, lead func(context.Context, <-chan struct{})) (asked bool) {
	defer r.change(s.endTerm)
	defer context.AfterFunc(ctx, t.ask)()
	if ctx.Err() == nil && t.ctx.Err() == nil {
		lead(t.ctx, t.yield.Done())
	}
	return t.ctx.Err() != nil || t.yield.Err() != nil
}

func (s *seat) endTerm() {
	s.term.cancel(nil)
	s.term.ask()
	close(s.term.done)
	s.term = nil
}

// wanted reports whether this replica could take up the role, or go on in it.
func (r *roster) wanted(s *seat) bool {
	return s.askers > 0 && !r.closing && (s.term == nil || s.term.ctx.Err() == nil)
}

// wants returns the roles that this replica asks for, sorted.
func (r *roster) wants() (roles []string) {
	if !r.f.mirror.current() {
		return nil
	}
	for role, s := range r.seats {
		if r.wanted(s) {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return roles
}

// stepDown asks every leader to yield, and gives them a little time.
func (r *roster) stepDown() {
	var terms []*term
	r.change(func() {
		r.closing = true
		for _, s := range r.seats {
			if s.term != nil {
				s.term.ask()
				terms = append(terms, s.term)
			}
		}
	})
	timeout := time.After(stepDownTimeout)
	for _, t := range terms {
		select {
		case <-t.done:
		case <-timeout:
			return
		}
	}
}
