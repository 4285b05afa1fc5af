package runtime_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

const stateBucket = "weir_test"

// attemptRecords counts the attempt records in the state bucket.
func attemptRecords(t require.TestingT, w *weirtest.World) (n int) {
	kv, err := w.JS.KeyValue(w.T.Context(), stateBucket)
	require.NoError(t, err)
	keys, err := kv.ListKeysFiltered(w.T.Context(), "attempt.>")
	require.NoError(t, err)
	for range keys.Keys() {
		n++
	}
	return n
}

func TestLimitHoldsWhileTheFleetGrowsAndIsKilled(t *testing.T) {
	t.Parallel()
	const rate, burst, workers = 50, 10, 2
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 5000)
	w.Group(fmt.Sprintf("rate_limit: {token_bucket: {permits_per_second: %d, burst_size: %d}}", rate, burst),
		fmt.Sprint("concurrency: ", workers))

	var replicas []*weirtest.Replica
	for _, size := range []int{1, 6, 3} {
		for len(replicas) < size {
			replicas = append(replicas, w.Spawn())
		}
		for ; len(replicas) > size; replicas = replicas[1:] {
			replicas[0].Kill()
		}
		for _, r := range replicas {
			before := r.Outcomes("g", "ack")
			w.Await("the replica has had permits", func() bool { return r.Outcomes("g", "ack") > max(before, 0) })
		}
		awaitCalls(w, w.Service.Count()+rate)
	}

	// A call can reach the service any time after its permit, but each worker has only one on the way.
	calls := w.Service.Calls()
	for i, first := range calls {
		for n, last := range calls[i:] {
			span := last.Began.Sub(first.Began)
			require.LessOrEqual(t, float64(n+1), rate*span.Seconds()+burst+6*workers, "calls in %s", span)
		}
	}
}

func TestEveryLimitOfAListHoldsAcrossGroupsAndKills(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 100)
	w.Configure(`
rate_limits:
  pace: {token_bucket: {permits_per_second: 20, burst_size: 5}}
  quota: {sliding_window: {permits: 40, window: 24h}}
defaults: {rate_limit: [pace, quota], concurrency: 2}
groups:
` + weirtest.GroupYAML("a") + weirtest.GroupYAML("b"))
	began := time.Now()
	replicas := []*weirtest.Replica{w.Spawn(), w.Spawn()}
	awaitCalls(w, 35)
	for _, r := range replicas {
		r.Kill()
	}

	r := w.Spawn()
	r.AwaitState("a", "rate_limited", "quota")
	r.AwaitState("b", "rate_limited", "quota")
	time.Sleep(time.Second)
	calls := w.Service.Calls()
	assert.LessOrEqual(t, len(calls), 40)
	assert.GreaterOrEqual(t, calls[34].Began.Sub(began), (35-5)*time.Second/20)
}

func TestThrottleReachesTheReplicasThatAreRunning(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int {
		c.Reply.Set("Retry-After", time.Now().Add(30*time.Minute).UTC().Format(http.TimeFormat))
		return http.StatusServiceUnavailable
	})
	w.Group("retry: {max_attempts: 1}")
	replicas := []*weirtest.Replica{w.Spawn(), w.Spawn(), w.Spawn()}
	w.Publish("jobs.a", 0, 1)
	for _, r := range replicas {
		r.AwaitState("g", "throttled", "for another 30 min")
	}

	w.Service.Status(http.StatusOK)
	w.Publish("jobs.a", 1, 49)
	time.Sleep(500 * time.Millisecond)
	assert.Equal(t, 1, w.Service.Count())

	replicas[2].Post("/api/v1/groups/g/resume", "{}")
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 50)
}

