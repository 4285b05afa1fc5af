// Package await holds the two ways in which Weir's goroutines wait: for a while, and for each other.
package await

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Signal wakes the goroutine that receives from it, once for any number of raises.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks, so it is safe under any lock.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
