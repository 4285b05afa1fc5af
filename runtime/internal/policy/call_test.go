package policy_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/policy"
)

func callOne(ctx context.Context, f handlers.Func) error {
	return policy.Call(ctx, f, []*handlers.Message{{}}, time.Now().Add(time.Minute))
}

func TestLateResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := func(d time.Duration, result error) error {
			return callOne(t.Context(), func(context.Context, *handlers.Message) error { time.Sleep(d); return result })
		}
		assert.NoError(t, after(time.Hour, nil))
		assert.Equal(t, []string{"timeout", "gone"}, policy.Classify(after(time.Hour, gone)).Classes)
		assert.Equal(t, []string{"gone"}, policy.Classify(after(time.Second, gone)).Classes)
	})
}

func TestALateBatchMarksItsFailuresButNotItsBadMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		batch := []*handlers.Message{{}, {}, {}}
		require.NoError(t, policy.Call(t.Context(), handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
			batch[0].Fail(handlers.Undecodable(errNo))
			<-ctx.Done()
			batch[1].Fail(ctx.Err())
			return nil
		}), batch, time.Now().Add(time.Minute)))
		assert.Equal(t, []string{"decode"}, policy.Classify(batch[0].Err()).Classes)
		assert.Equal(t, []string{"timeout"}, policy.Classify(batch[1].Err()).Classes)
		assert.NoError(t, batch[2].Err())
	})
}

func TestFailInABatchOfOneIsTheResult(t *testing.T) {
	assert.Equal(t, errNo, callOne(t.Context(), func(_ context.Context, m *handlers.Message) error { m.Fail(errNo); return nil }))
}

func TestAPanicIsAFailureWithAStack(t *testing.T) {
	f := policy.Classify(callOne(t.Context(), func(context.Context, *handlers.Message) error { panic(handlers.Permanent(errNo)) }))
	assert.Equal(t, []string{"panic"}, f.Classes)
	assert.Equal(t, "panic: no", f.Text)
	assert.Contains(t, f.Stack, "TestAPanicIsAFailureWithAStack")
}

func TestGoexitFailsTheBatch(t *testing.T) {
	m, exited := &handlers.Message{}, make(chan struct{})
	go func() {
		defer close(exited)
		exit := handlers.Func(func(context.Context, *handlers.Message) error { runtime.Goexit(); return nil })
		_ = policy.Call(t.Context(), exit, []*handlers.Message{m}, time.Now().Add(time.Minute))
	}()
	<-exited
	assert.Equal(t, "panic", policy.Classify(m.Err()).Class())
}

func TestTheContextBehavesLikeWithDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithCancelCause(context.WithValue(t.Context(), eventsKey{}, "value"))
		run := func(check func(context.Context)) {
			require.NoError(t, callOne(parent, func(ctx context.Context, _ *handlers.Message) error { check(ctx); return nil }))
		}

		run(func(ctx context.Context) { // polled only
			deadline, _ := ctx.Deadline()
			assert.Equal(t, time.Minute, time.Until(deadline))
			assert.Equal(t, "value", ctx.Value(eventsKey{}))
			assert.NoError(t, ctx.Err())
			time.Sleep(time.Minute)
			assert.Equal(t, context.DeadlineExceeded, ctx.Err())
		})
		run(func(ctx context.Context) { // derived from
			child, stop := context.WithCancel(ctx)
			defer stop()
			<-child.Done()
			assert.Equal(t, context.DeadlineExceeded, context.Cause(child))
		})

		var untouched context.Context
		var waitedOn <-chan struct{}
		run(func(ctx context.Context) { untouched = ctx })
		run(func(ctx context.Context) { waitedOn = ctx.Done() })
		before := time.Now()
		<-waitedOn
		<-untouched.Done()
		assert.Zero(t, time.Since(before), "it ends when the call does")

		run(func(ctx context.Context) {
			cancel(errNo)
			assert.Equal(t, context.Canceled, ctx.Err())
			assert.Equal(t, errNo, context.Cause(ctx))
		})
	})
}

func TestACallAllocatesOnce(t *testing.T) {
	ctx, batch, deadline := t.Context(), []*handlers.Message{{}}, time.Now().Add(time.Hour)
	h := handlers.Func(func(ctx context.Context, _ *handlers.Message) error { return ctx.Err() })
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { _ = policy.Call(ctx, h, batch, deadline) }), 1.0)
}
