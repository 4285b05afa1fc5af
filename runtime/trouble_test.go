package runtime_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// These tests change the server, the stream or the durable under a running replica.

// eachMode runs a test for a shared group and for both kinds that run on one replica at a time.
func eachMode(t *testing.T, test func(t *testing.T, mode string)) {
	t.Parallel()
	for _, mode := range []string{"ack: explicit", "ack: cumulative", "order_by: subject"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

// awaitHandled publishes the payloads from first up to end, and waits until each has succeeded.
func awaitHandled(w *weirtest.World, first, end int) {
	w.T.Helper()
	w.Publish("jobs.a", first, end-first)
	w.Eventually(func(t *assert.CollectT) {
		handled := w.Service.Handled()
		for i := first; i < end; i++ {
			require.Contains(t, handled, strconv.Itoa(i))
		}
	})
}

func jobs(w *weirtest.World) jetstream.Stream {
	stream, err := w.JS.Stream(w.T.Context(), weirtest.Stream)
	require.NoError(w.T, err)
	return stream
}

func TestPullsGoOnAfterAServerRestart(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Group(mode, "ack_wait: 2s")
		r := w.Start()
		awaitHandled(w, 0, 10)

		w.Server.Stop()
		r.AwaitState("g", "disconnected", "not connected to NATS")
		w.Server.Restart()
		w.Await("the test has reconnected", w.NATS.IsConnected)
		awaitHandled(w, 10, 20)
		w.AwaitDrained("g")
	})
}

func TestPullsGoOnAfterChangesOfLeader(t *testing.T) {
	t.Parallel()
	w := weirtest.NewOn(t, natstest.StartCluster(t, 3)...)
	w.Group("ack_wait: 2s")
	w.Start()
	for i, api := range []string{"CONSUMER.LEADER.STEPDOWN.JOBS.g", "STREAM.LEADER.STEPDOWN.KV_weir_test", "CONSUMER.LEADER.STEPDOWN.JOBS.g"} {
		awaitHandled(w, 10*i, 10*i+10)
		w.AwaitDrained("g")
		answer, err := w.NATS.Request("$JS.API."+api, nil, weirtest.Patience)
		require.NoError(t, err)
		require.Contains(t, string(answer.Data), `"success":true`)
	}
	awaitHandled(w, 30, 40)
}

func TestStreamIsPurgedWhileMessagesAreHeld(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Publish("jobs.a", 0, 50)
		open := gated(w)
		w.Group(mode)
		w.Start()
		awaitCalls(w, 1)

		require.NoError(t, jobs(w).Purge(t.Context()))
		open()
		awaitHandled(w, 50, 100)
		w.AwaitDrained("g")
	})
}

func TestStreamIsDeletedAndMadeAgain(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Publish("jobs.old", 100, 10)
		w.Service.Answer(failing(http.StatusInternalServerError, "jobs.old"))
		w.Group(mode, "retry: {delays: [1h]}")
		r := w.Start()
		awaitCalls(w, 1, weirtest.Failed)

		config := jobs(w).CachedInfo().Config
		require.NoError(t, w.JS.DeleteStream(t.Context(), weirtest.Stream))
		r.AwaitState("g", "waiting_for_stream", "JOBS does not exist")
		_, err := w.JS.CreateStream(t.Context(), config)
		require.NoError(t, err)
		awaitHandled(w, 0, 20)

		// The new messages have the old ones' sequence numbers, and nothing else of theirs.
		old := w.Service.Calls(weirtest.Failed)[0].Header.Get("Idempotency-Key")
		for _, c := range w.Service.Calls(weirtest.OK) {
			assert.Equal(t, 1, c.Attempt)
			assert.NotEqual(t, old, c.Header.Get("Idempotency-Key"))
		}
		w.AwaitDrained("g")
	})
}

func TestStreamIsReplacedBetweenTwoLooks(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Publish("jobs.old", 100, 5)
		open := gated(w)
		w.Group(mode)
		w.Start()
		awaitCalls(w, 1)

		config, durable := jobs(w).CachedInfo().Config, w.Durable("g").Config
		durable.Metadata = nil
		require.NoError(t, w.JS.DeleteStream(t.Context(), weirtest.Stream))
		_, err := w.JS.CreateStream(t.Context(), config)
		require.NoError(t, err)
		_, _ = w.JS.CreateConsumer(t.Context(), weirtest.Stream, durable) // as another replica would, unless this one is quicker
		w.Publish("jobs.a", 0, 10)
		open()

		awaitHandled(w, 10, 20)
		w.AwaitDrained("g")
		for i := range 10 {
			assert.Contains(t, w.Service.Handled(), strconv.Itoa(i), "the ack of an old message must not settle a new one")
		}
	})
}

