package group

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// soloPatience is how long a suspect waits for other calls to end. Those that outlast it have not crashed the
	// process in all that time, and must not stop every group for good.
	soloPatience = 10 * time.Second
	// A claim lapses unless it is repeated, so a suspect that is stopped for another reason holds nobody up.
	soloClaim = 250 * time.Millisecond
	// soloPause lets the acks of earlier calls leave the process.
	soloPause = 10 * time.Millisecond
)

// Solo lets a message that is suspected of killing a process run with no other beside it, so that another crash
// can be laid at its door alone. All groups of a process share one. The zero value is ready for use.
type Solo struct {
	calls atomic.Int64
	until atomic.Int64 // Unix nanoseconds; nothing else starts before

	mu         sync.Mutex
	owner      *item
	since      time.Time
	stragglers int64 // calls that the last suspect gave up waiting for
	lastLeft   time.Time
}

func (s *Solo) taken(now time.Time) bool {
	until := s.until.Load()
	return until != 0 && now.UnixNano() < until
}

// claim stops other calls from starting, and reports whether the suspect may run now.
func (s *Solo) claim(suspect *item, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.taken(now) {
		s.owner, s.since = suspect, now
		if now.Sub(s.lastLeft) > soloClaim {
			s.stragglers = 0
		}
	} else if s.owner != suspect {
		return false
	}
	s.until.Store(now.Add(soloClaim).UnixNano())
	calls := s.calls.Load()
	if waited := now.Sub(s.since); waited < soloPause || (calls > s.stragglers && waited < soloPatience) {
		return false
	}
	s.stragglers = calls
	return true
}

// leave gives up a suspect's claim.
func (s *Solo) leave(suspect *item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == suspect {
		s.owner, s.lastLeft = nil, time.Now()
		s.until.Store(0)
	}
}

func (s *Solo) enter(c *call, now time.Time) {
	s.calls.Add(1)
	if c.alone {
		s.until.Store(now.Add(c.setup.Timeout + stragglerGrace).UnixNano())
	}
}

func (s *Solo) exit(c *call) {
	s.calls.Add(-1)
	if c.alone {
		s.leave(c.items[0])
	}
}
