// Package natstest runs real NATS servers on loopback for tests, and a proxy that damages the links to them.
//
// Servers run in the test's process. When WEIR_TEST_NATS_SERVER names a nats-server binary, that runs instead,
// so the same tests cover every supported version.
package natstest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// patience bounds every wait. It is long because a test machine may be heavily loaded.
const patience = time.Minute

// Server is a JetStream server that keeps its port and store across restarts. It stops when its test ends.
type Server struct {
	t          testing.TB
	addr       string
	configFile string
	opts       []func(*server.Options)

	mu   sync.Mutex
	stop func() // nil while stopped
}

// Start runs a server and returns once it accepts clients.
// With opts it always runs in this process; StartWith works on any version.
func Start(t testing.TB, opts ...func(*server.Options)) *Server {
	t.Helper()
	s := newServer(t, "", opts)
	s.Restart()
	return s
}

// StartWith is Start with more lines for the server's configuration file.
// A jetstream block among them is merged with the one that sets the store's folder.
func StartWith(t testing.TB, config string) *Server {
	t.Helper()
	s := newServer(t, config, nil)
	s.Restart()
	return s
}

func newServer(t testing.TB, config string, opts []func(*server.Options)) *Server {
	t.Helper()
	dir := t.TempDir()
	s := &Server{t: t, addr: FreeAddr(t), configFile: filepath.Join(dir, "nats.conf"), opts: opts}
	config = fmt.Sprintf("listen: %q\nstore_dir: %q\njetstream: enabled\n%s\n", s.addr, dir, config)
	require.NoError(t, os.WriteFile(s.configFile, []byte(config), 0o600))
	t.Cleanup(s.Stop)
	return s
}

// Addr is the server's host and port.
func (s *Server) Addr() string { return s.addr }

// URL is where clients connect.
func (s *Server) URL() string { return "nats://" + s.addr }

// Stop shuts the server down cleanly and waits for it. It does nothing to a stopped server.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart stops the server if it is running, and starts it on the same port and store.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if binary := os.Getenv("WEIR_TEST_NATS_SERVER"); binary != "" && len(s.opts) == 0 {
		s.stop, err = runBinary(binary, s.configFile, s.addr)
	} else {
		s.stop, err = runInProcess(s.configFile, s.opts)
	}
	require.NoError(s.t, err, "start nats-server on %s", s.addr)
}

// Connect opens a client that reconnects for ever, and closes it when the test ends.
func (s *Server) Connect(t testing.TB, opts ...nats.Option) (*nats.Conn, jetstream.JetStream) {
	t.Helper()
	defaults := []nats.Option{
		nats.Timeout(patience),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(20 * time.Millisecond),
		nats.ReconnectJitter(0, 0),
	}
	nc, err := nats.Connect(s.URL(), append(defaults, opts...)...)
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	return nc, js
}

// FreeAddr returns a loopback address that nothing listens on. Its port is below the range that the system
// hands out, so that no outgoing connection takes it while a server is stopped.
func FreeAddr(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		var l net.Listener
		if l, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))); err == nil {
			require.NoError(t, l.Close())
			return l.Addr().String()
		}
	}
	require.FailNow(t, "no free loopback port", err)
	return ""
}
