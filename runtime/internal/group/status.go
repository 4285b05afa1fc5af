package group

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir/runtime/internal/broker"
)

// State is a group's condition in a word.
type State string

// The states.
const (
	Running          State = "running"
	Idle             State = "idle"
	Paused           State = "paused"
	CircuitOpen      State = "circuit_open"
	Throttled        State = "throttled"
	RateLimited      State = "rate_limited"
	AckWindowFull    State = "ack_window_full"
	Standby          State = "standby"
	WaitingForStream State = "waiting_for_stream"
	Disconnected     State = "disconnected"
	Error            State = "error"
)

// States lists every State.
var States = [...]State{
	Running, Idle, Paused, CircuitOpen, Throttled, RateLimited, AckWindowFull, Standby, WaitingForStream, Disconnected, Error,
}

// Status is a group as this replica sees it.
type Status struct {
	Name    string
	Stream  string
	Breaker string
	Active  string // the replica that runs a group that is on one at a time
	State   State
	Reason  string
	Since   time.Time

	// The durable's, for the whole fleet, as last read.
	Backlog    uint64 // messages not yet settled
	AckPending int    // of those, the ones delivered at least once
	Runnable   uint64 // the part of the backlog that only lacks workers
	Oldest     time.Time

	InFlight int // in handlers
	HeldKeys int
	Counts   Counts
}

// Counts are a group's totals since this process started it.
type Counts struct {
	Ack, Retry, Deferred, DeadLetter, Discard uint64

	Failures      uint64        // failed calls, attempts or not
	RateLimitWait time.Duration // summed over messages
}

type counters struct {
	ack, retry, deferred, deadLetter, discard, failures atomic.Uint64
	limitWait                                           atomic.Int64
}

// Status says what the group is doing, or why it isn't. A change of state that matters is logged when it is seen here.
func (g *Group) Status() Status {
	connected, offline := g.deps.Broker.Connected()
	now := time.Now()

	g.mu.Lock()
	c := &g.counts
	st := Status{Name: g.name, Stream: g.setup.Stream, Oldest: g.oldest, Counts: Counts{
		Ack: c.ack.Load(), Retry: c.retry.Load(), Deferred: c.deferred.Load(), DeadLetter: c.deadLetter.Load(),
		Discard: c.discard.Load(), Failures: c.failures.Load(), RateLimitWait: time.Duration(c.limitWait.Load()),
	}}
	if g.setup.Breaker != nil {
		st.Breaker = g.setup.Breaker.Name
	}
	if g.setup.Exclusive() {
		st.Active = g.deps.Fleet.Leader(g.role())
	}
	if d := g.durable; d != nil {
		st.Backlog, st.AckPending = d.Pending+uint64(d.AckPending), d.AckPending
	}
	if g.session != nil {
		g.session.fill(&st, now)
	}
	if !connected {
		st.State, st.Reason = Disconnected, offline
	} else if state, reason := g.obstacle(now); state != "" {
		st.State, st.Reason = state, reason
	}
	if st.State == Running && !g.setup.Exclusive() && g.durable != nil {
		st.Runnable = g.durable.Pending
	}
	if err := g.deps.Fleet.Trouble(); err != nil && connected {
		st.Reason += fmt.Sprintf("; shared state is out of reach, so breakers see only this replica and limits grant no more (%v)", err)
	}
	was := g.state
	if st.State != was {
		g.state, g.since = st.State, now
	}
	st.Since = g.since
	g.mu.Unlock()

	g.logChange(was, st)
	return st
}

// obstacle returns what stops the group from outside its session, if anything does.
func (g *Group) obstacle(now time.Time) (State, string) {
	p, d := g.setup, g.durable
	switch {
	case errors.Is(g.unbound, broker.ErrNoStream) && g.absent != nil:
		return WaitingForStream, fmt.Sprintf("stream %s can't be created: %v", p.Stream, g.absent)
	case errors.Is(g.unbound, broker.ErrNoStream):
		return WaitingForStream, fmt.Sprintf("stream %s does not exist; create it, or list it under streams", p.Stream)
	case broker.Leaderless(g.unbound):
		return Disconnected, "JetStream is electing a leader, or has no quorum: " + g.unbound.Error()
	case g.unbound != nil:
		return Error, g.unbound.Error()
	case d == nil:
		return Idle, "starting"
	}
	for _, subject := range g.deps.Broker.DataSubjects(d.Stream, d.Name) {
		if err := g.deps.Broker.Denial(subject); err != nil {
			return Error, err.Error()
		}
	}

	v := p.shut(now, nil)
	switch {
	case v.why == paused:
		return p.explain(v, "", "", now)
	case now.Sub(g.fault.at) < noticeFor:
		return Error, g.fault.text
	case v.why != none:
		state, reason := p.explain(v, "", "", now)
		return state, and(reason, fullWindow(d))
	case d.PausedUntil.After(now):
		return Paused, "the durable is paused on the server until " + d.PausedUntil.UTC().Format(time.RFC3339)
	case g.session != nil:
		return "", ""
	case !p.Exclusive():
		return Idle, "starting"
	}
	if leader := g.deps.Fleet.Leader(g.role()); leader != "" {
		return Standby, "the group runs on one replica at a time, now " + leader
	}
	return Standby, "the group runs on one replica at a time, and none holds its lease yet"
}

// logChange logs a change of state, but not the comings and goings of ordinary work.
func (g *Group) logChange(was State, now Status) {
	ordinary := func(s State) bool { return s == "" || s == Running || s == Idle || s == RateLimited }
	switch log := g.deps.Log; {
	case was == now.State, ordinary(was) && ordinary(now.State):
	case now.State == Error:
		log.Error("group stopped", "state", now.State, "reason", now.Reason)
	case ordinary(now.State), now.State == Standby:
		log.Info("group changed state", "state", now.State, "was", was)
	default:
		log.Warn("group is waiting", "state", now.State, "reason", now.Reason)
	}
}

// Looked reports whether the group has bound its durable, or found out why it can't.
func (g *Group) Looked() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.durable != nil || g.unbound != nil
}

// LacksStream reports whether the group is waiting for its stream to exist.
func (g *Group) LacksStream() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return errors.Is(g.unbound, broker.ErrNoStream)
}
