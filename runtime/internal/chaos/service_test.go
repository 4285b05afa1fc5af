//go:build chaos

package chaos

import (
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/runtime/internal/weirtest"
)

// A payload's number decides how the service treats it.
func rejected(n int) bool { return n%101 == 100 } // 400
func hopeless(n int) bool { return n%199 == 198 } // 500, every time
func shaky(n int) bool    { return n%37 == 36 }   // 500 at the first attempt

// service is the dependency's behaviour.
type service struct {
	down atomic.Bool // for the groups that have a breaker

	mu      sync.Mutex
	highest map[string]int64 // payload handled, by group
}

func newService(on *weirtest.Service) *service {
	s := &service{highest: map[string]int64{}}
	on.Answer(s.answer)
	return s
}

func (s *service) answer(c weirtest.Call) int {
	group, n := groupOf(c), payloadOf(c)
	switch {
	case s.down.Load() && group != "limited":
		return http.StatusServiceUnavailable
	case rejected(n):
		return http.StatusBadRequest
	case hopeless(n), shaky(n) && c.Attempt == 1:
		return http.StatusInternalServerError
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.highest[group] = max(s.highest[group], int64(n))
	return http.StatusOK
}

func (s *service) newest(group string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.highest[group]
}

func groupOf(c weirtest.Call) string { return c.Path[1:] }

func payloadOf(c weirtest.Call) int {
	n, _ := strconv.Atoi(c.Body) // every payload is a number
	return n
}
