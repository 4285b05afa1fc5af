package fleet

import (
	"context"
	"errors"
	"flag"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/natstest"
)

const (
	patience  = 45 * time.Second
	rigBucket = "state"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for leases, so more of them run at once than there are cores. Flags still override these.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true"), flag.Set("test.parallel", "16")); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func waitFor(t testing.TB, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !cond(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting until %s", what)
	}
}

// bell is a Waiter that counts its wakes.
type bell struct{ atomic.Int64 }

func (b *bell) Wake()      { b.Add(1) }
func (b *bell) rung() bool { return b.Load() > 0 }

// rig is a NATS server or cluster for replicas to join.
type rig struct {
	t       testing.TB
	servers []*natstest.Server
	js      jetstream.JetStream
	joined  int
	bucket  jetstream.KeyValueConfig
}

func newRig(t testing.TB) *rig { return rigOn(t, natstest.Start(t)) }

func rigOn(t testing.TB, servers ...*natstest.Server) *rig {
	_, js := servers[0].Connect(t)
	return &rig{t: t, servers: servers, js: js, bucket: jetstream.KeyValueConfig{Bucket: rigBucket, Replicas: len(servers)}}
}

func (r *rig) stream() jetstream.Stream {
	s, err := r.js.Stream(r.t.Context(), "KV_"+rigBucket)
	require.NoError(r.t, err)
	return s
}

// node is a running replica, connected through a link of its own.
type node struct {
	*Fleet
	link *natstest.Proxy
	conn *nats.Conn
	stop func() // gracefully

	mu          sync.Mutex
	transitions []resilience.State
}

// join starts a replica, after setup, and waits until it has read the shared state.
func (r *rig) join(name string, setup ...func(*Fleet)) *node {
	r.t.Helper()
	n := r.start(name, nil, setup...)
	waitFor(r.t, name+" is synced", n.synced)
	return n
}

func (r *rig) start(name string, options []nats.Option, setup ...func(*Fleet)) *node {
	r.t.Helper()
	n := &node{link: natstest.NewProxy(r.t, r.servers[r.joined%len(r.servers)].Addr())}
	r.joined++
	var err error
	n.conn, err = nats.Connect(n.link.URL(), append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond),
		nats.RetryOnFailedConnect(true), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	require.NoError(r.t, err)
	js, err := jetstream.New(n.conn)
	require.NoError(r.t, err)

	n.Fleet = New(Options{
		Replica: name, Conn: n.conn,
		Bucket: func(ctx context.Context) (jetstream.KeyValue, error) {
			kv, err := js.KeyValue(ctx, rigBucket)
			if errors.Is(err, jetstream.ErrBucketNotFound) {
				return js.CreateKeyValue(ctx, r.bucket)
			}
			return kv, err
		},
		OnTransition: func(_, _ string, to resilience.State) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.transitions = append(n.transitions, to)
		},
	})
	for _, do := range setup {
		do(n.Fleet)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(r.t, <-done)
		n.conn.Close()
	})
	r.t.Cleanup(n.stop)
	return n
}

func (n *node) synced() bool {
	select {
	case <-n.Synced():
		return true
	default:
		return false
	}
}

// kill makes the replica vanish without a word.
func (n *node) kill() { n.conn.Close() }

func (n *node) cut(t testing.TB) {
	n.link.Cut()
	waitFor(t, "the cut is noticed", func() bool { return n.Trouble() != nil })
}

func (n *node) heal(t testing.TB) {
	n.link.Heal()
	waitFor(t, "the trouble is over", func() bool { return n.Trouble() == nil })
}
