package main

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weir/weir/bench/internal/meter"
)

// serve runs an HTTP server in the harness, and returns its URL.
func (l *lab) serve(handle http.HandlerFunc) string {
	listener, server := l.listen(), &http.Server{Handler: handle}
	l.running.Go(func() { l.check(server.Serve(listener)) })
	l.atEnd(func() { server.Close() })
	return "http://" + listener.Addr().String()
}

// A service is the dependency in a drill. It remembers every call, so that figures are what it saw, not what Weir says.
type service struct {
	lab *lab
	url string

	mu  sync.Mutex
	log calls
}

type call struct {
	at, sent time.Time
	path     string
	id       int
	attempt  string
	status   int
}

func (c call) ok() bool     { return c.status == http.StatusOK }
func (c call) failed() bool { return !c.ok() }

func healthy(call) int { return http.StatusOK }

// startService answers each call with a status. answer is called for one at a time.
func (l *lab) startService(answer func(call) int) *service {
	s := &service{lab: l}
	s.url = l.serve(func(w http.ResponseWriter, r *http.Request) {
		c := call{at: time.Now(), path: r.URL.Path, attempt: r.Header.Get("Weir-Attempt")}
		if stamp, err := strconv.ParseInt(r.URL.Query().Get("at"), 10, 64); err == nil {
			c.at = time.Unix(0, stamp)
		}
		payload, err := io.ReadAll(r.Body)
		if err != nil {
			return // its replica was killed
		}
		c.id, c.sent = meter.ID(payload), meter.Sent(payload)
		s.mu.Lock()
		defer s.mu.Unlock()
		c.status = answer(c)
		s.log = append(s.log, c)
		w.WriteHeader(c.status)
	})
	return s
}

// via returns the group settings that call the service with a handler, webhook or stamp.
func (s *service) via(handler string) string {
	return "handler: " + handler + `, options: {url: "` + s.url + `"}, `
}

// calls returns all so far, in order of time.
func (s *service) calls() calls {
	s.mu.Lock()
	log := slices.Clone(s.log)
	s.mu.Unlock()
	slices.SortStableFunc(log, func(a, b call) int { return a.at.Compare(b.at) })
	return log
}

// next waits for a matching call that is made from now on.
func (s *service) next(what string, match func(call) bool) (c call) {
	now := time.Now()
	s.lab.await(what, func() bool {
		found := s.calls().since(now).where(match)
		if len(found) > 0 {
			c = found[0]
		}
		return len(found) > 0
	})
	return c
}

// finish waits for every ack, and fails the case unless each message has succeeded once for each group.
func (s *service) finish(groups, messages int) (all calls, deliveries int) {
	_, deliveries = s.lab.settle(groups)
	all, successes := s.calls(), make([]int, messages)
	for _, c := range all.where(call.ok) {
		successes[c.id]++
	}
	if id := slices.IndexFunc(successes, func(n int) bool { return n < groups }); id >= 0 {
		s.lab.fail("message %d was acked, but the service never took it", id)
	}
	return all, deliveries
}

// calls are in order of time.
type calls []call

func (cs calls) where(keep func(call) bool) calls {
	return slices.DeleteFunc(slices.Clone(cs), func(c call) bool { return !keep(c) })
}

func (cs calls) since(t time.Time) calls {
	return cs.where(func(c call) bool { return !c.at.Before(t) })
}

func (cs calls) before(t time.Time) calls {
	return cs.where(func(c call) bool { return c.at.Before(t) })
}

func (cs calls) last() call { return cs[len(cs)-1] }

// worstWindow is the most calls in any span of that length.
func (cs calls) worstWindow(length time.Duration) (most int) {
	from := 0
	for to, c := range cs {
		for c.at.Sub(cs[from].at) >= length {
			from++
		}
		most = max(most, to-from+1)
	}
	return most
}

// worstFixedWindow is the most calls in any of the clock's own spans of that length.
func (cs calls) worstFixedWindow(length time.Duration) (most int) {
	counts := map[int64]int{}
	for _, c := range cs {
		window := c.at.UnixNano() / int64(length)
		counts[window]++
		most = max(most, counts[window])
	}
	return most
}

// rate is the calls a second, from the first to the last.
func (cs calls) rate() float64 { return float64(len(cs)-1) / cs.last().at.Sub(cs[0].at).Seconds() }

// p99 is of the time from publish to call, in ms.
func (cs calls) p99() float64 {
	var latencies []time.Duration
	for _, c := range cs {
		latencies = append(latencies, c.at.Sub(c.sent))
	}
	return ms(meter.Quantile(latencies, 0.99))
}
