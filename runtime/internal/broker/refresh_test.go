package broker_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/natstest"
)

func TestRefreshNoticesChangesAndMakesNone(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	g := newGroup("billing", "orders.a")
	d := f.mustBind(g)
	c := f.durableConfig("billing")
	c.AckWait, c.MaxAckPending = time.Second, 5
	f.putDurable(c)
	f.publish("orders.a")
	f.awaitPending("billing", 1)
	assert.Equal(t, 1, f.requests(func() { d = f.mustRefresh(g, d) }))
	assert.Equal(t, []any{time.Second, 5, uint64(1)}, []any{d.AckWait, d.MaxAckPending, d.Pending})

	for _, filter := range []string{"orders.>", "orders.b"} {
		c.FilterSubject = filter
		f.putDurable(c)
		_, err := f.Bind(t.Context(), g, d, broker.Look)
		requireConflict(t, err, "subjects", "allow_narrowing")
	}
	c.FilterSubject, c.MaxDeliver = "orders.a", 3
	f.putDurable(c)
	_, err := f.Bind(t.Context(), g, d, broker.Look)
	requireConflict(t, err, "max_deliver", "reload")
	assert.Equal(t, c, f.durableConfig("billing"))

	f.mustBind(g)
	assert.Equal(t, -1, f.durableConfig("billing").MaxDeliver)
}

func TestADeletedDurableSkipsNothing(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*natstest.Server, int){
		"single":     func(t *testing.T) (*natstest.Server, int) { return natstest.Start(t), 1 },
		"replicated": func(t *testing.T) (*natstest.Server, int) { return natstest.StartCluster(t, 3)[0], 3 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, replicas := start(t)
			f := newFixture(t, server)
			replicate := func(c *jetstream.StreamConfig) { c.Replicas = replicas }
			f.orders(replicate)
			f.publish("orders.old")
			g := newGroup("billing", "orders.*")
			g.StartAt.New = true
			d := f.mustBind(g)
			g.Subjects = nil
			recreate := func(meanwhile ...string) {
				d = f.mustRefresh(g, d)
				require.NoError(t, f.js.DeleteConsumer(t.Context(), "ORDERS", "billing"))
				f.publish(meanwhile...)
				d = f.mustRefresh(g, d)
			}

			recreate("orders.1", "orders.2")
			assert.Equal(t, []string{"orders.*"}, d.Filter)
			assert.Equal(t, "orders.1", f.next("billing").Subject())
			recreate() // with a message pending and none acked
			first := f.next("billing")
			assert.Equal(t, "orders.1", first.Subject())
			require.NoError(t, first.DoubleAck(t.Context()))
			f.next("billing")
			recreate("orders.3")
			assert.Equal(t, "orders.2", f.next("billing").Subject())

			require.NoError(t, f.js.DeleteStream(t.Context(), "ORDERS"))
			_, err := f.Bind(t.Context(), g, d, broker.Look)
			require.ErrorIs(t, err, broker.ErrNoStream)
			f.orders(replicate)
			f.publish("orders.again")
			assert.NotEqual(t, d.StreamCreated, f.mustRefresh(g, d).StreamCreated)
			assert.Equal(t, "orders.again", f.next("billing").Subject())
		})
	}
}

func TestOldestPending(t *testing.T) {
	t.Parallel()
	for _, direct := range []bool{false, true} {
		f := withOrders(t, func(c *jetstream.StreamConfig) { c.AllowDirect = direct })
		g := newGroup("billing", "orders.a", "orders.b")
		d := f.mustBind(g)
		oldest := func() time.Time { return must(f.OldestPending(t.Context(), f.mustRefresh(g, d))).UTC() }
		assert.Zero(t, oldest())

		f.publish("orders.other", "orders.b", "orders.other", "orders.a")
		f.awaitPending("billing", 2)
		for range 2 {
			waiting := oldest()
			m := f.next("billing")
			assert.Equal(t, must(m.Metadata()).Timestamp.UTC(), waiting)
			assert.Equal(t, waiting, oldest(), "delivered is not settled")
			require.NoError(t, m.DoubleAck(t.Context()))
		}
		assert.Zero(t, oldest())
	}
}
