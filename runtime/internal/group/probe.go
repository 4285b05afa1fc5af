package group

import (
	"context"
	"time"

	"github.com/weir/weir/runtime/internal/fleet"
)

// Redeliveries come first, and those are the messages most likely to be bad. So a prober looks through up to
// probeChoice of them for one that has never failed, for as long as more keep coming.
const (
	probeChoice   = 256
	probePatience = 100 * time.Millisecond
)

// probe is a brake's progress toward probing its circuit.
type probe struct {
	seen     int // candidates, when the search was last extended
	deadline time.Time
	claiming bool
	claimed  bool
	breaker  *fleet.Breaker
	ticket   fleet.Ticket
}

// drop ends the search, and gives a claimed place to another.
func (p *probe) drop() {
	if p.claimed {
		p.breaker.Report(p.ticket, fleet.Result{Kind: fleet.Neutral}, time.Now())
	}
	if p.claimed || p.seen > 0 {
		*p = probe{claiming: p.claiming}
	}
}

// seekProbe chooses a message, and then claims the probe that is due on the circuit behind b.
func (s *session) seekProbe(b *brake, key string, now time.Time) verdict {
	p := &b.probe
	if p.claiming {
		return verdict{why: probing}
	}
	best, seen := s.bestProbe(b)
	if best.failures() > 0 && seen < probeChoice {
		if seen > p.seen {
			p.seen, p.deadline = seen, now.Add(probePatience+s.pace.horizon)
		}
		if now.Before(p.deadline) {
			return verdict{why: choosingProbe, until: p.deadline}
		}
	}

	*p = probe{claiming: true}
	breaker, name := s.setup.breaker, s.describe(best)
	s.errands.do(func(ctx context.Context) {
		ticket, won := breaker.ClaimProbe(ctx, key, name)
		if !won {
			time.Sleep(askAgain) // the winner's claim is on its way to us
		}
		s.locked(func(time.Time) {
			*p = probe{claimed: won, breaker: breaker, ticket: ticket}
			s.lift(b)
			if best, _ := s.bestProbe(b); best == nil || s.setup.breaker != breaker {
				p.drop()
			}
		})
	})
	return verdict{why: probing}
}

// bestProbe returns the message behind b that has failed least, and how many it was chosen from.
func (s *session) bestProbe(b *brake) (best *item, seen int) {
	l := b.lane
	if l == nil {
		l = s.ready.front
	}
	for ; l != nil; l = l.links.next {
		for it := l.queue.front; it != nil; it = it.links.next {
			if seen++; best == nil || it.failures() < best.failures() {
				best = it
			}
			if best.failures() == 0 || seen == probeChoice {
				return best, seen
			}
		}
		if b.lane != nil {
			break
		}
	}
	return best, seen
}

// putBestFirst makes the best probe behind b the next message to be admitted.
func (s *session) putBestFirst(b *brake) {
	best, _ := s.bestProbe(b)
	best.lane.queue.moveToFront(best)
	s.ready.moveToFront(best.lane)
}

// lookAhead pulls more candidates for a probe of the whole group's circuit.
func (s *session) lookAhead(now time.Time) {
	candidates := s.count[queued] - s.braked
	if s.puller.Asked()+s.count[loading] == 0 && (candidates == 0 || s.whole.why == choosingProbe) {
		s.puller.Ask(max(4, candidates), now)
	}
}
