package webhook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/webhook"
	"github.com/weir/weir/runtime/handlertest"
)

// demo sends messages to a local service, whose address replaces SERVICE in the options, and prints their results.
func demo(service http.HandlerFunc, options, group string, messages ...handlers.Message) {
	server := httptest.NewServer(service)
	defer server.Close()
	h, err := handlertest.Open(context.Background(), "webhook", strings.ReplaceAll(options, "SERVICE", server.URL), handlertest.WithGroup(group))
	if err != nil {
		log.Panic(err)
	}
	defer h.Close()
	for _, result := range h.SendBatch(messages...) {
		fmt.Println(result)
	}
}

func printRequest(_ http.ResponseWriter, r *http.Request) {
	fmt.Println(r.Method, r.RequestURI, readBody(r))
}

func readBody(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	return string(body)
}

// answerStatus answers with the status that the request's body holds.
func answerStatus(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(readBody(r))
	w.WriteHeader(status)
}

func payload(text string) handlers.Message { return handlers.Message{Data: []byte(text)} }

func Example() {
	demo(printRequest, `url: SERVICE/orders`, "", payload(`{"id": 1}`))
	// Output:
	// POST /orders {"id": 1}
	// ack
}

func Example_templates() {
	demo(printRequest, `
		method: PUT
		url: SERVICE/{{ subject.2 }}/customers/{{ body.name }}
		body: '{"note": "Welcome, {{ body.name }}", "tags": {{ body.tags }}}'
	`, "",
		handlers.Message{Subject: "signups.eu", Data: []byte(`{"name": "A/B \"Ltd\"", "tags": ["new"]}`)},
		handlers.Message{Subject: "signups.eu", Data: []byte(`{}`)})
	// Output:
	// PUT /eu/customers/A%2FB%20%22Ltd%22 {"note": "Welcome, A/B \"Ltd\"", "tags": ["new"]}
	// ack
	// dead_letter (permanent)
}

func Example_statuses() {
	demo(answerStatus, `{url: SERVICE, statuses: {404: permanent, 409: success}}`, "", payload("404"), payload("409"), payload("503"))
	// Output:
	// dead_letter (http_404)
	// ack
	// retry (http_503) in 1s
}

func Example_expectJSON() {
	echo := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, readBody(r)) }
	demo(echo, `{url: SERVICE, expect_json: {ok: true}}`, "", payload(`{"ok": true}`), payload(`{"ok": false}`))
	// Output:
	// ack
	// retry (unexpected_response) in 1s
}

func Example_batch() {
	demo(printRequest, `url: SERVICE/bulk`, `batch: {size: 100}`, payload(`{"id":1}`), payload(`not JSON`), payload(`{"id":3}`))
	// Output:
	// POST /bulk [{"id":1},{"id":3}]
	// ack
	// dead_letter (decode)
	// ack
}

func Example_sign() {
	demo(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Signature")[:3])
	}, `{url: SERVICE, sign: {secret: whsec_bm90IGEgcmVhbCBzZWNyZXQsIGp1c3QgYW4gZXhhbXBsZQ==}}`, "", payload(`{}`))
	// Output:
	// test-1 v1,
	// ack
}

func Example_privateAddress() {
	internal := httptest.NewServer(http.HandlerFunc(printRequest))
	defer internal.Close()
	m := handlers.Message{Header: nats.Header{"Callback": {internal.URL}}, Data: []byte("hello")}

	demo(nil, `url: "{{ header.Callback }}"`, "", m)
	demo(nil, `{url: "{{ header.Callback }}", allow_networks: [127.0.0.0/8]}`, "", m)
	// Output:
	// dead_letter (private_address)
	// POST / hello
	// ack
}

func ExampleCheckStatus() {
	err := webhook.CheckStatus(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"30"}}}, time.Second)
	fmt.Println(err, handlers.MarksOf(err).Classes, handlers.MarksOf(err).Throttle)
	// Output: HTTP 429 Too Many Requests [throttled http_429 http_4xx] 30s
}
