package group

import (
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/runtime/internal/broker"
)

const (
	// lately is how long ago something may have happened and still describe the present.
	lately = time.Second
	// While some keys are stopped, a success this recent shows that others flow. Slow traffic would otherwise make
	// the state flap.
	othersFlow = 5 * time.Second
)

// fill gives st the session's counts, and its state as far as the session knows.
func (s *session) fill(st *Status, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st.InFlight, st.HeldKeys = s.count[running], s.count[onHold]
	st.State, st.Reason = s.condition(now)
}

func (s *session) condition(now time.Time) (State, string) {
	p, d := s.setup, s.durable
	working := s.pool.calls > 0 || now.Sub(s.upkeep.lastCall) < lately
	stuck, v, others := s.worstLane(now)
	state, cause := Idle, ""
	if stuck != nil {
		working = working || now.Sub(s.upkeep.lastSuccess) < othersFlow
		state, cause = p.explain(v, stuck.circuitKey, stuck.throttleKey, now)
		if others > 0 {
			cause += fmt.Sprintf("; %s waiting too", english.Plural(others, "other key is", "other keys are"))
		}
	}
	if n := s.count[onHold]; n > 0 {
		state, cause = Idle, english.Plural(n, "key is", "keys are")+" on hold until an operator retries or skips"
	}

	switch {
	case s.phase != serving:
		return Running, "stopping, with " + english.Plural(s.pool.calls, "call", "calls") + " to finish"
	case s.role != "" && s.doubt.active:
		return Standby, "taking over: waiting for " + english.Plural(max(0, s.doubt.missing), "pending message", "pending messages") +
			" to come back, which can take ack_wait (" + d.AckWait.String() + "), or the rest of a delay from before the group was exclusive"
	case s.whole.why == rateLimited:
		return p.explain(s.whole.verdict, "", "", now)
	case now.Sub(s.limitedAt) < lately && s.lastLimit.whole:
		return p.explain(s.lastLimit, "", "", now)
	case fullWindow(d) != "" && s.pool.calls == 0 && (!working || cause != ""):
		return AckWindowFull, and(fullWindow(d), cause)
	case s.pool.calls > 0 && now.Sub(s.upkeep.deadline) > lately:
		return Running, and(english.Plural(s.pool.calls, "call has", "calls have")+" outlasted the timeout and not returned", cause)
	case working:
		return Running, and(fmt.Sprintf("%d of %d workers busy", s.pool.calls, p.Concurrency), cause)
	case s.waitingBytes() >= byteBudget:
		return AckWindowFull, and(fmt.Sprintf("the %d MiB for waiting messages are full, so no fresh ones come", byteBudget>>20), cause)
	case cause != "":
		return state, cause
	case s.whole.why == waiting:
		return Idle, "a message that may have crashed a process is to run alone"
	case s.whole.why == filling:
		return Idle, "waiting for a batch to fill"
	case d.AckPending > 0 && s.upkeep.lookedAt.After(s.upkeep.lastSuccess), now.Before(s.upkeep.lastDue):
		awaited := "a retry"
		if len(p.keys) > 0 {
			awaited = "a retry or a key's turn"
		}
		pending := english.Plural(max(1, d.AckPending), "message is", "messages are")
		return Idle, and(pending+" waiting for "+awaited+", or running on other replicas", lastError(s.upkeep.retriedFor))
	}
	return Idle, "no messages"
}

// fullWindow says so if the durable has more messages, and no room to deliver them.
func fullWindow(d *broker.Durable) string {
	if d.MaxAckPending <= 0 || d.AckPending < d.MaxAckPending || d.Pending == 0 {
		return ""
	}
	return english.Plural(d.AckPending, "message is", "messages are") + " pending, which is max_ack_pending, so no fresh ones come"
}

// worstLane returns the lane that a policy has stopped and that has turned most away, and how many more are stopped.
func (s *session) worstLane(now time.Time) (worst *lane, why verdict, others int) {
	for _, l := range s.lanes {
		v := l.brake.verdict
		if v.why == none && now.Before(l.awayUntil.Add(lately)) {
			v = s.setup.awaiting(l, now)
		}
		if v.why == none || v.why > rateLimited {
			continue
		}
		if others++; worst == nil || l.turnedAway+l.queue.len > worst.turnedAway+worst.queue.len {
			worst, why = l, v
		}
	}
	return worst, why, others - 1
}

// awaiting says what the messages that l has turned away would meet if they came back now.
func (p *setup) awaiting(l *lane, now time.Time) verdict {
	v := p.held(l.throttleKey, now, nil)
	if v.why == none && p.keyedBreaker() {
		v = circuitVerdict(p.breaker.Check(l.circuitKey, now, nil), now)
	}
	if v.why == none && l.awayLimit != "" {
		return verdict{why: rateLimited, about: l.awayLimit}
	}
	return v
}

// explain puts a policy's verdict into words. The keys are empty when it concerns the whole group.
func (p *setup) explain(v verdict, circuitKey, key string, now time.Time) (State, string) {
	switch v.why {
	case paused:
		hold, _ := p.controls.Check("", now, nil)
		return Paused, because("paused by "+hold.Who, hold.Reason)
	case throttled:
		hold, _ := p.controls.Check(key, now, nil)
		return Throttled, because(fmt.Sprintf("throttled%s for another %s", forKey(key), roughly(v.until.Sub(now))), hold.Reason)
	case rateLimited:
		return RateLimited, "waiting for permits from rate limit " + v.about + forKey(key)
	default:
	}

	c := p.breaker.Describe(p.breaker.Governing(circuitKey))
	reason := "circuit " + c.Key
	switch {
	case c.HeldOpen:
		reason += " is held open by an operator"
	case v.why == circuitOpen:
		reason += " is open; next probe in " + roughly(v.until.Sub(now))
	case v.why == probing:
		reason += " is half-open; a probe is running"
	default:
		reason += " is open; a probe is due, and waits for a message"
	}
	if c.LoneMessage {
		reason += "; only " + c.LastMessage + " has failed, so that message may be the cause"
	}
	return CircuitOpen, and(reason, lastError(c.LastError))
}

func lastError(text string) string {
	if text == "" {
		return ""
	}
	return "last error: " + text
}

func forKey(key string) string {
	switch key {
	case "":
		return ""
	case noKey:
		return " for messages without a key"
	}
	return fmt.Sprintf(" for key %.80q", key)
}

// roughly writes a wait as a person would say it.
func roughly(d time.Duration) string {
	if d = (d + time.Second - 1).Truncate(time.Second); d < 2*time.Minute {
		return strconv.Itoa(int(d.Seconds())) + " s"
	}
	return strconv.Itoa(int(d.Round(time.Minute).Minutes())) + " min"
}

func and(a, b string) string     { return joined(a, "; ", b) }
func because(a, b string) string { return joined(a, ": ", b) }

func joined(a, separator, b string) string {
	if b == "" {
		return a
	}
	return a + separator + b
}
