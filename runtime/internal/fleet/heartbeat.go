package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/await"
)

// session is an unbroken run of this replica's lease.
type session struct {
	lease  resilience.Lease
	ctx    context.Context // ends with the session
	cancel context.CancelCauseFunc
	safe   time.Time // nobody can take over before it; zero until the lease is first stored
	timer  *time.Timer
}

// live goes by both clocks: the wall clock may be set back, and the monotonic one stops while the machine sleeps.
func (s *session) live(now time.Time) bool {
	return s != nil && s.ctx.Err() == nil && now.Before(s.safe) && now.UnixNano() < s.safe.UnixNano()
}

func (r *roster) heartbeat(ctx context.Context) {
	for ctx.Err() == nil {
		next := time.After(renewInterval)
		if err := r.beat(ctx); err != nil {
			r.missed = r.rev == 0
			if ctx.Err() == nil && r.f.Trouble() == nil && !errors.Is(err, ErrConflict) {
				r.f.warn("cannot renew this replica's lease", "error", err)
			}
			await.Sleep(ctx, retryInterval)
			continue
		}
		select {
		case <-ctx.Done():
		case <-next:
		case <-r.announce:
		}
	}
}

// beat renews the lease, or starts a new session. Nobody else writes this replica's record, so a conflict is also
// how it learns that the bucket was emptied or made anew.
func (r *roster) beat(ctx context.Context) error {
	sent := time.Now()
	s, record := r.nextBeat(sent)
	value, err := encode(record)
	if err != nil {
		return err
	}
	rev, err := r.f.kv.Swap(ctx, memberKey(r.f.replica), value, r.rev)
	if errors.Is(err, ErrConflict) {
		stored, rev, err := load[memberRecord](ctx, r.f.kv, memberKey(r.f.replica))
		if err != nil {
			return err
		}
		if rev < r.rev || stored.Lease.Holder == "" { // else a write that timed out did land
			r.f.log.Warn("the state bucket has lost records: refilling it with what this replica knows")
			s.cancel(ErrLeaseLost)
			r.f.kv.rewatch()
		}
		r.rev = rev
		return ErrConflict
	} else if err != nil {
		return err
	}
	if r.missed {
		r.f.kv.rewatch() // with no record, a new bucket would have gone unnoticed
	}
	r.rev, r.missed = rev, false

	r.mu.Lock()
	defer r.mu.Unlock()
	safe := sent.Add(leaseTerm - leaseMargin)
	switch {
	case s.safe.IsZero():
		s.timer = time.AfterFunc(time.Until(safe), func() { s.cancel(ErrLeaseLost) })
		context.AfterFunc(s.ctx, func() { s.timer.Stop() })
		r.reelect.Raise()
	case s.live(time.Now()):
		s.timer.Reset(time.Until(safe))
	default:
		s.cancel(ErrLeaseLost) // renewed too late: others may have seen it lapse
	}
	s.safe = safe
	return nil
}

func (r *roster) nextBeat(now time.Time) (*session, memberRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.session.live(now) {
		if r.session != nil {
			r.session.cancel(ErrLeaseLost) // before the new session tells the others that the old one is over
		}
		r.session = &session{lease: resilience.Lease{Holder: r.f.replica, Since: now.Round(0)}}
		r.session.ctx, r.session.cancel = context.WithCancelCause(context.Background())
	}
	record := memberRecord{Presence: r.self, Lease: r.session.lease, Wants: r.wants()}
	record.Presence.Seen, record.Lease.Until = now, now.Add(leaseTerm)
	return r.session, record
}

// leave ends the lease, and with it every role.
func (r *roster) leave(ctx context.Context) {
	r.mu.Lock()
	if r.session != nil {
		r.session.cancel(ErrLeaseLost)
	}
	record := memberRecord{Presence: r.self}
	r.mu.Unlock()
	record.Presence.Seen = time.Now()
	if value, err := encode(record); err == nil && r.f.kv.bound.Load() != nil {
		_, _ = r.f.kv.Put(ctx, memberKey(r.f.replica), value) // failing that, the lease lapses
	}
}
