package runtime_test

import (
	"context"
	"errors"
	"net/http"
	goruntime "runtime"
	"strings"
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

func TestRetriesFollowTheirDelaysAndEndAsADeadLetter(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	w.Service.Status(http.StatusInternalServerError)
	w.Group("retry: {max_attempts: 4, delays: [100ms, 2s, 300ms]}") // the long one waits at the broker
	r := w.Start()
	w.AwaitDrained("g")

	calls := w.Service.Calls()
	require.Len(t, calls, 4)
	for i, delay := range []time.Duration{100 * time.Millisecond, 2 * time.Second, 300 * time.Millisecond} {
		assert.Equal(t, i+2, calls[i+1].Attempt)
		assert.GreaterOrEqual(t, calls[i+1].Began.Sub(calls[i].Ended), delay)
		assert.Equal(t, calls[0].Header.Get("Idempotency-Key"), calls[i+1].Header.Get("Idempotency-Key"))
	}
	letters := r.Letters("g")
	require.Len(t, letters, 1)
	assert.Equal(t, 4, letters[0].Attempts)

	kv, err := w.JS.KeyValue(t.Context(), "weir_test")
	require.NoError(t, err)
	w.Await("the attempt record is removed", func() bool {
		keys, err := kv.Keys(t.Context())
		return err == nil && !strings.Contains(strings.Join(keys, " "), "attempt.")
	})
}

func TestAttemptsSurviveKills(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	w.Service.Status(http.StatusInternalServerError)
	w.Group("ack_wait: 1s", "retry: {max_attempts: 4, delays: [2s]}")
	naks, err := w.NATS.SubscribeSync("$JS.ACK.>")
	require.NoError(t, err)
	require.NoError(t, w.NATS.Flush())
	for range 3 {
		r := w.Spawn()
		w.Await("the replica has handed a retry back", func() bool {
			m, err := naks.NextMsg(time.Second)
			return err == nil && strings.HasPrefix(string(m.Data), "-NAK") && r.Outcomes("g", "retry") > 0
		})
		r.Kill()
	}
	r := w.Start()
	w.AwaitDrained("g")
	assert.Equal(t, 4, w.Service.Count())
	assert.Len(t, r.Letters("g"), 1)
}

func TestLostAckOfADeadLetterBringsNoFreshAttempts(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.slow", 0, 1) // under cumulative acks, it keeps the next message's ack from being sent
	w.Publish("jobs.bad", 1, 1)
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Subject == "jobs.slow" {
			<-c.Gone
		}
		return http.StatusBadGateway
	})
	w.Group("ack: cumulative", "ack_wait: 1s", "timeout: 5m", "retry: {max_attempts: 4, delays: [10ms]}")
	for range 2 {
		r := w.Spawn()
		w.Await("the message is given up", func() bool { return r.Outcomes("g", "dead_letter") == 1 })
		time.Sleep(200 * time.Millisecond) // for its record to be removed, were that done
		r.Kill()
	}
	assert.LessOrEqual(t, w.Service.Count(weirtest.On("jobs.bad")), 4+1)
}

func TestLoweredMaxAttemptsEndsAMessageWithoutAnotherCall(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	w.Service.Status(http.StatusInternalServerError)
	w.Group("retry: {max_attempts: 9, delays: [10ms, 10ms, 3s]}")
	r := w.Start()
	awaitCalls(w, 3, weirtest.Failed)
	r.Stop()
	calls := w.Service.Count()

	w.Group("retry: {max_attempts: 2}")
	r = w.Start()
	w.AwaitDrained("g")
	assert.Equal(t, calls, w.Service.Count())
	assert.Len(t, r.Letters("g"), 1)
}

