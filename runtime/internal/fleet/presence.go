package fleet

import (
	"cmp"
	"context"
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
