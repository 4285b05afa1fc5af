package fleet

import (
	"time"

	"github.com/weir/weir/resilience"
)

// refundGrace is how long the newest permits go unreported, in case they are refunded.
const refundGrace = int64(2 * time.Millisecond)

// permitStock is the permits that the record holds in this replica's name.
type permitStock struct {
	ready int   // may be spent now
	low   int   // claim more when no more than this are ready; -1 for never
	until int64 // nothing may be spent from this time on

	// Permits claimed ahead ripen one by one, as the meter that they were claimed from comes to have more than
	// behind available.
	unripe, behind int
	ripensAt       int64
	meter          *resilience.Limiter

	spent      []resilience.Spend // not yet reported
	newest     int                // how many of them the last Take was
	resolution int64
	partEnd    int64 // of the last entry in spent
}

func (s *permitStock) usable(now int64) int {
	if now >= s.until {
		return 0
	}
	s.ripen(now)
	return s.ready
}

func (s *permitStock) ripen(now int64) {
	if s.unripe == 0 || now < s.ripensAt {
		return
	}
	n := min(max(s.meter.Available(time.Unix(0, now))-s.behind, 0), s.unripe)
	s.ready, s.unripe, s.behind = s.ready+n, s.unripe-n, s.behind+n
	at, _ := s.meter.When(s.behind + 1)
	s.ripensAt = at.UnixNano()
}

// next returns when the next permit ripens.
func (s *permitStock) next(now int64) int64 {
	if s.unripe == 0 || now >= s.until {
		return endOfTime
	}
	return s.ripensAt
}

// spend reports whether it is time to claim more.
func (s *permitStock) spend(n int, now int64) (low bool) {
	s.ready -= n
	s.newest = n
	if len(s.spent) == 0 || now >= s.partEnd {
		s.spent = append(s.spent, resilience.Spend{})
		s.partEnd = now - now%s.resolution + s.resolution
	}
	last := &s.spent[len(s.spent)-1]
	last.N, last.At = last.N+n, max(last.At, now)
	return s.ready <= s.low && s.unripe == 0
}

// refund returns how many permits it could take back: those that are reported already stay spent.
func (s *permitStock) refund(n int) int {
	left := n
	for left > 0 && len(s.spent) > 0 {
		last := &s.spent[len(s.spent)-1]
		back := min(left, last.N)
		if last.N -= back; last.N == 0 {
			s.spent, s.partEnd = s.spent[:len(s.spent)-1], 0
		}
		left -= back
	}
	s.ready += n - left
	s.newest = max(s.newest-n, 0)
	return n - left
}

// trim gives up all but n ready permits.
func (s *permitStock) trim(n int) {
	s.ready, s.unripe, s.meter = min(s.ready, n), 0, nil
}

// report hands over the spends, and returns how many permits the record must go on holding.
func (s *permitStock) report(now int64) (spent []resilience.Spend, keep int) {
	spent, s.spent = s.spent, nil
	if len(spent) == 0 || now-spent[len(spent)-1].At >= refundGrace {
		return spent, s.ready
	}
	last := &spent[len(spent)-1]
	recent := min(s.newest, last.N)
	if last.N -= recent; recent > 0 {
		s.spent = []resilience.Spend{{N: recent, At: last.At}}
	}
	return spent, s.ready + recent
}

// renew takes in a grant. With ahead, the next claim is made before this one runs out.
func (s *permitStock) renew(g *limitGrant, ahead bool) {
	if g.lapsed {
		s.ready, s.spent = 0, nil
	}
	s.until, s.low = g.until, -1
	if g.permits > 0 {
		s.unripe, s.behind, s.meter, s.ripensAt = g.permits, g.held+g.othersHold-g.permits, g.meter, 0
	}
	if ahead {
		s.low = (s.ready + s.unripe) / 2
	}
}
