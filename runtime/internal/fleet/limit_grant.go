package fleet

import (
	"math"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

const (
	// claimLife is how long a claim lasts unless it is renewed.
	claimLife = int64(time.Second)
	// blockSpan is how long a block of permits is meant to last.
	blockSpan = claimLife / 2
	// lookahead is how long before they exist permits can be claimed, so that no round trip is lost waiting for them.
	lookahead = int64(200 * time.Millisecond)

	// turnRound is how long it takes for every replica to have a turn.
	turnRound = int64(250 * time.Millisecond)
	// turnLookahead replaces lookahead in a shallow bucket, to reach past the turns that are booked.
	turnLookahead = int64(600 * time.Millisecond)
	// turnLead is how long before the booked turns end the next is claimed.
	turnLead = int64(100 * time.Millisecond)

	// recheck is how soon a replica looks again when the permits that it wants are with others, or meant for them.
	recheck = int64(50 * time.Millisecond)
	// placeGrace is how long a waiting replica's place is kept after the time at which it meant to come back.
	placeGrace = int64(150 * time.Millisecond)
)

// limitRequest is what a replica tells a record, and what it wants of it.
type limitRequest struct {
	replica string
	number  uint64
	spent   []resilience.Spend
	keep    int // permits that the record must go on holding; the rest of the claim is handed back

	rate      resilience.Rate
	scope     config.Scope
	asked     int     // permits that could be used this instant
	waiting   int     // messages behind that refusal
	demand    float64 // permits spent a second, of late
	block     int     // permits to have in hand for that demand
	spare     int     // permits in hand
	wantsTurn bool    // it has run out, or its turn is about to
	turnEnd   int64   // of its last turn
	latency   int64
}

// limitGrant is a record's answer.
type limitGrant struct {
	lapsed bool // the permits that the request meant to keep have been charged, and are gone

	permits          int // added to the claim
	held, othersHold int
	meter            *resilience.Limiter // says when they ripen
	until, renewAt   int64
	turn             *permitTurn

	// After a refusal.
	queued            bool
	notBefore, expect int64

	crowded bool // other replicas are waiting
}

// blockFor returns how many permits to keep in hand. Sparse traffic keeps none, and claims each as it needs it.
func blockFor(demand float64, crowded bool) int {
	span := blockSpan
	if crowded {
		span = lookahead / 2
	}
	if block := permitsIn(demand, span); block >= 2 {
		return block
	}
	return 0
}

// reachOf returns how far ahead a rate's permits can be claimed.
func reachOf(rate resilience.Rate) int64 {
	switch {
	case config.Shallow(rate):
		return turnLookahead
	case rate.Period() >= 5*time.Second && permitsIn(rate.PerSecond(), lookahead) == 0:
		return 0 // a round trip costs such a limit less than one permit that dies with its replica
	case rate.Algorithm == resilience.TokenBucket:
		return lookahead
	default: // a block's first permits must be reported well before they come back
		return min(lookahead, int64(rate.Window/4))
	}
}

func permitsIn(perSecond float64, span int64) int {
	return int(min(perSecond*float64(span)/1e9, math.MaxInt/4))
}

// serve applies a request. known is the record as that replica last saw it.
func (r *limitRecord) serve(req *limitRequest, known *limitRecord, now int64) limitGrant {
	meter := r.obey(req.rate, now)
	r.restore(known, now)
	r.lapse(now, req.replica)
	d := limitDecision{record: r, req: req, claim: r.settle(req), now: now, reach: reachOf(req.rate)}
	d.meter, d.until, d.lapsed = meter, now+claimLife, d.claim.Kept < req.keep
	if d.lapsed {
		d.req = new(*req)
		d.req.spare = 0
	}
	for _, c := range r.Claims {
		d.othersHold += max(c.Held, 0)
		if c.Until <= now+2*claimLife { // one that is not due back for long needs nothing kept for it now
			d.others, d.crowded = append(d.others, c), d.crowded || c.Wants > 0
		}
	}

	if config.Shallow(req.rate) && d.needsTurn() {
		d.bookTurn()
	} else {
		d.claimBlock()
	}
	d.file()
	return d.limitGrant
}

// limitDecision is a grant in the making. Only claimBlock's supply and bookTurn's start and depth keep the limit; the
// rest is fairness and economy.
type limitDecision struct {
	limitGrant
	record *limitRecord // without this replica's claim
	others []limitClaim // of the replicas that are active
	req    *limitRequest
	claim  limitClaim
	now    int64
	reach  int64 // see reachOf
}

// replicas returns how many are using this key.
func (d *limitDecision) replicas() int { return len(d.others) + 1 }

// room returns the largest block that leaves room for every replica's, and for a newcomer's.
func (d *limitDecision) room() int { return d.req.rate.Capacity() / (d.replicas() + 1) }

func (d *limitDecision) claimBlock() {
	req, held := d.req, d.othersHold+d.claim.Held
	supply := d.meter.Available(time.Unix(0, d.now+d.reach)) - held

	// Permits that cannot be used this instant are stranded if the replica dies, so they are bounded: by its share of
	// what the limit yields in a moment or, while permits are plentiful, by a hundredth of the capacity.
	share := req.rate.PerSecond() / float64(d.replicas())
	ahead := min(supply/(2*d.replicas()), max(permitsIn(share, blockSpan), req.rate.Capacity()/100))
	ahead = min(max(ahead, permitsIn(share, lookahead)), d.room())
	want := max(req.asked, min(max(req.block, req.waiting), ahead))
	if config.Shallow(req.rate) {
		want = min(want, d.room())
	}
	if want -= req.spare; want <= 0 {
		return
	}

	if d.permits = min(want, d.fairShare(supply)); d.permits > 0 {
		d.claim.Held += d.permits
		return
	}
	d.permits = 0
	next, ever := d.meter.When(held + 1)
	if supply > 0 || !ever {
		d.refuse(d.now + min(recheck, max(int64(req.rate.Period()/8), refundGrace)))
		return
	}
	d.expect = next.UnixNano()
	again := d.expect - d.reach/2 // by then there is more than one to claim
	if held > 0 {                 // some may be handed back
		again = min(again, d.now+blockSpan)
	}
	d.refuse(again)
}

// fairShare returns how much of the supply this replica may have. The waiting replicas get even shares of it, and
// those that have waited longer come first.
func (d *limitDecision) fairShare(supply int) int {
	sharers := 1
	for _, c := range d.others {
		if c.Wants > 0 {
			sharers++
		}
	}
	even := (supply + sharers - 1) / sharers
	for _, c := range d.others {
		if c.Wants > 0 && (d.claim.Wants == 0 || c.Since < d.claim.Since) {
			supply -= min(c.Wants, even)
		}
	}
	return min(supply, even)
}

// needsTurn reports whether a shallow bucket's blocks are too small for this replica. Turns need few writes at any
// rate, but they shut the other replicas out, which is worth it only where the limit is what holds the fleet back.
func (d *limitDecision) needsTurn() bool {
	req := d.req
	return d.room() == 0 ||
		2*req.demand*float64(d.replicas()) >= req.rate.PermitsPerSecond ||
		req.waiting > d.room() && d.meter.Available(time.Unix(0, d.now)) == 0 ||
		d.replicas() == 1 && permitsIn(req.demand, turnRound) > d.room()
}

func (d *limitDecision) bookTurn() {
	req, perSecond := d.req, d.req.rate.PermitsPerSecond
	if !req.wantsTurn {
		return
	}
	start := max(d.meter.Rested().UnixNano(), d.now)
	depth := req.rate.Burst - d.othersHold - d.claim.Held // held permits can be spent during the turn
	if depth < 1 || start > d.now+d.reach {
		d.refuse(max(start-d.reach, d.now+recheck))
		return
	}

	permits := permitsIn(perSecond/float64(d.replicas()), turnRound)
	if d.replicas() > 1 {
		permits = min(permits, max(req.waiting, permitsIn(2*req.demand, turnRound)))
	}
	permits = max(permits, 1)
	interval := 1e9 / perSecond * (1 + 1e-5) // padded, so that rounding never costs a turn its last permit
	arrival := d.now + min(2*req.latency, turnRound) + 2*lateness
	end := max(start+int64(math.Ceil(float64(permits)*interval)), arrival+int64(math.Ceil(interval)))

	others := start - max(d.now, req.turnEnd) // their turns will fill the time that the next claim takes
	d.turn = &permitTurn{
		bucket: resilience.Limiter{Rate: req.rate, DebtAt: start},
		end:    end, renewAt: end - max(turnLead+req.latency-others, 0),
	}
	d.turn.bucket.Rate.Burst = depth
	if req.rate.Burst == 1 {
		d.turn.late = min(lateness, int64(0.99e9/perSecond))
	}
	d.record.charge(permits, d.now) // for the other rates' meters
	d.meter.Debt, d.meter.DebtAt = 0, end
}

func (d *limitDecision) refuse(again int64) {
	d.notBefore, d.queued = again, d.req.asked > 0
}

// file puts the claim back into the record, unless nothing is left of it.
func (d *limitDecision) file() {
	c := d.claim
	c.Wants, c.Since, c.Until = 0, 0, 0
	if d.queued {
		c.Wants, c.Since, c.Until = max(d.req.asked, d.req.waiting), d.now, d.notBefore+placeGrace+d.req.latency
		if d.claim.Wants > 0 {
			c.Since = d.claim.Since
		}
	}
	if d.turn != nil {
		c.Until = d.turn.end + placeGrace
	}
	if d.held = c.Held; c.Held > 0 {
		c.Until, d.renewAt = d.until, d.now+blockSpan
		if d.crowded {
			d.renewAt = d.now + blockSpan/2
		}
		if ripe, _ := d.meter.When(d.othersHold + c.Held); d.permits > 0 { // a renewal hands back what is not ripe
			d.renewAt = max(d.renewAt, ripe.UnixNano()+2*recheck)
		}
	}
	if c.Until > 0 {
		d.record.Claims = append(d.record.Claims, c)
	}
}
