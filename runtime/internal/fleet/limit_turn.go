package fleet

import (
	"time"

	"github.com/weir/weir/resilience"
)

// lateness is how long after its time a permit of a bucket of one may be taken as if on time, by a caller that was
// waiting for it. Such a bucket has no room to save up in, so every late timer would otherwise be lost throughput.
// Permits can thus come closer together than the rate, by this much at most and always by less than one interval: a
// span t sees at most rate*t, rounded up, plus one. Larger buckets need no such allowance, and get none.
const lateness = int64(5 * time.Millisecond)

// permitTurn is the sole use of a token bucket's refill for a stretch of time. It is paid for when it is claimed, so
// there is nothing to report or to hand back.
type permitTurn struct {
	bucket  resilience.Limiter // full at the start of the stretch
	end     int64              // it must be full again by then
	renewAt int64
	late    int64 // see lateness
}

// permitTurns is this replica's turns, in order.
type permitTurns struct {
	list    []permitTurn
	refused bool // somebody is waiting for the next permit
	low     bool // it is time to claim the next turn
}

// at returns the time as of which a permit that is taken now counts.
func (ts *permitTurns) at(now int64) int64 {
	if t := &ts.list[0]; ts.refused && t.late > 0 {
		return min(max(t.bucket.Rested().UnixNano(), now-t.late), now)
	}
	return now
}

func (ts *permitTurns) usable(now int64) int {
	for len(ts.list) > 0 {
		t, at := &ts.list[0], ts.at(now)
		room := float64(t.end-max(at, t.bucket.Rested().UnixNano())) * t.bucket.Rate.PermitsPerSecond / 1e9
		if room >= 1 {
			return int(min(room, float64(t.bucket.Available(time.Unix(0, at)))))
		}
		ts.list = ts.list[1:]
	}
	ts.list = nil
	return 0
}

// next notes a refusal, and returns when there will be a permit that there is not now.
func (ts *permitTurns) next(now int64) int64 {
	ts.refused = true
	usable := ts.usable(now)
	if len(ts.list) == 0 {
		return endOfTime
	}
	t := &ts.list[0]
	if at, ok := t.bucket.When(usable + 1); ok && at.UnixNano() > now {
		return at.UnixNano()
	}
	return t.end
}

// spend reports whether it is time to claim another turn.
func (ts *permitTurns) spend(n int, now int64) (low bool) {
	t := &ts.list[0]
	t.bucket.Spend(n, time.Unix(0, ts.at(now)))
	ts.refused = false
	ts.low = len(ts.list) == 1 && now >= t.renewAt
	return ts.low
}

func (ts *permitTurns) refund(n int) int {
	if len(ts.list) == 0 {
		return 0
	}
	bucket := &ts.list[0].bucket
	bucket.Debt = max(bucket.Debt-float64(n), 0)
	return n
}

// end returns the end of the last turn, or 0.
func (ts *permitTurns) end() int64 {
	if len(ts.list) == 0 {
		return 0
	}
	return ts.list[len(ts.list)-1].end
}

// add takes in the answer to a request, which may be nil.
func (ts *permitTurns) add(t *permitTurn) {
	ts.low = false
	if t == nil {
		return
	}
	if last := len(ts.list) - 1; last >= 0 && ts.list[last].end == t.bucket.DebtAt && ts.list[last].bucket.Rate == t.bucket.Rate {
		ts.list[last].end, ts.list[last].renewAt = t.end, t.renewAt // so that no part of a permit is lost between them
		return
	}
	ts.list = append(ts.list, *t)
}
