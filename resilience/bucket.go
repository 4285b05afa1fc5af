package resilience

import (
	"math"
	"time"
)

const (
	// rounding keeps a permit that is due from being missed by a floating-point error.
	rounding = 1e-9
	// century bounds the waits of absurdly slow buckets, so that times do not overflow.
	century = float64(100 * 365 * 24 * time.Hour)
)

// debt returns how many permits the bucket is short of full. Before DebtAt it may be above the burst.
func (l *Limiter) debt(now int64) float64 {
	return max(l.Debt-float64(now-l.DebtAt)*l.Rate.PermitsPerSecond/1e9, 0)
}

func (l *Limiter) bucketAvailable(now int64) int {
	return max(l.Rate.Burst-whole(math.Ceil(l.debt(now)-rounding)), 0)
}

func (l *Limiter) bucketWhen(n int) int64 {
	wait := (l.Debt - float64(l.Rate.Burst-n)) * 1e9 / l.Rate.PermitsPerSecond
	return l.DebtAt + int64(math.Ceil(min(max(wait, -century), century)))
}

func (l *Limiter) bucketSpend(n float64, at int64) {
	at = max(at, l.DebtAt)
	l.Debt, l.DebtAt = min(l.debt(at)+n, float64(l.Rate.Burst)), at
}
