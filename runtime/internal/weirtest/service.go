package weirtest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// A Service is the dependency: an HTTP server that answers as the test says, and remembers every call.
type Service struct {
	URL string

	mu     sync.Mutex
	answer func(Call) int
	calls  []Call
}

// A Call is one request to a Service.
type Call struct {
	Path    string
	Body    string
	Subject string
	Attempt int
	Header  http.Header
	Reply   http.Header     // the response's, for the answer to set
	Gone    <-chan struct{} // closed when the caller hangs up
	Began   time.Time
	Ended   time.Time // zero until it is answered
	Status  int
}

// NewService starts a Service that answers 200.
func NewService(t testing.TB) *Service {
	s := &Service{}
	s.Status(http.StatusOK)
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Answer has f give the status of each later call. It may block, and is called concurrently.
func (s *Service) Answer(f func(Call) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = f
}

// Status gives every later call the same answer.
func (s *Service) Status(status int) { s.Answer(func(Call) int { return status }) }

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	call := Call{
		Path: r.URL.Path, Body: string(body), Subject: r.Header.Get("Weir-Subject"), Header: r.Header,
		Reply: w.Header(), Gone: r.Context().Done(),
	}
	call.Attempt, _ = strconv.Atoi(r.Header.Get("Weir-Attempt"))

	s.mu.Lock()
	call.Began = time.Now()
	answer, i := s.answer, len(s.calls)
	s.calls = append(s.calls, call)
	s.mu.Unlock()

	status := answer(call)

	s.mu.Lock()
	s.calls[i].Status, s.calls[i].Ended = status, time.Now()
	s.mu.Unlock()
	w.WriteHeader(status)
}

// Calls returns the calls so far that pass every filter, in the order in which they began.
func (s *Service) Calls(filters ...func(Call) bool) (calls []Call) {
	s.each(filters, func(c *Call) { calls = append(calls, *c) })
	return calls
}

// Count is the number of Calls.
func (s *Service) Count(filters ...func(Call) bool) (n int) {
	s.each(filters, func(*Call) { n++ })
	return n
}

func (s *Service) each(filters []func(Call) bool, visit func(*Call)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.calls {
		if !slices.ContainsFunc(filters, func(passes func(Call) bool) bool { return !passes(s.calls[i]) }) {
			visit(&s.calls[i])
		}
	}
}

// Handled counts the successful calls for each body.
func (s *Service) Handled() map[string]int {
	handled := map[string]int{}
	for _, c := range s.Calls(OK) {
		handled[c.Body]++
	}
	return handled
}

// OK passes the calls that succeeded.
func OK(c Call) bool { return c.Status == http.StatusOK }

// Failed passes the calls that were answered with an error.
func Failed(c Call) bool { return c.Status >= http.StatusBadRequest }

// On passes the calls for a subject.
func On(subject string) func(Call) bool { return func(c Call) bool { return c.Subject == subject } }

// Sleep waits for d, or until the caller hangs up.
func (c Call) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.Gone:
	}
}
