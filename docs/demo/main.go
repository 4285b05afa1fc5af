// The demo runs a configuration file against a sample payments service that goes down and comes back,
// and publishes sample orders to it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/runtime"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("\n>>> ")
	if len(os.Args) != 2 {
		log.Fatal("usage: weir-demo config.example.yaml")
	}
	if err := demo(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func demo(configFile string) error {
	data, err := os.MkdirTemp("", "weir-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data)

	var service payments
	server := httptest.NewServer(&service)
	defer server.Close()
	for name, value := range map[string]string{"WEIR_DATA": data, "WEIR_NATS_LISTEN": "127.0.0.1:0", "PAYMENTS_URL": server.URL + "/orders"} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}

	var actors sync.WaitGroup
	defer actors.Wait()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runtime.Run(ctx, configFile, runtime.OnReady(func(at runtime.Addresses) {
		log.Printf("The Deck is at http://%s, and NATS at %s. Ctrl-C ends the demo.\n\n", at.Admin, at.NATS)
		actors.Go(func() { service.comeAndGo(ctx, at.Admin) })
		actors.Go(func() { service.placeOrders(ctx, at.NATS) })
	}))
}

type order struct {
	ID    int `json:"id"`
	Cents int `json:"cents"`
}

// payments is the dependency.
type payments struct {
	down                  atomic.Bool
	placed, paid, refused atomic.Int64
}

func (p *payments) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o order
	switch {
	case p.down.Load():
		p.refused.Add(1)
		http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
	case json.NewDecoder(r.Body).Decode(&o) != nil || o.Cents <= 0:
		http.Error(w, "cents must be positive", http.StatusUnprocessableEntity)
	default:
		p.paid.Add(1)
	}
}

func (p *payments) comeAndGo(ctx context.Context, deck string) {
	for up := 12 * time.Second; sleep(ctx, up); up = 30 * time.Second {
		log.Printf("Payments goes down, with %d of %d orders paid. Watch its circuit open: http://%s/#/circuits/payments\n\n",
			p.paid.Load(), p.placed.Load(), deck)
		p.down.Store(true)
		if !sleep(ctx, 13*time.Second) {
			return
		}
		p.down.Store(false)
		log.Printf("Payments is back, and had only %d calls while it was down. The next probe closes the circuit.\n\n", p.refused.Swap(0))
	}
}

// placeOrders publishes five orders a second. Now and then one is invalid, and becomes a dead letter.
func (p *payments) placeOrders(ctx context.Context, url string) {
	nc, err := nats.Connect(url)
	if err != nil {
		log.Print("no orders can be placed: ", err)
		return
	}
	defer nc.Close()
	for id := 1; sleep(ctx, 200*time.Millisecond); id++ {
		cents := 500 + id*37%9000
		if id%150 == 20 {
			cents = 0
		}
		msg := nats.NewMsg("orders.placed")
		msg.Header.Set("Content-Type", "application/json")
		msg.Data = fmt.Appendf(nil, `{"id": %d, "cents": %d}`, id, cents)
		if nc.PublishMsg(msg) == nil {
			p.placed.Add(1)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
