package runtime_test

import (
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

func TestLostLeaseStrandsNoMessage(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"order_by: subject", "ack: cumulative"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			publishKeys(w, 2, 20)
			gated(w)
			w.Group(mode, "concurrency: 2", "ack_wait: 5m", "timeout: 5m")
			w.Start()
			w.Start()
			awaitCalls(w, 2)

			w.Service.Status(http.StatusOK)
			require.NoError(t, w.JS.DeleteKeyValue(t.Context(), stateBucket))
			w.AwaitDrained("g")
			assertHandledOnce(t, w, 20)
		})
	}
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
