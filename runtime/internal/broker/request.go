package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/jserr"
)

const (
	// maxRequests keeps many groups, on many replicas, far below the length at which a server drops its API queue.
	maxRequests = 32
	// slotLease frees the place of a request that goes unanswered, so that a stream without a leader
	// does not hold up the groups of other streams.
	slotLease      = time.Second
	requestTimeout = 5 * time.Second
)

// ErrNoStream means that a group's stream does not exist, or not yet.
var ErrNoStream = errors.New("the stream does not exist")

// Conflict is a disagreement between the config and the server that lasts until someone changes one of them.
// Any other error from a Broker may pass by itself.
type Conflict struct {
	Field   string // a config key, or a setting of the durable or stream as the server names it
	Problem string
	Remedy  string
}

func (c *Conflict) Error() string { return c.Field + ": " + c.Problem + "; " + c.Remedy }

// request makes one JetStream API call, which publishes to api (without the prefix) or a subject below it.
// It waits its turn, and fails at once while disconnected or when the subject is denied.
func request[T any](ctx context.Context, b *Broker, api string, call func(context.Context) (T, error)) (T, error) {
	var none T
	select {
	case b.slots <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	release := sync.OnceFunc(func() { <-b.slots })
	defer release()
	defer time.AfterFunc(slotLease, release).Stop()

	if ok, why := b.Connected(); !ok {
		return none, errors.New(why)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer b.denials.await(api, fail)()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	result, err := call(ctx)
	switch {
	case errors.Is(err, context.Canceled):
		err = context.Cause(ctx)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("JetStream did not answer on %s%s: %w", b.apiPrefix, api, err)
	case errors.Is(err, nats.ErrNoResponders):
		err = fmt.Errorf("nothing answers on %s%s; check that JetStream is enabled, and nats.domain: %w", b.apiPrefix, api, err)
	}
	return result, err
}

// query is request for a call that changes nothing, and so can be repeated when it goes unanswered.
func query[T any](ctx context.Context, b *Broker, api string, call func(context.Context) (T, error)) (T, error) {
	return request(ctx, b, api, func(ctx context.Context) (result T, err error) {
		err = Insist(ctx, func(ctx context.Context) (err error) {
			result, err = call(ctx)
			return err
		})
		return result, err
	})
}

// Insist calls try again when it goes unanswered, first after a second and then after two, because a server drops
// requests without a word while it elects a leader. The third try has all the time that is left.
func Insist(ctx context.Context, try func(context.Context) error) error {
	for _, patience := range [...]time.Duration{time.Second, 2 * time.Second} {
		timed, cancel := context.WithTimeout(ctx, patience)
		err := try(timed)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
	return try(ctx)
}

// Leaderless reports whether err is how JetStream behaves during an election, or without a quorum.
func Leaderless(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || jserr.Refusal(err).ErrorCode == jserr.Unavailable
}

// lasting reports whether the server would refuse the same request again.
func lasting(refused jetstream.APIError) bool {
	const badRequest = 400
	switch refused.ErrorCode {
	case jserr.InvalidStream, jserr.NotClustered:
		return true
	case jserr.NoPeers, jetstream.JSErrCodeStreamNameInUse, jetstream.JSErrCodeConsumerExists, jetstream.JSErrCodeConsumerDoesNotExist:
		return false
	}
	return refused.Code == badRequest
}

// each calls do for every item, as many at once as requests may run, and returns the results in order.
func each[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var calls errgroup.Group
	calls.SetLimit(maxRequests)
	for i, item := range items {
		calls.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = calls.Wait()
	return results
}
