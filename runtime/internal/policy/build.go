// Package policy runs a group's handlers and decides what their failures mean. It does no I/O of its own,
// so the runtime and the plugin test kit share it.
package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
)

// Handlers are a group's constructed handlers.
type Handlers struct {
	ByRoute []handlers.Handler // parallel to the group's Routes

	envs []*handlers.Env
}

// Build constructs each route's handler inside the group's middleware. newEnv gives each plugin the process's
// logger, connection and registry; Build fills in the group's settings. On an error, all that was built is closed.
func Build(ctx context.Context, g *config.Group, newEnv func() *handlers.Env) (*Handlers, error) {
	built, err := Construct(ctx, g, newEnv)
	if err != nil {
		return nil, errors.Join(err, built.Close())
	}
	return built, nil
}

// Construct is Build for a caller that closes the result itself, after an error too.
func Construct(ctx context.Context, g *config.Group, newEnv func() *handlers.Env) (*Handlers, error) {
	built := &Handlers{}
	env := func() *handlers.Env {
		e := newEnv()
		e.Group, e.Stream, e.Subjects = g.Name, g.Stream, slices.Clone(g.Subjects)
		e.Concurrency, e.BatchSize, e.RetryDelay = g.Concurrency, g.Batch.Size, g.Retry.Backoff.Initial
		built.envs = append(built.envs, e)
		return e
	}
	for _, route := range g.Routes {
		h, err := buildRoute(ctx, route.Handler, g.Middleware, env)
		if err != nil {
			return built, err
		}
		built.ByRoute = append(built.ByRoute, h)
	}
	return built, nil
}

func buildRoute(ctx context.Context, handler config.Plugin, middleware []config.Plugin, env func() *handlers.Env) (handlers.Handler, error) {
	plugin, ok := handlers.Lookup(handler.Name)
	if !ok {
		return nil, fmt.Errorf("handler %q is not in this binary", handler.Name)
	}
	h, err := plugin.New(ctx, handler.Options, env())
	if err != nil {
		return nil, fmt.Errorf("construct handler %q: %w", handler.Name, err)
	}
	for _, layer := range slices.Backward(middleware) {
		if plugin, ok = handlers.LookupMiddleware(layer.Name); !ok {
			return nil, fmt.Errorf("middleware %q is not in this binary", layer.Name)
		}
		if h, err = plugin.Wrap(ctx, layer.Options, env(), h); err != nil {
			return nil, fmt.Errorf("construct middleware %q: %w", layer.Name, err)
		}
	}
	return h, nil
}

// Close releases the handlers' resources, in the reverse order of construction. No call may still be running.
func (h *Handlers) Close() error {
	var errs []error
	for _, env := range slices.Backward(h.envs) {
		errs = append(errs, env.Close())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("close handlers: %w", err)
	}
	return nil
}
