package policy_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errNo = errors.New("no")
	gone  = handlers.NewClass("gone")
)

func group(t *testing.T, settings string) *config.Group {
	t.Helper()
	plan, err := config.Parse("test.yaml", []byte("name: test\ngroups:\n  g: {stream: S, handler: traced, "+settings+"}"))
	require.NoError(t, err)
	return plan.Groups[0]
}

func class(name string) error { return handlers.NewClass(name).Wrap(errNo) }

func TestClassify(t *testing.T) {
	for name, c := range map[string]struct {
		err      error
		classes  string
		throttle time.Duration
	}{
		"plain":                    {errNo, "error", 0},
		"own class first":          {handlers.Permanent(gone.Wrap(errNo)), "gone permanent", 0},
		"timeout first":            {gone.Wrap(class(policy.Timeout)), "timeout gone", 0},
		"throttle":                 {handlers.Throttle(errNo, time.Minute), "throttled", time.Minute},
		"throttle is capped":       {handlers.Throttle(errNo, 48*time.Hour), "throttled", time.Hour},
		"throttle without a wait":  {handlers.Throttle(errNo, -1), "throttled", time.Second},
		"permanent beats throttle": {errors.Join(handlers.Throttle(errNo, time.Minute), handlers.Permanent(errNo)), "permanent", 0},
		"nil pointer":              {(*fs.PathError)(nil), "panic", 0},
	} {
		f := policy.Classify(c.err)
		assert.Equal(t, c.classes, strings.Join(f.Classes, " "), name)
		assert.Equal(t, c.throttle, f.Throttle, name)
	}
}

func TestTextIsOneBoundedLine(t *testing.T) {
	assert.Equal(t, "a; b [2J\uFFFD", policy.Classify(errors.New("a\nb\x1b[2J\xff")).Text)
	long := policy.Classify(errors.New(strings.Repeat("𝄞", 1000))).Text
	assert.LessOrEqual(t, len(long), 1024)
	assert.True(t, utf8.ValidString(long) && strings.HasSuffix(long, "…"))
}

func TestUnthrottledIsOrdinary(t *testing.T) {
	f := policy.Classify(handlers.Throttle(errNo, time.Minute))
	assert.Equal(t, policy.Classify(errNo), f.Unthrottled())
	assert.True(t, f.Is(policy.Throttled), "the original is unchanged")
}

func TestCounts(t *testing.T) {
	for _, c := range []struct {
		breaker           string
		err               error
		counts, immediate bool
	}{
		{"", errNo, true, false},
		{"", handlers.Fatal(errNo), true, true},
		{"", handlers.Permanent(errNo), false, false},
		{"", handlers.Undecodable(errNo), false, false},
		{"", handlers.Throttle(errNo, time.Second), false, false},
		{"", handlers.Permanent(handlers.Fatal(errNo)), false, false},
		{"trip_on: [gone]", errNo, false, false},
		{"trip_on: [gone]", gone, true, false},
		{"trip_on: [gone]", handlers.Fatal(errNo), true, true},
		{"trip_on: [gone]", handlers.Permanent(gone), false, false},
		{"trip_on: [gone]", handlers.Throttle(gone, time.Second), false, false},
		{"trip_on: [permanent]", handlers.Permanent(gone), true, false},
		{"trip_on: [throttled]", handlers.Throttle(gone, time.Second), true, false},
		{"trip_immediately_on: [decode]", handlers.Undecodable(errNo), true, true},
	} {
		f := policy.Classify(c.err)
		counts, immediate := f.Counts(group(t, "circuit_breaker: {"+c.breaker+"}").Breaker)
		assert.Equal(t, [2]bool{c.counts, c.immediate}, [2]bool{counts, immediate}, "%s: %v", c.breaker, f.Classes)
	}
}

