package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	requestTimeout = 2 * time.Second
	retryInterval  = 250 * time.Millisecond
)

// kvStore is the Store of fleet scope: a JetStream KV bucket, bound on first use and again whenever it has gone.
type kvStore struct {
	conn   *nats.Conn
	domain string
	open   func(context.Context) (jetstream.KeyValue, error)
	log    *slog.Logger
	canary string // the key that tests whether the bucket works again

	bound    atomic.Pointer[bucket]
	binding  chan struct{} // held while binding; guards the two below
	bindErr  error
	bindTime time.Time

	trouble  atomic.Pointer[error]
	troubled await.Signal
	refused  atomic.Int64 // size of the last value that could not be written

	mu      sync.Mutex
	outdate chan struct{} // closed and replaced to make every watch read afresh
}

func newKVStore(o Options) *kvStore {
	return &kvStore{
		conn: o.Conn, domain: o.Domain, open: o.Bucket, log: o.Log, canary: "canary." + Token(o.Replica),
		binding: make(chan struct{}, 1), troubled: await.NewSignal(), outdate: make(chan struct{}),
	}
}

// bucket is a bound KV bucket.
type bucket struct {
	jetstream.KeyValue
	// api reaches the bucket's stream. Unlike KeyValue, which lets any follower answer, it reads from the leader.
	api nats.JetStreamManager
}

func (b *bucket) stream() string            { return "KV_" + b.Bucket() }
func (b *bucket) subject(key string) string { return "$KV." + b.Bucket() + "." + key }

// last returns the newest value or tombstone among the keys that match a pattern.
func (b *bucket) last(ctx context.Context, pattern string) (Entry, error) {
	msg, err := b.api.GetLastMsg(b.stream(), b.subject(pattern), nats.Context(ctx))
	if errors.Is(err, nats.ErrMsgNotFound) {
		return Entry{}, ErrNotFound
	} else if err != nil {
		return Entry{}, err
	}
	deleted := msg.Header.Get("KV-Operation") != "" || msg.Header.Get(jetstream.MarkerReasonHeader) != ""
	return Entry{Key: pattern, Value: msg.Data, Revision: msg.Sequence, Deleted: deleted}, nil
}

// purge removes the values and tombstones up to rev of the keys that match a pattern.
func (b *bucket) purge(ctx context.Context, pattern string, rev uint64) error {
	return b.api.PurgeStream(b.stream(), &nats.StreamPurgeRequest{Subject: b.subject(pattern), Sequence: rev + 1}, nats.Context(ctx))
}

// bucket returns the bucket, binding or making it if need be.
func (s *kvStore) bucket(ctx context.Context) (*bucket, error) {
	if !s.conn.IsConnected() {
		return nil, errDisconnected // a request would wait in the reconnect buffer, and land long after its time
	}
	if b := s.bound.Load(); b != nil {
		return b, nil
	}
	select {
	case s.binding <- struct{}{}:
		defer func() { <-s.binding }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b := s.bound.Load(); b != nil {
		return b, nil
	}
	if time.Since(s.bindTime) < retryInterval {
		return nil, s.bindErr
	}
	api, err := s.conn.JetStream(nats.Domain(s.domain))
	if err != nil {
		return nil, err
	}
	kv, err := s.open(ctx)
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			s.bindErr, s.bindTime = err, time.Now()
		}
		return nil, err
	}
	b := &bucket{KeyValue: kv, api: api}
	s.bound.Store(b)
	return b, nil
}

// try runs a request on the bucket under a short timeout.
func (s *kvStore) try(ctx context.Context, request func(context.Context, *bucket) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	b, err := s.bucket(ctx)
	if err != nil {
		return err
	}
	err = request(ctx, b)
	if errors.Is(err, nats.ErrStreamNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		s.bound.CompareAndSwap(b, nil)
	}
	return err
}

// do is try, with a failure of the bucket itself explained and noted as trouble.
func (s *kvStore) do(ctx context.Context, request func(context.Context, *bucket) error) error {
	err := s.try(ctx, request)
	switch {
	case errors.Is(err, jetstream.ErrKeyRevisionMismatch):
		return ErrConflict
	case err == nil || ctx.Err() != nil || blamesRequest(err):
		return err
	}
	return s.fail(err)
}

func (s *kvStore) Get(ctx context.Context, key string) (e Entry, err error) {
	err = s.do(ctx, func(ctx context.Context, b *bucket) error {
		if e, err = b.last(ctx, key); e.Deleted {
			e, err = Entry{}, ErrNotFound
		}
		return err
	})
	return e, err
}

func (s *kvStore) Put(ctx context.Context, key string, value []byte) (rev uint64, err error) {
	err = s.do(ctx, func(ctx context.Context, b *bucket) error {
		rev, err = b.Put(ctx, key, value)
		return s.noteRefusal(err, key, value)
	})
	return rev, err
}

func (s *kvStore) Swap(ctx context.Context, key string, value []byte, rev uint64) (next uint64, err error) {
	err = s.do(ctx, func(ctx context.Context, b *bucket) error {
		next, err = b.Update(ctx, key, value, rev)
		if rev == 0 && errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			var e Entry
			if e, err = b.last(ctx, key); e.Deleted || errors.Is(err, ErrNotFound) {
				next, err = b.Update(ctx, key, value, e.Revision)
			} else if err == nil {
				err = ErrConflict
			}
		}
		return s.noteRefusal(err, key, value)
	})
	return next, err
}

func (s *kvStore) Delete(ctx context.Context, key string, rev uint64) error {
	return s.do(ctx, func(ctx context.Context, b *bucket) error {
		return b.Delete(ctx, key, jetstream.LastRevision(rev))
	})
}

// Purge only tidies up, so its failure is no trouble.
func (s *kvStore) Purge(ctx context.Context, key string, rev uint64) error {
	err := s.try(ctx, func(ctx context.Context, b *bucket) error { return b.purge(ctx, key, rev) })
	if err != nil {
		return fmt.Errorf("purge %s: %w", key, s.explain(err))
	}
	return nil
}
