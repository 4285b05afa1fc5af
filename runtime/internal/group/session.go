package group

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/fleet"
)

const (
	// A session looks over what it holds at least this often, and dozes when it holds nothing.
	tickBusy = 100 * time.Millisecond
	tickIdle = time.Second
)

// A session holds and runs the messages of one durable. Its goroutines all work under mu:
//
//   - the subscription's, which takes messages in (intake.go);
//   - workers, which admit and run calls (admit.go, worker.go, outcome.go);
//   - errands, which read and write KV and dead letters (record.go);
//   - run's own, which answers wake-ups and the clock.
//
// Nothing blocks or does I/O while holding mu.
type session struct {
	g        *Group
	source   string // starts the ID of each message
	role     string // the lease that the session runs under, if any
	ledger   *fleet.Ledger
	settler  *broker.Settler
	calling  context.Context // the handlers'
	cancel   context.CancelFunc
	errands  errands
	wakeups  wakeups
	replays  replays
	children sync.WaitGroup // the workers

	mu      sync.Mutex
	setup   *setup
	durable *broker.Durable
	puller  *broker.Puller
	phase   phase
	dozing  bool
	deposed bool // it was abandoned because its lease ended

	held    map[uint64]*item // by stream sequence; without replays
	count   [stages]int
	bytes   [stages]int
	done    seqSet
	spared  map[uint64]uint64 // the delivery count of messages that were handed back without ever having run
	givenUp []uint64          // those whose records wait for their acks

	whole    brake // stops every lane
	lanes    map[string]*lane
	ready    list[lane, *lane] // those that have messages and aren't braked, in turn
	braked   int               // messages in braked lanes
	claiming int               // of those, the ones that wait for a claim of permits

	loads map[string]*keyLoad // by throttle key

	tails   map[string]*item // the last message of each order_by key
	unacked []*item          // in stream order, under cumulative acks

	pool      pool
	pace      pace
	doubt     doubt
	deferrals deferrals
	absences  absences
	upkeep    upkeep

	ledAt       time.Time // when the lease was last seen to hold
	limitedAt   time.Time // when a rate limit last refused
	lastLimit   verdict   // and how
	unreadSince time.Time // since when records can't be read
}

type phase uint8

const (
	serving   phase = iota
	draining        // nothing new starts
	abandoned       // nothing is held, and no result counts
	over
)

func newSession(g *Group, p *setup, d *broker.Durable) *session {
	s := &session{
		g:       g,
		source:  sourceOf(g.name, d),
		settler: g.deps.Broker.NewSettler(d),
		setup:   p,
		durable: d,
		held:    map[uint64]*item{},
		spared:  map[uint64]uint64{},
		lanes:   map[string]*lane{},
		loads:   map[string]*keyLoad{},
		tails:   map[string]*item{},
		doubt:   doubt{consumerSeq: d.Delivered.Consumer},
	}
	s.ledger = g.deps.Fleet.Ledger(g.name, s.source)
	s.calling, s.cancel = context.WithCancel(context.Background())
	s.errands.init()
	s.replays.init(g, p)
	s.wakeups.signal = await.NewSignal()
	s.whole.wakeups = &s.wakeups
	s.pool.work.L = &s.mu
	s.pace.fit(d.RTT)
	if p.Exclusive() {
		s.role = g.role()
		s.question(time.Now())
	}
	return s
}

// attend answers wake-ups and the clock until the session has ended, one way or another.
func (s *session) attend(end ending, stopReplays func()) {
	tick := time.NewTimer(0)
	defer tick.Stop()
	var giveUp <-chan time.Time
	for {
		select {
		case <-s.wakeups.signal:
		case <-tick.C:
		case <-end.drain:
			end.drain = nil
			s.drain()
			stopReplays()
		case <-end.abort:
			end.abort = nil
			s.drain()
			s.cancel()
			giveUp = time.After(stragglerGrace)
		case <-end.lost:
			end.lost = nil
			s.locked(s.loseLease)
		case <-giveUp:
			return
		}
		next, ended := s.step(time.Now())
		if ended {
			return
		}
		tick.Reset(next)
	}
}

// step does all that is due, and says how long it can be until the next.
func (s *session) step(now time.Time) (next time.Duration, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.wakeups.take() {
		s.lift(b)
	}
	if s.puller.DropLost(now) {
		s.question(now)
	}
	s.tend(now)
	if s.phase != serving {
		s.handBack(false)
		if s.puller.Asked()+s.count[running]+s.count[recording] == 0 {
			return 0, true
		}
		if s.pool.calls > 0 && now.Sub(s.upkeep.deadline) > s.g.deps.Grace() {
			return 0, true // the group's next session must not wait for ever
		}
	} else {
		s.brakeIfShut(now)
		s.advance(now)
	}

	next = min(tickBusy, s.durable.AckWait/6)
	if s.dozing = s.holding() == 0 && s.puller.Asked() > 0 && s.phase == serving; s.dozing {
		next = tickIdle
	}
	return now.Truncate(next).Add(next).Sub(now), false
}

// advance follows every event: it starts what can start, and pulls what can follow.
func (s *session) advance(now time.Time) {
	if s.phase != serving {
		s.wakeups.signal.Raise()
		return
	}
	s.dispatch()
	s.fetch(now)
}

// locked runs f under the session's mutex, and then advances.
func (s *session) locked(f func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	f(now)
	s.advance(now)
}

// apply moves the session to new settings. Running calls finish under the ones that they began with.
func (s *session) apply(p *setup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	items := s.items()
	// Whether the durable may be narrowed is for the next bind to say, so what falls outside goes back to it.
	narrowed := slices.ContainsFunc(items, func(it *item) bool { return !it.stray && !p.Covers(it.msg.Subject) })
	if narrowed || !sameShape(s.setup.Group, p.Group) {
		s.phase = max(s.phase, draining)
		s.wakeups.signal.Raise()
	}
	if s.phase != serving {
		return
	}

	// Keys and routes may differ now, so whatever is queued finds its lane again. A new rule may end a hold.
	var waiting []*item
	for _, it := range items {
		if it.stage != running {
			p.place(it)
		}
		if it.stage == queued || it.stage == onHold && !p.holds(it.past) {
			s.move(it, loading)
			waiting = append(waiting, it)
		}
	}
	now := time.Now()
	s.callBack(true, now)
	s.dropLanes()
	s.setup = p
	for _, it := range waiting {
		s.start(it, now)
	}
	s.wakeups.signal.Raise()
}
