package main

import (
	"fmt"
	"syscall"
	"time"
)

// limited drills a limit of 200 a second on one replica.
func limited(limit string, worst func(calls, time.Duration) int, allowed float64) drill {
	return func(l *lab) {
		// The rate is taken over ten whole windows' worth of calls, after the first, which may be short or a burst.
		const permits, messages = 200, 11*200 + 1
		s := l.startService(healthy)
		l.fill(messages, defaultSize, 1)
		l.startReplicas(1, config{group: s.via("stamp"), limit: limit})
		all, _ := s.finish(1, messages)
		l.record("calls in the worst second", float64(worst(all, time.Second)), "", atMost(allowed))
		l.record("share of the limit reached", 100*all[permits:].rate()/permits, "%", atLeast(98))
	}
}

// fleetLimit drills a token bucket while the fleet grows and shrinks, after each phase of so many calls.
func fleetLimit(permits int, window time.Duration, burst, phase int) drill {
	return func(l *lab) {
		perSecond, messages := float64(permits)/window.Seconds(), burst+3*phase
		s := l.startService(healthy)
		l.fill(messages, defaultSize, 1)
		c := config{
			group: s.via("stamp") + "ack_wait: 2s",
			limit: fmt.Sprintf("token_bucket: {permits_per_second: %v, burst_size: %d}", perSecond, burst),
		}
		awaitPhase := func(n int) { l.countDown("calls", func() int { return burst + n*phase - len(s.calls()) }) }

		fleet := l.startReplicas(1, c)
		awaitPhase(1)
		fleet = append(fleet, l.startReplicas(5, c)...)
		awaitPhase(2)
		for _, r := range fleet[:3] {
			r.stop(syscall.SIGKILL)
		}
		all, _ := s.finish(1, messages)
		l.record("calls in the worst window", float64(all.worstWindow(window)), "", atMost(float64(permits+burst)))
		l.record("share of the limit reached", 100*all[burst-1:].rate()/perSecond, "%", atLeast(97))
	}
}
