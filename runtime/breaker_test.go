package runtime_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestOutageCostsFewCallsAndNoAttempts(t *testing.T) {
	t.Parallel()
	const n = 5000
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, n)
	w.Service.Status(http.StatusServiceUnavailable)
	w.Group("circuit_breaker: {failure_threshold: 5, pause_duration: 2s}", "retry: {max_attempts: 2}")
	r := w.Start()

	r.AwaitState("g", "circuit_open", "circuit g is open; next probe in")
	time.Sleep(time.Until(w.Service.Calls()[0].Began.Add(10 * time.Second)))
	w.Service.Status(http.StatusOK)
	w.AwaitDrained("g")

	assertHandledOnce(t, w, n)
	assert.LessOrEqual(t, w.Service.Count(weirtest.Failed), 30)
	assert.LessOrEqual(t, w.Durable("g").Delivered.Consumer, uint64(n+200))
	assert.Empty(t, r.Letters("g"))
	assert.Equal(t, 5, r.Outcomes("g", "retry"), "only the failures up to the tripping one are attempts")
	assert.Zero(t, r.Metric(`weir_consumer_circuit_breaker_state{circuit="g"}`))
	assert.InDelta(t, 1, r.Metric(`weir_consumer_circuit_breaker_state_transitions_total{circuit="g",to="closed"}`), 0)
}

func TestOpenCircuitStopsPullsAndHandsMessagesBack(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 100)
	w.Service.Status(http.StatusUnauthorized) // fatal
	w.Group("concurrency: 1", "circuit_breaker: {pause_duration: 1h, delay: 50ms}")
	r := w.Start()

	r.AwaitState("g", "circuit_open", "")
	w.Await("no pull is open", func() bool { return w.Durable("g").NumWaiting == 0 })
	delivered := w.Durable("g").Delivered.Consumer
	time.Sleep(1500 * time.Millisecond)
	assert.Equal(t, delivered, w.Durable("g").Delivered.Consumer)
	assert.Equal(t, 1, w.Service.Count())

	w.Service.Status(http.StatusOK)
	r.Post("/api/v1/circuits/g/probe", "{}")
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 100)
}

func TestBadMessagesReachTheDeadLettersPastAHealthyBacklog(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.bad", 1000, 8) // enough to trip the breaker, and first in line for every probe
	w.Publish("jobs.good", 0, 300)
	w.Service.Answer(failing(http.StatusInternalServerError, "jobs.bad"))
	w.Group("concurrency: 1", "circuit_breaker: {pause_duration: 300ms, delay: 100ms}",
		"retry: {max_attempts: 6, delays: [200ms]}")
	r := w.Start()

	w.Await("the bad messages are gone", func() bool {
		w.Publish("jobs.more", 0, 1) // the dependency stays in use
		time.Sleep(20 * time.Millisecond)
		return r.Outcomes("g", "dead_letter") == 8
	})
	w.AwaitDrained("g")
	assert.Equal(t, 300, w.Service.Count(weirtest.On("jobs.good")))
	for _, l := range r.Letters("g") {
		assert.Equal(t, weirtest.Letter{ID: l.ID, Subject: "jobs.bad", Class: "http_500", Error: l.Error, Sequence: l.Sequence, Attempts: 6, Size: 4}, l)
	}
}

// failAroundSuccesses starts a replica on which some messages get a 502, others succeed, and the first get a 502 again.
// From then on there is no other traffic, and they get the given status.
func failAroundSuccesses(w *weirtest.World, bad, good, then int) *weirtest.Replica {
	others, othersDone := context.WithCancel(w.T.Context())
	defer othersDone()
	w.Service.Answer(func(c weirtest.Call) int {
		switch {
		case c.Subject == "jobs.good":
			return http.StatusOK
		case c.Attempt > 2:
			return then
		case c.Attempt == 2:
			<-others.Done()
		}
		return http.StatusBadGateway
	})
	w.Publish("jobs.bad", 0, bad)
	r := w.Start()
	awaitCalls(w, 2*bad)
	w.Publish("jobs.good", bad, good)
	w.Await("the others succeed", func() bool { return r.Outcomes("g", "ack") == good })
	return r
}

