package broker

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/jserr"
)

// govern lays the settings that Weir governs over a durable's, and leaves the rest as they are.
func (b *Broker) govern(g *config.Group, c jetstream.ConsumerConfig, streamCreated time.Time) jetstream.ConsumerConfig {
	c.AckWait, c.MaxAckPending = g.AckWait, g.MaxAckPending
	c.MaxDeliver, c.BackOff, c.HeadersOnly = -1, nil, false
	c.PriorityPolicy, c.PriorityGroups, c.PinnedTTL = jetstream.PriorityPolicyNone, nil, 0
	if len(g.Subjects) > 0 {
		setFilter(&c, subjects(g.Subjects).minimal())
	}
	c.Metadata = b.mark(c.Metadata)
	c.Metadata[markStreamCreated] = streamCreated.UTC().Format(time.RFC3339Nano)
	delete(c.Metadata, markAckWait)
	return c
}

// difference is a governed setting whose value is not the config's.
type difference struct{ field, have, want string }

func (d difference) String() string { return d.field + " " + d.have + " -> " + d.want }

func compare[T any](field string, have, want T) difference {
	return difference{field, fmt.Sprint(have), fmt.Sprint(want)}
}

func changed(compared ...difference) []difference {
	return slices.DeleteFunc(compared, func(d difference) bool { return d.have == d.want })
}

func differences(have, want jetstream.ConsumerConfig) []difference {
	return changed(
		compare("subjects", filterOf(have).orAll().minimal(), filterOf(want).orAll().minimal()),
		compare("ack_wait", have.AckWait, want.AckWait),
		compare("max_ack_pending", have.MaxAckPending, want.MaxAckPending),
		compare("max_deliver", have.MaxDeliver, want.MaxDeliver),
		compare("backoff", have.BackOff, want.BackOff),
		compare("headers_only", have.HeadersOnly, want.HeadersOnly),
		compare("priority_groups", have.PriorityGroups, want.PriorityGroups),
		compare("owner", strconv.Quote(have.Metadata[markFleet]), strconv.Quote(want.Metadata[markFleet])),
	)
}

// createDurable creates a group's durable. last, if known, is the one that was deleted.
func (b *Broker) createDurable(ctx context.Context, g *config.Group, last *Durable) error {
	source, err := b.sourceStream(ctx, g.Stream)
	if err != nil {
		return err
	}
	stream := source.CachedInfo()
	if conflicts := creationConflicts(g, stream.Config); len(conflicts) > 0 {
		return conflicts[0]
	}

	c := jetstream.ConsumerConfig{Durable: g.Name, AckPolicy: ackPolicy(g)}
	start := g.StartAt
	if last != nil {
		setFilter(&c, last.Filter)
		if start.New {
			start = last.resume(stream)
		}
	}
	switch {
	case start.New:
		c.DeliverPolicy = jetstream.DeliverNewPolicy
	case start.Sequence > 0:
		c.DeliverPolicy, c.OptStartSeq = jetstream.DeliverByStartSequencePolicy, start.Sequence
	case !start.Time.IsZero():
		c.DeliverPolicy, c.OptStartTime = jetstream.DeliverByStartTimePolicy, &start.Time
	}

	_, err = b.writeDurable(ctx, g, nil, b.govern(g, c, stream.Created))
	if err == nil && last != nil {
		b.log.Warn("the durable was deleted, and has been created again", "group", g.Name, "stream", g.Stream)
	}
	return err
}

// resume is where the successor of a deleted durable starts, so as to skip nothing that d would have delivered.
func (d *Durable) resume(stream *jetstream.StreamInfo) config.StartAt {
	sameStream := stream.Created.Equal(d.streamSaid) || olderThanItSays(stream)
	// Until its first ack, a replicated durable may report a floor of zero wherever it began.
	floorKnown := d.firstUnsettled() > 1 || d.settings.OptStartSeq > 0 || d.settings.DeliverPolicy == jetstream.DeliverAllPolicy
	switch {
	case sameStream && floorKnown:
		return config.StartAt{Sequence: d.firstUnsettled()}
	case d.settings.OptStartTime != nil:
		return config.StartAt{Time: *d.settings.OptStartTime}
	default:
		return config.StartAt{Time: d.Created}
	}
}

