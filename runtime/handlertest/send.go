package handlertest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/policy"
)

var (
	errUnrouted    = handlers.NewClass(policy.Unrouted).Wrap(errors.New("no route matches the message"))
	defaultBreaker = &config.Breaker{TripImmediatelyOn: []string{policy.Fatal}}
)

// Send runs one attempt. Subject, ID, Sequence, Time and Attempt are filled in where they are zero, and Key as the
// group says. Set Attempt to see what a later attempt's failure leads to.
func (h *Harness) Send(m handlers.Message) Result { return h.SendBatch(m)[0] }

// SendBatch is Send for several messages, and returns their results in the same order. Neighbours with the same route
// go in one call, up to the size of the group's `batch`; without that setting, each goes alone.
// A batch that fails permanently as a whole is halved until the message at fault is found.
func (h *Harness) SendBatch(messages ...handlers.Message) []Result {
	r := run{Harness: h, results: make(map[*handlers.Message]Result), stopped: make(map[string]bool)}
	batch := make([]*handlers.Message, len(messages))
	for i, m := range messages {
		batch[i] = h.complete(m)
	}
	for rest := batch; len(rest) > 0; {
		route, n := h.route(rest[0]), 1
		for n < min(len(rest), h.group.Batch.Size) && h.route(rest[n]) == route {
			n++
		}
		r.call(route, rest[:n])
		rest = rest[n:]
	}

	results := make([]Result, len(batch))
	for i, m := range batch {
		results[i] = r.results[m]
	}
	return results
}

func (h *Harness) complete(m handlers.Message) *handlers.Message {
	m.Subject = cmp.Or(m.Subject, "test")
	m.Sequence = cmp.Or(m.Sequence, h.sequence.Add(1))
	m.ID = cmp.Or(m.ID, fmt.Sprintf("test-%d", m.Sequence))
	m.Attempt = cmp.Or(m.Attempt, 1)
	m.Time = cmp.Or(m.Time, time.Now())
	m.Ordered = h.group.OrderBy.IsSet()
	m.Key = cmp.Or(m.Key, cmp.Or(h.group.OrderBy, h.group.PolicyKey()).Of(m.Subject, m.Header))
	return &m
}

func (h *Harness) route(m *handlers.Message) int { return h.group.Route(m.Subject, m.Header) }

// run is one SendBatch.
type run struct {
	*Harness
	results map[*handlers.Message]Result
	stopped map[string]bool // ordered keys with an unfinished message
}

func (r run) call(route int, batch []*handlers.Message) {
	batch = slices.DeleteFunc(slices.Clone(batch), func(m *handlers.Message) bool {
		m.Fail(nil)
		r.results[m] = Result{Action: Rerun}
		return m.Ordered && r.stopped[m.Key]
	})
	if len(batch) == 0 {
		return
	}
	err := errUnrouted
	if route >= 0 {
		err = policy.Call(r.ctx, r.handlers.ByRoute[route], batch, time.Now().Add(r.group.Timeout))
	}
	if half := len(batch) / 2; half > 0 && err != nil && policy.Classify(err).AtFault() {
		r.call(route, batch[:half])
		r.call(route, batch[half:])
		return
	}

	failed := make(map[string]bool)
	hadATurn := func(m *handlers.Message) bool { return !errors.Is(cmp.Or(m.Err(), err), handlers.ErrNotRun) }
	for i, m := range batch {
		own := cmp.Or(m.Err(), err)
		if m.Ordered && failed[m.Key] || errors.Is(own, handlers.ErrNotRun) && (i > 0 || slices.ContainsFunc(batch, hadATurn)) {
			failed[m.Key], r.stopped[m.Key] = true, true
			continue
		}
		result := r.judge(m, own)
		r.results[m] = result
		failed[m.Key] = result.Action != Ack
		r.stopped[m.Key] = result.Action == Retry || result.Action == Hold
	}
}

func (h *Harness) judge(m *handlers.Message, err error) Result {
	if err == nil {
		return Result{Action: Ack}
	}
	f := policy.Classify(err)
	d := policy.Decide(h.group, f, m.Attempt)
	result := Result{Action: Action(d.Action), Delay: d.Delay, Throttled: d.Throttled, Err: err, Class: f.Class(), Classes: f.Classes}
	result.Counts, result.Trips = f.Counts(cmp.Or(h.group.Breaker, defaultBreaker))
	return result
}
