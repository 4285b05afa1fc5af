// Package drop is the handler that acks every message and does nothing else.
package drop

import (
	"context"

	"github.com/weir/weir/handlers"
)

func init() {
	handlers.Register("drop", New, handlers.Doc("Acks every message and does nothing else."))
}

// Options is empty: drop has no settings.
type Options struct{}

// New returns the handler.
func New(context.Context, Options, *handlers.Env) (handlers.Handler, error) {
	return handlers.Batch(func(context.Context, []*handlers.Message) error { return nil }), nil
}
