package natstest_test

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/runtime/internal/natstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRestartKeepsPortAndStore(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, "jetstream {domain: hub}")
	_, js := s.Connect(t)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "KEPT"})
	require.NoError(t, err)

	s.Stop()
	_, err = nats.Connect(s.URL())
	require.ErrorIs(t, err, nats.ErrNoServers)

	s.Restart()
	_, js = s.Connect(t)
	account, err := js.AccountInfo(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, account.Streams)
	assert.Equal(t, "hub", account.Domain)
}

func TestClusterIsReadyForReplicatedStreams(t *testing.T) {
	t.Parallel()
	_, js := natstest.StartCluster(t, 3)[2].Connect(t)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "R3", Replicas: 3})
	require.NoError(t, err)
	assert.Len(t, stream.CachedInfo().Cluster.Replicas, 2)
}

func TestProxy(t *testing.T) {
	t.Parallel()
	const patience = time.Minute
	proxy := natstest.NewProxy(t, natstest.Start(t).Addr())
	nc, err := nats.Connect(proxy.URL(), nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	require.NoError(t, err)
	defer nc.Close()

	proxy.Delay(50 * time.Millisecond)
	rtt, err := nc.RTT()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, rtt, 100*time.Millisecond)
	proxy.Heal()

	proxy.Freeze()
	require.ErrorIs(t, nc.FlushTimeout(100*time.Millisecond), nats.ErrTimeout)
	proxy.Heal()
	require.NoError(t, nc.FlushTimeout(patience))
	assert.Zero(t, nc.Stats().Reconnects)

	proxy.Cut()
	require.Eventually(t, nc.IsReconnecting, patience, time.Millisecond)
	assert.Never(t, nc.IsConnected, 100*time.Millisecond, time.Millisecond)
	proxy.Heal()
	require.Eventually(t, nc.IsConnected, patience, time.Millisecond)
}

func TestServerOutwaitsAPortThatIsBrieflyTaken(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, func(*server.Options) {}) // in this process, whichever version is under test
	s.Stop()
	holder, err := net.Listen("tcp", s.Addr())
	require.NoError(t, err)
	time.AfterFunc(500*time.Millisecond, func() { _ = holder.Close() })

	s.Restart()
	nc, _ := s.Connect(t)
	require.NoError(t, nc.Flush())
}