func TestBadMessagesLeftAloneStillReachTheDeadLetters(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("circuit_breaker: {pause_duration: 1h}", "retry: {max_attempts: 8, delays: [10ms]}")
	r := failAroundSuccesses(w, 3, 16, http.StatusBadGateway)

	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 3)
	assert.Equal(t, 3*8, w.Service.Count(weirtest.Failed))
}

func TestLoneBadMessageIsNamed(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.bad", 0, 1)
	w.Service.Status(http.StatusInternalServerError)
	w.Group("circuit_breaker: {pause_duration: 1h}", "retry: {delays: [10ms]}")
	w.Start().AwaitState("g", "circuit_open", "only JOBS #1 has failed")
}

func TestOnlyListedClassesTrip(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 20)
	w.Service.Status(http.StatusNotFound)
	w.Group("circuit_breaker: {trip_on: [network, http_5xx], pause_duration: 1h}", "retry: {max_attempts: 2, delays: [10ms]}")
	r := w.Start()

	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 20)
}

func TestFleetSendsOneProbeAPause(t *testing.T) {
	t.Parallel()
	const pause = 700 * time.Millisecond
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadGateway)
	w.Configure("circuit_breakers: {api: {pause_duration: 700ms, delay: 100ms}}\ngroups:\n" +
		weirtest.GroupYAML("a", "circuit_breaker: api", "concurrency: 2") + weirtest.GroupYAML("b", "circuit_breaker: api", "concurrency: 2"))
	replicas := []*weirtest.Replica{w.Start(), w.Start(), w.Start(), w.Start()}
	w.Publish("jobs.a", 0, 200)
	for _, r := range replicas {
		w.Await("the replica has seen a probe fail", func() bool {
			return r.Metric(`weir_consumer_circuit_breaker_state_transitions_total{circuit="api",to="open"}`) >= 2
		})
	}

	before := w.Service.Count()
	awaitCalls(w, before+5)
	probes := w.Service.Calls()[before:]
	for i := 1; i < len(probes); i++ {
		assert.GreaterOrEqual(t, probes[i].Began.Sub(probes[i-1].Began), pause)
	}

	w.Service.Status(http.StatusOK)
	w.AwaitDrained("a")
	w.AwaitDrained("b")
	assert.Equal(t, 400, w.Service.Count(weirtest.OK))
}

func TestReplicaStartedDuringAnOutageMakesNoCall(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 50)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("concurrency: 1", "circuit_breaker: {pause_duration: 1h, delay: 10ms}")
	first := w.Start()
	first.AwaitState("g", "circuit_open", "")
	first.Stop()

	w.Start().AwaitState("g", "circuit_open", "")
	time.Sleep(500 * time.Millisecond)
	assert.Equal(t, 1, w.Service.Count())
}

func TestKilledProberDoesNotWedgeTheCircuit(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 50)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("concurrency: 1", "ack_wait: 1s", "timeout: 1h", "circuit_breaker: {pause_duration: 500ms, delay: 100ms}")
	prober := w.Spawn()
	awaitCalls(w, 1, weirtest.Failed)
	open := gated(w)
	w.Await("a probe hangs", func() bool { return w.Service.Count(func(c weirtest.Call) bool { return c.Ended.IsZero() }) == 1 })
	w.Start().AwaitState("g", "circuit_open", "a probe is running")

	prober.Kill()
	awaitCalls(w, 1, func(c weirtest.Call) bool { return c.Status == http.StatusRequestTimeout })
	open()
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 50)
}

func TestRampUpStartsFromOneCall(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("circuit_breaker: {pause_duration: 1h, delay: 10ms, ramp_up: 1h}")
	r := w.Start()
	r.AwaitState("g", "circuit_open", "")

	w.Publish("jobs.a", 1, 29)
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(10 * time.Millisecond); return http.StatusOK })
	r.Post("/api/v1/circuits/g/probe", "{}")
	w.AwaitDrained("g")
	require.Equal(t, 30, w.Service.Count(weirtest.OK))
	assert.LessOrEqual(t, mostAtOnce(w.Service.Calls()), 2)
}

func TestOneSuccessDoesNotExcuseAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ successes, then int }{
		"the same failure after one success": {1, http.StatusBadGateway},
		"another failure after many":         {16, http.StatusServiceUnavailable},
		"a fatal one after many":             {16, http.StatusUnauthorized},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			w.Group("circuit_breaker: {pause_duration: 1h}", "retry: {delays: [10ms]}")
			r := failAroundSuccesses(w, 2, c.successes, c.then)
			r.AwaitState("g", "circuit_open", "")
			assert.Empty(t, r.Letters("g"))
		})
	}
}

func TestOpenCircuitOutlastsAChangeOfKeyBy(t *testing.T) {
	t.Parallel()
	for _, keys := range [][2]string{{"", ", key_by: subject"}, {", key_by: subject", ""}, {", key_by: subject", ", key_by: subject:2"}} {
		t.Run(keys[0]+" to"+keys[1], func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			w.Publish("jobs.a", 0, 20)
			w.Service.Status(http.StatusUnauthorized)
			w.Group("concurrency: 1", "circuit_breaker: {pause_duration: 1h, delay: 10ms"+keys[0]+"}")
			r := w.Start()
			r.AwaitState("g", "circuit_open", "")

			w.Group("concurrency: 1", "circuit_breaker: {pause_duration: 1h, delay: 10ms"+keys[1]+"}")
			r.Post("/api/v1/reload", "{}")
			w.Publish("jobs.a", 20, 1)
			time.Sleep(500 * time.Millisecond)
			r.AwaitState("g", "circuit_open", "circuit g is open")
			assert.Equal(t, 1, w.Service.Count())

			w.Service.Status(http.StatusOK)
			r.Post("/api/v1/circuits/g/probe", "{}")
			w.AwaitDrained("g")
			assertHandledOnce(t, w, 21)
			_, circuits := r.Do(http.MethodGet, "/api/v1/circuits?state=open", "")
			assert.NotContains(t, circuits, `"key"`)
		})
	}
}

func TestAddingKeyByFreesTheHealthyKeysAfterAPause(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.dead", 0, 500)
	w.Service.Answer(failing(http.StatusUnauthorized, "jobs.dead"))
	w.Group("circuit_breaker: {pause_duration: 1s}")
	r := w.Start()
	r.AwaitState("g", "circuit_open", "")

	w.Group("circuit_breaker: {pause_duration: 1s, key_by: subject:2}")
	r.Post("/api/v1/reload", "{}")
	w.Publish("jobs.live", 500, 5)
	awaitCalls(w, 5, weirtest.OK)
	r.AwaitState("g", "circuit_open", "circuit g:dead")
}

func TestLateReloadLeavesTheNewKeysAlone(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(failing(http.StatusUnauthorized, "jobs.dead"))
	w.Group("circuit_breaker: {pause_duration: 1h, key_by: subject:2}")
	r := w.Start()
	w.Publish("jobs.dead", 0, 1)
	r.AwaitState("g", "circuit_open", "circuit g:dead")
	r.Stop()

	w.Group("circuit_breaker: {pause_duration: 1h, key_by: subject:1}", "subjects: [jobs.x]") // in error, so it only listens
	r = w.Start()
	w.Group("circuit_breaker: {pause_duration: 1h, key_by: subject:2}")
	r.Post("/api/v1/reload", "{}")
	w.Publish("jobs.live", 1, 1)
	awaitCalls(w, 1, weirtest.OK)
}

func TestOpenCircuitNamesAFullAckWindow(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 20)
	w.Service.Status(http.StatusBadGateway)
	w.Group("max_ack_pending: 5", "circuit_breaker: {pause_duration: 1h}")
	w.Start().AwaitState("g", "circuit_open", "which is max_ack_pending")
}
