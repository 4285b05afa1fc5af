// Package log is the handler that writes a line to the runtime's log for each message.
package log

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/weir/weir/handlers"
)

func init() {
	handlers.Register("log", New, handlers.Doc("Logs a line for each message, and acks it."))
}

const maxPayload = 4 << 10

// Options are the handler's settings.
type Options struct {
	Level   string   `yaml:"level" default:"info" enum:"debug,info,warn,error" doc:"The level of each line."`
	Headers []string `yaml:"headers" doc:"Message headers to include."`
	Payload bool     `yaml:"payload" doc:"Include the payload's first 4 KiB. Payloads may hold private data."`
}

// New returns the handler.
func New(_ context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	var level slog.Level
	if opts.Level != "" {
		if err := level.UnmarshalText([]byte(opts.Level)); err != nil {
			return nil, fmt.Errorf("read level: %w", err)
		}
	}
	return handlers.Func(func(ctx context.Context, m *handlers.Message) error {
		if env.Logger.Enabled(ctx, level) {
			env.Logger.LogAttrs(ctx, level, "message", opts.describe(m)...)
		}
		return nil
	}), nil
}

func (o Options) describe(m *handlers.Message) []slog.Attr {
	attrs := []slog.Attr{
		slog.String("subject", m.Subject),
		slog.Uint64("sequence", m.Sequence),
		slog.String("id", m.ID),
		slog.Int("attempt", m.Attempt),
		slog.Int("bytes", len(m.Data)),
	}
	if m.Key != "" {
		attrs = append(attrs, slog.String("key", m.Key))
	}
	for _, name := range o.Headers {
		if values := m.HeaderValues(name); len(values) > 0 {
			attrs = append(attrs, slog.String("header."+name, strings.Join(values, ", ")))
		}
	}
	if o.Payload {
		attrs = append(attrs, slog.String("payload", string(m.Data[:min(len(m.Data), maxPayload)])))
	}
	return attrs
}
