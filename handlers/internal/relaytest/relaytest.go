// Package relaytest runs a real NATS server inside the process, for the tests and examples of the handlers that send
// over NATS. An example has no testing.T, so failures here panic.
package relaytest

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Server is a JetStream server with one client.
type Server struct {
	Conn      *nats.Conn
	JetStream jetstream.JetStream

	server *server.Server
	dir    string
}

// Start returns a running server, whose clients may not publish to the denied subjects.
func Start(denied ...string) *Server {
	s := &Server{dir: Must(os.MkdirTemp("", "relaytest"))}
	user := &server.User{Username: "test", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: denied}}}
	s.server = Must(server.NewServer(&server.Options{
		JetStream: true, StoreDir: s.dir, DontListen: true, NoSigs: true, Users: []*server.User{user}, NoAuthUser: user.Username,
	}))
	s.server.Start()
	s.Conn = Must(nats.Connect("", nats.InProcessServer(s.server), nats.Timeout(time.Minute)))
	s.JetStream = Must(jetstream.New(s.Conn))
	return s
}

// Close stops the server and removes its files.
func (s *Server) Close() {
	s.Conn.Close()
	s.server.Shutdown()
	s.server.WaitForShutdown()
	_ = os.RemoveAll(s.dir)
}

// Stream creates or updates a stream.
func (s *Server) Stream(name string, subjects ...string) jetstream.Stream {
	config := jetstream.StreamConfig{Name: name, Subjects: subjects, AllowRollup: true}
	return Must(s.JetStream.CreateOrUpdateStream(context.Background(), config))
}

// ConnectLater returns another client, which cannot reach the server until connect is called. The caller closes it.
func (s *Server) ConnectLater() (conn *nats.Conn, connect func()) {
	link, connected := &gate{server: s.server}, make(chan struct{})
	conn = Must(nats.Connect("", nats.InProcessServer(link), nats.Timeout(time.Minute), nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ConnectHandler(func(*nats.Conn) { close(connected) })))
	return conn, func() {
		link.open.Store(true)
		<-connected
	}
}

type gate struct {
	server *server.Server
	open   atomic.Bool
}

func (g *gate) InProcessConn() (net.Conn, error) {
	if !g.open.Load() {
		return nil, errors.New("the server is away")
	}
	return g.server.InProcessConn()
}

// Must returns value, or panics with err.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