// updateDurable brings a durable in line with the config if Weir may change it. After a conflict nothing has changed.
func (b *Broker) updateDurable(ctx context.Context, g *config.Group, d *Durable, info *jetstream.ConsumerInfo, reach Reach) (*jetstream.ConsumerInfo, error) {
	if !b.mayUpdate(g, info.Config) {
		return info, nil
	}
	if conflicts := updateConflicts(g, d.stream.CachedInfo().Config, info.Config, reach); len(conflicts) > 0 {
		return nil, conflicts[0]
	}
	want := b.govern(g, info.Config, d.StreamCreated)
	d.Unfinished = giveNotice(info, &want)
	updated, err := b.writeDurable(ctx, g, info, want)
	if err != nil {
		return nil, err
	}

	if changes := differences(info.Config, updated.Config); len(changes) > 0 {
		b.log.Info("updated the durable", "group", g.Name, "changes", fmt.Sprint(changes))
	}
	if d.Unfinished && updated != info {
		b.log.Info("ack_wait will fall in a few seconds, once the other replicas know", "group", g.Name, "ack_wait", g.AckWait)
	}
	if late := retriesPutOff(info, want.AckWait); late > 0 {
		b.log.Warn("ack_wait has risen, so retries that are waiting at the server come back late, once",
			"group", g.Name, "late_by", late, "pending", info.NumAckPending)
	}
	return updated, nil
}

// writeDurable creates a durable, or updates old unless nothing differs. The server's limit on max_ack_pending shows
// only in a refusal, and the account and the stream may each have a lower one, so a default shrinks until it is taken.
func (b *Broker) writeDurable(ctx context.Context, g *config.Group, old *jetstream.ConsumerInfo, c jetstream.ConsumerConfig) (*jetstream.ConsumerInfo, error) {
	verb, write := "create", b.JS.CreateConsumer
	if old != nil {
		verb, write = "update", b.JS.UpdateConsumer
	}
	for old == nil || len(differences(old.Config, c)) > 0 || old.Config.Metadata[markAckWait] != c.Metadata[markAckWait] {
		consumer, err := request(ctx, b, "CONSUMER.CREATE."+g.Stream+"."+g.Name, func(ctx context.Context) (jetstream.Consumer, error) {
			return write(ctx, g.Stream, c)
		})
		if err == nil {
			return consumer.CachedInfo(), nil
		}
		limit, ok := ackPendingLimit(jserr.Refusal(err))
		switch {
		case !ok || limit >= c.MaxAckPending:
			return nil, writeError(verb, g, err)
		case g.MaxAckPendingSet:
			return nil, overLimit(g, limit)
		}
		c.MaxAckPending = limit
	}
	return old, nil
}

// ackPendingLimit reads "consumer max ack pending exceeds system limit of 500".
func ackPendingLimit(refused jetstream.APIError) (limit int, ok bool) {
	limit, err := strconv.Atoi(refused.Description[strings.LastIndexByte(refused.Description, ' ')+1:])
	return limit, refused.ErrorCode == jserr.MaxAckPending && err == nil && limit > 0
}

func overLimit(g *config.Group, limit int) *Conflict {
	return &Conflict{"max_ack_pending", fmt.Sprintf("%d is over the limit of %d that the server, account or stream sets", g.MaxAckPending, limit),
		"lower it, or remove it to take the most that is allowed"}
}

func writeError(verb string, g *config.Group, err error) error {
	switch refused := jserr.Refusal(err); {
	case refused.ErrorCode == jetstream.JSErrCodeStreamNotFound:
		return noStream(g.Stream)
	case refused.ErrorCode == jserr.WorkQueueUnfiltered, refused.ErrorCode == jserr.WorkQueueOverlap:
		return &Conflict{"subjects", fmt.Sprintf("stream %s is a workqueue, and another consumer already takes some of these subjects", g.Stream),
			"give each of its consumers subjects of its own"}
	case refused.ErrorCode == jetstream.JSErrCodeMaximumConsumersLimit:
		return &Conflict{"max_consumers", fmt.Sprintf("stream %s has as many consumers as it, the account or the server allows", g.Stream),
			"raise that limit, or delete a consumer that is no longer used"}
	case lasting(refused):
		return &Conflict{"durable", fmt.Sprintf("the server refuses to %s it: %s", verb, refused.Description),
			"change the group's settings, or the limit that the server names"}
	}
	return fmt.Errorf("%s durable %s: %w", verb, g.Name, err)
}
