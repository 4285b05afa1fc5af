package weirtest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/handlers"
)

// Constructor builds a handler for a test.
type Constructor func(*handlers.Env) (handlers.Handler, error)

var (
	constructors sync.Map // of Constructor, by id
	lastID       atomic.Int64
)

type pluginOptions struct {
	ID int64 `yaml:"id"`
}

func init() {
	handlers.Register("weirtest", func(_ context.Context, opts pluginOptions, env *handlers.Env) (handlers.Handler, error) {
		build, _ := constructors.Load(opts.ID)
		return build.(Constructor)(env)
	})
}

// Plugin returns the group settings that have a replica in this process call build.
func Plugin(build Constructor) string {
	id := lastID.Add(1)
	constructors.Store(id, build)
	return fmt.Sprintf("handler: weirtest\n    options: {id: %d}", id)
}

// Handler is Plugin for a handler that is already built.
func Handler(h handlers.Handler) string {
	return Plugin(func(*handlers.Env) (handlers.Handler, error) { return h, nil })
}

// Func is Handler for a function.
func Func(f func(context.Context, *handlers.Message) error) string { return Handler(handlers.Func(f)) }
