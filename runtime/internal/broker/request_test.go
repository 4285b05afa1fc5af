package broker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func TestReplicasRacingToCreateAgree(t *testing.T) {
	t.Parallel()
	servers := natstest.StartCluster(t, 3)
	var race errgroup.Group
	created := make([]time.Time, 6)
	start := make(chan struct{})
	for i := range created {
		f := newFixture(t, servers[i%3])
		g := newGroup("billing")
		g.AckWait += time.Duration(i) * time.Second
		f.plan.Streams = []config.Stream{{Name: "ORDERS", Subjects: []string{"orders.>"}, Replicas: 3}}
		f.plan.Groups = []*config.Group{g}
		race.Go(func() error {
			<-start
			// A stream that is still electing its first leader gives errors that pass, but never a conflict.
			for deadline := time.Now().Add(patience); ; time.Sleep(10 * tick) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				streamErr := f.EnsureStreams(ctx, f.plan)
				bucket, bucketErr := f.StateBucket(ctx, f.plan)
				d, bindErr := f.Bind(ctx, g, nil, broker.Look)
				cancel()
				err := errors.Join(streamErr, bucketErr, bindErr)
				if _, conflict := errors.AsType[*broker.Conflict](err); conflict || time.Now().After(deadline) {
					return err
				}
				if bucket != nil && d != nil {
					created[i] = d.StreamCreated
					return nil
				}
			}
		})
	}
	close(start)
	require.NoError(t, race.Wait())
	assert.Len(t, slices.CompactFunc(created, time.Time.Equal), 1)
	assert.Equal(t, 3, newFixture(t, servers[0]).streamConfig("KV_state").Replicas)
}

func TestManyGroupsDoNotFloodTheAPI(t *testing.T) {
	t.Parallel()
	const groups, perSecond = 300, 32
	server := natstest.Start(t)
	orders := newFixture(t, server).orders(func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage })
	proxy := natstest.NewProxy(t, server.Addr())
	b, _ := open(t, newPlan(proxy.URL()))
	awaitConnected(t, b)

	proxy.Freeze()
	start := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.Error(t, bindAll(ctx, b, groups))
	assert.LessOrEqual(t, b.Control.Stats().OutMsgs, perSecond*uint64(1+time.Since(start)/time.Second), "unanswered requests")

	proxy.Heal()
	require.NoError(t, bindAll(t.Context(), b, groups))
	assert.Equal(t, groups, must(orders.Info(t.Context())).State.Consumers)
}

func bindAll(ctx context.Context, b *broker.Broker, groups int) error {
	var binds errgroup.Group
	for i := range groups {
		binds.Go(func() error {
			_, err := b.Bind(ctx, newGroup(fmt.Sprint("g", i), fmt.Sprint("orders.", i)), nil, broker.Narrow)
			return err
		})
	}
	return binds.Wait()
}

func BenchmarkBind1000(b *testing.B) {
	for _, existing := range []bool{false, true} {
		b.Run(fmt.Sprint("existing=", existing), func(b *testing.B) {
			plan := newPlan(natstest.Start(b).URL())
			plan.Streams = []config.Stream{{Name: "ORDERS", Subjects: []string{"orders.>"}}}
			br := must(broker.Open(plan, slog.New(slog.DiscardHandler)))
			defer br.Close()
			for b.Loop() {
				b.StopTimer()
				require.NoError(b, br.EnsureStreams(b.Context(), plan))
				if existing {
					require.NoError(b, bindAll(b.Context(), br, 1000))
				}
				b.StartTimer()
				require.NoError(b, bindAll(b.Context(), br, 1000))
				b.StopTimer()
				require.NoError(b, br.JS.DeleteStream(b.Context(), "ORDERS"))
				b.StartTimer()
			}
		})
	}
}
