package handlertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/handlertest"
)

var OverLimit = handlers.NewClass("over_limit")

type Options struct {
	Limit int `yaml:"limit" required:"true" min:"1"`
}

type Order struct{ Total int }

func init() { handlers.Register("invoice", New) }

func New(_ context.Context, opts Options, _ *handlers.Env) (handlers.Handler, error) {
	return handlers.JSON(func(_ context.Context, m handlers.Msg[Order]) error {
		if m.Body.Total > opts.Limit {
			return OverLimit.Wrap(errors.New("the order is over the credit limit"))
		}
		return nil
	}), nil
}

// In a test, handlertest.New(t, ...) takes care of the error and of closing.
func Example() {
	h, err := handlertest.Open(context.Background(), "invoice", `limit: 100`, handlertest.WithGroup(`
		on_error:
		  - {when: [over_limit], action: retry, retry: {max_attempts: 2, delays: [1h]}, then: discard}
	`))
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()

	fmt.Println(h.Send(handlers.Message{Data: []byte(`{"total": 40}`)}))
	fmt.Println(h.Send(handlers.Message{Data: []byte(`{"total": 400}`)}))
	fmt.Println(h.Send(handlers.Message{Data: []byte(`{"total": 400}`), Attempt: 2}))
	fmt.Println(h.Send(handlers.Message{Data: []byte(`<order/>`)}))
	// Output:
	// ack
	// retry (over_limit) in 1h0m0s
	// discard (over_limit)
	// dead_letter (decode)
}
