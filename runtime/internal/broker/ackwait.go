package broker

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

// The server holds pending messages to a new AckWait at once, so a lower one would make those that other replicas
// are running overdue. It is therefore announced in the durable's metadata, and written noticePeriod later.
// That is long enough for each replica to look at the durable, and to extend its deadlines.
const noticePeriod = 4 * time.Second

// A notice announces a lower AckWait. The zero value is none.
type notice struct {
	ackWait time.Duration
	from    time.Time // by the server's clock
}

func (n notice) String() string {
	return n.ackWait.String() + " from " + n.from.UTC().Format(time.RFC3339Nano)
}

func noticeOf(c jetstream.ConsumerConfig) notice {
	value, from, _ := strings.Cut(c.Metadata[markAckWait], " from ")
	ackWait, err := time.ParseDuration(value)
	at, timeErr := time.Parse(time.RFC3339Nano, from)
	if err != nil || timeErr != nil || ackWait <= 0 {
		return notice{}
	}
	return notice{ackWait, at}
}

// giveNotice puts off a fall of AckWait in want until it has been announced for long enough, and reports whether it did.
// A notice serves any value at or above its own, so revisions that want different ones don't keep replacing it.
func giveNotice(have *jetstream.ConsumerInfo, want *jetstream.ConsumerConfig) (putOff bool) {
	if want.AckWait >= have.Config.AckWait || have.NumAckPending == 0 {
		return false
	}
	n := noticeOf(have.Config)
	if n.ackWait == 0 || n.ackWait > want.AckWait {
		n = notice{want.AckWait, have.TimeStamp.Add(noticePeriod)}
	}
	if !have.TimeStamp.Before(n.from) {
		return false
	}
	want.AckWait, want.Metadata[markAckWait] = have.Config.AckWait, n.String()
	return true
}

func shortestAckWait(c jetstream.ConsumerConfig) time.Duration {
	if n := noticeOf(c); n.ackWait > 0 {
		return min(c.AckWait, n.ackWait)
	}
	return c.AckWait
}

// AckWait reads what Durable.AckWait would be now, whether or not the group could run on its durable.
func (b *Broker) AckWait(ctx context.Context, g *config.Group) (time.Duration, error) {
	info, _, err := b.readDurable(ctx, g)
	if err != nil {
		return 0, err
	}
	return shortestAckWait(info.Config), nil
}

// retriesPutOff is how much later the retries that wait at the server come back under a new AckWait. The server keeps
// a delay as an offset from the ack deadline.
func retriesPutOff(have *jetstream.ConsumerInfo, ackWait time.Duration) time.Duration {
	if have.NumAckPending == 0 {
		return 0
	}
	return max(ackWait-have.Config.AckWait, 0)
}
