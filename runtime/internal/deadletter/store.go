package deadletter

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/weir/weir/runtime/internal/fleet"
)

// Options says where a Store keeps letters and jobs.
type Options struct {
	Prefix string // the stream's subjects are Prefix + ".>"
	Conn   *nats.Conn
	JS     jetstream.JetStream
	Stream func(context.Context) (jetstream.Stream, error) // binds or creates the stream; called again after a failure
	Fleet  *fleet.Fleet
	Log    *slog.Logger
}

// Store is a fleet's dead letters. Its methods are safe for concurrent use.
type Store struct {
	layout layout
	conn   *nats.Conn
	js     jetstream.JetStream
	api    string // the prefix of JetStream's API subjects
	open   func(context.Context) (jetstream.Stream, error)
	fleet  *fleet.Fleet
	log    *slog.Logger

	scanTime time.Duration // what a list or summary may spend on reading letters one by one
	shallow  uint64        // how many sequences from either end of the stream the server counts in good time
	deleting *semaphore.Weighted
	warnings rate.Sometimes
	board    board

	stream atomic.Pointer[jetstream.Stream] // nil until bound, and after a failure

	mu       sync.Mutex
	patterns map[string]*patterns // by group
}

// New returns a Store without contacting the server.
func New(o Options) *Store {
	return &Store{
		layout: layout(o.Prefix), conn: o.Conn, js: o.JS, api: apiPrefix(o.JS.Options()), open: o.Stream, fleet: o.Fleet, log: o.Log,
		scanTime: 80 * time.Millisecond,
		shallow:  1 << 16,
		deleting: semaphore.NewWeighted(deleteWorkers),
		warnings: rate.Sometimes{Interval: 10 * time.Second},
		board:    board{posts: map[string]*post{}},
		patterns: map[string]*patterns{},
	}
}

// Run watches for replay jobs on behalf of every Feed, and now and then sweeps away parts that belong to no letter.
// It blocks until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	tasks, running := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.watchJobs(running) })
	s.sweepAlways(running)
	if err := tasks.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
