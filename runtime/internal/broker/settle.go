package broker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// The server keeps one timer for all of a consumer's redeliveries. Each delayed Nak pushes it back, and with more than
// Crowd messages pending, its scan gives up for 100 ms whenever an ack is queued. So delayed Naks go out together on
// wall-clock slots, which replicas share, and acks can leave gaps long enough for a scan.
const (
	// Crowd is the number of pending messages above which steady acks starve redelivery.
	Crowd = 1024

	nakSlot   = 100 * time.Millisecond
	gapPeriod = 500 * time.Millisecond
	gapLength = 200 * time.Millisecond

	// Acks wait up to linger, or until ackRun of them have gathered, so that they share a write.
	linger = 2 * time.Millisecond
	ackRun = 1024
)

var (
	nakBody     = []byte("-NAK")
	nakSoonBody = []byte(`-NAK {"delay":1000000000}`)
	extendBody  = []byte("+WPI")
)

// A Settler is the one place that sends a group's acks, Naks, deadline extensions and pulls, so an extension never
// overtakes a Nak. Its methods are safe for concurrent use, and only Run, Flush and Confirm block.
type Settler struct {
	conn  *nats.Conn
	timer *time.Timer // wakes Run

	mu        sync.Mutex
	due       time.Time // when timer fires; zero if it isn't set
	prefix    string
	delivered bool // a message has come, so there is something to confirm
	prompt    []frame
	acks      []string
	naks      []delayedNak
	naksAt    time.Time
	linger    time.Duration
	gaps      bool

	spareAcks []string // owned by Run
}

type frame struct {
	subject, reply string
	body           []byte
}

type delayedNak struct {
	subject string
	due     time.Time
}

// NewSettler returns a Settler for d. Nothing is sent until Run is called.
func (b *Broker) NewSettler(d *Durable) *Settler {
	s := &Settler{conn: b.Data, timer: time.NewTimer(time.Hour), prefix: "$JS.ACK." + d.Stream + "." + d.Name + "."}
	s.Fit(d, false)
	return s
}

// Fit adapts to the durable, and starts or stops leaving gaps in acks.
func (s *Settler) Fit(d *Durable, gaps bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gaps = gaps && d.AckWait >= 2*gapPeriod
	s.linger = linger
	if d.MaxAckPending > 0 && d.MaxAckPending <= Crowd {
		s.linger = 0 // the next delivery may be waiting for this ack
	}
}

// Ack settles the message with this ack subject.
func (s *Settler) Ack(subject string) {
	s.mu.Lock()
	s.acks = append(s.acks, subject)
	switch len(s.acks) {
	case 1:
		s.wakeIn(s.linger)
	case ackRun:
		s.wakeIn(0)
	}
	s.mu.Unlock()
}

// AckThrough is Ack for an AckAll durable: it replaces an ack that hasn't gone out yet, which must be for an earlier message.
func (s *Settler) AckThrough(subject string) {
	s.mu.Lock()
	if len(s.acks) == 0 {
		s.wakeIn(s.linger)
	}
	s.acks = append(s.acks[:0], subject)
	s.mu.Unlock()
}

// Extend restarts the message's ack deadline.
func (s *Settler) Extend(subject string) { s.send(frame{subject: subject, body: extendBody}) }

// Return hands the message back for redelivery at once.
func (s *Settler) Return(subject string) {
	// The server stores a delayed Nak, but forgets a plain one in a restart or a change of leader.
	s.send(frame{subject: subject, body: nakSoonBody})
	s.send(frame{subject: subject, body: nakBody})
}

// Delay hands the message back for redelivery at due.
func (s *Settler) Delay(subject string, due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.naks) == 0 {
		s.naksAt = time.Now().Truncate(nakSlot).Add(nakSlot)
		s.wakeIn(time.Until(s.naksAt))
	}
	// The server scans every pending message at each distinct due time, so there had better be few.
	s.naks = append(s.naks, delayedNak{subject, due.Add(nakSlot - 1).Truncate(nakSlot)})
}

// KeepAlive counts as activity on the durable, which saves it from an InactiveThreshold while no pull is open.
func (s *Settler) KeepAlive() { s.Extend(s.nobody()) }

// nobody is the ack subject of a message that doesn't exist.
func (s *Settler) nobody() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.prefix + "1.900000000000000000.1.0.0"
}

func (s *Settler) address(prefix string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prefix, s.delivered = prefix, true
}

func (s *Settler) send(f frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prompt = append(s.prompt, f); len(s.prompt) == 1 {
		s.wakeIn(0)
	}
}

func (s *Settler) wakeIn(d time.Duration) {
	if at := time.Now().Add(d); s.due.IsZero() || at.Before(s.due) {
		s.due = at
		s.timer.Reset(d)
	}
}

// Run sends until ctx ends. What is unsent then is dropped, unless Flush follows.
func (s *Settler) Run(ctx context.Context) {
	for {
		select {
		case <-s.timer.C:
			s.write(false)
		case <-ctx.Done():
			return
		}
	}
}

// Flush sends all that is left. Call it after Run has returned.
func (s *Settler) Flush() { s.write(true) }

// Confirm waits until the server has worked through all that was sent. Call it after Flush.
func (s *Settler) Confirm(ctx context.Context) error {
	if !s.delivered {
		return nil
	}
	// The server takes a consumer's acks in order, so its answer to one more vouches for the rest.
	if _, err := s.conn.RequestWithContext(ctx, s.nobody(), extendBody); err != nil {
		return fmt.Errorf("confirm the last acks: %w", err)
	}
	return nil
}

// write publishes what is due, or everything. It ignores errors: a lost ack or Nak only means a redelivery, and a
// lost pull is noticed by the Puller.
func (s *Settler) write(all bool) {
	prompt, acks, naks := s.takeDue(all)

	// Acks are worth buffering through a reconnect. A pull or an extension would be stale by then.
	if len(prompt) > 0 && s.conn.IsConnected() {
		for _, f := range prompt {
			_ = s.conn.PublishMsg(&nats.Msg{Subject: f.subject, Reply: f.reply, Data: f.body})
		}
	}
	for _, subject := range acks {
		_ = s.conn.Publish(subject, nil)
	}
	if acks != nil {
		clear(acks)
		s.spareAcks = acks[:0]
	}
	var body []byte
	for _, n := range naks {
		body = fmt.Appendf(body[:0], `-NAK {"delay":%d}`, max(time.Until(n.due), time.Millisecond))
		_ = s.conn.Publish(n.subject, body)
	}
}

func (s *Settler) takeDue(all bool) (prompt []frame, acks []string, naks []delayedNak) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.due = time.Time{}
	prompt, s.prompt = s.prompt, nil

	if len(s.acks) > 0 {
		if quiet := now.Truncate(gapPeriod).Add(gapLength).Sub(now); s.gaps && quiet > 0 && !all {
			s.wakeIn(quiet)
		} else {
			acks, s.acks, s.spareAcks = s.acks, s.spareAcks, nil
		}
	}
	if len(s.naks) > 0 {
		if wait := s.naksAt.Sub(now); wait > 0 && wait <= nakSlot && !all {
			s.wakeIn(wait)
		} else {
			naks, s.naks = s.naks, nil
		}
	}
	return prompt, acks, naks
}
