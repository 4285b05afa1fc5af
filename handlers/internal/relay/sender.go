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

	relay *Relay
	conn  *nats.Conn
}

// Open returns a Sender that lasts as long as env. It fails if a fixed subject is known to lead back to the group.
func (r *Relay) Open(ctx context.Context, env *handlers.Env) (*Sender, error) {
	if env.NATS == nil || env.JetStream == nil {
		return nil, errors.New("this handler needs a NATS connection")
	}
	subject, fixed := r.subject.Constant()
	s := &Sender{Loops: &LoopGuard{env: env, fixed: fixed}, relay: r, conn: env.NATS}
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
func (s *Sender) Send(ctx context.Context, out *nats.Msg, exchange func(context.Context, *nats.Msg) error) error {
	if !s.conn.IsConnected() {
		return errDisconnected
	}
	if err := s.Loops.before(ctx, out.Subject); err != nil {
		return err
	}
	return exchange(ctx, out)
}
