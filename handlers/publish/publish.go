// Package publish is the handler that stores each message in another JetStream stream.
package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/relay"
)

func init() {
	handlers.Register("publish", New, handlers.Doc("Stores each message in another stream, and acks it once that is confirmed."))
}

// Loop is the class of a message that was refused because it would come back to its own group.
var Loop = relay.Loop

// The server's refusals that jetstream has no names for.
const (
	codeMessageTooLarge jetstream.ErrorCode = 10054
	codeWrongStream     jetstream.ErrorCode = 10060
	codeHeaderTooLarge  jetstream.ErrorCode = 10097
)

// Options are the handler's settings.
type Options struct {
	Subject string                     `yaml:"subject" required:"true" doc:"The subject to publish to. A template."`
	Stream  string                     `yaml:"stream" doc:"The stream that must store it; any other refuses."`
	Headers map[string]handlers.Secret `yaml:"headers" doc:"Headers to set. Each value is a template; an empty one removes the message's own."`
}

// Validate reports every problem that shows without a connection.
func (o Options) Validate() error {
	_, err := relay.New(o.Subject, o.Headers)
	return err
}

type publisher struct {
	sender *relay.Sender
	stream string
	js     jetstream.JetStream
}

// New returns the handler. It fails if a fixed subject is known to lead back to the group.
func New(ctx context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	out, err := relay.New(opts.Subject, opts.Headers)
	if err != nil {
		return nil, err
	}
	p := &publisher{stream: opts.Stream, js: env.JetStream}
	if p.sender, err = out.Open(ctx, env); err != nil {
		return nil, err
	}
	return handlers.Func(p.send), nil
}

func (p *publisher) send(ctx context.Context, m *handlers.Message) error {
	msg, err := p.sender.Message(ctx, m)
	if err != nil {
		return err
	}
	relay.Set(msg.Header, jetstream.MsgIDHeader, m.ID)
	relay.Set(msg.Header, jetstream.ExpectedStreamHeader, p.stream)

	if err := p.sender.Send(ctx, msg, p.store); err != nil {
		return fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	return nil
}

func (p *publisher) store(ctx context.Context, msg *nats.Msg) error {
	ack, err := p.js.PublishMsg(ctx, msg)
	if err != nil {
		return classify(ctx, err)
	}
	return p.sender.Loops.After(ctx, msg.Subject, ack)
}

func classify(ctx context.Context, err error) error {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return relay.NoResponders.Wrap(errors.New("no stream takes this subject; create one, or add the subject to one"))
	case errors.Is(err, jetstream.ErrInvalidJSAck):
		return errors.New("something other than a stream answered; use the request handler for a service")
	case !refused:
		return relay.Classify(ctx, err)
	case refusal.ErrorCode == codeMessageTooLarge, refusal.ErrorCode == codeHeaderTooLarge:
		return handlers.Permanent(err)
	case refusal.ErrorCode == codeWrongStream:
		return handlers.Fatal(err)
	}
	return err
}
