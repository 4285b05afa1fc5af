package deadletter

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/natstest"
)

const (
	patience = time.Minute
	prefix   = "$WEIR.shop"
)

var oncall = Actor{Who: "oncall", Reason: "the bug is fixed"}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// replica is a Store with its own connection and fleet, as one process has.
type replica struct {
	*Store
	t testing.TB
}

func start(t testing.TB, tune ...func(*jetstream.StreamConfig)) *replica {
	return join(t, natstest.Start(t), tune...)
}

func join(t testing.TB, server *natstest.Server, tune ...func(*jetstream.StreamConfig)) *replica {
	conn, js := server.Connect(t, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	cfg := jetstream.StreamConfig{Name: "dead", Subjects: []string{prefix + ".>"}, Discard: jetstream.DiscardNew, AllowDirect: true}
	for _, f := range tune {
		f(&cfg)
	}
	log := slog.New(slog.DiscardHandler)
	fl := fleet.New(fleet.Options{
		Replica: newID(), Log: log, Conn: conn,
		Bucket: func(ctx context.Context) (jetstream.KeyValue, error) {
			return js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "state", Replicas: cfg.Replicas})
		},
	})
	r := &replica{t: t, Store: New(Options{
		Prefix: prefix, Conn: conn, JS: js, Fleet: fl, Log: log,
		Stream: func(ctx context.Context) (jetstream.Stream, error) { return js.CreateStream(ctx, cfg) },
	})}
	r.background(func(ctx context.Context) { _ = fl.Run(ctx) })
	require.Eventually(t, func() bool {
		_, err := r.Purges(t.Context())
		if err == nil {
			_, err = r.bind(t.Context())
		}
		return err == nil
	}, patience, 10*time.Millisecond)
	r.background(func(ctx context.Context) { _ = r.Run(ctx) })
	return r
}

// background runs f until stop is called or the test ends.
func (r *replica) background(f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { f(ctx) })
	stop = func() { cancel(); wg.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func letter(group string, n int) *Letter {
	return &Letter{
		MessageID: fmt.Sprint(group, "-", n), Group: group, Stream: "ORDERS", Subject: fmt.Sprint("orders.placed.", n),
		Sequence: uint64(n), Header: nats.Header{"Content-Type": {"application/json"}}, Data: fmt.Appendf(nil, `{"order":%d}`, n),
		Class: "http_503", Classes: []string{"http_503", "http_5xx"}, Error: fmt.Sprintf("order %d: service unavailable", n),
		Attempts: 10, Published: time.Unix(1_700_000_000, 0).UTC(), FirstFailure: time.Unix(1_700_000_001, 0).UTC(),
	}
}

func large(group string, n int) *Letter {
	l := letter(group, n)
	l.Data = make([]byte, 2*maxInline)
	return l
}

func (r *replica) put(letters ...*Letter) {
	r.t.Helper()
	for _, l := range letters {
		require.NoError(r.t, r.Put(r.t.Context(), l))
	}
}

// fill stores n letters in no exact order.
func (r *replica) fill(n int, nth func(int) *Letter) {
	r.t.Helper()
	const writers = 32
	var g errgroup.Group
	for w := range writers {
		g.Go(func() (err error) {
			for i := w; i < n && err == nil; i += writers {
				err = r.Put(r.t.Context(), nth(i))
			}
			return err
		})
	}
	require.NoError(r.t, g.Wait())
}

// listAll follows the cursor to the end.
func (r *replica) listAll(f Filter, limit int) (entries []Entry) {
	r.t.Helper()
	for q := (Query{Filter: f, Limit: limit}); ; {
		page, err := r.List(r.t.Context(), q)
		require.NoError(r.t, err)
		if entries = append(entries, page.Letters...); page.Next == "" {
			return entries
		}
		q.Cursor = page.Next
	}
}

// left returns the MessageID of every letter, newest first.
func (r *replica) left() []string {
	r.t.Helper()
	return messageIDs(r.listAll(Filter{}, MaxLimit))
}

func messageIDs(entries []Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.MessageID)
	}
	return ids
}

func (r *replica) newestID() string {
	r.t.Helper()
	page, err := r.List(r.t.Context(), Query{Limit: 1})
	require.NoError(r.t, err)
	require.Len(r.t, page.Letters, 1)
	return page.Letters[0].ID
}

func (r *replica) state() jetstream.StreamState {
	r.t.Helper()
	stream, err := r.js.Stream(r.t.Context(), "dead")
	require.NoError(r.t, err)
	return stream.CachedInfo().State
}

func (r *replica) replay(f Filter) Job {
	r.t.Helper()
	jobs, err := r.Replay(r.t.Context(), f, oncall)
	require.NoError(r.t, err)
	require.Len(r.t, jobs, 1)
	return jobs[0]
}

func (r *replica) await(job Job, reached func(Job) bool) Job {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		jobs, _ := r.Jobs(r.t.Context(), job.Group)
		if j := findJob(jobs, job.ID); j != nil {
			job = *j
		}
		return reached(job)
	}, patience, 10*time.Millisecond)
	return job
}

// offered is a letter in the hands of a test.
type offered struct {
	*Letter
	done func(settled bool)
}

// feed runs Feed with a group that takes a letter whenever the test receives, and hands back what it holds when stopped.
func (r *replica) feed(group string) (letters <-chan offered, stop func()) {
	c := make(chan offered)
	return c, r.background(func(feeding context.Context) {
		r.Feed(feeding, group, func(ctx context.Context, l *Letter, _ uint64, done func(bool)) error {
			var once sync.Once
			settle := func(settled bool) { once.Do(func() { done(settled) }) }
			select {
			case c <- offered{l, settle}:
				context.AfterFunc(feeding, func() { settle(false) })
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
}

// drain runs Feed with a group that settles each letter as soon as handle returns.
func (r *replica) drain(group string, handle func(*Letter)) {
	r.background(func(ctx context.Context) {
		r.Feed(ctx, group, func(_ context.Context, l *Letter, _ uint64, done func(bool)) error {
			handle(l)
			done(true)
			return nil
		})
	})
}

func receive(t testing.TB, letters <-chan offered) offered {
	t.Helper()
	select {
	case o := <-letters:
		return o
	case <-time.After(patience):
		require.FailNow(t, "no letter was offered")
		return offered{}
	}
}
