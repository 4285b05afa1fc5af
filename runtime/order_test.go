package runtime_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// publishKeys stores the payloads 0 to n-1, dealt in turn to the subjects jobs.0 and up.
func publishKeys(w *weirtest.World, keys, n int) {
	msgs := make([]*nats.Msg, n)
	for i := range msgs {
		msgs[i] = &nats.Msg{Subject: "jobs." + strconv.Itoa(i%keys), Data: []byte(strconv.Itoa(i))}
	}
	w.PublishMsgs(msgs...)
}

// assertInOrder checks that no call began before its key's previous message had succeeded, and that all n did.
func assertInOrder(t *testing.T, w *weirtest.World, keys, n int) {
	t.Helper()
	succeeded := map[int]time.Time{}
	for _, c := range w.Service.Calls() {
		i, _ := strconv.Atoi(c.Body)
		if at, done := succeeded[i-keys]; i >= keys {
			require.True(t, done && !at.After(c.Began), "message %d began before %d had finished", i, i-keys)
		}
		if _, again := succeeded[i]; weirtest.OK(c) && !again {
			succeeded[i] = c.Ended
		}
	}
	assert.Len(t, succeeded, n)
}

// active waits until one of the replicas has done some work, and returns it.
func active(w *weirtest.World, replicas ...*weirtest.Replica) *weirtest.Replica {
	i := -1
	w.Await("a replica is active", func() bool {
		i = slices.IndexFunc(replicas, func(r *weirtest.Replica) bool {
			return !r.Exited() && r.Outcomes("g", "ack") > 100 && r.Metric(`weir_consumer_state{group="g",state="standby"}`) == 0
		})
		return i >= 0
	})
	return replicas[i]
}

func TestOrderHoldsThroughFailuresAnOutageAndKills(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"ack: explicit", "ack: cumulative"} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			const keys, n = 100, 2000
			w := weirtest.New(t)
			publishKeys(w, keys, n)
			var down atomic.Bool
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(1, 2))
			w.Service.Answer(func(c weirtest.Call) int {
				c.Sleep(15 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				if down.Load() {
					return http.StatusBadGateway
				} else if random.IntN(20) == 0 {
					return http.StatusConflict
				}
				return http.StatusOK
			})
			// A retry outlasts a round of the keys, and a dead replica's messages its lease.
			w.Group("order_by: subject", ack, "ack_wait: 6s", "concurrency: 8", "retry: {max_attempts: 50, delays: [300ms]}",
				"circuit_breaker: {trip_on: [http_5xx, network], pause_duration: 300ms, delay: 50ms}")
			replicas := []*weirtest.Replica{w.Spawn(), w.Spawn(), w.Spawn()}

			active(w, replicas...).Kill()
			second := active(w, replicas...)
			down.Store(true)
			second.AwaitState("g", "circuit_open", "")
			second.Kill()
			down.Store(false)

			w.AwaitDrained("g")
			assertInOrder(t, w, keys, n)
		})
	}
}

func TestFrozenReplicaLosesNothing(t *testing.T) {
	t.Parallel()
	const keys, n = 50, 2000
	w := weirtest.New(t)
	publishKeys(w, keys, n)
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(15 * time.Millisecond); return http.StatusOK })
	w.Group("order_by: subject", "ack: cumulative", "ack_wait: 1s", "concurrency: 8")
	a, b := w.Spawn(), w.Spawn()

	frozen := active(w, a, b)
	frozen.Signal(syscall.SIGSTOP)
	awaitCalls(w, w.Service.Count()+200)
	frozen.Signal(syscall.SIGCONT)
	w.AwaitDrained("g")
	assertInOrder(t, w, keys, n)
}

func TestDroppedConnectionsKeepOrderAndLoseNothing(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"ack: explicit", "ack: cumulative"} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			const keys, n = 20, 2000
			w := weirtest.New(t)
			link := natstest.NewProxy(t, w.Server.Addr())
			w.URL = link.URL()
			publishKeys(w, keys, n)
			w.Publish("jobs.not.ours", n, 100)
			w.Service.Answer(func(c weirtest.Call) int { c.Sleep(5 * time.Millisecond); return http.StatusOK })
			w.Group("subjects: [jobs.*]", "order_by: subject", ack, "ack_wait: 1s", "concurrency: 4")
			w.Start()
			for i := range 3 {
				awaitCalls(w, 200+500*i, weirtest.OK)
				link.Delay(50 * time.Millisecond) // so that there is something on the wire to lose
				time.Sleep(200 * time.Millisecond)
				link.Cut()
				link.Heal()
			}
			w.AwaitDrained("g")
			assertInOrder(t, w, keys, n)
		})
	}
}

func TestCumulativeAckWaitsForWhatAnotherClientTook(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 200)
	open := gated(w)
	w.Group("ack: cumulative", "ack_wait: 2s", "concurrency: 2")
	w.Start()
	awaitCalls(w, 2)

	durable, err := w.JS.Consumer(t.Context(), weirtest.Stream, "g")
	require.NoError(t, err)
	stolen, err := durable.Next()
	require.NoError(t, err)
	open()

	w.AwaitDrained("g")
	assert.Contains(t, w.Service.Handled(), string(stolen.Data()))
	assertHandledOnce(t, w, 200)
}

func TestHeldKeyWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	publishKeys(w, 3, 30)
	var mended atomic.Bool
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Body == "3" && !mended.Load() || c.Body == "4" {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	w.Group("order_by: subject:2")
	r := w.Start()
	r.AwaitState("g", "idle", "2 keys are on hold")
	assert.Equal(t, 10+1+1, w.Service.Count(weirtest.OK))

	r.Stop()
	r = w.Start()
	r.AwaitState("g", "idle", "2 keys are on hold")
	assert.Equal(t, 2, w.Service.Count(weirtest.Failed), "a takeover doesn't run a held message again")

	mended.Store(true)
	r.Post("/api/v1/held-keys/retry", `{"group": "g", "key": "0"}`)
	r.Post("/api/v1/held-keys/skip", `{"group": "g", "key": "1"}`)
	w.AwaitDrained("g")
	assert.Len(t, w.Service.Handled(), 29)
	if letters := r.Letters("g"); assert.Len(t, letters, 1) {
		assert.EqualValues(t, 5, letters[0].Sequence)
	}
}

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
