package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/jserr"
)

// StreamErrors says, by name, why streams could not be found or created.
type StreamErrors map[string]error

func (e StreamErrors) Error() string { return errors.Join(e.Unwrap()...).Error() }

// Unwrap returns the errors in the order of their streams' names.
func (e StreamErrors) Unwrap() (errs []error) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		errs = append(errs, e[name])
	}
	return errs
}

// EnsureStreams creates those of the plan's streams that are missing, and never alters one. One that fails does not
// keep the others from being created; the error is a StreamErrors. bound is what Bind last returned for each group.
func (b *Broker) EnsureStreams(ctx context.Context, plan *config.Plan, bound ...*Durable) error {
	failed := StreamErrors{}
	for i, err := range each(plan.Streams, func(s config.Stream) error { return b.ensureStream(ctx, s, plan.Groups, bound) }) {
		if err != nil {
			failed[plan.Streams[i].Name] = err
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return failed
}

func (b *Broker) ensureStream(ctx context.Context, s config.Stream, groups []*config.Group, bound []*Durable) error {
	if _, err := b.readStream(ctx, s.Name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if _, err := b.createStream(ctx, streamConfig(s)); err != nil {
		return creationError("streams."+s.Name, s.Name, err)
	}
	if s.Retention != "interest" {
		return nil
	}

	// The stream acks and drops whatever no durable wants, so these can't wait for their groups.
	// A group meets the same error when it binds, and reports it.
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *config.Group) bool { return g.Stream != s.Name })
	each(groups, func(g *config.Group) error {
		var last *Durable
		if i := slices.IndexFunc(bound, func(d *Durable) bool { return d.Stream == g.Stream && d.Name == g.Name }); i >= 0 {
			last = bound[i]
		}
		return b.createDurable(ctx, g, last)
	})
	return nil
}

func streamConfig(s config.Stream) jetstream.StreamConfig {
	c := jetstream.StreamConfig{Name: s.Name, Subjects: s.Subjects, Replicas: s.Replicas, MaxAge: s.MaxAge, MaxBytes: s.MaxBytes}
	switch s.Retention {
	case "interest":
		c.Retention = jetstream.InterestPolicy
	case "workqueue":
		c.Retention = jetstream.WorkQueuePolicy
	}
	if s.Storage == "memory" {
		c.Storage = jetstream.MemoryStorage
	}
	return c
}

func (b *Broker) readStream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := query(ctx, b, "STREAM.INFO."+name, func(ctx context.Context) (jetstream.Stream, error) {
		return b.JS.Stream(ctx, name)
	})
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", name, err)
	}
	return stream, nil
}

// sourceStream is readStream for a group's stream.
func (b *Broker) sourceStream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := b.readStream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, noStream(name)
	}
	return stream, err
}

func noStream(name string) error { return fmt.Errorf("%s: %w", name, ErrNoStream) }

// createStream creates a stream, or returns the one that another replica has just created.
func (b *Broker) createStream(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, refused := request(ctx, b, "STREAM.CREATE."+c.Name, func(ctx context.Context) (jetstream.Stream, error) {
		return b.JS.CreateStream(ctx, c)
	})
	if refused == nil {
		b.log.Info("created a stream", "stream", c.Name, "replicas", stream.CachedInfo().Config.Replicas)
		return stream, nil
	}
	// The loser of a race may be told of the name, the subjects, or the storage that the winner has reserved.
	if stream, err := b.readStream(ctx, c.Name); err == nil {
		return stream, nil
	}
	return nil, refused
}

// creationError words a failure to create the stream that key configures.
func creationError(key, name string, err error) error {
	switch refused := jserr.Refusal(err); {
	case refused.ErrorCode == jserr.MaxBytesRequired:
		return sizeRequired(key, name)
	case refused.ErrorCode == jserr.InsufficientStorage:
		return &Conflict{key + ".max_bytes", "the account or server has no room for stream " + name, "set a smaller size, or free some storage"}
	case refused.ErrorCode == jserr.SubjectsOverlap:
		return &Conflict{key, fmt.Sprintf("another stream already stores the subjects of stream %s", name), "narrow the subjects of one of them"}
	case lasting(refused):
		return &Conflict{key, fmt.Sprintf("the server refuses to create stream %s: %s", name, refused.Description),
			"change these settings, or the limit that the server names"}
	}
	return fmt.Errorf("create stream %s: %w", name, err)
}

func sizeRequired(key, name string) *Conflict {
	return &Conflict{key + ".max_bytes", "the account requires a size for stream " + name, "set it"}
}

// source is what the server says of a stream that some group consumes.
type source struct {
	name string
	info *jetstream.StreamInfo
	err  error
}

// readSources reads each of the groups' streams once.
func (b *Broker) readSources(ctx context.Context, plan *config.Plan) []source {
	var names []string
	for _, g := range plan.Groups {
		names = append(names, g.Stream)
	}
	slices.Sort(names)
	return each(slices.Compact(names), func(name string) source {
		stream, err := b.sourceStream(ctx, name)
		if err != nil {
			return source{name: name, err: err}
		}
		return source{name: name, info: stream.CachedInfo()}
	})
}

func plannedStream(plan *config.Plan, name string) (config.Stream, bool) {
	i := slices.IndexFunc(plan.Streams, func(s config.Stream) bool { return s.Name == name })
	if i < 0 {
		return config.Stream{}, false
	}
	return plan.Streams[i], true
}
