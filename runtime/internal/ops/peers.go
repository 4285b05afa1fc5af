package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/fleet"
)

// Prefix starts the subjects on which a fleet's replicas talk. Each must be allowed to publish and subscribe below it.
//
//	<prefix>.ask                a question, to all
//	<prefix>.answer.<replica>   a part of an answer, to the replica that asked
func Prefix(name string) string { return "$WEIR_OPS." + name }

// The headers of questions and answers. A change to a topic that an older replica would misread needs a new topic.
const (
	headerFrom  = "Weir-From"
	headerCall  = "Weir-Call"
	headerTopic = "Weir-Topic"
	headerMore  = "Weir-More" // on each part of an answer but the last
)

const (
	headerRoom   = 512
	maxAnswer    = 64 << 20
	maxAnswering = 16 // questions at once
)

var errOffline = errors.New("this replica is not connected to NATS, so it knows only of itself")

// peers carries questions to the other replicas, and their answers back.
type peers struct {
	conn   *nats.Conn
	fleet  *fleet.Fleet
	log    *slog.Logger
	prefix string
	self   string
	topics map[string]func(ctx context.Context, args []byte) ([]byte, error)

	mu     sync.Mutex
	calls  map[string]*call
	silent map[string]bool // members that missed a question, and have not been heard from since
}

// A call is a question whose answers are coming in. It is guarded by peers.mu.
type call struct {
	parts   map[string][]byte // by replica
	whole   map[string][]byte // not yet taken
	arrived await.Signal
}

type wait struct {
	timeout   time.Duration
	forSilent bool
}

func newPeers(o Options) *peers {
	return &peers{
		conn: o.Conn, fleet: o.Fleet, log: o.Log, prefix: Prefix(o.Name), self: o.Fleet.Replica(),
		topics: map[string]func(context.Context, []byte) ([]byte, error){},
		calls:  map[string]*call{}, silent: map[string]bool{},
	}
}

func (p *peers) answersTo(replica string) string { return p.prefix + ".answer." + fleet.Token(replica) }

func (p *peers) run(ctx context.Context) error {
	answers, err := p.conn.Subscribe(p.answersTo(p.self), p.receive)
	if err != nil {
		return fmt.Errorf("listen for other replicas' answers: %w", err)
	}
	defer answers.Unsubscribe() //nolint:errcheck // fails only once the connection is closed

	inbox := make(chan *nats.Msg, 1024)
	questions, err := p.conn.ChanSubscribe(p.prefix+".ask", inbox)
	if err != nil {
		return fmt.Errorf("listen for other replicas' questions: %w", err)
	}
	defer questions.Unsubscribe() //nolint:errcheck // likewise

	var answering errgroup.Group
	answering.SetLimit(maxAnswering)
	for {
		select {
		case <-ctx.Done():
			return answering.Wait()
		case m := <-inbox:
			answering.Go(func() error {
				if err := p.answer(ctx, m); err != nil {
					p.log.Warn("could not answer another replica", "replica", m.Header.Get(headerFrom), "error", err)
				}
				return nil
			})
		}
	}
}

// answer replies to a question, in as many parts as max_payload needs.
func (p *peers) answer(ctx context.Context, question *nats.Msg) error {
	from, own := question.Header.Get(headerFrom), p.topics[question.Header.Get(headerTopic)]
	if from == p.self || own == nil {
		return nil
	}
	body, err := own(ctx, question.Data)
	for room := max(int(p.conn.MaxPayload())-headerRoom, 1); err == nil && len(body) > 0; {
		part := p.message(p.answersTo(from), question.Header.Get(headerCall), body[:min(len(body), room)])
		if body = body[len(part.Data):]; len(body) > 0 {
			part.Header.Set(headerMore, "1")
		}
		err = p.conn.PublishMsg(part)
	}
	return err
}

func (p *peers) message(subject, call string, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{headerFrom: {p.self}, headerCall: {call}}, Data: data}
}

// receive takes a part of an answer. Even a late one shows that its sender is alive.
func (p *peers) receive(m *nats.Msg) {
	from := m.Header.Get(headerFrom)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.silent, from)
	c := p.calls[m.Header.Get(headerCall)]
	if c == nil || len(c.parts[from]) > maxAnswer {
		return
	}
	c.parts[from] = append(c.parts[from], m.Data...)
	if m.Header.Get(headerMore) == "" {
		c.whole[from] = c.parts[from]
		delete(c.parts, from)
		c.arrived.Raise()
	}
}

// ask puts a question to the other replicas, and passes each answer to take, until all have come or take says that
// it was the last one needed. The error says why some are, or may be, missing.
func (p *peers) ask(ctx context.Context, topic string, args []byte, w wait, take func(from string, body []byte) (last bool, err error)) error {
	if !p.conn.IsConnected() {
		return errOffline
	}
	doubt := p.fleet.Trouble()
	if doubt != nil {
		doubt = fmt.Errorf("shared state and the list of replicas may be out of date: %w", doubt)
	}
	owing := p.others()
	if len(owing) == 0 {
		return doubt
	}

	id, c := nuid.Next(), &call{parts: map[string][]byte{}, whole: map[string][]byte{}, arrived: await.NewSignal()}
	awaited := p.begin(id, c, owing, w.forSilent)
	defer p.end(id)
	question := p.message(p.prefix+".ask", id, args)
	question.Header.Set(headerTopic, topic)
	if err := p.conn.PublishMsg(question); err != nil {
		return fmt.Errorf("ask the other replicas: %w", err)
	}

	for timeout := time.After(w.timeout); len(awaited) > 0; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("ask the other replicas: %w", ctx.Err())
		case <-timeout:
			p.giveUp(awaited)
			clear(awaited)
		case <-c.arrived:
			for from, body := range p.collect(c) {
				delete(awaited, from)
				delete(owing, from)
				last, err := take(from, body)
				if last {
					return nil
				}
				doubt = cmp.Or(doubt, err)
			}
		}
	}
	if len(owing) > 0 {
		return fmt.Errorf("no answer from replica %s", strings.Join(slices.Sorted(maps.Keys(owing)), ", "))
	}
	return doubt
}

func (p *peers) others() map[string]bool {
	others := map[string]bool{}
	for _, m := range p.fleet.Members() {
		if m.Replica != p.self {
			others[m.Replica] = true
		}
	}
	return others
}

// begin registers a call, and returns the members that it should wait for.
func (p *peers) begin(id string, c *call, members map[string]bool, silentToo bool) map[string]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls[id] = c
	maps.DeleteFunc(p.silent, func(replica string, _ bool) bool { return !members[replica] })
	awaited := maps.Clone(members)
	maps.DeleteFunc(awaited, func(replica string, _ bool) bool { return p.silent[replica] && !silentToo })
	return awaited
}

func (p *peers) end(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.calls, id)
}

func (p *peers) collect(c *call) (whole map[string][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	whole, c.whole = c.whole, map[string][]byte{}
	return whole
}

func (p *peers) giveUp(replicas map[string]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.silent, replicas)
}
