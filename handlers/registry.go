package handlers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Register makes a handler available to configurations as `handler: name`. Call it from init.
//
// O is a struct that the group's `options` are decoded into; the package documentation lists its tags. construct runs
// for each group or route that names the handler, and again when a reload changes its settings, while the
// old handler still runs. Its ctx covers construction only: it ends if a group's handlers take 30 s, or at a stop.
//
// Register panics if the name is invalid or taken, or if O is not a struct.
func Register[O any](name string, construct func(ctx context.Context, opts O, env *Env) (Handler, error), details ...Detail) {
	plugins.add(newPlugin(name, details, func(ctx context.Context, opts O, env *Env, _ Handler) (Handler, error) {
		return construct(ctx, opts, env)
	}))
}

// RegisterMiddleware is [Register] for a wrapper around other handlers, which a group lists under `middleware`.
// construct runs once for each of the group's handlers.
func RegisterMiddleware[O any](name string, construct func(ctx context.Context, opts O, env *Env, next Handler) (Handler, error), details ...Detail) {
	middlewares.add(newPlugin(name, details, construct))
}

// Detail adds to a registration.
type Detail func(*Plugin)

// Doc describes a plugin in one line, for `weir handlers` and the configuration's schema.
func Doc(text string) Detail { return func(p *Plugin) { p.Doc = text } }

// Plugin is a registered handler or middleware.
type Plugin struct {
	Name    string
	Doc     string
	Options reflect.Type // a struct type

	construct func(ctx context.Context, options any, env *Env, next Handler) (Handler, error)
}

func newPlugin[O any](name string, details []Detail, construct func(context.Context, O, *Env, Handler) (Handler, error)) Plugin {
	p := Plugin{Name: name, Options: reflect.TypeFor[O]()}
	p.construct = func(ctx context.Context, options any, env *Env, next Handler) (Handler, error) {
		opts, ok := options.(O)
		if !ok && options != nil {
			return nil, fmt.Errorf("options are a %T, not a %T", options, opts)
		}
		return construct(ctx, opts, env, next)
	}
	for _, detail := range details {
		detail(&p)
	}
	return p
}

// New constructs a handler from a value of type p.Options, or nil for its zero value. A constructor's panic is
// returned as an error. The caller closes env, also after a failure.
func (p Plugin) New(ctx context.Context, options any, env *Env) (Handler, error) {
	return p.Wrap(ctx, options, env, nil)
}

// Wrap is [Plugin.New] for a middleware, which is constructed around next.
func (p Plugin) Wrap(ctx context.Context, options any, env *Env, next Handler) (h Handler, err error) {
	defer Recover(&err)
	env.complete()
	h, err = p.construct(ctx, options, env, next)
	if h == nil && err == nil {
		err = errors.New("the constructor returned neither a handler nor an error")
	}
	return h, err
}

// Lookup finds a handler by name.
func Lookup(name string) (Plugin, bool) { return plugins.lookup(name) }

// Plugins returns every handler, sorted by name.
func Plugins() []Plugin { return plugins.all() }

// LookupMiddleware finds a middleware by name.
func LookupMiddleware(name string) (Plugin, bool) { return middlewares.lookup(name) }

// Middlewares returns every middleware, sorted by name.
func Middlewares() []Plugin { return middlewares.all() }

var (
	plugins     = registry{kind: "handler", byName: map[string]Plugin{}}
	middlewares = registry{kind: "middleware", byName: map[string]Plugin{}}

	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_./-]{0,63}$`)
)

type registry struct {
	kind   string
	mu     sync.RWMutex
	byName map[string]Plugin
}

func (r *registry) add(p Plugin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch _, taken := r.byName[p.Name]; {
	case !validName.MatchString(p.Name):
		panic(fmt.Sprintf("handlers: invalid %s name %q: use up to 64 letters, digits and _ . / -", r.kind, p.Name))
	case taken:
		panic(fmt.Sprintf("handlers: %s %q is registered twice", r.kind, p.Name))
	case p.Options.Kind() != reflect.Struct:
		panic(fmt.Sprintf("handlers: the options of %s %q are a %s: use a struct, or struct{} for none", r.kind, p.Name, p.Options))
	}
	r.byName[p.Name] = p
}

func (r *registry) lookup(name string) (Plugin, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	p, ok := r.byName[name]
	return p, ok
}

func (r *registry) all() []Plugin {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.byName), func(a, b Plugin) int { return strings.Compare(a.Name, b.Name) })
}
