package broker

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// At most maxOpenPulls pulls of pullBytes each are open, which bounds what can be in transit.
	maxOpenPulls = 4
	pullBytes    = 8 << 20
	// envelope is room for a message's subject and ack subject, which the server counts against a pull's bytes.
	envelope = 64 << 10
	// lostAfter is how long past its expiry a pull may go unanswered before it is taken as lost.
	lostAfter = time.Second
	// refusalPause spaces pulls while the server refuses them.
	refusalPause = 250 * time.Millisecond
)

// A Puller asks a durable for messages and keeps count of what is still to come.
//
// It sends raw pull requests, because the client's Consume and Fetch strand buffered messages when stopped and
// mistake some stored messages for statuses. There is no way to cancel a pull, so each is short, and stopping means
// asking for no more until Asked is zero.
//
// A Puller is not safe for concurrent use, and none of its methods but Close blocks.
type Puller struct {
	out        *Settler
	sub        *nats.Subscription
	subject    string
	inbox      string // with its last dot; each pull adds its number
	maxPayload int
	longest    time.Duration

	// Fitted to the durable.
	expiry   time.Duration
	maxBatch int
	maxBytes int // 0: bounded by maxBatch alone
	maxOpen  int
	patience time.Duration

	open      []pull
	asked     int
	sent      uint64
	notBefore time.Time
	addressed bool // the Settler has been told how this server spells ack subjects
}

type pull struct {
	reply string
	batch int
	lost  time.Time
}

// Arrival is the kind of thing that came on a Puller's inbox.
type Arrival uint8

// The arrivals.
const (
	Message   Arrival = iota // a stored message
	PullEnded                // a pull was filled, or expired
	Refusal                  // the durable may be gone, changed or leaderless
)

// NewPuller subscribes to a new inbox. receive is called for all that comes, one at a time, and must pass it to
// Receive. No pull waits longer than longest.
func (b *Broker) NewPuller(d *Durable, out *Settler, longest time.Duration, receive nats.MsgHandler) (*Puller, error) {
	p := &Puller{
		out:        out,
		subject:    b.pullSubject(d.Stream, d.Name),
		inbox:      b.Data.NewInbox() + ".",
		maxPayload: int(b.Data.MaxPayload()),
		longest:    longest,
	}
	p.Fit(d)
	var err error
	if p.sub, err = b.Data.Subscribe(p.inbox+"*", receive); err != nil {
		return nil, fmt.Errorf("subscribe for pulls: %w", err)
	}
	// Pulls bound what comes. The client's own limit would only drop messages.
	if err := p.sub.SetPendingLimits(-1, -1); err != nil {
		return nil, fmt.Errorf("subscribe for pulls: %w", err)
	}
	return p, nil
}

// DataSubjects match what a Puller and a Settler publish to for a durable.
func (b *Broker) DataSubjects(stream, durable string) []string {
	return append(ackSubjects(stream, durable), b.pullSubject(stream, durable))
}

// ackSubjects match a durable's ack subjects in both formats.
func ackSubjects(stream, durable string) []string {
	return []string{"$JS.ACK." + stream + "." + durable + ".>", "$JS.ACK.*.*." + stream + "." + durable + ".>"}
}

func (b *Broker) pullSubject(stream, durable string) string {
	return b.apiPrefix + "CONSUMER.MSG.NEXT." + stream + "." + durable
}

// Fit keeps later pulls within the durable's limits.
func (p *Puller) Fit(d *Durable) {
	p.expiry = capped(p.longest, d.MaxRequestExpires)
	p.maxOpen = capped(maxOpenPulls, d.MaxWaiting)
	p.maxBatch = capped(1<<16, d.MaxRequestBatch)
	p.maxBytes = capped(max(pullBytes, p.maxPayload+envelope), d.MaxRequestMaxBytes)
	p.patience = lostAfter + 2*d.RTT
	if p.maxBytes < p.maxPayload+envelope {
		// A larger message would end every pull and never come. A pull with no byte limit gets it.
		p.maxBytes = 0
		p.maxBatch = min(p.maxBatch, max(1, pullBytes/max(1, p.maxPayload)))
	}
}

// Asked is the most messages that open pulls may still bring.
func (p *Puller) Asked() int { return p.asked }

// Ask pulls up to n more messages, unless too many pulls are open or the last was just refused.
func (p *Puller) Ask(n int, now time.Time) {
	if n <= 0 || len(p.open) >= p.maxOpen || now.Before(p.notBefore) {
		return
	}
	n = min(n, p.maxBatch)

	// Pulls expire together on the wall clock, so that many idle groups wake the process once.
	expiry := max(now.Truncate(p.expiry).Add(p.expiry).Sub(now), p.expiry/32)

	p.sent++
	reply := p.inbox + strconv.FormatUint(p.sent, 36)
	p.open = append(p.open, pull{reply: reply, batch: n, lost: now.Add(expiry + p.patience)})
	p.asked += n
	p.out.send(frame{
		subject: p.subject,
		reply:   reply,
		body:    fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, n, p.maxBytes, expiry),
	})
}

// Receive accounts for what came on the inbox. The Delivery is set for a Message.
func (p *Puller) Receive(msg *nats.Msg, now time.Time) (Arrival, Delivery) {
	// Only the ack subject tells data from a status: a stored message may carry any header.
	if d, prefix, ok := parseAckSubject(msg.Reply); ok {
		if !p.addressed {
			p.addressed = true
			p.out.address(prefix)
		}
		p.reduce(1)
		return Message, d
	}

	unfilled, err := strconv.Atoi(msg.Header.Get("Nats-Pending-Messages"))
	if i := slices.IndexFunc(p.open, func(o pull) bool { return o.reply == msg.Subject }); i >= 0 {
		if err != nil {
			unfilled = p.open[i].batch
		}
		p.open = slices.Delete(p.open, i, i+1)
		p.reduce(unfilled)
		p.clamp()
	}
	if err == nil || msg.Header.Get("Status") == "408" {
		return PullEnded, Delivery{}
	}
	p.notBefore = now.Add(refusalPause)
	return Refusal, Delivery{}
}

// DropLost forgets pulls that the server never answered, as after a reconnect or a change of leader,
// and reports whether there were any.
func (p *Puller) DropLost(now time.Time) bool {
	before := len(p.open)
	p.open = slices.DeleteFunc(p.open, func(o pull) bool { return now.After(o.lost) })
	p.clamp()
	return len(p.open) < before
}

func (p *Puller) reduce(n int) {
	if p.asked -= n; p.asked <= 0 {
		p.asked, p.open = 0, p.open[:0]
	}
}

// clamp heals the count: messages don't say which pull they answer, but no more can come than open pulls asked for.
func (p *Puller) clamp() {
	most := 0
	for _, o := range p.open {
		most += o.batch
	}
	p.asked = min(p.asked, most)
}

// Close unsubscribes. Messages that open pulls bring later wait out their ack deadline.
func (p *Puller) Close() {
	_ = p.sub.Unsubscribe() // fails only on a closed connection, which has no subscriptions
}
