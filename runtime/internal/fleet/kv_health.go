package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/jserr"
)

var errDisconnected = errors.New("not connected to NATS")

// blamesRequest reports whether err is about one key or value, and the bucket may be well.
func blamesRequest(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) ||
		errors.Is(err, jetstream.ErrInvalidKey) || errors.Is(err, nats.ErrMaxPayload) || jserr.Refusal(err).ErrorCode == jserr.MessageTooLarge
}

func (s *kvStore) noteRefusal(err error, key string, value []byte) error {
	if err != nil && !blamesRequest(err) {
		s.refused.Store(int64(len(key) + len(value)))
	}
	return err
}

// explain words a failure of the bucket for whoever must mend it.
func (s *kvStore) explain(err error) error {
	switch {
	case jserr.Full(err):
		return fmt.Errorf("the state bucket is full; raise its max_bytes or the account's storage limit: %w", err)
	case errors.Is(err, context.DeadlineExceeded):
		if denial := jserr.Denial(s.conn, "KV"); denial != nil {
			return fmt.Errorf("the state bucket is denied; grant what `weir permissions` prints: %w", denial)
		}
	}
	return fmt.Errorf("the state bucket is unavailable: %w", err)
}

// fail notes trouble, which lasts until run finds the bucket working.
func (s *kvStore) fail(cause error) error {
	err := s.explain(cause)
	if s.trouble.Swap(&err) == nil {
		s.log.Warn("shared state is out of reach: breakers act alone, and fleet-wide limits wait", "error", err)
		s.troubled.Raise()
	}
	return err
}

// run follows the connection and ends trouble, until ctx ends.
func (s *kvStore) run(ctx context.Context) {
	status := s.conn.StatusChanged(nats.CONNECTED, nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	defer s.conn.RemoveStatusListener(status)
	for {
		var retry <-chan time.Time
		if s.trouble.Load() != nil {
			retry = time.After(retryInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.troubled:
		case <-retry:
			s.recover(ctx)
		case now := <-status:
			if now != nats.CONNECTED {
				_ = s.fail(errDisconnected)
				continue
			}
			s.rewatch()
			s.recover(ctx)
		}
	}
}

// recover ends trouble if the bucket can be read and written. It writes a new key as large as the last one refused,
// because a full bucket still lets a value be replaced.
func (s *kvStore) recover(ctx context.Context) {
	rev, err := s.Put(ctx, s.canary, make([]byte, s.refused.Load()))
	if err != nil && !blamesRequest(err) {
		return
	}
	_ = s.Purge(ctx, s.canary, rev) // if it stays, the next one replaces it
	if _, err := s.Get(ctx, s.canary); err != nil && !blamesRequest(err) {
		return
	}
	if s.trouble.Swap(nil) != nil {
		s.log.Info("shared state is within reach again")
	}
}
