package webhook_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/webhook"
	"github.com/weir/weir/runtime/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// service is a local server that keeps what it was sent.
type service struct {
	*httptest.Server
	connections atomic.Int64

	mu       sync.Mutex
	requests []request
}

type request struct {
	*http.Request
	body string
}

// serve starts a service. Without answer, it says 200.
func serve(t *testing.T, answer func(http.ResponseWriter, request)) *service {
	s := &service{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := request{r, readBody(r)}
		s.mu.Lock()
		s.requests = append(s.requests, got)
		s.mu.Unlock()
		if answer != nil {
			answer(w, got)
		}
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// take returns the requests since it was last called.
func (s *service) take() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.requests = nil }()
	return s.requests
}

func (s *service) handler(t *testing.T, options, group string) *handlertest.Harness {
	t.Helper()
	options = strings.NewReplacer("SERVICE", s.URL, "ADDRESS", s.Listener.Addr().String()).Replace(options)
	return handlertest.New(t, "webhook", options, handlertest.WithGroup(group))
}

// handle makes one call of a new handler, and returns what it said of each message.
func handle(ctx context.Context, t *testing.T, opts webhook.Options, batchSize int, messages ...handlers.Message) (errs []error) {
	t.Helper()
	env := &handlers.Env{BatchSize: batchSize}
	defer env.Close()
	h, err := webhook.New(ctx, opts, env)
	require.NoError(t, err, opts.URL)

	batch := make([]*handlers.Message, len(messages))
	for i := range messages {
		batch[i] = &messages[i]
	}
	err = h.Handle(ctx, batch)
	for _, m := range batch {
		errs = append(errs, cmp.Or(m.Err(), err))
	}
	return errs
}

// answerRaw writes the request's body to the connection, in place of a response, and hangs up.
func answerRaw(w http.ResponseWriter, r request) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		fmt.Fprint(conn, r.body)
		conn.Close()
	}
}

func TestExactlyTheseHeadersAreSent(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	h := s.handler(t, `
		url: http://user:pass@ADDRESS/in
		headers: {x-api.key: fixed, X-Tenant: "t-{{ header.Tenant }}", Host: api.example.com}
		forward_headers: [X-Many, X-Api.Key, X-Absent]
	`, "")
	require.NoError(t, h.Send(handlers.Message{Subject: "orders.placed", Attempt: 3, Data: []byte("a,b"), Header: nats.Header{
		"tenant": {"acme"}, "x-many": {"1", "2"}, "X-Api.Key": {"forged"}, "Cookie": {"private"},
		"content-type": {"text/csv"}, "TRACEPARENT": {"00-a-b-01"}, "tracestate": {"a=1", "b=2"},
	}}).Err)

	got := s.take()[0]
	assert.Equal(t, "api.example.com", got.Host)
	assert.Equal(t, http.Header{
		"Authorization": {"Basic dXNlcjpwYXNz"}, "Content-Length": {"3"}, "Content-Type": {"text/csv"}, "User-Agent": {"weir"},
		"Idempotency-Key": {"test-1"}, "Weir-Attempt": {"3"}, "Weir-Subject": {"orders.placed"},
		"Traceparent": {"00-a-b-01"}, "Tracestate": {"a=1,b=2"}, "X-Api.key": {"fixed"}, "X-Many": {"1", "2"}, "X-Tenant": {"t-acme"},
	}, got.Header)
}

func TestGETSendsNoPayload(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	require.NoError(t, s.handler(t, `{url: "SERVICE/{{ body.id }}", method: GET}`, "").Send(payload(`{"id": 7}`)).Err)
	got := s.take()[0]
	assert.Equal(t, "GET /7 ", got.Method+" "+got.RequestURI+" "+got.body)
}

func TestAnOddMessageIsSentOrPermanent(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	h := s.handler(t, `{url: SERVICE, forward_headers: [Forwarded]}`, "")
	for name, m := range map[string]handlers.Message{
		"empty":   {},
		"large":   {Data: make([]byte, 8<<20)},
		"subject": {Subject: "é.\x01\x7f\xff"},
		"headers": {Header: nats.Header{"Content-Type": {"\x00"}, "traceparent": {"\x01"}, "a b": {"\n"}, "Forwarded": {}, "Content-Length": {"9"}}},
	} {
		assert.NoError(t, h.Send(m).Err, name)
	}
	assert.Len(t, s.take(), 4)
	for _, value := range []string{"a\x00b", strings.Repeat("x", 60<<10)} {
		assert.Equal(t, []string{"permanent"}, h.Send(handlers.Message{Header: nats.Header{"Forwarded": {value}}}).Classes)
	}
	assert.Empty(t, s.take())
}

