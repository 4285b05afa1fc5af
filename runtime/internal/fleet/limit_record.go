package fleet

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/resilience"
)

// maxMeters bounds the rates that one record keeps count for.
const maxMeters = 4

// limitRecord is the shared state of one key of a limit.
type limitRecord struct {
	// ID is drawn when the record is made. A replica that finds another ID than it knew puts back what it knows:
	// the bucket was lost, or the limit has moved to another scope.
	ID uint64 `json:"id"`
	// Meters has one entry for each rate in recent use. All are charged with every permit, and a replica obeys the one
	// for its own rate, so that neither a rollout nor a rollback refills anything.
	Meters []limitMeter `json:"meters"`
	Claims []limitClaim `json:"claims,omitempty"`
}

type limitMeter struct {
	resilience.Limiter
	Obeyed int64 `json:"obeyed"` // when a replica last did
}

// limitClaim is a replica's standing in a record.
type limitClaim struct {
	Replica string `json:"replica"`
	Request uint64 `json:"request"`         // the last one applied, so that a repeat reports nothing twice
	Held    int    `json:"held,omitempty"`  // permits that may be spent until Until, and are in no meter yet
	Kept    int    `json:"kept,omitempty"`  // those of them that date from before that request
	Wants   int    `json:"wants,omitempty"` // permits that it was refused and will come back for
	Since   int64  `json:"since,omitempty"` // when it was first refused
	Until   int64  `json:"until"`
}

// settle enters what a request reports. It takes the replica's claim out of the record, and returns what is left of it.
func (r *limitRecord) settle(req *limitRequest) limitClaim {
	i := r.claimOf(req.replica)
	if i < 0 { // it lapsed, and was charged in full
		return limitClaim{Replica: req.replica, Request: req.number}
	}
	c := r.Claims[i]
	r.Claims = slices.Delete(r.Claims, i, i+1)
	if c.Request != req.number {
		for _, s := range req.spent {
			r.charge(s.N, s.At)
		}
		c.Request, c.Kept = req.number, req.keep
	}
	c.Held = c.Kept
	return c
}

// lapse ends the claims that were not renewed in time, but for one replica's. Nobody knows what became of their
// permits, so they count as spent at the last moment.
func (r *limitRecord) lapse(now int64, except string) {
	r.Claims = slices.DeleteFunc(r.Claims, func(c limitClaim) bool {
		lapsed := c.Until <= now && c.Replica != except
		if lapsed {
			r.charge(c.Held, c.Until)
		}
		return lapsed
	})
}

func (r *limitRecord) charge(n int, at int64) {
	for i := range r.Meters {
		r.Meters[i].Spend(n, time.Unix(0, at))
	}
}

func (r *limitRecord) claimOf(replica string) int {
	return slices.IndexFunc(r.Claims, func(c limitClaim) bool { return c.Replica == replica })
}

// obey returns the meter for a rate, made from the others if it is new, and drops those that no longer matter.
func (r *limitRecord) obey(rate resilience.Rate, now int64) *resilience.Limiter {
	r.Meters = slices.DeleteFunc(r.Meters, func(m limitMeter) bool { return !m.Rate.Valid() })
	own := limitMeter{Limiter: resilience.Limiter{Rate: rate}}
	if i := slices.IndexFunc(r.Meters, func(m limitMeter) bool { return m.Rate == rate }); i >= 0 {
		own = r.Meters[i]
	} else {
		for i := range r.Meters {
			own.Absorb(&r.Meters[i].Limiter, time.Unix(0, now))
		}
	}
	own.Obeyed = now

	others := slices.DeleteFunc(r.Meters, func(m limitMeter) bool {
		return m.Rate == rate || now-m.Obeyed-claimLife > int64(m.Rate.Period())
	})
	slices.SortFunc(others, func(a, b limitMeter) int { return cmp.Compare(b.Obeyed, a.Obeyed) })
	r.Meters = append([]limitMeter{own}, others[:min(len(others), maxMeters-1)]...)
	return &r.Meters[0].Limiter
}

// restore puts back what a replica knows of an earlier record, if this is not that one.
func (r *limitRecord) restore(known *limitRecord, now int64) {
	if r.ID == 0 {
		r.ID = 1 + rand.Uint64N(1<<53-1)
	}
	if r.ID == known.ID {
		return
	}
	old := limitRecord{Claims: slices.Clone(known.Claims)}
	for _, m := range known.Meters {
		old.Meters = append(old.Meters, limitMeter{Limiter: m.Clone()})
	}
	old.lapse(now, "") // the replica's own too: nobody has been counting it
	for i := range r.Meters {
		for j := range old.Meters {
			r.Meters[i].Absorb(&old.Meters[j].Limiter, time.Unix(0, now))
		}
	}
	for _, c := range old.Claims {
		if i := r.claimOf(c.Replica); i < 0 {
			r.Claims = append(r.Claims, c)
		} else if c.Request > r.Claims[i].Request {
			r.Claims[i] = c
		}
	}
}

// rested returns the time from which the record is as good as none.
func (r *limitRecord) rested() (at int64) {
	var period int64
	for _, m := range r.Meters {
		if m.Rate.Valid() {
			at, period = max(at, m.Rested().UnixNano()), max(period, int64(m.Rate.Period()))
		}
	}
	for _, c := range r.Claims {
		if at = max(at, c.Until); c.Held > 0 {
			at = max(at, c.Until+period)
		}
	}
	return at
}