func TestDecide(t *testing.T) {
	const (
		ordered = "order_by: subject"
		rules   = `on_error: [{when: [gone], action: discard}, {when: [timeout, decode], action: retry, retry: {max_attempts: 2, delays: [9s]}, then: discard}]`
	)
	for _, c := range []struct {
		settings string
		err      error
		attempts int
		want     string
	}{
		{"", errNo, 0, "{retry 1s false}"},
		{"", errNo, 2, "{retry 2s false}"},
		{"", errNo, 3, "{dead_letter 0s false}"},
		{"", handlers.Fatal(errNo), 1, "{retry 1s false}"},
		{"", handlers.Permanent(errNo), 1, "{dead_letter 0s false}"},
		{"", handlers.RetryIn(errNo, time.Hour), 2, "{retry 1h0m0s false}"},
		{"", handlers.RetryIn(errNo, time.Hour), 3, "{dead_letter 0s false}"},
		{"", handlers.Throttle(errNo, time.Minute), 99, "{retry 1m0s true}"},
		{rules, errors.Join(class(policy.Timeout), gone), 1, "{discard 0s false}"},
		{rules, handlers.Throttle(gone, time.Minute), 1, "{discard 0s false}"},
		{rules, handlers.Undecodable(errNo), 1, "{retry 9s false}"},
		{rules, class(policy.Timeout), 2, "{discard 0s false}"},
		{ordered, errNo, 3, "{hold 0s false}"},
		{ordered, handlers.Permanent(errNo), 1, "{hold 0s false}"},
		{ordered, class(policy.Expired), 1, "{hold 0s false}"},
		{ordered, class(policy.Crash), 1, "{hold 0s false}"},
		{ordered, class(policy.Unrouted), 1, "{dead_letter 0s false}"},
		{ordered + ", on_error: [{when: [gone], action: dead_letter}]", gone, 1, "{dead_letter 0s false}"},
	} {
		f := policy.Classify(c.err)
		got := policy.Decide(group(t, "retry: {max_attempts: 3, jitter: 0}, "+c.settings), f, c.attempts)
		assert.Equal(t, c.want, fmt.Sprint(got), "%s: %v, attempt %d", c.settings, f.Classes, c.attempts)
	}
}

type tracedOptions struct{ Name string }

type eventsKey struct{}

// traced records its construction, calls and closing in the context's events.
func traced(ctx context.Context, opts tracedOptions, env *handlers.Env, next handlers.Handler) (handlers.Handler, error) {
	events := ctx.Value(eventsKey{}).(*[]string)
	env.OnClose(func() error { *events = append(*events, "close "+opts.Name); return nil })
	if opts.Name == "broken" {
		panic("boom")
	}
	return handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
		*events = append(*events, fmt.Sprintln(opts.Name, env.Group, env.Stream, env.Concurrency, env.BatchSize, env.RetryDelay))
		if next == nil {
			return nil
		}
		return next.Handle(ctx, batch)
	}), nil
}

func init() {
	handlers.RegisterMiddleware("traced", traced)
	handlers.Register("traced", func(ctx context.Context, opts tracedOptions, env *handlers.Env) (handlers.Handler, error) {
		return traced(ctx, opts, env, nil)
	})
}

func newEnv() *handlers.Env { return &handlers.Env{} }

func TestBuildNestsMiddlewareOutermostFirst(t *testing.T) {
	var events []string
	ctx := context.WithValue(t.Context(), eventsKey{}, &events)
	built, err := policy.Build(ctx, group(t, `options: {name: h}, middleware: [{name: traced, options: {name: a}}, {name: traced, options: {name: b}}]`), newEnv)
	require.NoError(t, err)
	require.NoError(t, built.ByRoute[0].Handle(ctx, nil))
	require.NoError(t, built.Close())
	assert.Equal(t, []string{"a g S 16 1 1s\n", "b g S 16 1 1s\n", "h g S 16 1 1s\n", "close a", "close b", "close h"}, events)
}

func TestAFailedBuildClosesAllThatItOpened(t *testing.T) {
	var events []string
	ctx := context.WithValue(t.Context(), eventsKey{}, &events)
	_, err := policy.Build(ctx, group(t, `options: {name: broken}, routes: [{subject: a, handler: traced, options: {name: first}}]`), newEnv)
	assert.EqualError(t, err, `construct handler "traced": panic: boom`)
	assert.Equal(t, []string{"close broken", "close first"}, events)
}