func TestWaitingRetriesDoNotBlockFreshMessages(t *testing.T) {
	t.Parallel()
	const waiting = 3000
	w := weirtest.New(t)
	w.Publish("jobs.bad", 0, waiting)
	w.Publish("jobs.good", 0, 100)
	var good atomic.Int64
	w.Group("retry: {delays: [1h]}", weirtest.Func(func(_ context.Context, m *handlers.Message) error {
		if m.Subject == "jobs.bad" {
			return errors.New("no")
		}
		good.Add(1)
		return nil
	}))
	r := w.Start()

	w.Await("the fresh messages are handled", func() bool { return good.Load() == 100 })
	r.AwaitState("g", "idle", "3,000 messages are waiting for a retry")
	assert.Less(t, strings.Count(r.Log(), "attempt failed"), 100, "the log's rate is bounded")
}

func TestClassesAndRules(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	cases := []string{"permanent", "panic", "goexit", "timeout", "gone", "soon"}
	for _, name := range cases {
		w.Publish("jobs."+name, 0, 1)
	}
	w.Group("timeout: 300ms", "retry: {max_attempts: 2, delays: [10ms]}",
		"on_error: [{when: [gone], action: discard}, {when: [timeout], action: retry, retry: {max_attempts: 3}}, "+
			"{when: [busy], action: retry, retry: {delays: [1h]}, then: discard}]",
		weirtest.Func(func(ctx context.Context, m *handlers.Message) error {
			switch strings.TrimPrefix(m.Subject, "jobs.") {
			case "permanent":
				return handlers.Permanent(errors.New("no id"))
			case "panic":
				panic("boom")
			case "goexit":
				goruntime.Goexit()
			case "timeout":
				<-ctx.Done()
				return ctx.Err()
			case "gone":
				return gone.Wrap(errors.New("cancelled"))
			}
			return handlers.RetryIn(busy.Wrap(errors.New("try again")), time.Millisecond)
		}))
	r := w.Start()
	w.AwaitDrained("g")

	type end struct {
		class    string
		attempts int
	}
	ends := map[string]end{}
	for _, l := range r.Letters("g") {
		ends[l.Subject] = end{l.Class, l.Attempts}
	}
	assert.Equal(t, map[string]end{
		"jobs.permanent": {"permanent", 1}, "jobs.panic": {"panic", 2}, "jobs.goexit": {"panic", 2}, "jobs.timeout": {"timeout", 3},
	}, ends)
	assert.Equal(t, 2, r.Outcomes("g", "discard"))
}

var gone, busy = handlers.NewClass("gone"), handlers.NewClass("busy")

func TestAnyMessageReachesItsHandlerAndTheDeadLetters(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	msgs := []*nats.Msg{
		{Subject: "jobs.empty"},
		{Subject: "jobs.status", Header: nats.Header{"Status": {"409"}, "Description": {"Consumer Deleted"}}},
		{Subject: "jobs.headers", Header: nats.Header{"Nats-Msg-Id": {"x"}, "Nats-Expected-Stream": {"JOBS"}, "Big": {strings.Repeat("h", 60_000)}}},
		{Subject: "jobs.largest", Data: make([]byte, w.NATS.MaxPayload())},
	}
	w.PublishMsgs(msgs...)
	w.Group(weirtest.Func(func(context.Context, *handlers.Message) error { return handlers.Permanent(errors.New("no")) }))
	r := w.Start()
	w.AwaitDrained("g")

	letters := r.Letters("g")
	require.Len(t, letters, len(msgs))
	for _, l := range letters {
		want := msgs[l.Sequence-1]
		got := weirtest.Get[struct {
			Subject string
			Headers nats.Header
			Data    []byte
		}](t, r, "/api/v1/dead-letters/"+l.ID)
		assert.Equal(t, want.Subject, got.Subject)
		assert.Len(t, got.Data, len(want.Data))
		for name, values := range want.Header {
			if name != "Nats-Expected-Stream" { // which some servers strip
				assert.Equal(t, values, got.Headers[name])
			}
		}
	}
}

