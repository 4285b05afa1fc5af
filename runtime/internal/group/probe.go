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

// A claimed probe waits up to permitPatience for its permit. Otherwise it goes to another group, and this one stays
// away for up to stayAway.
const (
	permitPatience = time.Second
	stayAway       = 5 * time.Second
)

// probe is a brake's progress toward probing its circuit.
type probe struct {
	seen     int // candidates, when the search was last extended
	deadline time.Time
	claiming bool
	claimed  bool
	breaker  *fleet.Breaker
	ticket   fleet.Ticket
	unable   *verdict // why the last claim was given up, and until when none is made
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

// releaseProbes gives up the claims that the verdict on b would keep from running, since they hold up every group on
// their circuit.
func (s *session) releaseProbes(b *brake, now time.Time) {
	v := b.verdict
	if (v.why == rateLimited && v.until.Sub(now) <= permitPatience) || (v.why == waiting && !s.doubt.active) {
		return
	}
	if b.probe.claimed {
		b.probe.drop()
		if v.why == rateLimited {
			v.until = now.Add(min(v.until.Sub(now), stayAway))
			b.probe.unable = new(v)
		}
	}
	if b.lane != nil {
		if s.ready.len == 0 {
			s.whole.probe.drop()
		}
		return
	}
	for l := s.ready.front; l != nil && s.setup.keyedBreaker(); l = l.links.next {
		l.brake.probe.drop()
	}
}

// seekProbe chooses a message, and then claims the probe that is due on the circuit behind b.
func (s *session) seekProbe(b *brake, key string, now time.Time) verdict {
	p := &b.probe
	if p.claiming {
		return verdict{why: probing}
	}
	if p.unable != nil && now.Before(p.unable.until) {
		return *p.unable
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
