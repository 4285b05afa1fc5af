package runtime_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestSlowHandlerRunsOnceAndReplicasShare(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(5 * time.Second); return http.StatusOK })
	w.Group("ack_wait: 1s", "concurrency: 2")
	a, b := w.Start(), w.Start()
	w.Publish("jobs.a", 0, 3) // which leaves a worker free to take whatever comes back
	w.AwaitDrained("g")

	assertHandledOnce(t, w, 3)
	assert.Equal(t, 3, w.Service.Count())
	assert.ElementsMatch(t, []int{1, 2}, []int{a.Outcomes("g", "ack"), b.Outcomes("g", "ack")})
}

func TestOnlyWhatCanRunIsFetched(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1000)
	open := gated(w)
	w.Group("concurrency: 3")
	r := w.Start()
	awaitCalls(w, 3)
	time.Sleep(300 * time.Millisecond)

	assert.Equal(t, 3, w.Durable("g").NumAckPending)
	assert.InDelta(t, 3, r.Metric(`weir_consumer_in_flight{group="g"}`), 0)
	assert.InDelta(t, 1000, r.Metric(`weir_consumer_backlog{group="g"}`), 0)
	assert.Positive(t, r.Metric(`weir_consumer_oldest_pending_age_seconds{group="g"}`))
	open()
	w.AwaitDrained("g")
	assert.Equal(t, 3, mostAtOnce(w.Service.Calls()))
}

func TestLookingAheadStopsAtTheByteBudget(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	for range 100 {
		w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Data: make([]byte, 1_000_000)})
	}
	release := make(chan struct{})
	w.Group("order_by: subject", weirtest.Func(func(context.Context, *handlers.Message) error { <-release; return nil }))
	w.Start()
	w.Await("the budget is spent", func() bool { return w.Durable("g").NumAckPending > 32 })
	time.Sleep(500 * time.Millisecond)

	assert.LessOrEqual(t, w.Durable("g").NumAckPending, 1+34+32)
	close(release)
	w.AwaitDrained("g")
}

func TestSurplusGoesBackWhenAHandlerSlowsDown(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 6000)
	release := make(chan struct{})
	var handled atomic.Int64
	w.Group("concurrency: 2", weirtest.Func(func(_ context.Context, m *handlers.Message) error {
		if m.Sequence == 3000 || m.Sequence == 3001 {
			<-release
		}
		handled.Add(1)
		return nil
	}))
	slow := w.Start()
	w.Await("both workers are stuck", func() bool { return handled.Load() == 2999 })

	w.Start()
	w.Await("the other replica has done what the first had fetched", func() bool { return handled.Load() >= 6000-2-2 })
	close(release)
	w.AwaitDrained("g")
	assert.EqualValues(t, 6000, handled.Load())
	assert.LessOrEqual(t, slow.Outcomes("g", "ack"), 3003)
}

func TestHandlerThatIgnoresItsTimeoutKeepsItsMessage(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	release := make(chan struct{})
	var calls atomic.Int64
	w.Group("timeout: 50ms", "ack_wait: 1s", weirtest.Func(func(context.Context, *handlers.Message) error {
		calls.Add(1)
		<-release
		return nil
	}))
	w.Start().AwaitState("g", "running", "1 call has outlasted the timeout")
	time.Sleep(time.Second)
	close(release)
	w.AwaitDrained("g")
	assert.EqualValues(t, 1, calls.Load())
}

func TestRateLimitsHoldAcrossReplicas(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{
		"token bucket":   "{token_bucket: {permits_per_second: 50, burst_size: 50}}",
		"fixed window":   "{fixed_window: {permits: 50, window: 1s}}",
		"sliding window": "{sliding_window: {permits: 50, window: 1s}}",
		"a list":         "[{token_bucket: {permits_per_second: 1000}}, {sliding_window: {permits: 50, window: 1s}}]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			w.Group("rate_limit: " + limit)
			r := w.Start()
			w.Start()
			began := time.Now()
			w.Publish("jobs.a", 0, 250)
			r.AwaitState("g", "rate_limited", "waiting for permits")
			w.AwaitDrained("g")

			assertHandledOnce(t, w, 250)
			// Calls can only come later than their permits, so a bound on the running total holds on any machine.
			for i, c := range w.Service.Calls() {
				if allowed := 50 * (c.Began.Unix() - began.Unix() + 2); !assert.Less(t, int64(i), allowed) {
					break
				}
			}
			assert.Positive(t, r.Metric(`weir_consumer_rate_limit_wait_duration_seconds_sum{group="g"}`))
		})
	}
}

func TestGroupFarBelowItsLimitIsNotRateLimited(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("rate_limit: {token_bucket: {permits_per_second: 100}}")
	r := w.Start()
	w.Publish("jobs.a", 0, 1)
	awaitCalls(w, 1)
	assert.Zero(t, r.Metric(`weir_consumer_state{group="g",state="rate_limited"}`))
}

func TestSpentPermitsSurviveARestart(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 20)
	w.Group("rate_limit: {sliding_window: {permits: 5, window: 24h}}")
	r := w.Start()
	awaitCalls(w, 5, weirtest.OK)
	r.Stop()

	w.Start().AwaitState("g", "rate_limited", "")
	time.Sleep(300 * time.Millisecond)
	assert.Equal(t, 5, w.Service.Count())
}

func TestPauseHandsBackAndOutlivesTheReplica(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	r.Post("/api/v1/groups/g/pause", `{"reason": "migration"}`)
	r.AwaitState("g", "paused", "migration")
	w.Publish("jobs.a", 0, 20)
	r.Stop()

	r = w.Start()
	r.AwaitState("g", "paused", "migration")
	assert.Zero(t, w.Service.Count())
	r.Post("/api/v1/groups/g/resume", "{}")
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 20)
}
