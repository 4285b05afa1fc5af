package log_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/handlers"
	_ "github.com/weir/weir/handlers/log"
	"github.com/weir/weir/runtime/handlertest"
)

func logOrder(options string) {
	timeless := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	h, err := handlertest.Open(context.Background(), "log", options, handlertest.WithLogger(slog.New(slog.NewTextHandler(os.Stdout, timeless))))
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	h.Send(handlers.Message{Subject: "orders.placed", Header: nats.Header{"tenant": {"acme"}}, Data: []byte("two\nlines")})
}

func Example() {
	logOrder("")
	// Output: level=INFO msg=message group=test subject=orders.placed sequence=1 id=test-1 attempt=1 bytes=9
}

func Example_payload() {
	logOrder(`{level: warn, headers: [Tenant], payload: true}`)
	// Output: level=WARN msg=message group=test subject=orders.placed sequence=1 id=test-1 attempt=1 bytes=9 header.Tenant=acme payload="two\nlines"
}
