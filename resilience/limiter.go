package resilience

import (
	"math"
	"slices"
	"time"
)

// Limiter is the state of one rate limit: what has been spent, for as long as that matters. Limiter{Rate: r} has
// spent nothing. It marshals to JSON, its size does not grow with traffic, and it is not safe for concurrent use.
//
// A clock that steps back frees no permits.
type Limiter struct {
	Rate Rate `json:"rate"`

	// A token bucket was Debt permits short of full at DebtAt, in Unix nanoseconds.
	Debt   float64 `json:"debt,omitempty"`
	DebtAt int64   `json:"debt_at,omitempty"`

	// Spends is a window's log, oldest first, with at most one entry for each of the Rate's Resolution.
	Spends []Spend `json:"spends,omitempty"`
}

// Spend is N permits, the last of which was spent At, in Unix nanoseconds.
type Spend struct {
	N  int   `json:"n"`
	At int64 `json:"at"`
}

// Take spends up to n permits, and returns how many it spent.
func (l *Limiter) Take(n int, now time.Time) int {
	n = max(min(n, l.Available(now)), 0)
	l.Spend(n, now)
	return n
}

// Available returns how many permits may be spent now. Until more are spent, it never falls as time passes.
func (l *Limiter) Available(now time.Time) int {
	if l.Rate.Algorithm == TokenBucket {
		return l.bucketAvailable(now.UnixNano())
	}
	return l.windowAvailable(now.UnixNano())
}

// When returns the time, perhaps long past, from which n permits are available. It returns false if they never will be,
// because n is above the Rate's Capacity.
func (l *Limiter) When(n int) (time.Time, bool) {
	switch {
	case n > l.Rate.Capacity():
		return time.Time{}, false
	case l.Rate.Algorithm == TokenBucket:
		return time.Unix(0, l.bucketWhen(n)), true
	default:
		return time.Unix(0, l.windowWhen(n)), true
	}
}

// Rested returns the time from which the limiter is as good as new.
func (l *Limiter) Rested() time.Time {
	at, _ := l.When(l.Rate.Capacity())
	return at
}

// Spend records n permits whether or not they were available. Spends may be recorded in any order, and it is always
// safe to give a time later than the true one. So a permit can be set aside now, and recorded once it has been used.
func (l *Limiter) Spend(n int, at time.Time) {
	switch {
	case n <= 0:
	case l.Rate.Algorithm == TokenBucket:
		l.bucketSpend(float64(n), at.UnixNano())
	default:
		l.windowSpend(n, at.UnixNano())
	}
}

// Absorb makes l count at least what other counts, whatever other's Rate. What both count already is counted once.
// This carries spent permits over to a new Rate, and reconciles two copies of one limiter.
func (l *Limiter) Absorb(other *Limiter, now time.Time) {
	same := Limiter{Rate: l.Rate} // other, in l's terms
	switch {
	case other.Rate.Algorithm != TokenBucket:
		for _, s := range other.Spends {
			same.Spend(s.N, time.Unix(0, s.At))
		}
	case l.Rate.Algorithm == TokenBucket:
		at := max(now.UnixNano(), other.DebtAt)
		same.bucketSpend(other.debt(at), at)
	default:
		same.Spend(whole(math.Ceil(other.debt(now.UnixNano()))), now)
	}

	if l.Rate.Algorithm != TokenBucket {
		l.windowAbsorb(same.Spends)
	} else if rested := same.Rested(); rested.After(l.Rested()) && rested.After(now) {
		*l = same
	}
}

// Clone returns a copy that shares nothing with l.
func (l *Limiter) Clone() Limiter {
	clone := *l
	clone.Spends = slices.Clone(l.Spends)
	return clone
}
