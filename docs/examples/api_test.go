package examples_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const order = `{"id": 7, "customer": {"name": "Ann \"Nan\" Lee"}, "items": ["kettle"]}`

// chat is the third party. It gives its scripted answers in turn, and accepts everything after them.
type chat struct {
	mu      sync.Mutex
	answers []func(http.ResponseWriter)
	calls   []call
}

type call struct {
	path, body string
	header     http.Header
	at         time.Time
}

func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, call{r.URL.EscapedPath(), string(body), r.Header, time.Now()})
	if n := len(c.calls); n <= len(c.answers) {
		c.answers[n-1](w)
	} else {
		fmt.Fprint(w, `{"ok": true}`)
	}
}

// runAPI returns the example's replica, and a function that waits for it to finish and returns its calls.
func runAPI(t *testing.T, answers ...func(http.ResponseWriter)) (*replica, func() []call) {
	c := &chat{answers: answers}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	r := runExample(t, "api", "${CHAT_URL}", server.URL, "${CHAT_TOKEN}", "s3cret")
	return r, func() []call {
		r.awaitBacklog("ORDERS", "shipping-notices", 0)
		c.mu.Lock()
		defer c.mu.Unlock()
		return slices.Clone(c.calls)
	}
}

func TestAPIGetsTheTemplatedRequest(t *testing.T) {
	t.Parallel()
	r, finish := runAPI(t)
	r.publish("orders.shipped", order, nats.Header{"Channel": {"emea/north"}})

	calls := finish()
	require.Len(t, calls, 1)
	assert.Equal(t, "/v1/channels/emea%2Fnorth/messages", calls[0].path)
	assert.Equal(t, "Bearer s3cret", calls[0].header.Get("Authorization"))
	assert.JSONEq(t, `{"text": "Order 7 is on its way to Ann \"Nan\" Lee", "items": ["kettle"]}`, calls[0].body)
}

func TestAPIIsRetriedWhenItSaysSo(t *testing.T) {
	t.Parallel()
	r, finish := runAPI(t,
		func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		func(w http.ResponseWriter) { fmt.Fprint(w, `{"ok": false}`) },
	)
	r.publish("orders.shipped", order, nil)

	calls := finish()
	require.Len(t, calls, 3)
	assert.GreaterOrEqual(t, calls[1].at.Sub(calls[0].at), 2*time.Second)
	for i, attempt := range []string{"1", "1", "2"} {
		assert.Equal(t, attempt, calls[i].header.Get("Weir-Attempt"))
		assert.Equal(t, calls[0].header.Get("Idempotency-Key"), calls[i].header.Get("Idempotency-Key"))
	}
}

func TestAPIQuotaIsKept(t *testing.T) {
	t.Parallel()
	r, finish := runAPI(t)
	began := time.Now()
	for range 21 {
		r.publish("orders.shipped", order, nil)
	}

	calls := finish()
	require.Len(t, calls, 21)
	assert.GreaterOrEqual(t, calls[20].at.Sub(began), 1900*time.Millisecond)
}

func TestAPIHopelessOrdersBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	r, finish := runAPI(t, func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) })
	r.publish("orders.shipped", order, nats.Header{"Channel": {"gone"}})
	finish()
	r.publish("orders.shipped", `{"id": 8, "items": []}`, nil)

	assert.Len(t, finish(), 1)
	letters := r.list(t, "dead-letters?group=shipping-notices")
	require.Len(t, letters, 2)
	assert.Contains(t, letters[0].Error, "body.customer.name")
	assert.Contains(t, letters[1].Error, "404")
}
