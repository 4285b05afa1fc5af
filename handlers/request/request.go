// Package request is the handler that sends each message as a NATS request and waits for the reply.
package request

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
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
	_, err := compile(o)
	return err
}

type requester struct {
	relay *relay.Relay
	codes map[string]outcome.Outcome
	env   *handlers.Env
}

func compile(o Options) (*requester, error) {
	out, err := relay.New(o.Subject, o.Headers)
	r, errs := &requester{relay: out, codes: make(map[string]outcome.Outcome)}, []error{err}
	for _, code := range slices.Sorted(maps.Keys(o.Codes)) {
		if r.codes[code], err = outcome.Parse(o.Codes[code]); err != nil {
			errs = append(errs, handlers.OptionError{Key: "codes." + code, Err: err})
		}
	}
	return r, errors.Join(errs...)
}

// New returns the handler.
func New(_ context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	r, err := compile(opts)
	if err != nil {
		return nil, err
	}
	if env.NATS == nil {
		return nil, relay.ErrNoConnection
	}
	r.env = env
	return handlers.Func(r.send), nil
}

func (r *requester) send(ctx context.Context, m *handlers.Message) error {
	msg, err := r.relay.Message(ctx, m)
	if err != nil {
		return err
	}
	relay.Set(msg.Header, "Idempotency-Key", m.ID)
	relay.Set(msg.Header, "Weir-Subject", m.Subject)
	relay.Set(msg.Header, "Weir-Attempt", strconv.Itoa(m.Attempt))

	if !r.env.NATS.IsConnected() {
		return relay.ErrDisconnected
	}
	reply, err := r.env.NATS.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return fmt.Errorf("request %s: %w", msg.Subject, relay.Classify(ctx, err))
	}
	return r.check(msg.Subject, reply.Header)
}

func (r *requester) check(subject string, reply nats.Header) error {
	code, description := reply.Get(micro.ErrorCodeHeader), reply.Get(micro.ErrorHeader)
	if code == "" && description == "" {
		return nil
	}
	err := ServiceError.Wrap(fmt.Errorf("request %s: service error %.16q: %.200q", subject, code, description))
	if meaning, mapped := r.codes[code]; mapped {
		return meaning.Apply(err, r.env.RetryDelay)
	}
	return err
}
