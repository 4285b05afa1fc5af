// Command peer is what Weir is compared with: three ways to use nats.go bare, and Watermill. None has a breaker,
// a limiter, metrics, timeouts or deadline extension. It runs until it is killed.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/bench/internal/meter"
)

var (
	kind     = flag.String("kind", "loop", "loop, pool, ackall or watermill")
	server   = flag.String("server", "", "the URL of NATS")
	stream   = flag.String("stream", "", "the stream, whose durables are g0, g1 and so on")
	groups   = flag.Int("groups", 1, "the number of durables")
	messages = flag.Int("messages", 0, "how many each durable will deliver")
	prefetch = flag.Int("prefetch", 4000, "the messages asked for ahead, on each durable")
	workers  = flag.Int("workers", 1, "the handlers that run at once, on each durable")
	sleep    = flag.Duration("sleep", 0, "how long the handler takes")
	webhook  = flag.String("webhook", "", "a URL that the handler posts to")
)

func main() {
	flag.Parse()
	meter.Start()
	nc, err := nats.Connect(*server)
	check(err)
	js, err := jetstream.New(nc)
	check(err)
	if *kind == "watermill" {
		runWatermill(js, handler(0))
		return
	}

	callback := map[string]func(handle func([]byte)) jetstream.MessageHandler{"loop": loop, "pool": pool, "ackall": ackAll}[*kind]
	// All are looked up before any is consumed, which keeps that out of the rate.
	durables := make([]jetstream.Consumer, *groups)
	for group := range durables {
		durables[group], err = js.Consumer(context.Background(), *stream, fmt.Sprint("g", group))
		check(err)
	}
	for group, durable := range durables {
		_, err = durable.Consume(callback(handler(group)), jetstream.PullMaxMessages(*prefetch))
		check(err)
	}
	select {}
}

// loop handles each message in the callback, and acks it without waiting for an answer.
func loop(handle func([]byte)) jetstream.MessageHandler {
	return func(m jetstream.Msg) {
		handle(m.Data())
		check(m.Ack())
	}
}

// pool runs loop on long-lived workers, behind a channel with a place for each so that none waits for the callback.
func pool(handle func([]byte)) jetstream.MessageHandler {
	queue, work := make(chan jetstream.Msg, max(*workers, 256)), loop(handle)
	for range *workers {
		go func() {
			for m := range queue {
				work(m)
			}
		}()
	}
	return func(m jetstream.Msg) { queue <- m }
}

// ackAll acks every thousandth message, and the last, which it knows by counting instead of by parsing metadata.
func ackAll(handle func([]byte)) jetstream.MessageHandler {
	seen := 0
	return func(m jetstream.Msg) {
		handle(m.Data())
		if seen++; seen%1000 == 0 || seen >= *messages {
			check(m.Ack())
		}
	}
}

func handler(group int) func(payload []byte) {
	// A kept-alive connection for each worker; net/http's default is two.
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *workers, DisableCompression: true}}
	return func(payload []byte) {
		meter.Begin()
		switch {
		case *sleep > 0:
			time.Sleep(*sleep)
		case *webhook != "":
			resp, err := client.Post(*webhook, "application/json", bytes.NewReader(payload))
			check(err)
			check(resp.Body.Close()) // the service sends no body
		}
		meter.Done(group, payload)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
