package broker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/natstest"
)

func TestStreamCreatedSurvivesRestartsAndUpdates(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	f := newFixture(t, server)
	f.orders()
	f.publish("orders.a")
	g := newGroup("billing")
	created := f.mustBind(g).StreamCreated
	for i := range 3 {
		server.Restart()
		f = newFixture(t, server)
		g.AckWait += time.Second
		assert.Equal(t, created, f.mustBind(g).StreamCreated, "after %d updates", i)
		f.orders(func(c *jetstream.StreamConfig) { c.Description = fmt.Sprint(i) })
	}
}

func TestStreamCreatedSurvivesLeaderChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.StartCluster(t, 3)[0])
	f.orders(func(c *jetstream.StreamConfig) { c.Replicas = 3 })
	first := f.mustBind(newGroup("billing"))

	leaders := map[string]bool{}
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stream, err := f.js.Stream(ctx, "ORDERS")
		if err != nil || stream.CachedInfo().Cluster.Leader == "" {
			return false
		}
		d, err := f.Bind(ctx, newGroup("billing"), nil, broker.Look)
		if err != nil {
			return false
		}
		assert.Equal(t, first.StreamCreated, d.StreamCreated)
		leaders[stream.CachedInfo().Cluster.Leader] = true
		_, _ = f.nc.RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN.ORDERS", nil)
		return len(leaders) > 1
	}, patience, 50*time.Millisecond)
}

func TestAStoredDurableIsStillWeirs(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	var stored jetstream.ConsumerConfig
	require.NoError(t, json.Unmarshal(must(os.ReadFile("../../../testdata/stored/durable-v1.json")), &stored))
	f.putDurable(stored)

	g := newGroup("billing")
	g.AckWait = time.Minute
	d := f.mustBind(g)
	assert.Equal(t, time.Minute, d.AckWait)
	assert.Equal(t, must(f.js.Stream(t.Context(), "ORDERS")).CachedInfo().Created, d.StreamCreated,
		"a config copied from another stream must not bring that stream's message IDs")
}
