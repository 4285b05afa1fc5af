package runtime_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// batches records the payloads of each call, and lets f decide the result.
type batches struct {
	mu    sync.Mutex
	calls [][]string
}

func (b *batches) handler(f func([]*handlers.Message) error) string {
	return weirtest.Handler(handlers.Batch(func(_ context.Context, batch []*handlers.Message) error {
		var payloads []string
		for _, m := range batch {
			payloads = append(payloads, string(m.Data))
		}
		b.mu.Lock()
		b.calls = append(b.calls, payloads)
		b.mu.Unlock()
		return f(batch)
	}))
}

func (b *batches) all() [][]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls)
}

func TestOneBadMessageInABatchIsTheOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"ack: explicit", "ack: cumulative", "order_by: subject"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			publishKeys(w, 7, 500)
			var seen batches
			var written atomic.Int64
			w.Group(mode, "concurrency: 1", "batch: {size: 500, wait: 5s}", "on_error: [{when: [permanent], action: dead_letter}]",
				seen.handler(func(batch []*handlers.Message) error {
					if slices.ContainsFunc(batch, func(m *handlers.Message) bool { return string(m.Data) == "333" }) {
						return handlers.Permanent(errors.New("constraint violated"))
					}
					written.Add(int64(len(batch)))
					return nil
				}))
			r := w.Start()
			w.AwaitDrained("g")

			assert.Len(t, seen.all()[0], 500)
			assert.Less(t, len(seen.all()), 40, "the search halves the batch")
			assert.EqualValues(t, 499, written.Load())
			if letters := r.Letters("g"); assert.Len(t, letters, 1) {
				assert.EqualValues(t, 334, letters[0].Sequence)
				assert.Equal(t, 1, letters[0].Attempts)
			}
		})
	}
}

func TestFailInABatchRunsItsKeysLaterMessagesAgain(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	publishKeys(w, 2, 6)
	var seen batches
	var attempts sync.Map
	w.Group("order_by: subject", "batch: {size: 6, wait: 1s}", "retry: {delays: [10ms]}", seen.handler(func(batch []*handlers.Message) error {
		for _, m := range batch {
			attempts.Store(string(m.Data), m.Attempt)
			if string(m.Data) == "2" && m.Attempt == 1 {
				m.Fail(errors.New("deadlock"))
			}
		}
		return nil
	}))
	w.Start()
	w.AwaitDrained("g")

	assert.Equal(t, [][]string{{"0", "2", "4", "1", "3", "5"}, {"2", "4"}}, seen.all())
	for payload, want := range map[string]int{"2": 2, "4": 1} {
		got, _ := attempts.Load(payload)
		assert.Equal(t, want, got)
	}
}

func TestBatchShrinksToItsPermitsAndIsOneBreakerResult(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 100)
	var seen batches
	w.Group("concurrency: 1", "batch: {size: 50, wait: 500ms}", "rate_limit: {sliding_window: {permits: 20, window: 1h}}",
		"circuit_breaker: {failure_threshold: 10}", "retry: {delays: [1h]}",
		seen.handler(func([]*handlers.Message) error { return errors.New("down") }))
	r := w.Start()
	w.Await("the permits are spent", func() bool { return r.Outcomes("g", "retry") == 20 })
	r.AwaitState("g", "rate_limited", "")
	assert.Len(t, slices.Concat(seen.all()...), 20)
}

func TestHeldKeyDoesNotFillOtherKeysBatches(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	var b batches
	w.Publish("jobs.bad", 0, 30)
	w.Group("order_by: subject", "batch: {size: 20, wait: 1m}", b.handler(func(batch []*handlers.Message) error {
		if batch[0].Subject == "jobs.bad" {
			return handlers.Permanent(errors.New("bad"))
		}
		return nil
	}))
	r := w.Start()
	r.AwaitState("g", "idle", "on hold")
	before := len(b.all())
	for i := range 20 {
		awaitPending(w, 30+i)
		w.Publish("jobs.good", i, 1)
	}
	w.Await("the good ones are handled", func() bool { return r.Outcomes("g", "ack") == 20 })
	assert.Len(t, b.all(), before+1)
}

func TestFatalErrorOfOneMessageInABatchOpensTheCircuit(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	var b batches
	w.Publish("jobs.a", 0, 3)
	w.Group("batch: {size: 3, wait: 1m}", "circuit_breaker: {pause_duration: 1h}", b.handler(func(batch []*handlers.Message) error {
		batch[1].Fail(handlers.Fatal(errors.New("revoked")))
		return nil
	}))
	w.Start().AwaitState("g", "circuit_open", "")
}