func TestAMissingFieldIsNamed(t *testing.T) {
	t.Parallel()
	h := serve(t, nil).handler(t, `url: SERVICE/{{ body.customer.id }}`, "")
	for _, text := range []string{`{"customer": {}}`, `<xml/>`, ``} {
		got := h.Send(payload(text))
		assert.Contains(t, got.Classes, "permanent")
		assert.ErrorContains(t, got.Err, "url: body.customer.id is missing")
	}
}

func TestResponsesAreClassified(t *testing.T) {
	t.Parallel()
	s := serve(t, answerRaw)
	h := s.handler(t, `url: SERVICE`, `retry: {initial_delay: 3s}`)
	for head, want := range map[string]string{
		"204 OK":                         "[] false 0s",
		"101 x\r\nUpgrade: x":            "[http_101 http_1xx] false 3s",
		"307 x\r\nLocation: /again":      "[http_307 http_3xx] false 3s",
		"400 x":                          "[http_400 http_4xx permanent] false 0s",
		"401 x":                          "[http_401 http_4xx fatal] false 3s",
		"403 x":                          "[http_403 http_4xx] false 3s",
		"404 x":                          "[http_404 http_4xx] false 3s",
		"409 x":                          "[http_409 http_4xx] false 3s",
		"410 x":                          "[http_410 http_4xx permanent] false 0s",
		"413 x":                          "[http_413 http_4xx permanent] false 0s",
		"415 x":                          "[http_415 http_4xx permanent] false 0s",
		"422 x":                          "[http_422 http_4xx permanent] false 0s",
		"429 x":                          "[http_429 http_4xx throttled] true 3s",
		"429 x\r\nRetry-After: 0":        "[http_429 http_4xx throttled] true 3s",
		"429 x\r\nRetry-After: 20":       "[http_429 http_4xx throttled] true 20s",
		"500 x\r\nRetry-After: 20":       "[http_500 http_5xx] false 3s",
		"503 x":                          "[http_503 http_5xx] false 3s",
		"503 x\r\nRetry-After: -1":       "[http_503 http_5xx] false 3s",
		"503 x\r\nRetry-After: 20":       "[http_503 http_5xx throttled] true 20s",
		"503 x\r\nRetry-After: " + years: "[http_503 http_5xx throttled] true 1h0m0s",
		"799 x":                          "[http_5xx] false 3s",
	} {
		got := h.Send(payload("HTTP/1.1 " + head + "\r\nConnection: close\r\n\r\n"))
		assert.Equal(t, want, fmt.Sprint(got.Classes, got.Throttled, got.Delay), head)
		assert.Len(t, s.take(), 1, head)
	}

	date := time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat)
	assert.InDelta(t, 30, h.Send(payload("HTTP/1.1 503 x\r\nRetry-After: "+date+"\r\n\r\n")).Delay.Minutes(), 2)
}

const years = "99999999999999999999999"

func TestAMappedStatusLosesItsDefaultMeaning(t *testing.T) {
	t.Parallel()
	h := serve(t, answerRaw).handler(t, `{url: SERVICE, statuses: {4xx: error, 403: throttled, 202: network}}`, "")
	for status, want := range map[string][]string{
		"400": {"http_400", "http_4xx"}, "403": {"http_403", "http_4xx", "throttled"}, "202": {"network", "http_202", "http_2xx"}, "200": nil,
	} {
		assert.Equal(t, want, h.Send(payload("HTTP/1.1 "+status+" x\r\n\r\n")).Classes)
	}
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	t.Parallel()
	h := serve(t, answerRaw).handler(t, `{url: "http://s3cr3t:s3cr3t@ADDRESS/s3cr3t?s3cr3t", expect_json: {ok: my-s3cr3t}}`, "")
	for response, class := range map[string]string{
		"":                                  "network",
		"s3cr3t\r\n\r\n":                    "network",
		"HTTP/1.1 200 OK\r\ns3cr3t\r\n\r\n": "network",
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ns3cr3t": "network",
		"HTTP/1.1 500 s3cr3t\r\n\r\ns3cr3t":                   "http_500",
		"HTTP/1.1 200 OK\r\n\r\ns3cr3t":                       "unexpected_response",
		"HTTP/1.1 200 OK\r\n\r\n{\"s3cr3t\": 1}":              "unexpected_response",
		"HTTP/1.1 200 OK\r\n\r\n{\"ok\": \"s3cr3t\"}":         "unexpected_response",
	} {
		got := h.Send(payload(response))
		require.Equal(t, class, got.Class, response)
		assert.NotContains(t, got.Err.Error(), "s3cr3t")
	}
}

