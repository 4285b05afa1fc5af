package runtime_test

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// These tests are of what happens where two features meet.

func awaitPending(w *weirtest.World, n int) {
	w.T.Helper()
	w.Await(strconv.Itoa(n)+" messages are pending", func() bool { return w.Durable("g").NumAckPending == n })
}

func TestCumulativeAcksAreRefusedWhereTheStreamWouldAck(t *testing.T) {
	t.Parallel()
	for reason, change := range map[string]func(*jetstream.StreamConfig){
		"is a workqueue":           func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy },
		"has max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 1 },
		"has allow_rollup_hdrs":    func(c *jetstream.StreamConfig) { c.AllowRollup = true },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			config := jobs(w).CachedInfo().Config
			change(&config)
			require.NoError(t, w.JS.DeleteStream(t.Context(), weirtest.Stream))
			_, err := w.JS.CreateStream(t.Context(), config)
			require.NoError(t, err)
			w.Group("ack: cumulative")
			w.Start().AwaitState("g", "error", reason)
		})
	}
}

func TestGroupWithoutAPermitLeavesTheProbeToAnother(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(failing(http.StatusInternalServerError, "jobs.a"))
	w.Configure("circuit_breakers: {shared: {failure_threshold: 1, pause_duration: 200ms, delay: 100ms}}\n" +
		"defaults: {circuit_breaker: shared, retry: {delays: [10ms]}}\ngroups:\n" +
		weirtest.GroupYAML("a", "subjects: [jobs.a]", "rate_limit: {sliding_window: {permits: 1, window: 1h}}") +
		weirtest.GroupYAML("b", "subjects: [jobs.b]"))
	r := w.Start()
	w.Publish("jobs.a", 0, 1)
	w.Await("group a has claimed the probe", func() bool {
		return r.Metric(`weir_consumer_circuit_breaker_state_transitions_total{circuit="shared",to="half_open"}`) > 0
	})

	w.Publish("jobs.b", 1, 1)
	awaitCalls(w, 1, weirtest.OK)
}

func TestDeletedMessageHidesNoLostDelivery(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(failing(http.StatusBadRequest, "jobs.a"))
	w.Publish("jobs.a", 0, 2)
	w.Group("order_by: subject", "ack_wait: 2s")
	r := w.Start()
	r.AwaitState("g", "idle", "on hold")
	require.NoError(t, jobs(w).DeleteMsg(t.Context(), 2))
	r.Post("/api/v1/groups/g/pause", "{}")
	w.Await("no pull is open", func() bool { return w.Durable("g").NumWaiting == 0 })

	w.Publish("jobs.b", 10, 2)
	durable, err := w.JS.Consumer(t.Context(), weirtest.Stream, "g")
	require.NoError(t, err)
	_, err = durable.Next() // as if it were lost on its way
	require.NoError(t, err)
	r.Post("/api/v1/groups/g/resume", "{}")
	awaitCalls(w, 2, weirtest.OK)
	assert.Equal(t, "10", w.Service.Calls(weirtest.OK)[0].Body)
}

func TestReplaySharesTheWorkersWithTheStream(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.old", 0, 1000)
	w.Group("concurrency: 2")
	r := w.Start()
	w.AwaitDrained("g")
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(150 * time.Millisecond); return http.StatusOK })
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	awaitCalls(w, 16, weirtest.OK) // by now the first pull has expired

	w.Publish("jobs.new", 1000, 1)
	awaitCalls(w, 1, weirtest.On("jobs.new"))
	assert.Less(t, w.Service.Count(weirtest.OK), 500)
}

func TestCancelledReplayStartsNoMoreLetters(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"ack: explicit", "order_by: subject"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			w.Service.Status(http.StatusBadRequest)
			w.Publish("jobs.a", 0, 40)
			w.Group(mode, "concurrency: 1", "on_error: [{when: [permanent], action: dead_letter}]")
			r := w.Start()
			w.AwaitDrained("g")

			w.Service.Answer(func(c weirtest.Call) int { c.Sleep(200 * time.Millisecond); return http.StatusOK })
			r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
			awaitCalls(w, 1, weirtest.OK)
			cancelReplay(w, r)
			r.AwaitState("g", "idle", "")
			assert.Less(t, w.Service.Count(weirtest.OK), 40)
			w.Await("the rest are still letters", func() bool { return len(r.Letters("g"))+w.Service.Count(weirtest.OK) == 40 })
		})
	}
}

