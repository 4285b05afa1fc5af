package drop_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir/handlers"
	_ "github.com/weir/weir/handlers/drop"
	"github.com/weir/weir/runtime/handlertest"
)

func Example() {
	h, err := handlertest.Open(context.Background(), "drop", "")
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	fmt.Println(h.Send(handlers.Message{Data: []byte("anything")}))
	// Output: ack
}
