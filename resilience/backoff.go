package resilience

import (
	"math"
	"time"
)

// Backoff spaces the attempts at one piece of work.
type Backoff struct {
	Initial    time.Duration // after the first failure
	Max        time.Duration // no computed delay is longer, jitter included; zero for no bound
	Multiplier float64       // growth from one failure to the next; below 1 counts as 1
	Jitter     float64       // from 0 to 1: the share by which a computed delay may be shorter or longer

	// Delays, if any, replace all of the above and are used exactly as listed. The last one repeats.
	Delays []time.Duration
}

// Delay returns how long to wait after the attempt'th failure, counted from 1. random is in [0, 1).
func (b Backoff) Delay(attempt int, random float64) time.Duration {
	attempt = max(attempt, 1)
	if len(b.Delays) > 0 {
		return b.Delays[min(attempt, len(b.Delays))-1]
	}
	if b.Initial <= 0 {
		return 0
	}
	longest := float64(math.MaxInt64 / 2)
	if b.Max > 0 {
		longest = min(longest, float64(b.Max))
	}
	delay := min(float64(b.Initial)*math.Pow(max(b.Multiplier, 1), float64(attempt-1)), longest)

	// The range is cut at Max before the draw. Cutting the result would send half of all late retries at one instant.
	low, high := delay*(1-b.Jitter), min(delay*(1+b.Jitter), longest)
	return time.Duration(math.Round(low + (high-low)*random))
}
