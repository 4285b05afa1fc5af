package fleet

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/resilience"
)

const (
	claimPatience = 1500 * time.Millisecond // after this, a free role goes to anyone, not only to the replica with fewest
	settleTime    = 2 * time.Second         // a term, and the replica that would get it, are this old before it is moved
	maxClaims     = 16                      // in flight
)

// roleRecord names the lease under which a role is held. It is held for as long as that replica renews that lease.
type roleRecord struct {
	Role    string           `json:"role"`
	Lease   resilience.Lease `json:"lease,omitzero"`
	Changed time.Time        `json:"changed"`
}

type role struct {
	roleRecord
	rev  uint64
	lost time.Time // when the record was found missing from the bucket
}

func roleKey(name string) string { return rolePrefix + Token(name) }

// holder returns the replica that holds a role as far as is known, or "". One whose record was lost is believed for
// another lease term, in which it either stores the record again or steps down.
func (r *roster) holder(name string, now time.Time) string {
	role := r.roles[name]
	lease := r.members[role.Lease.Holder].Lease
	live := lease.Live(now)
	if role.Lease.Holder == r.f.replica && r.session != nil {
		lease, live = r.session.lease, r.session.live(now)
	}
	if !live || !lease.Same(role.Lease) || !role.lost.IsZero() && now.Sub(role.lost) > leaseTerm {
		return ""
	}
	return lease.Holder
}

func (r *roster) seeRole(stored roleRecord, rev uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rev <= r.roles[stored.Role].rev {
		return
	}
	r.roles[stored.Role] = role{roleRecord: stored, rev: rev}
	if s := r.seats[stored.Role]; s != nil && s.term != nil && rev > s.term.rev && !stored.Lease.Same(s.term.session.lease) {
		s.term.cancel(ErrLeaseLost)
	}
	r.reelect.Raise()
}

func (r *roster) reread() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, role := range r.roles {
		role.rev = 0
		r.roles[name] = role
	}
}

func (r *roster) refill() {
	r.change(func() {
		for name, role := range r.roles {
			if role.rev == 0 && role.lost.IsZero() {
				role.lost = time.Now()
				r.roles[name] = role
			}
		}
	})
}

// elect takes, yields and releases roles until ctx ends.
func (r *roster) elect(ctx context.Context) {
	tick := time.NewTicker(lapseInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-r.reelect:
		}
		s, take, release := r.decide(time.Now())
		if len(take)+len(release) == 0 {
			continue
		}
		round, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(s.ctx, cancel)
		var writes errgroup.Group
		writes.SetLimit(maxClaims)
		for _, name := range release {
			writes.Go(func() error { return r.release(round, s, name) })
		}
		for _, name := range take {
			writes.Go(func() error { return r.take(round, s, name) })
		}
		if err := writes.Wait(); err != nil && round.Err() == nil && r.f.Trouble() == nil {
			r.f.warn("cannot take or release a role", "error", err)
		}
		stop()
		cancel()
	}
}

// decide asks the leaders that should to yield, and returns the roles to write.
func (r *roster) decide(now time.Time) (current *session, take, release []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count(now)
	for name, s := range r.seats {
		if s.askers == 0 {
			select {
			case <-s.offer:
				s.endTerm()
			default:
			}
			if s.term == nil {
				delete(r.seats, name)
			}
		}
	}
	if !r.session.live(now) || !r.f.mirror.current() {
		return nil, nil, nil
	}

	me, holders := r.f.replica, make(map[string]string, len(r.roles))
	for name := range r.roles {
		holders[name] = r.holder(name, now)
		if s := r.seats[name]; holders[name] == me && (s == nil || s.term == nil) {
			release = append(release, name)
		}
	}
	moves := spread(holders, r.candidates(now))
	for name, s := range r.seats {
		if holders[name] != "" {
			s.freeSince = time.Time{}
		} else if s.freeSince.IsZero() {
			s.freeSince = now
		}
		switch {
		case s.term != nil && s.term.ctx.Err() == nil && !r.roles[name].lost.IsZero():
			take = append(take, name)
		case s.term != nil:
			if holders[name] == me && moves[name] != "" && now.Sub(s.term.began) > settleTime {
				s.term.ask()
			}
		case holders[name] == "" && r.wanted(s) && (moves[name] == me || now.Sub(s.freeSince) > claimPatience):
			take = append(take, name)
		}
	}
	return r.session, take, release
}

func (r *roster) candidates(now time.Time) []candidate {
	all := []candidate{{name: r.f.replica, wants: r.wants(), settled: now.Sub(r.session.lease.Since) > settleTime}}
	for name, m := range r.members {
		if name != r.f.replica && m.Lease.Live(now) {
			punctual := now.Sub(m.Presence.Seen) < 2*renewInterval
			all = append(all, candidate{name: name, wants: m.Wants, settled: punctual && now.Sub(m.Lease.Since) > settleTime})
		}
	}
	return all
}

// take claims a role, unless a fresh read shows that its holder lives, and offers it to whoever asked.
func (r *roster) take(ctx context.Context, current *session, name string) error {
	stored, rev, err := update(ctx, r.f.kv, roleKey(name), func(record *roleRecord, _ uint64) error {
		if held := record.Lease; held.Holder != "" && held.Holder != r.f.replica {
			now := time.Now() // before the read, so that no renewal can fall between the two
			holder, _, err := load[memberRecord](ctx, r.f.kv, memberKey(held.Holder))
			if err != nil {
				return err
			}
			if holder.Lease.Same(held) && holder.Lease.Live(now) {
				return errUnchanged
			}
		}
		*record = roleRecord{Role: name, Lease: current.lease, Changed: time.Now()}
		return nil
	})
	if err != nil {
		return err
	}
	r.seeRole(stored, rev)

	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.seats[name]; s != nil && s.term == nil && r.wanted(s) && stored.Lease.Same(current.lease) && r.roles[name].Lease.Same(current.lease) {
		s.term = newTerm(current, rev, time.Now())
		s.offer <- s.term
	}
	return nil
}

func (r *roster) release(ctx context.Context, current *session, name string) error {
	stored, rev, err := update(ctx, r.f.kv, roleKey(name), func(record *roleRecord, _ uint64) error {
		if record.Lease.Holder != "" && !record.Lease.Same(current.lease) {
			return errUnchanged
		}
		*record = roleRecord{Role: name, Changed: time.Now()}
		return nil
	})
	if err == nil {
		r.seeRole(stored, rev)
	}
	return err
}