func TestDurableIsDeleted(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Group(mode, "start_at: new")
		w.Start()
		awaitHandled(w, 0, 10)

		created := w.Durable("g").Created
		_ = w.JS.DeleteConsumer(t.Context(), weirtest.Stream, "g") // 2.10 may report that its folder is already in use again
		awaitHandled(w, 10, 20)
		w.AwaitDrained("g")
		assert.NotEqual(t, created, w.Durable("g").Created)
	})
}

func TestDurableIsEdited(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	edited := w.Durable("g").Config
	edited.MaxDeliver = 3
	_, err := w.JS.UpdateConsumer(t.Context(), weirtest.Stream, edited)
	require.NoError(t, err)
	r.AwaitState("g", "error", "max_deliver: the durable has MaxDeliver 3")
	assert.Equal(t, 3, w.Durable("g").Config.MaxDeliver, "only a start or a reload updates a durable")

	r.Post("/api/v1/reload", "{}")
	awaitHandled(w, 0, 10)
	assert.Equal(t, -1, w.Durable("g").Config.MaxDeliver)
}

func TestOwnStorageIsDeleted(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Service.Answer(failing(http.StatusInternalServerError, "jobs.bad"))
		w.Group(mode, "ack_wait: 2s", "rate_limit: {token_bucket: {permits_per_second: 1000}}", "circuit_breaker: {}",
			"on_error: [{when: [http_500], action: retry, retry: {max_attempts: 2, delays: [10ms]}, then: dead_letter}]")
		r := w.Start()
		awaitHandled(w, 0, 10)

		require.NoError(t, w.JS.DeleteKeyValue(t.Context(), "weir_test"))
		require.NoError(t, w.JS.DeleteStream(t.Context(), "weir_test_dead_letters"))
		w.Publish("jobs.bad", 100, 1)
		awaitHandled(w, 10, 20)
		w.AwaitDrained("g")
		assert.Len(t, r.Letters("g"), 1)
	})
}

func TestMessageExpiresFromTheStreamWhileItWaits(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		w := weirtest.New(t)
		w.Publish("jobs.bad", 100, 1)
		w.Service.Answer(failing(http.StatusInternalServerError, "jobs.bad"))
		w.Group(mode, "retry: {delays: [2s]}")
		r := w.Start()
		w.Await("the failure is recorded", func() bool { return r.Outcomes("g", "retry") == 1 })
		r.Stop()

		config := jobs(w).CachedInfo().Config
		config.MaxAge, config.Duplicates = 200*time.Millisecond, 0
		_, err := w.JS.UpdateStream(t.Context(), config)
		require.NoError(t, err)
		w.Await("the message has expired", func() bool { return jobs(w).CachedInfo().State.Msgs == 0 })
		config.MaxAge = 0
		_, err = w.JS.UpdateStream(t.Context(), config)
		require.NoError(t, err)

		w.Start()
		awaitHandled(w, 0, 10)
		w.AwaitDrained("g")
	})
}

func TestOneHungGroupHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	release := make(chan struct{})
	defer close(release)
	yaml := "groups:\n" + weirtest.GroupYAML("hung", "timeout: 10ms",
		weirtest.Func(func(context.Context, *handlers.Message) error { <-release; return nil }))
	for i := range 39 {
		yaml += weirtest.GroupYAML("g"+strconv.Itoa(i), "handler: drop")
	}
	w.Configure(yaml)
	r := w.Start()

	w.Publish("jobs.a", 0, 50)
	r.AwaitState("hung", "running", "16 calls have outlasted the timeout")
	w.Publish("jobs.a", 50, 50)
	for i := range 39 {
		w.AwaitDrained("g" + strconv.Itoa(i))
	}
	assert.True(t, r.Ready())
}

func TestCumulativeGroupStopsWhileItsStreamRemovesOutOfOrder(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("ack: cumulative", "retry: {max_attempts: 1000, delays: [200ms]}")
	w.Service.Answer(failing(http.StatusBadGateway, "jobs.slow"))
	r := w.Start()
	w.Publish("jobs.slow", 0, 1)
	w.Publish("jobs.a", 1, 1)
	awaitCalls(w, 1, weirtest.OK)
	stream, err := w.JS.Stream(t.Context(), weirtest.Stream)
	require.NoError(t, err)
	keepPerSubject := func(n int64) {
		c := stream.CachedInfo().Config
		c.MaxMsgsPerSubject = n
		_, err := w.JS.UpdateStream(t.Context(), c)
		require.NoError(t, err)
	}

	keepPerSubject(1)
	r.AwaitState("g", "error", "max_msgs_per_subject")
	w.Publish("jobs.a", 2, 1) // which removes a pending message, and so acks the one that waits for its retry
	time.Sleep(time.Second)
	w.Service.Status(http.StatusOK)
	awaitCalls(w, 1, weirtest.OK, weirtest.On("jobs.slow"))

	keepPerSubject(-1)
	w.Publish("jobs.a", 3, 1)
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 4)
}
