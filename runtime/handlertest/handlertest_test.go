package handlertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	_ "github.com/weir/weir/handlers/drop"
	"github.com/weir/weir/runtime/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type scriptOptions struct {
	Wait       time.Duration `default:"7s"`
	Whole      bool          // a bad message fails its whole batch
	CloseError string
}

// script does what each payload says.
func init() {
	handlers.Register("script", func(_ context.Context, opts scriptOptions, env *handlers.Env) (handlers.Handler, error) {
		if opts.CloseError != "" {
			env.OnClose(func() error { return errors.New(opts.CloseError) })
		}
		run := handlers.Func(func(ctx context.Context, m *handlers.Message) error {
			err := errors.New("no")
			switch string(m.Data) {
			case "fail":
				return err
			case "bad":
				return handlers.Permanent(err)
			case "fatal":
				return handlers.Fatal(err)
			case "slow down":
				return handlers.Throttle(err, opts.Wait)
			case "hang":
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		})
		if !opts.Whole {
			return run, nil
		}
		return handlers.Batch(func(ctx context.Context, batch []*handlers.Message) (err error) {
			for _, m := range batch {
				err = errors.Join(err, run(ctx, m))
			}
			return err
		}), nil
	})
}

func message(subject, data string) handlers.Message {
	return handlers.Message{Subject: subject, Data: []byte(data)}
}

func TestSendAppliesTheErrorPolicy(t *testing.T) {
	t.Parallel()
	h := handlertest.New(t, "script", "", handlertest.WithGroup(`
		timeout: 10ms
		retry: {max_attempts: 4}
		on_error:
		  - {when: [timeout], action: discard}
	`))
	assert.Equal(t, handlertest.Result{Action: handlertest.Ack}, h.Send(handlers.Message{}))
	assert.Equal(t, "discard (timeout)", h.Send(message("", "hang")).String())

	h = handlertest.New(t, "script", "", handlertest.WithGroup(`retry: {max_attempts: 4}`))
	assert.Equal(t, "retry (error) in 4s", h.Send(handlers.Message{Data: []byte("fail"), Attempt: 3}).String())
	assert.Equal(t, "dead_letter (error)", h.Send(handlers.Message{Data: []byte("fail"), Attempt: 4}).String())
	assert.False(t, h.Send(message("", "bad")).Counts)
	assert.True(t, h.Send(message("", "fatal")).Trips)

	throttled := h.Send(message("", "slow down"))
	assert.True(t, throttled.Throttled)
	assert.Equal(t, 7*time.Second, throttled.Delay, "the option's default")
}

func TestOneBadMessageInABatchIsTheOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"whole: true", "whole: false"} {
		h := handlertest.New(t, "script", options, handlertest.WithGroup(`batch: {size: 500}`))
		batch := make([]handlers.Message, 500)
		batch[321] = message("", "bad")
		for i, got := range h.SendBatch(batch...) {
			want := handlertest.Ack
			if i == 321 {
				want = handlertest.DeadLetter
			}
			require.Equal(t, want, got.Action, "%s: message %d", options, i)
		}
	}
}

func TestAnOrderedKeyWaitsBehindItsFailure(t *testing.T) {
	t.Parallel()
	for _, group := range []string{"order_by: subject", "order_by: subject\nbatch: {size: 10}", "{order_by: subject, batch: {size: 5}}"} {
		h := handlertest.New(t, "script", "", handlertest.WithGroup(group))
		got := h.SendBatch(message("a", "ok"), message("a", "bad"), message("b", "ok"), message("a", "ok"))
		assert.Equal(t, "[ack hold (permanent) ack rerun]", fmt.Sprint(got), group)
	}
}

func TestMessagesWithoutATurnRunAgain(t *testing.T) {
	t.Parallel()
	h := handlertest.New(t, "script", "", handlertest.WithGroup("batch: {size: 3}"))
	got := h.SendBatch(message("a", "ok"), message("a", "slow down"), message("a", "ok"))
	assert.Equal(t, "[ack retry (throttled) in 7s rerun]", fmt.Sprint(got))
}

func TestRoutesChooseTheHandler(t *testing.T) {
	t.Parallel()
	h := handlertest.New(t, "script", "", handlertest.WithGroup(`routes: [{subject: "noise.>", handler: drop}]`))
	assert.Equal(t, "[ack dead_letter (permanent)]", fmt.Sprint(h.SendBatch(message("noise.a", "bad"), message("a", "bad"))))
}

func TestMistakesPointAtTheCallersLines(t *testing.T) {
	t.Parallel()
	_, err := handlertest.Open(t.Context(), "script", "whole: true\nwiat: 1s", handlertest.WithGroup("timeout: 1s\nretry: {max_attempts: 0}"))
	assert.ErrorContains(t, err, "options:2: options.wiat")
	assert.ErrorContains(t, err, "group:2: retry.max_attempts")

	_, err = handlertest.Open(t.Context(), "scrip", "")
	assert.ErrorContains(t, err, `did you mean "script"`)
}

func TestCloseReportsThePluginsError(t *testing.T) {
	t.Parallel()
	h, err := handlertest.Open(t.Context(), "script", "close_error: stuck")
	require.NoError(t, err)
	assert.ErrorContains(t, h.Close(), "stuck")
	assert.NoError(t, h.Close())
}