func resizeDeadLetters(w *weirtest.World, maxBytes int64) {
	stream, err := w.JS.Stream(w.T.Context(), "weir_test_dead_letters")
	require.NoError(w.T, err)
	cfg := stream.CachedInfo().Config
	require.Equal(w.T, jetstream.DiscardNew, cfg.Discard)
	cfg.MaxBytes = maxBytes
	_, err = w.JS.UpdateStream(w.T.Context(), cfg)
	require.NoError(w.T, err)
}

func TestMessageStaysPendingWhileDeadLettersAreFull(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(failing(http.StatusBadRequest, "jobs.bad"))
	w.Group()
	r := w.Start()

	resizeDeadLetters(w, 10)
	w.Publish("jobs.bad", 0, 1)
	r.AwaitState("g", "error", "a dead letter can't be stored")
	w.Publish("jobs.good", 0, 50)
	awaitCalls(w, 50, weirtest.OK)
	assert.Positive(t, w.Durable("g").NumAckPending)

	resizeDeadLetters(w, -1)
	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 1)
	assert.Equal(t, 1, w.Service.Count(weirtest.On("jobs.bad")))
}

func TestOldMessagesExpire(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusInternalServerError)
	w.Group("max_age: 3s", "retry: {delays: [1h]}")
	r := w.Start()
	w.Publish("jobs.a", 0, 1)
	w.AwaitDrained("g")

	letters := r.Letters("g")
	require.Len(t, letters, 1)
	assert.Equal(t, "expired", letters[0].Class)
}

func TestThrottleHoldsEveryReplicaAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int {
		c.Reply.Set("Retry-After", "600")
		return http.StatusTooManyRequests
	})
	w.Group("retry: {max_attempts: 1}")
	first := w.Start()
	w.Publish("jobs.a", 0, 1)
	first.AwaitState("g", "throttled", "for another 10 min")
	first.Stop()

	w.Service.Status(http.StatusOK)
	w.Publish("jobs.a", 1, 9)
	second := w.Start()
	second.AwaitState("g", "throttled", "")
	assert.Equal(t, 1, w.Service.Count())

	second.Post("/api/v1/groups/g/resume", "{}")
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 10)
	assert.Zero(t, w.Service.Count(func(c weirtest.Call) bool { return c.Attempt != 1 }))
}

func TestEndlessThrottlingBecomesAFailure(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	var calls atomic.Int64
	w.Group("retry: {max_attempts: 2, delays: [1ms]}", weirtest.Func(func(context.Context, *handlers.Message) error {
		calls.Add(1)
		return handlers.Throttle(errors.New("slow down"), time.Millisecond)
	}))
	r := w.Start()
	w.AwaitDrained("g")
	assert.EqualValues(t, 102, calls.Load())
	assert.Len(t, r.Letters("g"), 1)
}

func TestCrashingMessageIsIsolated(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 10)
	w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Data: []byte("bomb")})
	w.Publish("jobs.a", 10, 10)
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(100 * time.Millisecond); return http.StatusOK })
	w.Group("ack_wait: 500ms", "middleware: [fragile]")

	r, crashes := w.Spawn(), 0
	w.Await("the backlog is drained", func() bool {
		if r.Exited() {
			r, crashes = w.Spawn(), crashes+1
		}
		d := w.Durable("g")
		return d.NumPending == 0 && d.NumAckPending == 0
	})

	assert.Equal(t, 4, crashes, "once unmarked, once among others, and twice alone")
	assert.Len(t, w.Service.Handled(), 20)
	letters := r.Letters("g")
	require.Len(t, letters, 1)
	assert.Equal(t, "crash", letters[0].Class)
	assert.EqualValues(t, 11, letters[0].Sequence)
}

func TestOrdinaryRedeliveriesRunInParallel(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 16)
	gated(w)
	w.Group("ack_wait: 500ms")
	r := w.Spawn()
	awaitCalls(w, 16)
	r.Kill()

	open := gated(w)
	w.Start()
	awaitCalls(w, 32)
	open()
	w.AwaitDrained("g")
}
