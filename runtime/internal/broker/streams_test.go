package broker_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func TestAnInterestStreamIsCreatedWithItsDurables(t *testing.T) {
	t.Parallel()
	plan := newPlan(natstest.URLs([]*natstest.Server{natstest.Start(t)})...)
	plan.Streams = []config.Stream{{Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: "interest"}}
	foreign := newGroup("foreign")
	foreign.Create = false
	plan.Groups = []*config.Group{newGroup("all"), foreign, newGroup("paid", "orders.paid")}
	b, err := broker.Open(plan, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer b.Close()

	require.NoError(t, b.EnsureStreams(t.Context(), plan))
	_, err = b.JS.Publish(t.Context(), "orders.paid", nil)
	require.NoError(t, err)
	stream, err := b.JS.Stream(t.Context(), "ORDERS")
	require.NoError(t, err)
	state := stream.CachedInfo().State
	assert.EqualValues(t, 1, state.Msgs)
	assert.Equal(t, 2, state.Consumers)
}
