package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/jserr"
)

// duplicateWindow is how long a dead letter that is written twice, as after a crash before the ack, is stored once.
const duplicateWindow = 10 * time.Minute

// DeadLetterPrefix starts the subjects of a fleet's dead letters.
func DeadLetterPrefix(name string) string { return "$WEIR." + name }

// StateBucket returns the fleet's KV bucket, and creates it when it is missing. Call it again whenever the bucket
// may have gone. One whose settings would lose state is a *Conflict.
func (b *Broker) StateBucket(ctx context.Context, plan *config.Plan) (jetstream.KeyValue, error) {
	s := b.stateStore(plan)
	if _, err := b.openStore(ctx, plan, s); err != nil {
		return nil, err
	}
	return request(ctx, b, "STREAM.INFO."+s.want.Name, func(ctx context.Context) (jetstream.KeyValue, error) {
		return b.JS.KeyValue(ctx, plan.Storage.State.Bucket)
	})
}

// DeadLetterStream is StateBucket for the stream of dead letters.
func (b *Broker) DeadLetterStream(ctx context.Context, plan *config.Plan) (jetstream.Stream, error) {
	return b.openStore(ctx, plan, b.deadLetterStore(plan))
}

// store is one of the two streams in which Weir keeps its own data.
type store struct {
	key    string // in the config
	bucket bool
	want   jetstream.StreamConfig // MaxBytes and Replicas are zero unless written
	tuned  *atomic.Bool

	// Where the account demands a size and none is written: at most this, and this fraction of what is free.
	size, oneIn int64
}

func (b *Broker) stateStore(plan *config.Plan) store {
	written := plan.Storage.State
	return store{
		key: "storage.state", bucket: true, tuned: &b.stateTuned, size: 256 << 20, oneIn: 8,
		want: jetstream.StreamConfig{
			Name:              "KV_" + written.Bucket,
			Description:       "Shared state of the Weir fleet " + plan.Name,
			Subjects:          []string{"$KV." + written.Bucket + ".>"},
			MaxMsgsPerSubject: 1,
			MaxBytes:          written.MaxBytes,
			Replicas:          written.Replicas,
			Discard:           jetstream.DiscardNew,
			AllowDirect:       true,
			AllowRollup:       true,
			DenyDelete:        true,
			Metadata:          b.mark(nil),
		},
	}
}

func (b *Broker) deadLetterStore(plan *config.Plan) store {
	written := plan.Storage.DeadLetters
	return store{
		key: "storage.dead_letters", tuned: &b.deadLettersTuned, size: 1 << 30, oneIn: 4,
		want: jetstream.StreamConfig{
			Name:        written.Stream,
			Description: "Dead letters of the Weir fleet " + plan.Name,
			Subjects:    []string{DeadLetterPrefix(plan.Name) + ".>"},
			MaxBytes:    written.MaxBytes,
			MaxAge:      written.MaxAge,
			Replicas:    written.Replicas,
			Discard:     jetstream.DiscardNew,
			Duplicates:  capped(duplicateWindow, written.MaxAge),
			AllowDirect: true,
			Metadata:    b.mark(nil),
		},
	}
}

func (b *Broker) openStore(ctx context.Context, plan *config.Plan, s store) (jetstream.Stream, error) {
	if conflict := s.checkApart(plan); conflict != nil {
		return nil, conflict
	}
	stream, err := b.readStream(ctx, s.want.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound) && plan.Storage.Create:
		stream, err = b.createStore(ctx, plan, s)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		err = s.missing()
	case err == nil && b.manages(plan, stream.CachedInfo().Config) && !s.tuned.Load():
		stream = b.tuneStore(ctx, plan, s, stream)
	}
	if err != nil {
		return nil, err
	}
	s.tuned.Store(true)
	if conflicts := b.storeConflicts(plan, s, stream.CachedInfo().Config); len(conflicts) > 0 {
		return nil, conflicts[0]
	}
	return stream, nil
}

// manages reports whether a store follows the config.
func (b *Broker) manages(plan *config.Plan, c jetstream.StreamConfig) bool {
	return plan.Storage.Create && b.owns(c.Metadata)
}