func TestAnEndlessResponseIsCutShort(t *testing.T) {
	t.Parallel()
	s := serve(t, func(w http.ResponseWriter, _ request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 32<<10))
		}
	})
	assert.NoError(t, s.handler(t, `url: SERVICE`, "timeout: 1h").Send(payload("")).Err)
	assert.ErrorContains(t, s.handler(t, `{url: SERVICE, expect_json: {ok: true}}`, "timeout: 1h").Send(payload("")).Err, "larger than")
}

func TestASilentServiceIsATimeout(t *testing.T) {
	t.Parallel()
	s := serve(t, func(_ http.ResponseWriter, r request) { <-r.Context().Done() })
	assert.Equal(t, []string{"timeout"}, s.handler(t, `url: SERVICE`, "timeout: 50ms").Send(payload("")).Classes)
}

func TestEachWorkerKeepsItsConnection(t *testing.T) {
	t.Parallel()
	const workers = 8
	var arrived sync.WaitGroup
	s := serve(t, func(w http.ResponseWriter, r request) {
		if r.body == "hang up" {
			panic(http.ErrAbortHandler)
		}
		arrived.Done()
		arrived.Wait()
		http.Error(w, "a body to drain", http.StatusBadGateway)
	})
	h := s.handler(t, `url: SERVICE`, fmt.Sprint("concurrency: ", workers))
	for range 5 {
		var round sync.WaitGroup
		arrived.Add(workers)
		for range workers {
			round.Go(func() { assert.Equal(t, "http_502", h.Send(payload("")).Class) })
		}
		round.Wait()
	}
	assert.Less(t, s.connections.Load(), int64(2*workers))

	s.take()
	assert.Equal(t, []string{"network"}, h.Send(payload("hang up")).Classes)
	assert.LessOrEqual(t, len(s.take()), 2, "a request that kills its connection is not tried on the whole pool")
}

func TestAHostFromAMessageIsCheckedWhereItResolves(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	byName := payload(strings.Replace(s.URL, "127.0.0.1", "localhost", 1))
	for _, options := range []string{`url: "{{ body }}"`, `{url: "{{ body }}", allow_networks: [10.0.0.0/8]}`} {
		assert.Equal(t, "[dead_letter (private_address) dead_letter (private_address)]", fmt.Sprint(s.handler(t, options, "").SendBatch(payload(s.URL), byName)))
	}
	assert.Zero(t, s.connections.Load())
	assert.NoError(t, s.handler(t, `{url: "{{ body }}", allow_private: true}`, "").Send(payload(s.URL)).Err)
}

func TestEveryBadOptionIsReportedAtItsLine(t *testing.T) {
	t.Parallel()
	options := []string{
		`url: "http://u:s3cr3t@h/{{ bdy.id }}"`,
		`headers: {Content-Length: "1"}`,
		`forward_headers: [Host]`,
		`body: '{"a": {{ id }}'`,
		`sign: {secret: "s3cr3t!"}`,
		`statuses: {40: permanent}`,
		`expect_json: {"a..b": 1}`,
		`tls: {cert: a.pem}`,
	}
	_, err := handlertest.Open(t.Context(), "webhook", strings.Join(options, "\n"))
	for i, line := range options {
		key, _, _ := strings.Cut(line, ":")
		require.ErrorContains(t, err, fmt.Sprintf("options:%d: options.%s", i+1, key))
	}
	assert.NotContains(t, err.Error(), "s3cr3t")
}
