package fleet

import (
	"sync/atomic"
	"time"
)

// calm spares Check and Report the breaker's lock in the commonest case: a circuit without a key that is closed, and
// for which a success changes nothing but the time of the last. It begins and ends under that lock.
type calm struct {
	next    atomic.Int64 // the circuit's epoch plus one; 0 unless it is calm
	success atomic.Int64 // the last that was reported without the lock, in Unix nanoseconds
}

func (q *calm) epoch() (epoch int64, ok bool) {
	next := q.next.Load()
	return next - 1, next != 0
}

// consider begins the calm, if a closed circuit allows it.
func (q *calm) consider(c *circuit, rampUp time.Duration, now time.Time) {
	if c.Key == "" && c.settings.FailureRate == 0 &&
		now.Sub(c.LastFailure.At) >= c.settings.SamplingWindow && now.Sub(c.Circuit.ClosedAt) >= rampUp {
		q.next.Store(c.Circuit.Epoch + 1)
	}
}

// end brings a circuit up to date. It is called whenever one changes, or its last success is needed.
func (q *calm) end(c *circuit) {
	if c.Key != "" {
		return
	}
	q.next.Store(0)
	if at := q.success.Swap(0); at != 0 {
		c.LastSuccess = latest(c.LastSuccess, time.Unix(0, at))
	}
}
