package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/handlers"
)

// Loop is the class of a message that was refused because it would come back to its own group.
var Loop = handlers.NewClass("loop")

const (
	// viaHeader lists the groups that have sent a message on.
	viaHeader = "Weir-Via"

	intakeLifetime = time.Minute
	lookupTimeout  = 5 * time.Second
)

// LoopGuard refuses a subject that the group would consume. What subjects cannot show, such as a way back through
// a mapping, a stream's sources or another group, it stops when the message arrives for the second time.
type LoopGuard struct {
	env   *handlers.Env
	fixed bool // every message has the same subject

	known atomic.Pointer[intake]
}

// intake is what reaches the group.
type intake struct {
	stored  []string // the source stream's subjects
	filter  []string // the group's; empty for all
	expires time.Time
}

func (in *intake) passes(subject string) bool {
	return len(in.filter) == 0 || matchesAny(in.filter, subject)
}

// before checks a subject that is about to be sent to.
func (g *LoopGuard) before(ctx context.Context, subject string) error {
	in, err := g.intake(ctx)
	if err == nil && in.stored != nil {
		if matchesAny(in.stored, subject) && in.passes(subject) {
			return g.refuse(subject)
		}
		return nil
	}
	// Without the stream's subjects, a wildcard in the filter says too little about what the group consumes.
	if slices.Contains(g.env.Subjects, subject) {
		return g.refuse(subject)
	}
	return err
}

// After checks where a message was stored, since the source stream may have gained its subject lately.
func (g *LoopGuard) After(ctx context.Context, subject string, ack *jetstream.PubAck) error {
	if ack.Stream != g.env.Stream {
		return nil
	}
	in, err := g.intake(ctx)
	if err == nil && in.passes(subject) {
		g.known.Store(nil)
		return g.refuse(subject)
	}
	return err
}

// Recheck refuses a subject that the source stream has gained lately, for a caller that cannot be sure who answered.
func (g *LoopGuard) Recheck(ctx context.Context, subject string) error {
	g.known.Store(nil)
	return g.before(ctx, subject)
}

// refuse blames the message only if it had a say in the subject: a bad setting must not empty the backlog into dead letters.
func (g *LoopGuard) refuse(subject string) error {
	err := Loop.Wrap(fmt.Errorf("%s leads back to group %s, which would loop; choose another subject, or narrow the group's subjects", subject, g.env.Group))
	if g.fixed {
		return handlers.Fatal(err)
	}
	return handlers.Permanent(err)
}

// stamp adds the group to the outgoing message's trail, unless it is already there.
func (g *LoopGuard) stamp(in *handlers.Message, out *nats.Msg) error {
	self := g.env.Stream + "/" + g.env.Group
	if slices.Contains(in.Header[viaHeader], self) {
		return handlers.Permanent(Loop.Wrap(fmt.Errorf("group %s has already sent this message on, and it came back; break the loop", g.env.Group)))
	}
	out.Header[viaHeader] = append(slices.Clip(out.Header[viaHeader]), self)
	return nil
}

func (g *LoopGuard) intake(ctx context.Context) (*intake, error) {
	if in := g.known.Load(); in != nil && time.Now().Before(in.expires) {
		return in, nil
	}
	if !g.env.NATS.IsConnected() {
		return nil, errDisconnected
	}
	in, err := g.lookUp(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return &intake{}, nil // not kept: the stream may be about to be created
	} else if err != nil {
		return nil, fmt.Errorf("look up the subjects of %s, to rule out a loop: %w", g.env.Stream, Classify(ctx, err))
	}
	g.known.Store(in)
	return in, nil
}

func (g *LoopGuard) lookUp(ctx context.Context) (*intake, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	stream, err := g.env.JetStream.Stream(ctx, g.env.Stream)
	if err != nil {
		return nil, err
	}
	in := &intake{stored: stream.CachedInfo().Config.Subjects, filter: g.env.Subjects, expires: time.Now().Add(intakeLifetime)}
	if len(in.filter) > 0 {
		return in, nil
	}

	// A group without subjects keeps the filter of a durable that exists.
	durable, err := stream.Consumer(ctx, g.env.Group)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return in, nil
	} else if err != nil {
		return nil, err
	}
	config := durable.CachedInfo().Config
	if in.filter = config.FilterSubjects; config.FilterSubject != "" {
		in.filter = []string{config.FilterSubject}
	}
	return in, nil
}

func matchesAny(filters []string, subject string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return server.SubjectMatchesFilter(subject, filter) })
}
