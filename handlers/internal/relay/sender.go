package relay

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/handlers"
)

// Sender is a Relay at work for one group.
type Sender struct {
	Loops *LoopGuard

	relay   *Relay
	conn    *nats.Conn
	denials *denials
}

// Open returns a Sender that lasts as long as env. It fails if a fixed subject is known to lead back to the group.
func (r *Relay) Open(ctx context.Context, env *handlers.Env) (*Sender, error) {
	if env.NATS == nil || env.JetStream == nil {
		return nil, errors.New("this handler needs a NATS connection")
	}
	subject, fixed := r.subject.Constant()
	s := &Sender{Loops: &LoopGuard{env: env, fixed: fixed}, relay: r, conn: env.NATS, denials: watchDenials(env)}
	if fixed {
		// Any other error is the server being away, and each message is checked again.
		if err := s.Loops.before(ctx, subject); errors.Is(err, Loop) {
			return nil, err
		}
	}
	return s, nil
}

// Message returns what to send for m. It fails only with a permanent error.
func (s *Sender) Message(ctx context.Context, m *handlers.Message) (*nats.Msg, error) {
	out, err := s.relay.message(ctx, m)
	if err != nil {
		return nil, err
	}
	return out, s.Loops.stamp(m, out)
}

// Send calls exchange, which sends out and waits for its answer, unless NATS is away or out would loop.
// If the server denies the subject, exchange's context ends, and the error is fatal when every message would meet it.
func (s *Sender) Send(ctx context.Context, out *nats.Msg, exchange func(context.Context, *nats.Msg) error) error {
	if !s.conn.IsConnected() {
		return errDisconnected
	}
	if err := s.Loops.before(ctx, out.Subject); err != nil {
		return err
	}
	ctx, forget := s.denials.await(ctx, out.Subject)
	defer forget()
	switch err := exchange(ctx, out); {
	case err == nil || !errors.Is(context.Cause(ctx), errDenied):
		return err
	case s.Loops.fixed:
		return handlers.Fatal(errDenied)
	}
	return errDenied // not permanent: a missing grant must not empty the backlog into dead letters
}
