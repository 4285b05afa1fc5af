// Package handlertest tests a plugin without a broker. Options are decoded, handlers constructed and errors judged by
// the code that the runtime itself uses.
//
//	h := handlertest.New(t, "invoice", `ledger: main`)
//	got := h.Send(handlers.Message{Subject: "orders.placed", Data: []byte(`{"id": ""}`)})
//	if got.Action != handlertest.DeadLetter || got.Class != "permanent" {
//		t.Errorf("an order without an id: %v", got)
//	}
//
// Each send is one attempt on a closed circuit. Nothing waits, and delays have no jitter.
package handlertest

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/policy"
)

// Harness is a group named "test", on the stream TEST, with its handlers constructed. It is safe for concurrent use.
type Harness struct {
	// Metrics holds what the plugins registered.
	Metrics prometheus.Gatherer

	ctx      context.Context
	group    *config.Group
	handlers *policy.Handlers
	sequence atomic.Uint64
}

// Option adjusts a Harness.
type Option func(*setup)

type setup struct {
	group  string
	logger *slog.Logger
	conn   *nats.Conn
}

// WithGroup adds the group's other settings in YAML, such as retry, on_error, timeout, batch, order_by, middleware,
// routes or an inline circuit_breaker.
func WithGroup(yaml string) Option { return func(s *setup) { s.group = yaml } }

// WithLogger sets Env.Logger.
func WithLogger(logger *slog.Logger) Option { return func(s *setup) { s.logger = logger } }

// WithNATS sets Env.NATS and Env.JetStream, which are otherwise nil.
func WithNATS(conn *nats.Conn) Option { return func(s *setup) { s.conn = conn } }

// New is [Open] for a test: it fails the test on an error, logs to it, and closes the Harness when it ends.
func New(t testing.TB, handler, options string, opts ...Option) *Harness {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
	h, err := Open(t.Context(), handler, options, append([]Option{WithLogger(logger)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	})
	return h
}

// Open constructs a registered handler from its options in YAML, which may be indented as a whole. Mistakes are
// reported as by `weir check`. ctx is the parent of every call's context.
func Open(ctx context.Context, handler, options string, opts ...Option) (*Harness, error) {
	s := setup{logger: slog.Default()}
	for _, opt := range opts {
		opt(&s)
	}
	group, err := parseGroup(handler, options, s.group)
	if err != nil {
		return nil, err
	}
	var js jetstream.JetStream
	if s.conn != nil {
		if js, err = jetstream.New(s.conn); err != nil {
			return nil, fmt.Errorf("use JetStream: %w", err)
		}
	}
	registry := prometheus.NewRegistry()
	built, err := policy.Build(ctx, group, func() *handlers.Env {
		return &handlers.Env{Logger: s.logger.With("group", group.Name), NATS: s.conn, JetStream: js, Metrics: registry}
	})
	if err != nil {
		return nil, err
	}
	return &Harness{Metrics: registry, ctx: ctx, group: group, handlers: built}, nil
}

// Close runs what the plugins gave to Env.OnClose. Calling it again does nothing.
func (h *Harness) Close() error { return h.handlers.Close() }
