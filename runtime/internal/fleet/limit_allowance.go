package fleet

import (
	"math"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// Times in the limit files are Unix nanoseconds, which are cheap to compare and to store.
const (
	endOfTime = math.MaxInt64

	// keyLinger keeps a key with sparse traffic from being purged and made again for every message.
	keyLinger = int64(5 * time.Second)
	// demandFloor is the shortest time over which demand is measured. It lets a claim be eight times the last.
	demandFloor = blockSpan / 8
	// demandHalfLife is how fast a burst of demand is forgotten.
	demandHalfLife = blockSpan / 2
)

// allowance is this replica's side of one key of a limit: it hands out claimed permits, and works out when to go to
// the record and what to ask of it. It does no I/O, and Limiter.mu guards it.
type allowance struct {
	key   string
	rate  resilience.Rate
	scope config.Scope
	stock permitStock
	turns permitTurns
	queue permitQueue

	asked, waiting int     // the largest refusal since the last sync
	taken          int     // since measured
	measured       int64   // when demand was
	demand         float64 // permits a second
	fromTurn       bool    // where the last permits came from

	known     limitRecord   // as last written; never edited
	unsure    *limitRequest // a request that may or may not have been written, and so must be repeated
	claimed   bool          // the record holds permits in this replica's name
	queued    bool          // the record has this replica down as waiting
	outdated  bool          // the rate or scope has changed since the last sync
	inherited bool          // the record counts what the limit's forebears spent
	crowded   bool          // other replicas were waiting
	latency   int64         // of the last sync
	failures  uint8         // of syncs, in a row
	due       int64         // the next sync, or the expiry of a key at rest
	notBefore int64         // asking sooner is futile
	expect    int64         // when the record will have a permit; 0 if unknown

	// For the Limiter's scheduling.
	busy  bool // waiting for a syncer, or with one
	armed int64
	timer *time.Timer
}

func newAllowance(key string, rate resilience.Rate, scope config.Scope) *allowance {
	a := &allowance{key: key, due: endOfTime, armed: endOfTime}
	a.change(rate, scope)
	return a
}

// change gives up what was claimed under the old settings. The next sync hands it back.
func (a *allowance) change(rate resilience.Rate, scope config.Scope) {
	a.rate, a.scope, a.outdated = rate, scope, true
	a.stock.trim(0)
	a.stock.resolution = int64(max(rate.Resolution(), min(time.Millisecond, rate.Period())))
	a.queue.patience = int64(min(max(rate.Period()/100, 2*time.Millisecond), 100*time.Millisecond))
	a.turns, a.notBefore, a.expect = permitTurns{}, 0, 0
}

func (a *allowance) take(n, waiting int, now int64, w Waiter) (got int, retryAt int64) {
	usable := a.stock.usable(now)
	if a.fromTurn = usable == 0; a.fromTurn {
		usable = a.turns.usable(now)
	}
	got = a.queue.take(w, n, waiting, usable, now)
	if got == 0 {
		return 0, a.refuse(n, waiting, now)
	}

	a.taken += got
	a.asked, a.waiting = 0, 0
	var low bool
	if a.fromTurn {
		low = a.turns.spend(got, now)
	} else {
		low = a.stock.spend(got, now)
		if got == a.rate.Capacity() { // no claim can succeed until these can be reported
			a.notBefore = max(a.notBefore, now+refundGrace)
		}
	}
	if low {
		a.due = min(a.due, max(now, a.notBefore))
	}
	return got, 0
}

// refuse notes unmet demand, and returns when to ask again, or 0.
func (a *allowance) refuse(n, waiting int, now int64) int64 {
	a.asked, a.waiting = max(a.asked, min(n, max(waiting, 1))), max(a.waiting, waiting)
	next := min(a.stock.next(now), a.turns.next(now))
	if next == endOfTime {
		a.due = min(a.due, max(now, a.notBefore))
		if a.expect > now {
			next = a.expect
		}
	}
	if _, lapses := a.queue.reserved(now); min(next, lapses) != endOfTime {
		return max(min(next, lapses), now+1)
	}
	return 0
}

func (a *allowance) refund(n int) {
	if a.fromTurn {
		n = a.turns.refund(n)
	} else {
		n = a.stock.refund(n)
	}
	a.taken -= n
	a.queue.refund(n)
}

// request starts a sync, which granted or failed must end. With last, it hands everything back.
func (a *allowance) request(replica string, number uint64, now int64, last bool) limitRequest {
	elapsed := max(now-a.measured, 0)
	a.demand = max(float64(a.taken)*1e9/float64(max(elapsed, demandFloor)), a.demand*math.Exp2(-float64(elapsed)/float64(demandHalfLife)))
	a.taken, a.measured = 0, now
	if last {
		a.asked, a.waiting, a.demand = 0, 0, 0
	}

	r := limitRequest{replica: replica, number: number}
	block := blockFor(a.demand, a.crowded)
	reserved, _ := a.queue.reserved(now)
	switch {
	case a.unsure != nil:
		r = *a.unsure
	case last:
		a.stock.trim(0)
		r.spent, r.keep = a.stock.report(endOfTime)
	default:
		a.stock.ripen(now)
		a.stock.trim(max(block, a.asked) + reserved)
		r.spent, r.keep = a.stock.report(now)
	}
	r.rate, r.scope, r.latency = a.rate, a.scope, a.latency
	r.asked, r.waiting, r.block, r.demand = a.asked, a.waiting, block, a.demand
	r.spare, r.turnEnd = max(a.stock.ready-reserved, 0), a.turns.end()
	r.wantsTurn = !last && (a.asked > 0 || a.turns.low)
	a.unsure = &r
	return r
}

func (a *allowance) granted(r *limitRequest, g *limitGrant, record limitRecord, now int64) {
	a.known, a.unsure, a.failures = record, nil, 0
	a.claimed, a.queued, a.crowded = g.held > 0, g.queued, g.crowded
	a.stock.renew(g, r.block > 0)
	a.turns.add(g.turn)
	a.notBefore, a.expect, a.due = g.notBefore, g.expect, g.renewAt
	if a.outdated = r.rate != a.rate || r.scope != a.scope; a.outdated {
		a.change(a.rate, a.scope)
		a.due = now
	} else if !a.claimed {
		a.due = a.expiry()
		a.queue.tidy()
	}
	a.wake()
}

func (a *allowance) failed(now int64) {
	a.failures = min(a.failures+1, 5)
	a.notBefore = now + int64(25*time.Millisecond)<<a.failures
	a.due, a.expect = a.notBefore, 0
	a.wake()
}

// wake forgets the demand on file. Whoever still has some asks again.
func (a *allowance) wake() {
	a.asked, a.waiting = 0, 0
	a.queue.wakeAll()
}

// owes reports whether the record holds something in this replica's name, or may.
func (a *allowance) owes() bool { return a.claimed || a.queued || a.unsure != nil }

// resting reports whether there is nothing to tell the record and nothing to ask of it.
func (a *allowance) resting() bool {
	return !a.claimed && a.unsure == nil && !a.outdated && a.asked == 0 && !a.turns.low
}

// exhausted reports whether the record has nothing to give for now, and every waiter has been told until when.
func (a *allowance) exhausted(now int64) bool { return !a.claimed && a.unsure == nil && a.expect > now }

// expiry returns when a key at rest can be forgotten.
func (a *allowance) expiry() int64 { return max(a.known.rested(), a.measured+keyLinger) }

func (a *allowance) disarm() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