func TestReplayAfterACancelledOneKeepsItsOrder(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.a", 0, 4)
	w.Group("order_by: subject", "on_error: [{when: [permanent], action: dead_letter}]")
	r := w.Start()
	w.AwaitDrained("g")
	letters := r.Letters("g")

	open := gated(w)
	r.Post("/api/v1/dead-letters/replay", `{"ids": ["`+letters[3].ID+`", "`+letters[2].ID+`"]}`)
	awaitCalls(w, 4+1)
	cancelReplay(w, r)
	time.Sleep(time.Second)
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	time.Sleep(time.Second) // for the letters to line up
	open()
	awaitCalls(w, 4, weirtest.OK)
	for i, c := range w.Service.Calls(weirtest.OK) {
		assert.Equal(t, strconv.Itoa(i), c.Body)
	}
}

func TestHeldMessageIsSafeFromARefusedNarrowing(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	subjects := func(list string) { w.Group("subjects: "+list, "batch: {size: 10, wait: 1m}") }
	subjects("[jobs.a, jobs.b]")
	r := w.Start()
	w.Publish("jobs.b", 0, 1)
	r.AwaitState("g", "idle", "waiting for a batch to fill")
	subjects("[jobs.a]")
	r.Post("/api/v1/reload", "{}")
	r.AwaitState("g", "error", "allow_narrowing")
	assert.Empty(t, r.Letters("g"))

	w.Group("subjects: [jobs.a]", "allow_narrowing: true")
	w.AwaitDrained("g")
	if letters := r.Letters("g"); assert.Len(t, letters, 1) {
		assert.Equal(t, "unrouted", letters[0].Class)
	}
}

func TestResetDurableRunsItsMessagesAgain(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	w.Start()
	awaitHandled(w, 0, 10)
	w.AwaitDrained("g")
	if serverAtLeast(w, "2.14") { // an older one has no reset
		answer, err := w.NATS.Request("$JS.API.CONSUMER.RESET.JOBS.g", []byte(`{"seq": 1}`), weirtest.Patience)
		require.NoError(t, err)
		require.NotContains(t, string(answer.Data), `"error"`)
		awaitCalls(w, 20)
	}
}

func TestHandlerThatEditsItsHeadersKeepsItsKeyMoving(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("order_by: header:Row", weirtest.Func(func(_ context.Context, m *handlers.Message) error {
		delete(m.Header, "Row")
		return nil
	}))
	w.Start()
	for range 3 {
		w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Header: nats.Header{"Row": {"1"}}})
		w.AwaitDrained("g")
	}
}

func TestHungCallHoldsUpAReloadOnlyForAWhile(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	hang := make(chan struct{})
	defer close(hang)
	var calls atomic.Int64
	handler := weirtest.Func(func(context.Context, *handlers.Message) error {
		if calls.Add(1) == 1 {
			<-hang
		}
		return nil
	})
	configure := func(more string) {
		w.Configure("shutdown_timeout: 500ms\ngroups:\n" + weirtest.GroupYAML("g", "timeout: 100ms", handler, more))
	}
	configure("")
	w.Start()
	w.Publish("jobs.a", 0, 1)
	w.Await("the call hangs", func() bool { return calls.Load() == 1 })
	configure("order_by: subject")
	w.AwaitDrained("g")
}

func TestCallsAreCountedByTheBreakersKeyWhenALimitHasAnother(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(50 * time.Millisecond); return http.StatusOK })
	for i := range 6 {
		w.Publish("jobs.tenant.type"+strconv.Itoa(i), i, 1)
	}
	w.Group("max_in_flight_per_key: 1", "circuit_breaker: {key_by: subject:2}",
		"rate_limit: {key_by: subject:3, token_bucket: {permits_per_second: 100}}")
	w.Start()
	w.AwaitDrained("g")
	assert.Equal(t, 1, mostAtOnce(w.Service.Calls()))
}
