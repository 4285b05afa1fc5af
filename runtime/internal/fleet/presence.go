package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/await"
)

// The timing of every lease, be it a replica's or a probe's.
const (
	leaseTerm     = 4 * time.Second
	leaseMargin   = 500 * time.Millisecond // a holder gives up this long before the others may take over
	renewInterval = time.Second
	lapseInterval = 500 * time.Millisecond // how often lapsed leases are looked for
)

// Presence is what a replica tells the others about itself.
type Presence struct {
	Replica     string    `json:"replica"`
	Host        string    `json:"host"`
	Version     string    `json:"version"`
	Revision    string    `json:"revision"`
	ReloadError string    `json:"reload_error,omitzero"`
	Started     time.Time `json:"started"`
	Seen        time.Time `json:"seen"`
}

// memberRecord is a replica's heartbeat. All of its roles rest on the one lease, so they cost nothing to renew.
type memberRecord struct {
	Presence Presence         `json:"presence"`
	Lease    resilience.Lease `json:"lease"`
	Wants    []string         `json:"wants,omitempty"` // roles, sorted
}

type member struct {
	memberRecord
	rev uint64
}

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

// roster knows the live replicas and who holds which role.
type roster struct {
	f        *Fleet
	replicas atomic.Int64
	announce await.Signal // the heartbeat has news
	reelect  await.Signal // a role may have to change hands

	rev    uint64 // of this replica's record; owned by the heartbeat
	missed bool   // a heartbeat failed before any was stored; likewise

	mu      sync.Mutex
	self    Presence
	session *session
	closing bool
	members map[string]member
	roles   map[string]role
	seats   map[string]*seat
}

func newRoster(f *Fleet) *roster {
	return &roster{
		f: f, announce: await.NewSignal(), reelect: await.NewSignal(), self: Presence{Replica: f.replica},
		members: map[string]member{}, roles: map[string]role{}, seats: map[string]*seat{},
	}
}

// Announce sets what the others see of this replica. Replica and Seen are filled in. It never blocks.
func (f *Fleet) Announce(p Presence) {
	p.Replica, p.ReloadError = f.replica, clip(p.ReloadError, 4*maxTextLength)
	f.roster.mu.Lock()
	defer f.roster.mu.Unlock()
	f.roster.self = p
	f.roster.announce.Raise()
}

// Members returns the live replicas, this one always among them, sorted by name.
func (f *Fleet) Members() []Presence {
	r, now := f.roster, time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	all := []Presence{r.self}
	all[0].Seen = now
	for name, m := range r.members {
		if name != f.replica && m.Lease.Live(now) {
			all = append(all, m.Presence)
		}
	}
	slices.SortFunc(all, func(a, b Presence) int { return strings.Compare(a.Replica, b.Replica) })
	return all
}

// Replicas returns how many replicas are live, which is at least 1. It never blocks.
func (f *Fleet) Replicas() int { return 1 + int(f.roster.replicas.Load()) }

// count updates the number of other live replicas.
func (r *roster) count(now time.Time) {
	var others int64
	for name, m := range r.members {
		if name != r.f.replica && m.Lease.Live(now) {
			others++
		}
	}
	r.replicas.Store(others)
}

// first reports whether this replica is live, and comes before the other live ones by name.
func (r *roster) first() bool {
	r.mu.Lock()
	live := r.session.live(time.Now())
	r.mu.Unlock()
	return live && r.f.Members()[0].Replica == r.f.replica
}

// run keeps this replica's lease and roles until ctx ends, and then hands them back.
func (r *roster) run(ctx context.Context) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() { r.heartbeat(life) })
	wg.Go(func() { r.elect(life) })
	<-ctx.Done()
	r.stepDown()
	stop()
	wg.Wait()
	r.leave(context.WithoutCancel(ctx))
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

func (r *roster) seeMember(stored memberRecord, rev uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := stored.Presence.Replica
	old := r.members[name]
	r.members[name] = member{stored, rev}
	if now := time.Now(); !old.Lease.Live(now) || !old.Lease.Same(stored.Lease) || !slices.Equal(old.Wants, stored.Wants) {
		r.count(now)
		r.reelect.Raise()
	}
}

func (r *roster) see(e Entry) error {
	return cmp.Or(route(e, memberPrefix, r.seeMember), route(e, rolePrefix, r.seeRole))
}

func (r *roster) sweep(s *sweeper) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, m := range r.members {
		if !m.Lease.Live(time.Now()) && s.forget(m.Presence.Seen.Add(sweepGrace), r.f.kv, func() string { return memberKey(name) }, m.rev) {
			delete(r.members, name)
		}
	}
	for name, role := range r.roles {
		if r.holder(name, time.Now()) == "" && r.seats[name] == nil &&
			s.forget(role.Changed.Add(sweepGrace), r.f.kv, func() string { return roleKey(name) }, role.rev) {
			delete(r.roles, name)
		}
	}
}

func memberKey(replica string) string { return memberPrefix + Token(replica) }
