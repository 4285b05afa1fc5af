package examples_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMigratingThereAndBack takes the steps of migrating.md.
func TestMigratingThereAndBack(t *testing.T) {
	t.Parallel()
	host := run(t, `{name: host, nats: {embedded: {listen: "127.0.0.1:0"}}, admin: {listen: "127.0.0.1:0"},
 streams: {ORDERS: {subjects: [orders.>]}}, groups: {other: {stream: ORDERS, handler: drop}}}`)
	ctx, js := t.Context(), host.js
	published := 0
	publish := func(n int) {
		for range n {
			published++
			host.publish("orders.placed", strconv.Itoa(published), nil)
		}
	}
	var mu sync.Mutex
	var byWeir []string
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch string(body) {
		case "5":
			w.WriteHeader(http.StatusBadRequest)
		case "6":
			w.WriteHeader(http.StatusInternalServerError)
		default:
			mu.Lock()
			defer mu.Unlock()
			byWeir = append(byWeir, string(body)+" at attempt "+r.Header.Get("Weir-Attempt"))
		}
	}))
	t.Cleanup(service.Close)
	weir := func(adopt bool) *replica {
		return run(t, fmt.Sprintf(`{name: shop, nats: {url: %q}, admin: {listen: "127.0.0.1:0"}, groups: {billing: {
 stream: ORDERS, handler: webhook, options: {url: %q}, retry: {max_attempts: 1000, delays: [200ms]},
 ack_wait: 2s, create: false, adopt: %t}}}`,
			js.Conn().ConnectedUrl(), service.URL, adopt))
	}

	// The old consumer finishes 1, gives up on 2, and still holds 3 when it stops.
	settings := jetstream.ConsumerConfig{
		Durable: "billing", FilterSubject: "orders.placed", MaxDeliver: 3, BackOff: []time.Duration{2 * time.Second, 3 * time.Second},
	}
	old, err := js.CreateConsumer(ctx, "ORDERS", settings)
	require.NoError(t, err)
	next := func(want string) jetstream.Msg {
		m, err := old.Next(jetstream.FetchMaxWait(patience))
		require.NoError(t, err)
		require.Equal(t, want, string(m.Data()))
		return m
	}
	publish(3)
	require.NoError(t, next("1").DoubleAck(ctx))
	for range settings.MaxDeliver {
		nak(t, js, next("2"))
	}
	require.NoError(t, next("3").NakWithDelay(time.Second))
	publish(3)

	r := weir(false)
	group := r.list(t, "groups")[0]
	assert.Equal(t, "error", group.State)
	assert.Regexp(t, "max_deliver.*adopt: true", group.Reason)
	r.stop()

	r = weir(true)
	eventually(t, func(t *assert.CollectT) {
		info, err := old.Info(ctx)
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1}, []int{int(info.NumPending), info.NumAckPending}, "only 6 is left")
		assert.Equal(t, -1, info.Config.MaxDeliver)
		assert.Empty(t, info.Config.BackOff)
		assert.Equal(t, "orders.placed", info.Config.FilterSubject)
		assert.Equal(t, "shop", info.Config.Metadata["weir.fleet"])
	})
	assert.Len(t, r.list(t, "dead-letters?group=billing"), 1)
	r.stop()
	assert.ElementsMatch(t, []string{"3 at attempt 1", "4 at attempt 1"}, byWeir)

	// Back: the old consumer takes what Weir left unfinished, and only then restores its MaxDeliver.
	require.NoError(t, next("6").DoubleAck(ctx))
	old, err = js.CreateOrUpdateConsumer(ctx, "ORDERS", settings)
	require.NoError(t, err)
	assert.NotContains(t, old.CachedInfo().Config.Metadata, "weir.fleet")
	require.NoError(t, js.DeleteKeyValue(ctx, "weir_shop"))
	require.NoError(t, js.DeleteStream(ctx, "weir_shop_dead_letters"))
	publish(1)
	require.NoError(t, next("7").DoubleAck(ctx))
	host.awaitBacklog("ORDERS", "billing", 0)
}

// The page warns of this: the server counts every delivery, so a restored MaxDeliver drops what was often handed back.
func TestRestoringMaxDeliverTooSoonAbandonsAMessage(t *testing.T) {
	t.Parallel()
	host := runExample(t, "api", "${CHAT_URL}", "http://127.0.0.1", "${CHAT_TOKEN}", "unused")
	settings := jetstream.ConsumerConfig{Durable: "billing"}
	durable, err := host.js.CreateConsumer(t.Context(), "ORDERS", settings)
	require.NoError(t, err)
	host.publish("orders.placed", "often deferred", nil)
	for range 5 {
		m, err := durable.Next(jetstream.FetchMaxWait(patience))
		require.NoError(t, err)
		nak(t, host.js, m)
	}

	settings.MaxDeliver = 3
	_, err = host.js.UpdateConsumer(t.Context(), "ORDERS", settings)
	require.NoError(t, err)
	host.publish("orders.placed", "fresh", nil)
	m, err := durable.Next(jetstream.FetchMaxWait(patience))
	require.NoError(t, err)
	assert.Equal(t, "fresh", string(m.Data()))
	require.NoError(t, m.DoubleAck(t.Context()))
	host.awaitBacklog("ORDERS", "billing", 0)
}

// nak is m.Nak, confirmed, so that the next pull can't overtake it.
func nak(t *testing.T, js jetstream.JetStream, m jetstream.Msg) {
	_, err := js.Conn().Request(m.Reply(), []byte("-NAK"), patience)
	require.NoError(t, err)
}
