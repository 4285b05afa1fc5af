// Package telemetry makes a process's logs and Prometheus metrics.
package telemetry

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/tracing"
)

// Logs are a process's loggers. Their level and format can change while they are in use.
type Logs struct {
	// Plain writes every line. It is for plugins, and for what an operator has asked for.
	Plain *slog.Logger
	// Bounded limits the rate of each kind of line. It is for whatever messages or faults can set off.
	Bounded *slog.Logger

	level slog.LevelVar
	json  atomic.Bool
}

// NewLogs returns loggers that write to w.
func NewLogs(w io.Writer, cfg config.Log) *Logs {
	l := &Logs{}
	l.Apply(cfg)
	opts := &slog.HandlerOptions{Level: &l.level, ReplaceAttr: readableDuration}
	h := formats{text: slog.NewTextHandler(w, opts), json: slog.NewJSONHandler(w, opts), useJSON: &l.json}
	l.Plain, l.Bounded = slog.New(tracing.LogHandler(h)), slog.New(bound(h))
	return l
}

// Apply changes the level and format.
func (l *Logs) Apply(cfg config.Log) {
	l.level.Set(cfg.Level)
	l.json.Store(cfg.Format == "json")
}

// readableDuration writes 1.5s in JSON too, instead of a count of nanoseconds.
func readableDuration(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		return slog.String(a.Key, a.Value.Duration().String())
	}
	return a
}

// formats passes each record to the handler whose format is in force.
type formats struct {
	text, json slog.Handler
	useJSON    *atomic.Bool
}

func (f formats) Enabled(ctx context.Context, level slog.Level) bool {
	return f.text.Enabled(ctx, level)
}

func (f formats) Handle(ctx context.Context, r slog.Record) error {
	if f.useJSON.Load() {
		return f.json.Handle(ctx, r)
	}
	return f.text.Handle(ctx, r)
}

func (f formats) WithAttrs(attrs []slog.Attr) slog.Handler {
	return formats{f.text.WithAttrs(attrs), f.json.WithAttrs(attrs), f.useJSON}
}

func (f formats) WithGroup(name string) slog.Handler {
	return formats{f.text.WithGroup(name), f.json.WithGroup(name), f.useJSON}
}
