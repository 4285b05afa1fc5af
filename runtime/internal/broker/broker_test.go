package broker_test

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func openError(t *testing.T, plan *config.Plan) error {
	t.Helper()
	_, err := broker.Open(plan, slog.New(slog.DiscardHandler))
	require.Error(t, err)
	return err
}

func TestOpensWhileTheServerIsDownAndComesBack(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	server.Stop()
	b, logs := open(t, newPlan(server.URL()))
	awaitDisconnected(t, b, "refused")
	_, err := b.Bind(t.Context(), newGroup("billing"), nil, broker.Narrow)
	require.ErrorContains(t, err, "not connected to NATS")

	for range 2 {
		server.Restart()
		awaitConnected(t, b)
		server.Stop()
		awaitDisconnected(t, b, "refused")
	}
	assert.Equal(t, 2, logs.count(`msg="connected to NATS"`), "once for both connections:\n%s", logs)
	assert.Equal(t, 3, logs.count("refused"), "once for each outage:\n%s", logs)
}

func TestAnOutageIsLoggedOnceAndWithoutSecrets(t *testing.T) {
	t.Parallel()
	server := natstest.StartWith(t, "authorization {token: right}")
	b, logs := open(t, newPlan("nats://s3cret@"+server.Addr(), "user:s3cret@"+server.Addr()))
	require.Eventually(t, func() bool { return b.Data.Stats().Reconnects > 4 }, patience, tick)

	_, why := b.Connected()
	assert.Equal(t, 1, logs.count("Authorization Violation"), "%s", logs)
	assert.NotContains(t, logs.String()+why, "s3cret")
	assert.Equal(t, server.URL()+","+server.Addr(), b.URL())
	assert.NotContains(t, openError(t, newPlan("nats://user:s3cret/x@127.0.0.1:1")).Error(), "s3cret")
}

func TestASilentLinkIsGivenUp(t *testing.T) {
	t.Parallel()
	proxy := natstest.NewProxy(t, natstest.Start(t).Addr())
	b, _ := open(t, newPlan(proxy.URL()))
	awaitConnected(t, b)
	proxy.Freeze()
	awaitDisconnected(t, b, "not connected")
	proxy.Heal()
	awaitConnected(t, b)
}

func TestAConnectionClosedForGoodIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.Start(t))
	require.NoError(t, f.Control.Publish(strings.Repeat("long", 2000), nil))
	require.ErrorContains(t, <-f.Lost(), "control line")
	awaitDisconnected(t, f.Broker, "closed for good")
}

func TestCloseDeliversWhatIsBuffered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.Start(t))
	sub, err := f.nc.SubscribeSync("last")
	require.NoError(t, err)
	require.NoError(t, f.nc.Flush())
	require.NoError(t, f.Data.Publish("last", nil))
	f.Close()
	_, err = sub.NextMsg(patience)
	require.NoError(t, err)
	assert.Empty(t, f.Lost())
	assert.NotContains(t, f.logs.String(), "WARN")
}

func TestDomainAndInboxPrefix(t *testing.T) {
	t.Parallel()
	server := natstest.StartWith(t, `jetstream {domain: edge}
		authorization {users: [{user: weir, password: pw, permissions: {subscribe: "mine.>", publish: {deny: "$JS.API.CONSUMER.INFO.*.secret"}}}]}`)
	plan := newPlan(server.URL())
	plan.NATS.User, plan.NATS.Password, plan.NATS.Domain, plan.NATS.InboxPrefix = "weir", "pw", "edge", "mine"
	plan.Streams = []config.Stream{{Name: "ORDERS", Subjects: []string{"orders.>"}}}
	b, _ := open(t, plan)
	awaitConnected(t, b)
	assert.Equal(t, "$JS.edge.API.", b.JS.Options().APIPrefix)
	assert.True(t, strings.HasPrefix(b.Data.NewInbox(), "mine."))

	require.NoError(t, b.EnsureStreams(t.Context(), plan))
	_, err := b.Bind(t.Context(), newGroup("billing"), nil, broker.Narrow)
	require.NoError(t, err)
	kv, err := b.StateBucket(t.Context(), plan)
	require.NoError(t, err)
	_, err = kv.Put(t.Context(), "key", nil)
	require.NoError(t, err)
	_, err = b.Bind(t.Context(), newGroup("secret"), nil, broker.Narrow)
	require.ErrorContains(t, err, "may not publish")
	assert.Error(t, b.Denial("$JS.edge.API.CONSUMER.INFO.ORDERS.secret"))

	wrong := *plan
	wrong.NATS.Domain = "hub"
	b, _ = open(t, &wrong)
	awaitConnected(t, b)
	require.ErrorContains(t, b.EnsureStreams(t.Context(), &wrong), "nats.domain")
}

