// Package publish is the handler that stores each message in another JetStream stream.
package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/relay"
)

func init() {
	handlers.Register("publish", New, handlers.Doc("Stores each message in another stream, and acks it once that is confirmed."))
}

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
	if strings.ReplaceAll(o.Subject, " ", "") == "{{subject}}" {
		err = errors.Join(err, handlers.OptionError{Key: "subject", Err: errors.New(
			"would send each message back to its own group; add a prefix, as in archive.{{ subject }}")})
	}
	return err
}

type publisher struct {
	relay  *relay.Relay
	stream string
	env    *handlers.Env
	loops  *loopGuard
}

// New returns the handler. It fails if a fixed subject is known to lead back to the group.
func New(ctx context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	out, err := relay.New(opts.Subject, opts.Headers)
	if err != nil {
		return nil, err
	}
	if env.NATS == nil || env.JetStream == nil {
		return nil, relay.ErrNoConnection
	}
	subject, fixed := out.Subject.Constant()
	p := &publisher{relay: out, stream: opts.Stream, env: env, loops: &loopGuard{env: env, fixed: fixed}}
	if fixed {
		// Any other error is the server being away, and each message is checked again.
		if err := p.loops.before(ctx, subject); errors.Is(err, Loop) {
			return nil, err
		}
	}
	return handlers.Func(p.send), nil
}

func (p *publisher) send(ctx context.Context, m *handlers.Message) error {
	msg, err := p.relay.Message(ctx, m)
	if err != nil {
		return err
	}
	if err := p.loops.stamp(m, msg); err != nil {
		return err
	}
	if err := p.store(ctx, msg, m.ID); err != nil {
		return fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	return nil
}

func (p *publisher) store(ctx context.Context, msg *nats.Msg, id string) error {
	if !p.env.NATS.IsConnected() {
		return relay.ErrDisconnected
	}
	if err := p.loops.before(ctx, msg.Subject); err != nil {
		return err
	}
	relay.Set(msg.Header, jetstream.MsgIDHeader, id)
	relay.Set(msg.Header, jetstream.ExpectedStreamHeader, p.stream)

	ack, err := p.env.JetStream.PublishMsg(ctx, msg)
	if err != nil {
		return classify(ctx, err)
	}
	return p.loops.after(ctx, msg.Subject, ack)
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
