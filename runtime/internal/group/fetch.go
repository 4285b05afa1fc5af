package group

import "time"

const (
	// byteBudget bounds what a group holds beside its running calls. Open pulls can bring as much again.
	byteBudget = 32 << 20
	// maxPrefetch bounds the messages fetched ahead of free workers, however fast those are.
	maxPrefetch = 16384
	// maxRecording stops pulls while records and dead letters are written more slowly than they are made.
	maxRecording = 2048
	// maxClaiming does the same while messages wait for their keys' claims of permits.
	maxClaiming = 8192
)

// fetch pulls as many messages as can run soon.
func (s *session) fetch(now time.Time) {
	if s.puller == nil || s.upkeep.unfit {
		return
	}
	if s.doubt.active && s.role != "" {
		s.recall(now)
		return
	}

	// Refilling by quarters keeps pulls few and the queue from running dry.
	have, want := s.puller.Asked()+s.soon(), s.appetite(now)
	starved := s.puller.Asked() == 0 && have < min(want, s.room())
	if 4*have > 3*want && !starved && s.whole.why != choosingProbe {
		return
	}
	if s.waitingBytes() >= byteBudget || s.count[recording] >= maxRecording || s.claiming >= maxClaiming {
		return
	}
	switch s.brakeIfShut(now) {
	case none:
		if s.whole.why != rateLimited || s.whole.until.Sub(now) < time.Second {
			s.puller.Ask(want-have, now)
		}
	case probeDue:
		s.lookAhead(now)
	default:
	}
}

// soon counts the fetched messages that are only waiting for a worker.
func (s *session) soon() int {
	n := s.count[unverified] + s.count[loading] + s.runnable()
	if n >= s.room() {
		// Otherwise workers are idle behind a few keys, and the way to others is to look further.
		n += s.count[following]
	}
	return n
}

// runnable counts the stream's messages in lanes that aren't braked.
func (s *session) runnable() int { return max(0, s.count[queued]-s.braked-s.replays.unstarted) }

// room is the number of messages that free workers could take now.
func (s *session) room() int {
	return max(0, s.setup.Concurrency-s.pool.calls) * s.setup.Batch.Size
}

// appetite is the number of messages that can run soon: one for each free place, and what will be needed before a
// pull can be answered.
func (s *session) appetite(now time.Time) int {
	p := s.setup
	ran, deferred := s.pace.recent(now)
	if s.pace.callTime > 0 {
		// Room to grow, as far as the workers could follow. Slow calls that end together don't make a fast handler.
		ran = min(3*ran, int(int64(p.Concurrency*p.Batch.Size)*int64(s.pace.horizon)/int64(s.pace.callTime)))
	}
	// Workers that would go on to a replayed letter count as free, or the stream would never get a turn.
	n := max(s.room(), min(s.replays.unstarted, p.Concurrency*p.Batch.Size)) + min(ran+deferred, maxPrefetch)
	if p.permits > 0 {
		n = min(n, max(p.permits, p.Batch.Size)+deferred)
	}
	return n
}

// pace measures how fast messages leave the queue.
type pace struct {
	horizon  time.Duration // how far to fetch ahead
	callTime time.Duration // a moving average
	until    time.Time     // the end of the current window, which is one horizon long

	this, last struct{ ran, deferred int }
}

// fit sets the horizon from the time that the broker takes to answer.
func (p *pace) fit(roundTrip time.Duration) {
	p.horizon = 25*time.Millisecond + 2*min(roundTrip, 250*time.Millisecond)
}

// recent returns how many messages ran, and how many were turned away for their key, in about the last horizon.
func (p *pace) recent(now time.Time) (ran, deferred int) {
	if late := now.Sub(p.until); late >= 0 {
		p.last = p.this
		p.this.ran, p.this.deferred = 0, 0
		if late > 4*p.horizon {
			p.last = p.this
		}
		p.until = now.Add(p.horizon)
	}
	return max(p.this.ran, p.last.ran), max(p.this.deferred, p.last.deferred)
}

// average moves a moving average toward d.
func average(mean *time.Duration, d time.Duration) {
	if *mean == 0 {
		*mean = d
	}
	*mean += (d - *mean) / 8
}
