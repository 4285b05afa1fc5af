package handlers_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errNo = errors.New("no")

// ordered gives each message the key at its index in keys.
func ordered(keys string, batch []*handlers.Message) []*handlers.Message {
	for i, m := range batch {
		m.Key, m.Ordered = keys[i:i+1], true
	}
	return batch
}

func failures(batch []*handlers.Message) (indexes []int) {
	for i, m := range batch {
		if m.Err() != nil {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func errorsOf(batch []*handlers.Message) (errs []error) {
	for _, m := range batch {
		errs = append(errs, m.Err())
	}
	return errs
}

func obedient(ran *[]string) handlers.Func {
	return func(_ context.Context, m *handlers.Message) error {
		*ran = append(*ran, string(m.Data))
		switch string(m.Data) {
		case "return":
			return errNo
		case "fail":
			m.Fail(errNo)
		case "panic":
			panic("boom")
		}
		return nil
	}
}

func TestFuncReturnsTheErrorOfABatchOfOne(t *testing.T) {
	batch := messages("return")
	assert.Equal(t, errNo, obedient(new([]string)).Handle(t.Context(), batch))
	assert.NoError(t, batch[0].Err())
}

func TestFuncFailsMessagesOneByOne(t *testing.T) {
	var ran []string
	batch := messages("return", "ok", "panic", "fail", "ok")
	require.NoError(t, obedient(&ran).Handle(t.Context(), batch))
	assert.Len(t, ran, 5)
	assert.Equal(t, []int{0, 2, 3}, failures(batch))
	assert.Equal(t, []string{"panic"}, handlers.MarksOf(batch[2].Err()).Classes)
}

func TestFuncStopsAnOrderedKeyAtItsFailure(t *testing.T) {
	var ran []string
	batch := ordered("aabacc", messages("a1", "return", "b1", "a3", "fail", "c2"))
	require.NoError(t, obedient(&ran).Handle(t.Context(), batch))
	assert.Equal(t, []string{"a1", "return", "b1", "fail"}, ran)
	assert.Equal(t, []int{1, 4}, failures(batch), "those held back are not at fault")
}

func TestFuncNeverPassesOverAMessageWhenTimeRunsOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls, batch := 0, messages("1", "2", "3")
	require.NoError(t, handlers.Func(func(context.Context, *handlers.Message) error {
		calls++
		cancel()
		return nil
	}).Handle(ctx, batch))
	assert.Equal(t, 1, calls)
	assert.Equal(t, []error{nil, handlers.ErrNotRun, handlers.ErrNotRun}, errorsOf(batch))
}

func TestFuncBlamesOnlyTheFirstMessageForRunningOutOfTime(t *testing.T) {
	for slow, want := range map[string][]error{"1": {context.Canceled, handlers.ErrNotRun}, "2": {nil, handlers.ErrNotRun}} {
		ctx, cancel := context.WithCancel(t.Context())
		batch := messages("1", "2")
		require.NoError(t, handlers.Func(func(ctx context.Context, m *handlers.Message) error {
			if string(m.Data) == slow {
				cancel()
			}
			return ctx.Err()
		}).Handle(ctx, batch))
		cancel()
		assert.Equal(t, want, errorsOf(batch))
	}
}

func TestFuncStopsAtAThrottleOrAFatalError(t *testing.T) {
	for _, err := range []error{handlers.Throttle(errNo, 0), handlers.Fatal(errNo)} {
		batch := messages("1", "2")
		require.NoError(t, handlers.Func(func(context.Context, *handlers.Message) error { return err }).Handle(t.Context(), batch))
		assert.Equal(t, []error{err, handlers.ErrNotRun}, errorsOf(batch))
	}
}

func TestJSONBatchHoldsBackAKeyBehindAnUndecodablePayload(t *testing.T) {
	var got []Order
	h := handlers.JSONBatch(func(_ context.Context, batch []handlers.Msg[Order]) error {
		require.NotEmpty(t, batch)
		for _, m := range batch {
			got = append(got, m.Body)
		}
		return nil
	})
	batch := ordered("aba", messages(`{"total": 9, "id": 1}`, `{"id": "b"}`, `{"id": "a"}`))
	require.NoError(t, h.Handle(t.Context(), batch))
	assert.Equal(t, []Order{{ID: "b"}}, got, "nothing is left of the half-decoded one")
	assert.Equal(t, []int{0}, failures(batch))
	require.NoError(t, h.Handle(t.Context(), messages("")))
}

func BenchmarkDecode(b *testing.B) {
	var total int
	batch := messages(`{"id": "order-000123", "total": 4200, "currency": "EUR", "lines": [{"sku": "A-1", "quantity": 2}]}`)
	for name, h := range map[string]handlers.Handler{
		"by hand": handlers.Func(func(_ context.Context, m *handlers.Message) error {
			var order Order
			err := json.Unmarshal(m.Data, &order)
			total += order.Total
			return err
		}),
		"JSON": handlers.JSON(func(_ context.Context, m handlers.Msg[Order]) error {
			total += m.Body.Total
			return nil
		}),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			ctx := b.Context()
			for b.Loop() {
				if err := h.Handle(ctx, batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