func TestBatchIsSplitThoughOneMessageHasFailedAlone(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 8)
	var seen batches
	w.Group("batch: {size: 8, wait: 1s}", "retry: {delays: [10ms]}", seen.handler(func(batch []*handlers.Message) (err error) {
		for _, m := range batch {
			switch {
			case m.Sequence == 2 && m.Attempt == 1:
				m.Fail(errors.New("row locked"))
			case m.Sequence == 6:
				err = handlers.Permanent(errors.New("constraint violated"))
			}
		}
		return err
	}))
	r := w.Start()
	w.AwaitDrained("g")
	assert.Equal(t, 7, r.Outcomes("g", "ack"))
	assert.Len(t, r.Letters("g"), 1)
}

func TestMessagesThatABatchHadNoTimeForSpendNoAttempt(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"ack: explicit", "order_by: subject"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			publishKeys(w, 2, 12)
			w.Group(mode, "concurrency: 1", "batch: {size: 12, wait: 1s}", "timeout: 500ms", "retry: {max_attempts: 1}",
				weirtest.Handler(handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
					return handlers.Func(func(ctx context.Context, m *handlers.Message) error {
						if slices.Index(batch, m) < 5 {
							return nil
						}
						<-ctx.Done()
						return ctx.Err()
					}).Handle(ctx, batch)
				})))
			r := w.Start()
			w.AwaitDrained("g")
			assert.Equal(t, 12, r.Outcomes("g", "ack"))
		})
	}
}

func TestHandlerThatNeverGivesATurnSpendsAttempts(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 3)
	var seen batches
	w.Group("order_by: subject", "batch: {size: 3, wait: 1m}", "retry: {max_attempts: 1}", seen.handler(func(batch []*handlers.Message) error {
		batch[0].Fail(handlers.ErrNotRun)
		return nil
	}))
	w.Start().AwaitState("g", "idle", "1 key is on hold")
}

func TestBatchWaitsOnceForMessagesBehindTheirKey(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	publishKeys(w, 2, 200) // one order key on two circuits in turn, so every batch has one message
	w.Group("order_by: subject:1", "circuit_breaker: {key_by: subject}", "batch: {size: 500, wait: 1s}")
	w.Start()
	w.AwaitDrained("g")
	assert.Equal(t, 200, w.Service.Count(weirtest.OK))
}

func TestFailedBatchIsNoLoneMessage(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 5)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("batch: {size: 5, wait: 1m}", "circuit_breaker: {pause_duration: 1h}")
	r := w.Start()
	r.AwaitState("g", "circuit_open", "")
	_, groups := r.Do(http.MethodGet, "/api/v1/groups", "")
	assert.NotContains(t, groups, "may be the cause")
}

func TestBadMessagesInBatchesReachTheDeadLetters(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 300)
	var successes atomic.Int64
	w.Group("batch: {size: 100, wait: 10ms}", "circuit_breaker: {pause_duration: 1h}", "retry: {max_attempts: 8, delays: [10ms]}",
		weirtest.Func(func(ctx context.Context, m *handlers.Message) error {
			if m.Sequence != 1 {
				successes.Add(1)
				return nil
			}
			for m.Attempt == 2 && successes.Load() < 399 && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond)
			return errors.New("no")
		}))
	r := w.Start()
	w.Await("the first batches are done", func() bool { return r.Outcomes("g", "ack") == 299 })
	w.Publish("jobs.a", 300, 100)
	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 1)
}

func TestBatchesShrinkToWhatFitsTheTimeout(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 20)
	w.Group("concurrency: 1", "batch: {size: 20, wait: 1s}", "timeout: 100ms", "rate_limit: {fixed_window: {permits: 70, window: 1000h}}",
		weirtest.Handler(handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
			for _, m := range batch[min(2, len(batch)):] {
				<-ctx.Done()
				m.Fail(handlers.ErrNotRun)
			}
			time.Sleep(40 * time.Millisecond)
			return nil
		})))
	w.Start()
	w.AwaitDrained("g")
}

func TestMessagesWithoutATurnAreNoSuspects(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 10)
	var seen batches
	var mended atomic.Bool
	w.Group("batch: {size: 10, wait: 2s}", "circuit_breaker: {pause_duration: 1h, delay: 10ms}", "retry: {delays: [10ms]}",
		seen.handler(func(batch []*handlers.Message) error {
			for _, m := range batch {
				if !mended.Load() {
					m.Fail(handlers.ErrNotRun)
					batch[0].Fail(handlers.Fatal(errors.New("revoked")))
				}
			}
			return nil
		}))
	for range 2 { // the second replica marks the messages, which are redeliveries to it
		calls := len(seen.all())
		r := w.Start()
		r.Post("/api/v1/circuits/g/close", `{"reason": "try"}`)
		w.Await("a call fails", func() bool { return len(seen.all()) > calls })
		r.AwaitState("g", "circuit_open", "")
		r.Stop()
	}

	mended.Store(true)
	calls := len(seen.all())
	w.Start().Post("/api/v1/circuits/g/close", `{"reason": "mended"}`)
	w.AwaitDrained("g")
	assert.Less(t, len(seen.all())-calls, 5, "a suspect would run alone")
}
