package broker_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/config"
)

func waiting(ackWait time.Duration) *config.Group {
	g := newGroup("billing")
	g.AckWait = ackWait
	return g
}

// withPending is a fixture whose durable has an AckWait of an hour, and one message pending.
func withPending(t *testing.T) *fixture {
	f := withOrders(t)
	f.mustBind(waiting(time.Hour))
	f.publish("orders.a")
	f.next("billing")
	return f
}

func TestAckWaitFallsAtOnceWhenNothingIsPending(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	f.mustBind(waiting(time.Hour))
	assert.False(t, f.mustBind(waiting(time.Minute)).Unfinished)
	assert.Equal(t, time.Minute, f.durableConfig("billing").AckWait)
}

func TestRevisionsThatAnnounceDifferentAckWaitsBothFinish(t *testing.T) {
	t.Parallel()
	f := withPending(t)
	low, lower := waiting(2*time.Minute), waiting(time.Minute)
	require.True(t, f.mustBind(low).Unfinished)
	require.True(t, f.mustBind(lower).Unfinished)
	assert.Equal(t, time.Hour, f.durableConfig("billing").AckWait)
	assert.Equal(t, time.Minute, f.mustRefresh(waiting(time.Hour), nil).AckWait, "as a third revision sees it")

	unfinished := []*config.Group{lower, low}
	require.Eventually(t, func() bool {
		g := unfinished[0]
		if unfinished = unfinished[1:]; f.mustBind(g).Unfinished {
			unfinished = append(unfinished, g)
		}
		return len(unfinished) == 0
	}, patience, 50*time.Millisecond)
	c := f.durableConfig("billing")
	assert.Less(t, c.AckWait, time.Hour)
	assert.NotContains(t, c.Metadata, "weir.ack_wait")
}

func TestANoticeThatWasLeftBehindHoldsUntilTheNextUpdate(t *testing.T) {
	t.Parallel()
	f := withPending(t)
	var stored jetstream.ConsumerConfig
	require.NoError(t, json.Unmarshal(must(os.ReadFile("../../../testdata/stored/durable-notice-v1.json")), &stored))
	for _, ackWait := range []time.Duration{stored.AckWait, 20 * time.Second} {
		f.putDurable(stored)
		g := waiting(ackWait)
		assert.Equal(t, 10*time.Second, must(f.AckWait(t.Context(), g)))
		d := f.mustBind(g)
		assert.False(t, d.Unfinished)
		assert.Equal(t, ackWait, d.AckWait)
	}
}

func TestRaisingAckWaitWarnsOfLateRetries(t *testing.T) {
	t.Parallel()
	f := withPending(t)
	g := waiting(3 * time.Hour)
	f.plan.Groups = []*config.Group{g}
	assert.Contains(t, inspect(t, f.plan),
		"warning: groups.billing: ack_wait: raising it makes each retry that is waiting at the server come back 2h0m0s late, once (pending: 1)")
	f.mustBind(g)
	assert.Contains(t, f.logs.String(), "late_by=2h0m0s")
}
