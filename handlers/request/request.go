// Package request is the handler that sends each message as a NATS request and waits for the reply.
package request

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/outcome"
	"github.com/weir/weir/handlers/internal/relay"
)

func init() {
	handlers.Register("request", New, handlers.Doc("Sends each message as a NATS request, and acks it on a reply."))
}

// ServiceError is the class of a reply with the error headers of a NATS service.
var ServiceError = handlers.NewClass("service_error")

// Options are the handler's settings.
type Options struct {
	Subject string                     `yaml:"subject" required:"true" doc:"The subject that the service listens on. A template."`
	Headers map[string]handlers.Secret `yaml:"headers" doc:"Headers to set. Each value is a template; an empty one removes the message's own."`
	Codes   map[string]string          `yaml:"codes" doc:"What a Nats-Service-Error-Code means: success, or an error class."`
}

// Validate reports every problem that shows without a connection.
func (o Options) Validate() error {
	_, _, err := compile(o)
	return err
}

type requester struct {
	sender *relay.Sender
	codes  map[string]outcome.Outcome
	env    *handlers.Env
}

func compile(o Options) (*relay.Relay, map[string]outcome.Outcome, error) {
	out, err := relay.New(o.Subject, o.Headers)
	codes, errs := make(map[string]outcome.Outcome), []error{err}
	for _, code := range slices.Sorted(maps.Keys(o.Codes)) {
		if codes[code], err = outcome.Parse(o.Codes[code]); err != nil {
			errs = append(errs, handlers.OptionError{Key: "codes." + code, Err: err})
		}
	}
	return out, codes, errors.Join(errs...)
}

// New returns the handler. It fails if a fixed subject is known to lead back to the group.
func New(ctx context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	out, codes, err := compile(opts)
	if err != nil {
		return nil, err
	}
	r := &requester{codes: codes, env: env}
	if r.sender, err = out.Open(ctx, env); err != nil {
		return nil, err
	}
	return handlers.Func(r.send), nil
}

func (r *requester) send(ctx context.Context, m *handlers.Message) error {
	msg, err := r.sender.Message(ctx, m)
	if err != nil {
		return err
	}
	relay.Set(msg.Header, "Idempotency-Key", m.ID)
	relay.Set(msg.Header, "Weir-Subject", m.Subject)
	relay.Set(msg.Header, "Weir-Attempt", strconv.Itoa(m.Attempt))

	if err := r.sender.Send(ctx, msg, r.ask); err != nil {
		return fmt.Errorf("request %s: %w", msg.Subject, err)
	}
	return nil
}

func (r *requester) ask(ctx context.Context, msg *nats.Msg) error {
	reply, err := r.env.NATS.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return relay.Classify(ctx, err)
	}
	code, description := reply.Header.Get(micro.ErrorCodeHeader), reply.Header.Get(micro.ErrorHeader)
	if code == "" && description == "" {
		return r.checkAck(ctx, msg.Subject, reply.Data)
	}
	err = ServiceError.Wrap(fmt.Errorf("service error %.16q: %.200q", code, description))
	if meaning, mapped := r.codes[code]; mapped {
		return meaning.Apply(err, r.env.RetryDelay)
	}
	return err
}

// checkAck looks for a stream's answer: one that takes the subject replies as a service would.
func (r *requester) checkAck(ctx context.Context, subject string, reply []byte) error {
	var ack struct {
		Stream string
		Error  jetstream.APIError
	}
	switch {
	case !bytes.Contains(reply, []byte(`"seq":`)), json.Unmarshal(reply, &ack) != nil, ack.Stream == "":
		return nil
	case ack.Error.ErrorCode != 0:
		return fmt.Errorf("a stream answered, and refused it with error %d; use the publish handler for a stream", ack.Error.ErrorCode)
	case ack.Stream == r.env.Stream:
		return r.sender.Loops.Recheck(ctx, subject)
	}
	return nil
}
