package fleet

import (
	"time"

	"github.com/weir/weir/resilience"
)

// How long a circuit is kept after anything last happened to it.
const (
	keepHistory          = 30 * 24 * time.Hour // with an operator's action
	keepUnconfigured     = time.Hour           // closed, and not of this replica's configuration
	keepUnconfiguredOpen = 7 * 24 * time.Hour  // likewise, but not closed: another revision may still need it
)

// spent returns the time from which a circuit is not worth keeping, unless it must be kept for good.
func (b *Breaker) spent(c *circuit) (at time.Time, ever bool) {
	var keep time.Duration
	switch closed := c.Circuit.State == resilience.Closed; {
	case !b.reachable(c) && closed:
		keep = keepUnconfigured
	case !b.reachable(c):
		keep = keepUnconfiguredOpen
	case !closed || !b.config.KeyBy.IsSet():
		return time.Time{}, false
	default:
		keep = max(c.settings.SamplingWindow, b.config.RampUp)
	}
	active := latest(c.LastFailure.At, latest(c.Circuit.ClosedAt, c.Circuit.PausedAt))
	return latest(active.Add(keep), c.History.last().At.Add(keepHistory)), true
}

func (b *Breaker) sweep(s *sweeper) {
	b.mu.Lock()
	for key, c := range b.circuits {
		if at, ever := b.spent(c); ever && s.forget(at, b.store, func() string { return circuitKey(b.name, key) }, c.rev) {
			if c.LastSuccess.After(b.traffic.lastSuccess(key)) {
				b.traffic.succeeded(key, c.LastSuccess)
			}
			delete(b.circuits, key)
			delete(b.blocked, c)
		}
	}
	for key, calls := range b.traffic.calls {
		if _, total := calls.FailedShare(b.settings(key), s.now); total == 0 {
			delete(b.traffic.calls, key)
		}
	}
	uncounted := b.traffic.uncounted
	b.traffic.uncounted = 0
	b.mu.Unlock()

	if uncounted > 0 {
		b.f.warn("a breaker has no room for more failing keys, which stay closed: choose a key_by with fewer values",
			"breaker", b.name, "circuits", maxKeys, "uncounted_failures", uncounted)
	}
}
