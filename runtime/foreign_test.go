package runtime_test

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// These tests run on durables, streams and servers that someone else has set up.

func foreignDurable(w *weirtest.World, c jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	c.Durable = "g"
	consumer, err := w.JS.CreateConsumer(w.T.Context(), weirtest.Stream, c)
	require.NoError(w.T, err)
	return consumer.CachedInfo().Config
}

func serverAtLeast(w *weirtest.World, version string) bool {
	return w.NATS.ConnectedServerVersion() >= version // true to 2.99
}

func TestWorksWithinAForeignDurablesLimits(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]jetstream.ConsumerConfig{
		"MaxRequestBatch":    {MaxRequestBatch: 2},
		"MaxRequestExpires":  {MaxRequestExpires: 50 * time.Millisecond},
		"MaxRequestMaxBytes": {MaxRequestMaxBytes: 1000},
		"MaxWaiting":         {MaxWaiting: 1},
		"MaxAckPending":      {MaxAckPending: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			before := foreignDurable(w, limits)
			w.Group()
			w.Start()
			w.Start()
			awaitHandled(w, 0, 200)
			w.PublishMsgs(&nats.Msg{Subject: "jobs.large", Data: bytes.Repeat([]byte("x"), 900_000)})
			w.AwaitDrained("g")
			assert.Equal(t, 201, w.Service.Count())
			assert.Equal(t, before, w.Durable("g").Config)
		})
	}
}

func TestForeignDurableOutlivesAPauseLongerThanItsInactiveThreshold(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 5)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("circuit_breaker: {pause_duration: 6s, delay: 10ms}", "create: false")
	r := w.Start()
	foreignDurable(w, jetstream.ConsumerConfig{InactiveThreshold: 2 * time.Second, AckWait: time.Second})
	created := w.Durable("g").Created
	r.AwaitState("g", "circuit_open", "")

	w.Service.Status(http.StatusOK)
	w.AwaitDrained("g")
	assert.Equal(t, created, w.Durable("g").Created)
	assertHandledOnce(t, w, 5)
}

func TestServerSidePauseIsShownAndOutwaited(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	foreignDurable(w, jetstream.ConsumerConfig{PauseUntil: new(time.Now().Add(time.Hour))})
	w.Publish("jobs.a", 0, 5)
	w.Group()
	r := w.Start()
	if serverAtLeast(w, "2.11") { // an older one ignores the setting
		r.AwaitState("g", "paused", "paused on the server")
		assert.Zero(t, w.Service.Count())
		_, err := w.JS.ResumeConsumer(t.Context(), weirtest.Stream, "g")
		require.NoError(t, err)
	}
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 5)
}

func TestUnfitDurableStopsOnlyItsGroupUntilAdopted(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	foreignDurable(w, jetstream.ConsumerConfig{MaxDeliver: 5, BackOff: []time.Duration{time.Second}})
	_, err := w.JS.CreatePushConsumer(t.Context(), weirtest.Stream, jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "elsewhere"})
	require.NoError(t, err)
	w.Publish("jobs.a", 0, 5)
	others := weirtest.GroupYAML("push", "adopt: true") + weirtest.GroupYAML("fine", "handler: drop")
	w.Configure("groups:\n" + others + weirtest.GroupYAML("g"))
	r := w.Start()
	r.AwaitState("g", "error", "set `adopt: true`")
	r.AwaitState("push", "error", "push consumer")
	w.AwaitDrained("fine")
	assert.Zero(t, w.Service.Count())

	w.Configure("groups:\n" + others + weirtest.GroupYAML("g", "adopt: true"))
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 5)
}

// assertFullService takes messages through a retry at the broker, a dead letter and its replay. The group "g" must
// have fullService's settings.
func assertFullService(t *testing.T, w *weirtest.World) {
	answers := map[string][]int{"jobs.retried": {500, 200}, "jobs.dead": {400, 200}}
	w.Service.Answer(func(c weirtest.Call) int {
		if answers[c.Subject] == nil {
			return http.StatusOK
		}
		return answers[c.Subject][min(1, w.Service.Count(weirtest.On(c.Subject))-1)]
	})
	r := w.Start()
	w.Publish("jobs.retried", 0, 1)
	w.Publish("jobs.dead", 1, 1)
	w.Publish("jobs.a", 2, 18)
	w.Await("a dead letter is stored", func() bool { return r.Outcomes("g", "dead_letter") == 1 })
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	awaitCalls(w, 20, weirtest.OK)
	assertHandledOnce(t, w, 20)
	assert.Equal(t, 2, w.Service.Calls(weirtest.On("jobs.retried"))[1].Attempt)
	r.AwaitState("g", "idle", "no messages")
}

