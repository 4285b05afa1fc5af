package group

import (
	"sync"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/fleet"
)

// A reason says why a call can't start.
type reason uint8

const (
	none          reason = iota
	paused               // by an operator
	throttled            // the dependency asked for time
	circuitOpen          // until the next probe
	probeDue             // the circuit wants a probe
	choosingProbe        // looking for the message that has failed least
	probing              // a probe is being claimed, or is running somewhere
	rateLimited          // no permit
	busy                 // as many calls as the key, or the ramp, allows
	filling              // the batch is waiting for more messages
	waiting              // for a takeover to complete, or for a suspect to run alone
)

// A verdict is the answer to "may this run now?". The zero value is yes.
type verdict struct {
	why   reason
	whole bool      // it holds for every lane
	until time.Time // when to ask again, unless woken before; zero for no set time
	pace  float64   // messages a second that the lane can expect to run afterwards; 0 if unknown
	about string    // the limit's name, for rateLimited
}

// awaitsClaim reports whether the refusal only lasts until a limit's store has answered.
func (v verdict) awaitsClaim() bool { return v.why == rateLimited && v.until.IsZero() }

// A brake keeps a lane, or the whole session, from being asked again until its verdict may have changed.
type brake struct {
	verdict
	lane    *lane // nil for the whole session
	probe   probe
	streak  streak
	timer   *time.Timer
	wakeups *wakeups
	woken   bool // guarded by wakeups.mu
}

func (b *brake) on() bool { return b.why != none }

// wakeups collects the brakes to lift. It has its own mutex, because the fleet wakes them under its locks and ours.
type wakeups struct {
	signal await.Signal
	mu     sync.Mutex
	brakes []*brake
}

// Wake has the brake lifted soon.
func (b *brake) Wake() {
	w := b.wakeups
	w.mu.Lock()
	if !b.woken {
		b.woken = true
		w.brakes = append(w.brakes, b)
	}
	w.mu.Unlock()
	w.signal.Raise()
}

func (w *wakeups) take() []*brake {
	w.mu.Lock()
	defer w.mu.Unlock()
	brakes := w.brakes
	w.brakes = nil
	for _, b := range brakes {
		b.woken = false
	}
	return brakes
}

// stop applies a verdict that l, or the whole session, was given, and lets go of what would only wait.
func (s *session) stop(l *lane, v verdict, now time.Time) {
	b := &s.whole
	if !v.whole {
		b = &l.brake
		s.ready.remove(l)
		s.countBraked(v, l.queue.len)
	}
	b.verdict = v
	switch {
	case v.until.IsZero():
	case b.timer == nil:
		b.timer = time.AfterFunc(v.until.Sub(now), b.Wake)
	default:
		b.timer.Reset(v.until.Sub(now))
	}

	s.releaseProbes(b, now)

	if !v.whole {
		s.thin(l, now)
		s.parkReplays(l, now)
	} else if v.why == paused || v.why == circuitOpen {
		for _, l := range s.lanes {
			s.thin(l, now)
		}
	}
}

// countBraked adds n messages to those in lanes that v has stopped.
func (s *session) countBraked(v verdict, n int) {
	s.braked += n
	if v.awaitsClaim() {
		s.claiming += n
	}
}

func (s *session) lift(b *brake) {
	if !b.on() {
		return
	}
	was := b.verdict
	b.verdict = verdict{}
	if b.timer != nil {
		b.timer.Stop()
	}
	if l := b.lane; l != nil {
		s.countBraked(was, -l.queue.len)
		if l.queue.len > 0 {
			s.ready.pushBack(l)
		}
		s.retire(l)
	}
}

// brakeIfShut notices a pause, a throttle or an open circuit that stops the whole group, even when no worker is free
// to ask. It returns why calls can't start.
func (s *session) brakeIfShut(now time.Time) reason {
	v := s.setup.shut(now, &s.whole)
	if v.why != none && v.why != probeDue && v.why != s.whole.why && (v.why != probing || !s.whole.probe.claimed) {
		s.stop(nil, v, now)
	}
	return v.why
}

// shut gives the verdict of the controls and the breaker on the group as a whole. w may be nil.
func (p *setup) shut(now time.Time, w fleet.Waiter) verdict {
	v := p.held("", now, w)
	if v.why == none && p.breaker != nil && !p.keyedBreaker() {
		v = circuitVerdict(p.breaker.Check("", now, w), now)
		v.whole = true
	}
	return v
}

// held gives the verdict of pauses and throttles on a key.
func (p *setup) held(key string, now time.Time, w fleet.Waiter) verdict {
	switch hold, held := p.controls.Check(key, now, w); {
	case !held:
		return verdict{}
	case hold.Paused:
		return verdict{why: paused, whole: key == ""}
	default:
		return verdict{why: throttled, whole: key == "", until: hold.Until}
	}
}

func circuitVerdict(gate fleet.Gate, now time.Time) verdict {
	switch {
	case gate.State == resilience.Closed:
		return verdict{}
	case gate.ProbeFree:
		return verdict{why: probeDue}
	case gate.State == resilience.Open && (gate.NextProbe.IsZero() || gate.NextProbe.After(now)):
		return verdict{why: circuitOpen, until: gate.NextProbe}
	}
	return verdict{why: probing}
}
