package runtime_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestDeadKeyGetsOnlyProbesWhileOthersFlow(t *testing.T) {
	t.Parallel()
	const pile = 2000
	w := weirtest.New(t)
	w.Publish("jobs.dead", 0, pile)
	w.Publish("jobs.live", pile, 100)
	w.Service.Answer(failing(http.StatusServiceUnavailable, "jobs.dead"))
	w.Group("circuit_breaker: {key_by: subject:2, pause_duration: 1s, delay: 500ms}", "retry: {max_attempts: 2}")
	began := time.Now()
	r := w.Start()

	awaitCalls(w, 100, weirtest.OK)
	r.AwaitState("g", "circuit_open", "circuit g:dead")
	assert.Positive(t, r.Metric(`weir_consumer_circuit_breaker_state{circuit="g:dead"}`))
	w.Service.Status(http.StatusOK)
	assert.LessOrEqual(t, w.Service.Count(weirtest.Failed), 16+4+int(time.Since(began).Seconds()))

	w.AwaitDrained("g")
	assertHandledOnce(t, w, pile+100)
	assert.Empty(t, r.Letters("g"))
}

func TestFullAckWindowNamesTheKey(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.dead", 0, 200)
	w.Service.Status(http.StatusServiceUnavailable)
	w.Group("circuit_breaker: {key_by: subject:2, pause_duration: 1h}", "max_ack_pending: 100")
	w.Start().AwaitState("g", "ack_window_full", "circuit g:dead is open")
}

