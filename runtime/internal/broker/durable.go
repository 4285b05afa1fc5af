package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

// Durable is a durable consumer as it was at one moment. Nothing changes it.
type Durable struct {
	Stream, Name string
	// StreamCreated tells one incarnation of the stream from the next, and Created one of the durable.
	StreamCreated, Created time.Time

	Filter             []string      // empty for the whole stream
	AckWait            time.Duration // or a lower one that has been announced
	AckWaitFalls       bool          // one has
	MaxAckPending      int           // -1 for no limit
	MaxRequestBatch    int           // 0 for no limit, as with the next two
	MaxRequestMaxBytes int
	MaxRequestExpires  time.Duration
	MaxWaiting         int
	InactiveThreshold  time.Duration
	PausedUntil        time.Time // zero unless the server has paused it

	Pending             uint64 // not yet delivered
	AckPending          int
	Delivered, AckFloor jetstream.SequenceInfo
	RTT                 time.Duration // of the request that read it

	// Unfinished says that an update has only announced a lower AckWait, and must be repeated.
	Unfinished bool

	settings   jetstream.ConsumerConfig
	stream     jetstream.Stream // as it was last read
	streamSaid time.Time        // the creation time that the server reported when the durable was first bound
}

// Reach is how far Bind goes. Each includes those before it.
type Reach uint8

// The reaches.
const (
	Look   Reach = iota // one request, or two for a cumulative group, while the durable is the one last seen
	Reread              // read the stream's settings again
	Update              // bring a durable that is Weir's, or adopted, in line with the config, unless that narrows its filter
	Narrow              // narrow it too, if the config allows that
)

// Bind finds a group's durable, creates it if it is missing, and checks that the group can keep its promises on it.
// last is what Bind returned before, or nil. If that durable was deleted, the new one keeps its filter, and with
// `start_at: new` goes on where it left off.
//
// The error is a *Conflict when the group cannot run until someone acts, and ErrNoStream when its stream is missing.
func (b *Broker) Bind(ctx context.Context, g *config.Group, last *Durable, reach Reach) (*Durable, error) {
	if last != nil && (last.Stream != g.Stream || last.Name != g.Name) {
		last = nil
	}
	info, rtt, err := b.readDurable(ctx, g)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		refused := b.createDurable(ctx, g, last)
		// Another replica may have won the race, with settings that the server holds against ours.
		if info, rtt, err = b.readDurable(ctx, g); err != nil && refused != nil {
			err = refused
		}
	}
	if err != nil {
		return nil, err
	}

	d := &Durable{RTT: rtt}
	known := last != nil && last.Created.Equal(info.Created)
	if known {
		d.stream, d.StreamCreated, d.streamSaid = last.stream, last.StreamCreated, last.streamSaid
	}
	// Cumulative acks are safe only under some of a stream's settings, which anyone may change.
	if !known || reach >= Reread || g.Cumulative {
		if d.stream, err = b.sourceStream(ctx, g.Stream); err != nil {
			return nil, err
		}
	}
	if stream := d.stream.CachedInfo(); !known {
		d.StreamCreated, d.streamSaid = streamCreated(stream, info), stream.Created
	}

	if reach >= Update {
		if info, err = b.updateDurable(ctx, g, d, info, reach); err != nil {
			return nil, err
		}
	}
	if conflicts := b.conflicts(g, d.stream.CachedInfo().Config, info.Config); len(conflicts) > 0 {
		return nil, conflicts[0]
	}
	d.describe(info)
	return d, nil
}

func (b *Broker) readDurable(ctx context.Context, g *config.Group) (info *jetstream.ConsumerInfo, rtt time.Duration, err error) {
	consumer, err := query(ctx, b, "CONSUMER.INFO."+g.Stream+"."+g.Name, func(ctx context.Context) (jetstream.Consumer, error) {
		began := time.Now()
		c, err := b.JS.Consumer(ctx, g.Stream, g.Name)
		rtt = time.Since(began)
		return c, err
	})
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, 0, noStream(g.Stream)
	case errors.Is(err, jetstream.ErrNotPullConsumer):
		return nil, 0, &Conflict{"deliver_subject", "the durable is a push consumer, which the server cannot turn into a pull one", replaceDurable}
	case err != nil:
		return nil, 0, fmt.Errorf("read durable %s: %w", g.Name, err)
	}
	return consumer.CachedInfo(), rtt, nil
}

func (d *Durable) describe(info *jetstream.ConsumerInfo) {
	c := info.Config
	d.Stream, d.Name, d.Created, d.settings = info.Stream, info.Name, info.Created, c
	d.Filter, d.AckWait, d.MaxAckPending = filterOf(c), shortestAckWait(c), c.MaxAckPending
	d.AckWaitFalls = d.AckWait < c.AckWait
	d.MaxRequestBatch, d.MaxRequestMaxBytes, d.MaxRequestExpires = c.MaxRequestBatch, c.MaxRequestMaxBytes, c.MaxRequestExpires
	d.MaxWaiting, d.InactiveThreshold = c.MaxWaiting, c.InactiveThreshold
	d.Pending, d.AckPending, d.Delivered, d.AckFloor = info.NumPending, info.NumAckPending, info.Delivered, info.AckFloor
	if info.Paused && c.PauseUntil != nil {
		d.PausedUntil = *c.PauseUntil
	}
}

// firstUnsettled is the stream sequence below which the durable has nothing left to do.
func (d *Durable) firstUnsettled() uint64 {
	floor := d.AckFloor.Stream
	if d.AckPending == 0 {
		floor = max(floor, d.Delivered.Stream)
	}
	return max(floor+1, d.settings.OptStartSeq)
}

// OldestPending returns when the oldest message that d had not settled was stored, or zero if there is none.
// It takes a request for each subject of the filter.
func (b *Broker) OldestPending(ctx context.Context, d *Durable) (time.Time, error) {
	var oldest time.Time
	if d.Pending == 0 && d.AckPending == 0 {
		return oldest, nil
	}
	api := "STREAM.MSG.GET."
	if d.stream.CachedInfo().Config.AllowDirect {
		api = "DIRECT.GET."
	}
	for _, subject := range subjects(d.Filter).orAll() {
		m, err := request(ctx, b, api+d.Stream, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return d.stream.GetMsg(ctx, d.firstUnsettled(), jetstream.WithGetMsgSubject(subject))
		})
		switch {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return time.Time{}, fmt.Errorf("read the oldest pending message of %s: %w", d.Name, err)
		case oldest.IsZero() || m.Time.Before(oldest):
			oldest = m.Time
		}
	}
	return oldest, nil
}
