package fleet

import (
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// Kind is how a call ended.
type Kind = resilience.Outcome

// The kinds of result. A neutral one does not count, and frees a probe's place.
const (
	Success = resilience.Success
	Failure = resilience.Failure
	Neutral = resilience.Neutral
)

// Result is the end of a call.
type Result struct {
	Kind      Kind
	Immediate bool   // a failure that opens the circuit at once
	Error     string // of a failure
	Message   string // names the message that failed
}

// Report records the result of a ticket's call. It returns true if the call was no probe and the circuit had stayed
// closed, which makes a failure an attempt, the tripping one too. A circuit that it moves does so here at once, and
// on the other replicas a write later. It never blocks.
func (b *Breaker) Report(t Ticket, r Result, now time.Time) (closed bool) {
	if epoch, ok := b.calm.epoch(); ok && r.Kind == Success && t.key == "" && !t.Probe && t.epoch == epoch {
		b.calm.success.Store(now.UnixNano())
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.Probe {
		b.endProbe(t, r, now)
		return false
	}
	c := b.circuits[t.key]
	if c != nil && !c.Circuit.Admits(t.epoch) {
		return false
	}
	switch {
	case r.Kind == Success:
		b.succeed(t.key, c, now)
	case r.Kind == Failure:
		b.fail(t.key, c, r, now)
	case c != nil && b.sharesSuccess(c, now):
		c.LastSetback = latest(c.LastSetback, now)
		b.post(c, eventually)
	}
	return true
}

// SucceededSince reports whether a call with this key is known to have succeeded after t. Other replicas' successes
// are known, within a second, while the circuit has failures in its window. It never blocks.
func (b *Breaker) SucceededSince(key string, t time.Time) bool {
	key = shortKey(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.circuits[key]
	if c != nil {
		b.calm.end(c)
	}
	return c != nil && c.LastSuccess.After(t) || b.traffic.lastSuccess(key).After(t)
}

func (b *Breaker) succeed(key string, c *circuit, now time.Time) {
	b.countCall(key, c, false, now)
	if c == nil {
		b.traffic.succeeded(key, now)
		return
	}
	c.LastSuccess = latest(c.LastSuccess, now)
	// SucceededSince is asked about the time of a setback, so one success after each is all that others need.
	if !c.sharedSuccess.After(c.LastSetback) && b.sharesSuccess(c, now) {
		c.sharedSuccess = now
		b.post(c, eventually)
	}
	b.calm.consider(c, b.config.RampUp, now)
}

func (b *Breaker) sharesSuccess(c *circuit, now time.Time) bool {
	return len(c.Circuit.Failures) > 0 && b.config.Scope != config.Process && b.f.Replicas() > 1 &&
		now.Sub(c.LastFailure.At) < c.settings.SamplingWindow
}

func (b *Breaker) fail(key string, c *circuit, r Result, now time.Time) {
	if c == nil {
		if len(b.circuits) >= maxKeys {
			b.traffic.uncounted++
			return
		}
		c = b.circuit(key)
	}
	b.calm.end(c)
	b.countCall(key, c, true, now)
	c.KeyBy = b.keyBy
	c.noteFailure(r, now)
	c.LastSetback, c.unsent = latest(c.LastSetback, now), true
	c.Circuit.Fail(c.settings, b.f.breakers.source, now)
	if r.Immediate {
		c.Circuit.Trip(now)
	}
	b.judge(c, now)

	switch {
	case c.Circuit.State != resilience.Closed:
		b.moved(c, now)
		b.post(c, atOnce)
	case c.Circuit.FailureCount(c.settings, now) <= c.settings.FailureThreshold:
		b.post(c, soon)
	default:
		b.post(c, eventually) // only failure_rate keeps it closed, and the others know that the threshold is reached
	}
}

func (b *Breaker) countCall(key string, c *circuit, failed bool, now time.Time) {
	switch {
	case c != nil && c.settings.FailureRate > 0:
		b.traffic.count(key, c.settings, failed, now)
	case c == nil:
		if s := b.settings(key); s.FailureRate > 0 {
			b.traffic.count(key, s, failed, now)
		}
	}
}

// judge opens a closed circuit that has failed enough.
func (b *Breaker) judge(c *circuit, now time.Time) {
	share, calls := b.traffic.failedShare(c.Key, c.settings, now)
	// While calls succeed elsewhere, the first few of a replica that has just started are no measure of a rate.
	if calls < c.settings.FailureThreshold && now.Sub(c.LastSuccess) < c.settings.SamplingWindow {
		share = 0
	}
	c.Circuit.Judge(c.settings, share, now)
}
