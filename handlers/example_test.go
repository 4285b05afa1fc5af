package handlers_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/handlertest"
)

func init() {
	handlers.Register("greet", NewGreeter, handlers.Doc("Greets whoever a message names."))
	handlers.RegisterMiddleware("require_header", NewHeaderCheck)
}

type GreeterOptions struct {
	Greeting string `yaml:"greeting" default:"Hello" doc:"What to say."`
}

func NewGreeter(_ context.Context, opts GreeterOptions, env *handlers.Env) (handlers.Handler, error) {
	env.OnClose(func() error {
		fmt.Println("Goodbye")
		return nil
	})
	return handlers.Func(func(_ context.Context, m *handlers.Message) error {
		fmt.Printf("%s, %s\n", opts.Greeting, m.Data)
		return nil
	}), nil
}

// The plugin is registered in init, and run here by handlertest as the runtime would run it.
func ExampleRegister() {
	h, err := handlertest.Open(context.Background(), "greet", `greeting: Welcome`)
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	fmt.Println(h.Send(handlers.Message{Data: []byte("world")}))
	// Output:
	// Welcome, world
	// ack
	// Goodbye
}

type HeaderCheckOptions struct {
	Name string `yaml:"name" required:"true"`
}

func NewHeaderCheck(_ context.Context, opts HeaderCheckOptions, _ *handlers.Env, next handlers.Handler) (handlers.Handler, error) {
	return handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
		var passed []*handlers.Message
		for m := range handlers.Runnable(batch) {
			if m.HeaderValues(opts.Name) == nil {
				m.Fail(handlers.Permanent(fmt.Errorf("no %s header", opts.Name)))
				continue
			}
			passed = append(passed, m)
		}
		if len(passed) == 0 {
			return nil
		}
		return next.Handle(ctx, passed)
	}), nil
}

func ExampleRegisterMiddleware() {
	h, err := handlertest.Open(context.Background(), "greet", "", handlertest.WithGroup(`
		middleware: [{name: require_header, options: {name: Tenant}}]
	`))
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	fmt.Println(h.Send(handlers.Message{Data: []byte("acme"), Header: nats.Header{"tenant": {"acme"}}}))
	fmt.Println(h.Send(handlers.Message{Data: []byte("stranger")}))
	// Output:
	// Hello, acme
	// ack
	// dead_letter (permanent)
	// Goodbye
}

type Order struct {
	ID    string `json:"id"`
	Total int    `json:"total"`
}

func messages(payloads ...string) (batch []*handlers.Message) {
	for _, payload := range payloads {
		batch = append(batch, &handlers.Message{Subject: "orders.placed", Data: []byte(payload)})
	}
	return batch
}

func ExampleJSON() {
	h := handlers.JSON(func(_ context.Context, m handlers.Msg[Order]) error {
		fmt.Println(m.Subject, m.Body.ID, m.Body.Total)
		return nil
	})
	for _, payload := range []string{`{"id": "A1", "total": 40}`, `{"id":`} {
		if err := h.Handle(context.Background(), messages(payload)); err != nil {
			fmt.Println(err, handlers.MarksOf(err).Classes)
		}
	}
	// Output:
	// orders.placed A1 40
	// decode payload: unexpected end of JSON input [decode]
}

func ExampleBatch() {
	h := handlers.Batch(func(_ context.Context, batch []*handlers.Message) error {
		for m := range handlers.Runnable(batch) {
			if len(m.Data) == 0 {
				m.Fail(handlers.Permanent(errors.New("empty")))
			}
		}
		return nil
	})
	batch := messages("a", "", "c")
	fmt.Println(h.Handle(context.Background(), batch), batch[0].Err(), batch[1].Err(), batch[2].Err())
	// Output: <nil> <nil> empty <nil>
}

func ExampleJSONBatch() {
	h := handlers.JSONBatch(func(_ context.Context, batch []handlers.Msg[Order]) error {
		for _, m := range batch {
			fmt.Println("insert", m.Body.ID)
		}
		return nil
	})
	batch := messages(`{"id": "A1"}`, `{"id":`, `{"id": "A3"}`)
	fmt.Println(h.Handle(context.Background(), batch))
	fmt.Println(batch[1].Err())
	// Output:
	// insert A1
	// insert A3
	// <nil>
	// decode payload: unexpected end of JSON input
}

var Declined = handlers.NewClass("card_declined")

func ExampleNewClass() {
	err := fmt.Errorf("charge: %w", Declined.Wrap(errors.New("insufficient funds")))
	fmt.Println(err, errors.Is(err, Declined))
	// Output: charge: insufficient funds true
}

func ExamplePermanent() {
	fmt.Println(handlers.MarksOf(handlers.Permanent(errors.New("order has no id"))).Classes)
	fmt.Println(handlers.Permanent(nil))
	// Output:
	// [permanent]
	// <nil>
}

func ExampleFatal() {
	fmt.Println(handlers.MarksOf(handlers.Fatal(errors.New("table orders does not exist"))).Classes)
	// Output: [fatal]
}

func ExampleRetryIn() {
	fmt.Println(handlers.MarksOf(handlers.RetryIn(errors.New("the report is not ready"), time.Minute)).RetryIn)
	// Output: 1m0s
}

func ExampleThrottle() {
	marks := handlers.MarksOf(handlers.Throttle(errors.New("over quota"), 30*time.Second))
	fmt.Println(marks.Classes, marks.Throttle)
	// Output: [throttled] 30s
}

func ExampleSecret() {
	opts := struct{ Token handlers.Secret }{"s3cr3t"}
	fmt.Printf("%+v %s\n", opts, opts.Token.Reveal())
	// Output: {Token:[hidden]} s3cr3t
}

func ExampleMetric() {
	registry := prometheus.NewRegistry()
	construct := func(env *handlers.Env) prometheus.Counter {
		return handlers.Metric(env, prometheus.NewCounter(prometheus.CounterOpts{Name: "invoices_total"}))
	}

	old := &handlers.Env{Group: "billing", Metrics: registry}
	construct(old).Add(2)

	// A reload constructs the new handler, then closes the old one.
	invoices := construct(&handlers.Env{Group: "billing", Metrics: registry})
	_ = old.Close()
	invoices.Inc()

	fmt.Println(gather(registry))
	// Output: map[invoices_total group=billing:3]
}

func ExampleTraceHeaders() {
	m := &handlers.Message{Header: nats.Header{"Traceparent": {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}}
	parent, _ := handlers.TraceHeaders(context.Background(), m)
	fmt.Println(parent)
	// Output: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01
}
