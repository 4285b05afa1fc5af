package deadletter

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Options says where a Store keeps letters and jobs.
type Options struct {
	Prefix string // the stream's subjects are Prefix + ".>"
	Conn   *nats.Conn
	JS     jetstream.JetStream
	Stream func(context.Context) (jetstream.Stream, error) // binds or creates the stream; called again after a failure
	Log    *slog.Logger
}

// Store is a fleet's dead letters. Its methods are safe for concurrent use.
type Store struct {
	layout layout
	conn   *nats.Conn
	js     jetstream.JetStream
	open   func(context.Context) (jetstream.Stream, error)
	log    *slog.Logger

	stream atomic.Pointer[jetstream.Stream] // nil until bound, and after a failure

	mu       sync.Mutex
	patterns map[string]*patterns // by group
}

// New returns a Store without contacting the server.
func New(o Options) *Store {
	return &Store{
		layout: layout(o.Prefix), conn: o.Conn, js: o.JS, open: o.Stream, log: o.Log,
		patterns: map[string]*patterns{},
	}
}