var fullService = []string{"retry: {delays: [1600ms], jitter: 0}", "circuit_breaker: {}", "rate_limit: {token_bucket: {permits_per_second: 1000}}"}

func TestWorkqueueAndInterestStreams(t *testing.T) {
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.WorkQueuePolicy, jetstream.InterestPolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			require.NoError(t, w.JS.DeleteStream(t.Context(), weirtest.Stream))
			_, err := w.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: weirtest.Stream, Subjects: []string{"jobs.>"}, Retention: retention})
			require.NoError(t, err)
			w.Group(fullService...)
			assertFullService(t, w)
			w.Await("the stream is empty", func() bool { return jobs(w).CachedInfo().State.Msgs == 0 })
		})
	}
}

func TestMirrorsAndSources(t *testing.T) {
	t.Parallel()
	origin := &jetstream.StreamSource{Name: "ORIGIN"}
	for name, copied := range map[string]jetstream.StreamConfig{"mirror": {Mirror: origin}, "source": {Sources: []*jetstream.StreamSource{origin}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			require.NoError(t, w.JS.DeleteStream(t.Context(), weirtest.Stream))
			copied.Name = weirtest.Stream
			for _, c := range []jetstream.StreamConfig{{Name: "ORIGIN", Subjects: []string{"jobs.>"}}, copied} {
				_, err := w.JS.CreateStream(t.Context(), c)
				require.NoError(t, err)
			}
			w.Group(append(fullService, "subjects: [jobs.*]")...)
			assertFullService(t, w)
		})
	}
}

func TestDomainBehindALeafNode(t *testing.T) {
	t.Parallel()
	leafs := natstest.FreeAddr(t)
	w := weirtest.NewOn(t, natstest.StartWith(t, `jetstream {domain: hub}, leafnodes {listen: "`+leafs+`"}`))
	edge := natstest.StartWith(t, `jetstream {domain: edge}, leafnodes {remotes: [{url: "nats://`+leafs+`"}]}`)
	nc, _ := edge.Connect(t)
	w.Await("the leaf is connected", func() bool {
		_, err := nc.Request("$JS.hub.API.INFO", nil, time.Second)
		return err == nil
	})
	w.URL, w.Connection = edge.URL(), ", domain: hub"
	w.Group(fullService...)
	assertFullService(t, w)
}

func TestSecondAckSubjectFormat(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	if serverAtLeast(w, "2.14") { // an older one has only the first
		w = weirtest.NewOn(t, natstest.StartWith(t, "feature_flags {js_ack_fc_v2: true}"))
		acks, err := w.NATS.SubscribeSync("$JS.ACK.*.*.JOBS.g.>")
		require.NoError(t, err)
		defer func() {
			_, err := acks.NextMsg(weirtest.Patience)
			assert.NoError(t, err, "no ack had the second format")
		}()
	}
	w.Group(fullService...)
	assertFullService(t, w)
}

func TestAccountThatDemandsMaxBytesAndCapsPendingAcks(t *testing.T) {
	t.Parallel()
	w := weirtest.NewOn(t, natstest.StartWith(t, `no_auth_user: a
		accounts {A {users: [{user: a, password: a}], jetstream {max_bytes_required: true, max_file: 128MB, max_ack_pending: 8}}}`))
	w.Group(fullService...)
	assertFullService(t, w)
	assert.Equal(t, 8, w.Durable("g").Config.MaxAckPending)
}

func TestAccountOutOfStorageLosesNothing(t *testing.T) {
	t.Parallel()
	w := weirtest.NewOn(t, natstest.StartWith(t, `no_auth_user: a
		accounts {A {users: [{user: a, password: a}], jetstream {max_file: 128MB}}}`))
	_, err := w.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "HOG", MaxBytes: 128<<20 - weirtest.StreamBytes})
	require.NoError(t, err)
	w.Publish("jobs.dead", 100, 1)
	w.Publish("jobs.a", 0, 10)
	w.Service.Answer(failing(http.StatusBadRequest, "jobs.dead"))
	w.Group("circuit_breaker: {}")
	r := w.Start()

	awaitCalls(w, 10, weirtest.OK)
	r.AwaitState("g", "error", "a dead letter can't be stored")
	require.NoError(t, w.JS.DeleteStream(t.Context(), "HOG"))
	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 1)
}