func TestAttemptRecordsGoWhenTheirMessagesAreSettled(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	ends := map[string]int{"jobs.ack": http.StatusOK, "jobs.discard": http.StatusGone, "jobs.dead": http.StatusBadRequest}
	finish := make(chan struct{})
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Attempt == 1 {
			return http.StatusBadGateway
		}
		select {
		case <-finish:
		case <-c.Gone:
		}
		return ends[c.Subject]
	})
	for subject := range ends {
		w.Publish(subject, 0, 4)
	}
	w.Group("retry: {delays: [10ms]}", "on_error: [{when: [http_410], action: discard}]")
	w.Spawn()
	w.Eventually(func(t *assert.CollectT) { assert.Equal(t, 12, attemptRecords(t, w)) })

	close(finish)
	w.AwaitDrained("g")
	w.Eventually(func(t *assert.CollectT) { assert.Zero(t, attemptRecords(t, w)) })
}

func TestAttemptRecordsOfAnAbandonedReplayAreSwept(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.a", 0, 3)
	w.Group("retry: {delays: [1h]}")
	r := w.Start()
	w.AwaitDrained("g")

	w.Service.Status(http.StatusBadGateway)
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	w.Eventually(func(t *assert.CollectT) { assert.Equal(t, 3, attemptRecords(t, w)) })
	cancelReplay(w, r)
	r.Stop()

	r = w.Start()
	w.Eventually(func(t *assert.CollectT) { assert.Zero(t, attemptRecords(t, w)) })
	assert.Len(t, r.Letters("g"), 3)
}

func TestWithoutKVTheStatusSaysSoAndOnlyFleetLimitsWait(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 10)
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Path == "/down" {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	})
	to := func(path string) string { return "handler: webhook\n    options: {url: SERVICE" + path + "}" }
	calls := func(path string) int { return w.Service.Count(func(c weirtest.Call) bool { return c.Path == path }) }
	w.Configure("storage: {create: false}\ngroups:\n" +
		weirtest.GroupYAML("limited", to("/limited"), "rate_limit: {token_bucket: {}}") +
		weirtest.GroupYAML("free", to("/free"), "rate_limit: {scope: process, token_bucket: {}}") +
		weirtest.GroupYAML("guarded", to("/down"), "concurrency: 1", "circuit_breaker: {pause_duration: 1h}"))
	r := w.Spawn()

	r.AwaitState("limited", "rate_limited", "shared state is out of reach")
	r.AwaitState("guarded", "circuit_open", "shared state is out of reach")
	w.AwaitDrained("free")
	assert.Zero(t, calls("/limited"))
	assert.True(t, r.Ready())

	_, err := w.JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: stateBucket})
	require.NoError(t, err)
	w.AwaitDrained("limited")
	r.Stop()
	w.Spawn().AwaitState("guarded", "circuit_open", "") // it was shared once it could be
	assert.Equal(t, 1, calls("/down"))
}

func TestFirstDeliveriesThatSucceedTouchNoKV(t *testing.T) {
	t.Parallel()
	const messages = 5000
	w := weirtest.New(t)
	w.Group("handler: drop", "circuit_breaker: {key_by: subject}", "rate_limit: {token_bucket: {permits_per_second: 1000000}}")
	r := w.Spawn()

	var claims, others atomic.Int64
	count := func(m *nats.Msg) {
		switch request := m.Subject + string(m.Data); {
		case strings.Contains(request, ".limit."):
			claims.Add(1)
		case strings.Contains(request, ".attempt."), strings.Contains(request, ".fleet.circuit."):
			others.Add(1)
		}
	}
	for _, subject := range []string{"$KV.>", "$JS.API.STREAM.MSG.GET.KV_" + stateBucket, "$JS.API.DIRECT.GET.KV_" + stateBucket + ".>"} {
		_, err := w.NATS.Subscribe(subject, count)
		require.NoError(t, err)
	}
	began := time.Now()
	w.Publish("jobs.a", 0, messages)
	w.Await("every message is acked", func() bool { return r.Outcomes("g", "ack") == messages })

	assert.LessOrEqual(t, others.Load(), int64(1), "only the sweep looks for attempt records")
	assert.Positive(t, claims.Load())
	assert.Less(t, float64(claims.Load()), 60+20*time.Since(began).Seconds())
}
