// Package resilience holds Weir's circuit breaker, rate limiters and backoff as plain state machines.
//
// Nothing here starts a goroutine, takes a lock, reads a clock or does I/O: the caller passes the time in and
// guards the value. Settings are kept apart from state, so they can change while the state lives on, and the
// state marshals as JSON, so several processes can share it through any store that has compare-and-set.
package resilience