func TestAnyTextIsAKey(t *testing.T) {
	t.Parallel()
	const key = `a.b/c *>%41 "é"\`
	w := weirtest.New(t)
	w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Header: nats.Header{"Tenant": {key}}, Data: []byte("0")})
	w.Service.Status(http.StatusUnauthorized)
	w.Group("circuit_breaker: {key_by: header:Tenant, pause_duration: 1h, delay: 10ms}",
		"rate_limit: {key_by: header:Tenant, token_bucket: {permits_per_second: 10}}", "retry: {delays: [1s]}")
	r := w.Start()
	w.Await("the circuit has a metric", func() bool {
		return r.Metric(`weir_consumer_circuit_breaker_state{circuit="g:a.b/c *>%41 \"é\"\\"}`) == 1
	})

	w.Service.Status(http.StatusOK)
	r.Post("/api/v1/circuits/"+url.PathEscape("g:"+key)+"/close", `{"reason": "fixed"}`)
	w.Publish("jobs.keyless", 1, 1)
	awaitCalls(w, 1, weirtest.OK)
	assert.Zero(t, r.Metric(`weir_consumer_circuit_breaker_state{circuit="g:a.b/c *>%41 \"é\"\\"}`))
}

func TestSlowKeyHoldsNoMoreThanItsWorkers(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.slow", 0, 300)
	w.Publish("jobs.quick", 300, 100)
	release := make(chan struct{})
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Subject == "jobs.slow" {
			<-release
		}
		return http.StatusOK
	})
	w.Group("concurrency: 4", "max_in_flight_per_key: 2", "timeout: 1h", "circuit_breaker: {key_by: subject}")
	w.Start()

	awaitCalls(w, 100, weirtest.OK)
	assert.Equal(t, 2, w.Service.Count(weirtest.On("jobs.slow")))
	close(release)
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 400)
	assert.Equal(t, 2, mostAtOnce(w.Service.Calls(weirtest.On("jobs.slow"))))
}

func TestOverQuotaKeyDelaysNoOther(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.free", 0, 500)
	w.Publish("jobs.paid", 500, 200)
	w.Group("rate_limit: {key_by: subject:2, sliding_window: {permits: 3, window: 1h}, " +
		"overrides: {paid: {sliding_window: {permits: 1000, window: 1h}}}}")
	r := w.Start()

	awaitCalls(w, 200, weirtest.On("jobs.paid"), weirtest.OK)
	r.AwaitState("g", "rate_limited", `for key "free"`)
	assert.Equal(t, 3, w.Service.Count(weirtest.On("jobs.free")))
}

func TestThrottleHoldsOnlyItsKey(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int {
		c.Reply.Set("Retry-After", time.Now().Add(10*time.Minute).UTC().Format(http.TimeFormat))
		return failing(http.StatusServiceUnavailable, "jobs.busy")(c)
	})
	w.Group("circuit_breaker: {key_by: subject:2}")
	r := w.Start()
	w.Publish("jobs.busy", 1000, 1)
	r.AwaitState("g", "throttled", `for key "busy"`)

	w.Publish("jobs.busy", 1001, 50)
	w.Publish("jobs.calm", 0, 50)
	awaitCalls(w, 50, weirtest.OK)
	assert.Equal(t, 1, w.Service.Count(weirtest.On("jobs.busy")))
}

func TestRoutesChooseTheHandler(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.PublishMsgs(
		&nats.Msg{Subject: "jobs.refund.eu", Header: nats.Header{"Kind": {"mail"}}, Data: []byte("first match")},
		&nats.Msg{Subject: "jobs.other", Header: nats.Header{"Kind": {"mail"}}, Data: []byte("by header")},
		&nats.Msg{Subject: "jobs.other", Data: []byte("unwanted")},
	)
	w.Configure(`groups:
  g:
    stream: JOBS
    routes:
      - {subject: jobs.refund.*, handler: webhook, options: {url: SERVICE/refunds}}
      - {header: {Kind: mail}, handler: webhook, options: {url: SERVICE/mail}}
`)
	r := w.Start()
	w.AwaitDrained("g")

	paths := map[string]string{}
	for _, c := range w.Service.Calls() {
		paths[c.Body] = c.Path
	}
	assert.Equal(t, map[string]string{"first match": "/refunds", "by header": "/mail"}, paths)
	if letters := r.Letters("g"); assert.Len(t, letters, 1) {
		assert.Equal(t, "unrouted", letters[0].Class)
	}
}

func TestDeferredMessagesComeBackWhenTheirKeyIsFreedEarly(t *testing.T) {
	t.Parallel()
	const (
		breaker = "circuit_breaker: {key_by: subject:2, pause_duration: 1h}"
		limit   = "rate_limit: {key_by: subject:2, fixed_window: {permits: 1, window: 1000h}}"
	)
	post := func(path string) func(*weirtest.World, *weirtest.Replica) {
		return func(_ *weirtest.World, r *weirtest.Replica) { r.Post("/api/v1/"+path, `{"reason": "mended"}`) }
	}
	removePolicy := func(w *weirtest.World, _ *weirtest.Replica) { w.Group() }
	for name, c := range map[string]struct {
		policy, state string
		status        int
		free          func(*weirtest.World, *weirtest.Replica)
	}{
		"probe":      {breaker, "circuit_open", http.StatusUnauthorized, post("circuits/g:a/probe")},
		"close":      {breaker, "circuit_open", http.StatusUnauthorized, post("circuits/g:a/close")},
		"resume":     {breaker, "throttled", http.StatusTooManyRequests, post("groups/g/resume")},
		"no breaker": {breaker, "circuit_open", http.StatusUnauthorized, removePolicy},
		"no limit":   {limit, "rate_limited", http.StatusOK, removePolicy},
		"restart": {breaker, "circuit_open", http.StatusUnauthorized, func(w *weirtest.World, r *weirtest.Replica) {
			r.Stop()
			r = w.Start()
			r.AwaitState("g", "circuit_open", "circuit g:a")
			post("circuits/g:a/probe")(w, r)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			w.Publish("jobs.a", 0, 40)
			w.Service.Answer(func(call weirtest.Call) int { call.Reply.Set("Retry-After", "3000"); return c.status })
			w.Group("concurrency: 1", c.policy)
			r := w.Start()
			r.AwaitState("g", c.state, "")
			w.Await("the messages are deferred", func() bool { return r.Outcomes("g", "deferred") >= 39 })

			w.Service.Status(http.StatusOK)
			c.free(w, r)
			w.AwaitDrained("g")
			assertHandledOnce(t, w, 40)
		})
	}
}