func (b *Broker) createStore(ctx context.Context, plan *config.Plan, s store) (stream jetstream.Stream, err error) {
	const smallest = 1 << 20
	c := s.want
	if c.Replicas, err = b.storeReplicas(ctx, plan, s); err != nil {
		return nil, err
	}
	if c.Replicas == 0 && b.Control.ConnectedClusterName() != "" {
		c.Replicas = 3 // there is no source stream to go by yet, and one copy is no safe guess
	}
	// A server's own limits show only in its refusals, so what the user has not written gives way to each in turn.
	for {
		if stream, err = b.createStream(ctx, c); err == nil {
			return stream, nil
		}
		switch refused := jserr.Refusal(err); {
		case refused.ErrorCode == jserr.MaxBytesRequired && c.MaxBytes == 0:
			if c.MaxBytes, err = b.fittingSize(ctx, s, c.Replicas); err != nil {
				return nil, err
			}
		case refused.ErrorCode == jserr.InsufficientStorage && s.want.MaxBytes == 0 && c.MaxBytes > smallest:
			c.MaxBytes /= 4
		case strings.Contains(refused.Description, "duplicates window") && c.Duplicates > 0:
			c.Duplicates = 0
		default:
			return nil, creationError(s.key, c.Name, err)
		}
	}
}

// storeReplicas is the written count, or that of the most replicated source stream, or zero while there is none.
func (b *Broker) storeReplicas(ctx context.Context, plan *config.Plan, s store) (int, error) {
	if s.want.Replicas > 0 {
		return s.want.Replicas, nil
	}
	most := 0
	for _, source := range b.readSources(ctx, plan) {
		_, denied := errors.AsType[*DeniedError](source.err)
		switch {
		case source.err == nil:
			most = max(most, source.info.Config.Replicas)
		case errors.Is(source.err, ErrNoStream):
			if planned, ok := plannedStream(plan, source.name); ok {
				most = max(most, planned.Replicas, 1)
			}
		case !denied: // one group's missing permission must not cost the others their storage
			return 0, fmt.Errorf("choose the replicas of stream %s: %w", s.want.Name, source.err)
		}
	}
	return most, nil
}

// fittingSize leaves most of the account's storage to the user's own streams.
func (b *Broker) fittingSize(ctx context.Context, s store, replicas int) (int64, error) {
	account, err := request(ctx, b, "INFO", b.JS.AccountInfo)
	if err != nil {
		return 0, fmt.Errorf("read the account's limits: %w", err)
	}
	tier, tiered := tierOf(account, replicas)
	size := capped(s.size, tier.Limits.StoreMaxStreamBytes)
	if tier.Limits.MaxStore > 0 {
		free := tier.Limits.MaxStore - int64(tier.ReservedStore)
		if !tiered {
			free /= int64(max(replicas, 1))
		}
		size = min(size, free/s.oneIn)
	}
	const useless = 16 << 10
	return max(size, useless), nil
}

// tuneStore applies a changed size, age or replica count. It runs once in a process, so that replicas with different
// configs do not take turns. A store that cannot be changed still works, so a failure is only logged.
func (b *Broker) tuneStore(ctx context.Context, plan *config.Plan, s store, stream jetstream.Stream) jetstream.Stream {
	replicas, err := b.storeReplicas(ctx, plan, s)
	c, changes := s.tune(stream.CachedInfo(), replicas)
	if err == nil && len(changes) > 0 {
		var updated jetstream.Stream
		updated, err = request(ctx, b, "STREAM.UPDATE."+c.Name, func(ctx context.Context) (jetstream.Stream, error) {
			return b.JS.UpdateStream(ctx, c)
		})
		if err == nil {
			b.log.Info("updated a stream", "stream", c.Name, "changes", fmt.Sprint(changes))
			return updated
		}
	}
	if err != nil {
		b.log.Warn("cannot apply "+s.key+"; the stream stays as it is", "stream", c.Name, "error", err)
	}
	return stream
}

// tune returns the settings that a managed store should have.
func (s store) tune(info *jetstream.StreamInfo, replicas int) (jetstream.StreamConfig, []difference) {
	have, c := info.Config, info.Config
	// The server would evict to fit a size below what is stored, so leave a margin for what arrives meanwhile.
	if size := s.want.MaxBytes; size > 0 && (have.MaxBytes > 0 && size > have.MaxBytes || uint64(size) > 2*info.State.Bytes) {
		c.MaxBytes = size
	}
	if !s.bucket {
		c.MaxAge, c.Duplicates = s.want.MaxAge, capped(have.Duplicates, s.want.MaxAge)
	}
	c.Replicas = cmp.Or(s.want.Replicas, max(have.Replicas, replicas))
	return c, changed(
		compare("max_bytes", have.MaxBytes, c.MaxBytes),
		compare("max_age", have.MaxAge, c.MaxAge),
		compare("replicas", have.Replicas, c.Replicas),
	)
}
