package broker_test

import (
	"bytes"
	"flag"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

const (
	patience = time.Minute
	tick     = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // these tests mostly wait, for elections, pings and reconnects
	goleak.VerifyTestMain(m, natstest.Lingering...)
}

func newPlan(urls ...string) *config.Plan {
	return &config.Plan{
		Name: "shop",
		NATS: config.NATS{URLs: urls},
		Storage: config.Storage{
			Create:      true,
			State:       config.StateStorage{Bucket: "state"},
			DeadLetters: config.DeadLetterStorage{Stream: "DEAD"},
		},
	}
}

func newGroup(name string, subjects ...string) *config.Group {
	return &config.Group{Name: name, Stream: "ORDERS", Subjects: subjects, Create: true, AckWait: 30 * time.Second, MaxAckPending: 100_000}
}

// logs collects what a Broker logs.
type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logs) count(text string) int { return strings.Count(l.String(), text) }

func open(t *testing.T, plan *config.Plan) (*broker.Broker, *logs) {
	t.Helper()
	l := new(logs)
	b, err := broker.Open(plan, slog.New(slog.NewTextHandler(l, nil)))
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b, l
}

func awaitConnected(t *testing.T, b *broker.Broker) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ok, why := b.Connected()
		assert.True(c, ok, why)
	}, patience, tick)
}

func awaitDisconnected(t *testing.T, b *broker.Broker, because string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ok, why := b.Connected()
		assert.False(c, ok)
		assert.Contains(c, strings.ToLower(why), because)
	}, patience, tick)
}

func requireConflict(t *testing.T, err error, field, remedy string) {
	t.Helper()
	var conflict *broker.Conflict
	require.ErrorAs(t, err, &conflict)
	assert.Equal(t, field, conflict.Field, "%v", err)
	assert.Contains(t, conflict.Remedy, remedy)
}

// fixture is a connected Broker, and a client that plays everyone else.
type fixture struct {
	*broker.Broker
	t    *testing.T
	plan *config.Plan
	logs *logs
	nc   *nats.Conn
	js   jetstream.JetStream
}

func newFixture(t *testing.T, server *natstest.Server) *fixture {
	t.Helper()
	f := &fixture{t: t, plan: newPlan(server.URL())}
	f.nc, f.js = server.Connect(t)
	f.Broker, f.logs = open(t, f.plan)
	awaitConnected(t, f.Broker)
	return f
}

// withOrders is a fixture on a new server that has the stream ORDERS.
func withOrders(t *testing.T, changes ...func(*jetstream.StreamConfig)) *fixture {
	t.Helper()
	f := newFixture(t, natstest.Start(t))
	f.orders(changes...)
	return f
}

func (f *fixture) orders(changes ...func(*jetstream.StreamConfig)) jetstream.Stream {
	f.t.Helper()
	c := jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}}
	for _, change := range changes {
		change(&c)
	}
	return f.stream(c)
}

func (f *fixture) stream(c jetstream.StreamConfig) jetstream.Stream {
	f.t.Helper()
	stream, err := f.js.CreateOrUpdateStream(f.t.Context(), c)
	require.NoError(f.t, err)
	return stream
}

func (f *fixture) streamConfig(name string) jetstream.StreamConfig {
	f.t.Helper()
	stream, err := f.js.Stream(f.t.Context(), name)
	require.NoError(f.t, err)
	return stream.CachedInfo().Config
}

func (f *fixture) publish(subjects ...string) {
	f.t.Helper()
	for _, subject := range subjects {
		_, err := f.js.Publish(f.t.Context(), subject, []byte(subject))
		require.NoError(f.t, err)
	}
}

// putDurable creates or updates a durable of ORDERS behind the Broker's back.
func (f *fixture) putDurable(c jetstream.ConsumerConfig) {
	f.t.Helper()
	_, err := f.js.CreateOrUpdateConsumer(f.t.Context(), "ORDERS", c)
	require.NoError(f.t, err)
}

func (f *fixture) consumer(name string) jetstream.Consumer {
	f.t.Helper()
	consumer, err := f.js.Consumer(f.t.Context(), "ORDERS", name)
	require.NoError(f.t, err)
	return consumer
}

func (f *fixture) durableConfig(name string) jetstream.ConsumerConfig {
	f.t.Helper()
	return f.consumer(name).CachedInfo().Config
}

// awaitPending waits for a durable to count new messages, which it does after they are confirmed.
func (f *fixture) awaitPending(name string, n uint64) {
	f.t.Helper()
	consumer := f.consumer(name)
	require.Eventually(f.t, func() bool { return must(consumer.Info(f.t.Context())).NumPending == n }, patience, tick)
}

func (f *fixture) next(name string) jetstream.Msg {
	f.t.Helper()
	m, err := f.consumer(name).Next(jetstream.FetchMaxWait(patience))
	require.NoError(f.t, err)
	return m
}

func (f *fixture) mustBind(g *config.Group) *broker.Durable {
	f.t.Helper()
	d, err := f.Bind(f.t.Context(), g, nil, broker.Narrow)
	require.NoError(f.t, err)
	return d
}

func (f *fixture) mustRefresh(g *config.Group, d *broker.Durable) *broker.Durable {
	f.t.Helper()
	d, err := f.Bind(f.t.Context(), g, d, broker.Look)
	require.NoError(f.t, err)
	return d
}

// requests counts what the Broker sends on its control connection during do.
func (f *fixture) requests(do func()) int {
	before := f.Control.Stats().OutMsgs
	do()
	return int(f.Control.Stats().OutMsgs - before)
}