func TestADomainBehindALeafNode(t *testing.T) {
	t.Parallel()
	leafs := natstest.FreeAddr(t)
	hub := newFixture(t, natstest.StartWith(t, `jetstream {domain: hub}, leafnodes {listen: "`+leafs+`"}`))
	hub.orders()
	plan := newPlan(natstest.StartWith(t, `jetstream {domain: edge}, leafnodes {remotes: [{url: "nats://`+leafs+`"}]}`).URL())
	plan.NATS.Domain = "hub"
	b, _ := open(t, plan)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := b.Bind(t.Context(), newGroup("billing"), nil, broker.Narrow)
		assert.NoError(c, err)
	}, patience, tick)
	assert.Equal(t, "shop", hub.durableConfig("billing").Metadata["weir.fleet"])

	must(must(b.StateBucket(t.Context(), plan)).PutString(t.Context(), "key", "value"))
	assert.Equal(t, "value", string(must(must(hub.js.KeyValue(t.Context(), "state")).Get(t.Context(), "key")).Value()))
}

func TestADeniedSubjectIsNamed(t *testing.T) {
	t.Parallel()
	server := natstest.StartWith(t, `authorization {users: [
		{user: weir, password: pw, permissions: {publish: {deny: ["$JS.API.CONSUMER.CREATE.*.secret.>", "$JS.ACK.>"]}}}
		{user: deaf, password: pw, permissions: {subscribe: {deny: ">"}}}]}`)
	login := func(user string) (*broker.Broker, *logs) {
		b, logs := open(t, newPlan("nats://"+user+":pw@"+server.Addr()))
		awaitConnected(t, b)
		return b, logs
	}
	b, logs := login("weir")
	require.NoError(t, b.EnsureStreams(t.Context(), &config.Plan{Streams: []config.Stream{{Name: "ORDERS", Subjects: []string{"orders.>"}}}}))

	var denied *broker.DeniedError
	_, err := b.Bind(t.Context(), newGroup("secret", "orders.paid"), nil, broker.Narrow)
	require.ErrorAs(t, err, &denied)
	assert.Equal(t, "$JS.API.CONSUMER.CREATE.ORDERS.secret.orders.paid", denied.Subject)
	_, err = b.Bind(t.Context(), newGroup("secret2", "orders.paid"), nil, broker.Narrow)
	require.NoError(t, err)

	for _, ack := range []string{"billing.1.1.1.9.0", "billing.1.2.2.9.0", "last.1.1.1.9.0"} {
		require.NoError(t, b.Data.Publish("$JS.ACK.ORDERS."+ack, nil))
	}
	require.Eventually(t, func() bool { return b.Denial("$JS.ACK.ORDERS.last.>") != nil }, patience, tick)
	assert.Equal(t, 1, logs.count("$JS.ACK.ORDERS.billing"))
	assert.NoError(t, b.Denial("$JS.ACK.ORDERS.other.>"))

	b, _ = login("deaf")
	for range 2 {
		_, err = b.Bind(t.Context(), newGroup("billing"), nil, broker.Narrow)
		require.ErrorContains(t, err, `may not subscribe to "_INBOX.`)
	}
}

func embeddedPlan(dir, listen string) *config.Plan {
	plan := newPlan()
	plan.NATS.Embedded = &config.Embedded{Dir: dir, Listen: listen}
	return plan
}

func TestEmbeddedServerKeepsItsData(t *testing.T) {
	t.Parallel()
	plan := embeddedPlan(filepath.Join(t.TempDir(), "new", "folder"), "127.0.0.1:0")
	plan.NATS.Domain = "edge"
	for run := range uint64(2) {
		b, _ := open(t, plan)
		awaitConnected(t, b)
		kv, err := b.StateBucket(t.Context(), plan)
		require.NoError(t, err)
		revision, err := kv.Put(t.Context(), "key", nil)
		require.NoError(t, err)
		assert.Equal(t, run+1, revision)

		outsider, err := nats.Connect(b.URL(), nats.Timeout(patience))
		require.NoError(t, err)
		outsider.Close()
		b.Close()
	}
}

func TestEmbeddedServerSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	dir, damaged := t.TempDir(), t.TempDir()
	file := filepath.Join(damaged, "jetstream")
	require.NoError(t, os.WriteFile(file, nil, 0o600))

	assert.ErrorContains(t, openError(t, embeddedPlan(dir, taken.Addr().String())), "address already in use")
	assert.ErrorContains(t, openError(t, embeddedPlan(dir, ":0")), "open to other hosts")
	assert.ErrorContains(t, openError(t, embeddedPlan(file, "127.0.0.1:0")), "nats.embedded.dir")
	assert.ErrorContains(t, openError(t, embeddedPlan(damaged, "127.0.0.1:0")), "not a directory")

	open(t, embeddedPlan(dir, "127.0.0.1:0")) // the failures left no lock behind
	assert.ErrorContains(t, openError(t, embeddedPlan(dir, "127.0.0.1:0")), "in use by another process")
}
