package handlers_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
)

// scripted lets a test be the constructor.
type scripted struct{ construct func(*handlers.Env) }

func init() {
	handlers.Register("scripted", func(_ context.Context, opts scripted, env *handlers.Env) (handlers.Handler, error) {
		if opts.construct == nil {
			return nil, nil
		}
		opts.construct(env)
		return obedient(new([]string)), nil
	})
}

func construct(t *testing.T, env *handlers.Env, options any) error {
	t.Helper()
	plugin, ok := handlers.Lookup("scripted")
	require.True(t, ok)
	_, err := plugin.New(t.Context(), options, env)
	return err
}

func TestRegisterRefusesMistakes(t *testing.T) {
	assert.PanicsWithValue(t, `handlers: handler "greet" is registered twice`, func() { handlers.Register("greet", NewGreeter) })
	assert.Panics(t, func() { handlers.Register("two words", NewGreeter) })
	assert.Panics(t, func() {
		handlers.Register("text", func(context.Context, string, *handlers.Env) (handlers.Handler, error) { return nil, nil })
	})
}

func TestHandlersAndMiddlewareAreListedApart(t *testing.T) {
	assert.Equal(t, "Greets whoever a message names.", handlers.Plugins()[0].Doc)
	assert.Equal(t, "require_header", handlers.Middlewares()[0].Name)
	_, found := handlers.Lookup("require_header")
	assert.False(t, found)
}

func TestABadConstructorIsAnError(t *testing.T) {
	assert.ErrorContains(t, construct(t, &handlers.Env{}, scripted{func(*handlers.Env) { panic("boom") }}), "panic: boom")
	assert.ErrorContains(t, construct(t, &handlers.Env{}, nil), "neither a handler nor an error")
	assert.ErrorContains(t, construct(t, &handlers.Env{}, "text"), "options are a string")
}

func TestCloseRunsEverythingOnceInReverse(t *testing.T) {
	var order []int
	env := &handlers.Env{}
	env.OnClose(func() error { order = append(order, 1); return errNo })
	env.OnClose(func() error { order = append(order, 2); panic("boom") })

	err := env.Close()
	assert.ErrorIs(t, err, errNo)
	assert.ErrorContains(t, err, "boom")
	assert.NoError(t, env.Close())
	assert.Equal(t, []int{2, 1}, order)
}
