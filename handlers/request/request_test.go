package request_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/relaytest"
	_ "github.com/weir/weir/handlers/request"
	"github.com/weir/weir/runtime/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	s := relaytest.Start()
	defer s.Close()
	service := relaytest.Must(micro.AddService(s.Conn, micro.Config{Name: "stock", Version: "1.0.0", Endpoint: &micro.EndpointConfig{
		Subject: "stock.reserve",
		Handler: micro.HandlerFunc(func(r micro.Request) {
			if code := string(r.Data()); code != "" {
				_ = r.Error(code, "cannot reserve", nil)
			} else {
				_ = r.Respond(nil)
			}
		}),
	}}))
	defer func() { _ = service.Stop() }()

	h := relaytest.Must(handlertest.Open(context.Background(), "request", `
		subject: stock.{{ subject.2 }}
		codes: {400: permanent, 409: success, 429: throttled}
	`, handlertest.WithNATS(s.Conn)))
	defer h.Close()

	for _, code := range []string{"", "500", "400", "409", "429"} {
		fmt.Println(h.Send(handlers.Message{Subject: "jobs.reserve", Data: []byte(code)}))
	}
	fmt.Println(h.Send(handlers.Message{Subject: "jobs.release"}))
	// Output:
	// ack
	// retry (service_error) in 1s
	// dead_letter (service_error)
	// ack
	// retry (service_error) in 1s
	// retry (no_responders) in 1s
}

func start(t *testing.T) *relaytest.Server {
	t.Parallel()
	s := relaytest.Start()
	t.Cleanup(s.Close)
	return s
}

func TestTheRequestCarriesTheMessage(t *testing.T) {
	s, received := start(t), make(chan *nats.Msg, 1)
	_, err := s.Conn.Subscribe("svc", func(m *nats.Msg) { received <- m; _ = m.Respond(nil) })
	require.NoError(t, err)
	h := handlertest.New(t, "request", `{subject: svc, headers: {Tenant: "{{ body.tenant }}", Private: ""}}`, handlertest.WithNATS(s.Conn))

	original := nats.Header{"Kept": {"1", "2"}, "private": {"x"}, "Nats-Msg-Id": {"x"}, "TraceParent": {"00-a-b-01"}, "weir-attempt": {"9"}}
	require.NoError(t, h.Send(handlers.Message{Subject: "in", Header: original, Data: []byte(`{"tenant": "acme"}`)}).Err)
	got := <-received
	assert.JSONEq(t, `{"tenant": "acme"}`, string(got.Data))
	assert.Equal(t, nats.Header{
		"Kept": {"1", "2"}, "Tenant": {"acme"}, "traceparent": {"00-a-b-01"},
		"Idempotency-Key": {"test-1"}, "Weir-Subject": {"in"}, "Weir-Attempt": {"1"},
	}, got.Header)
	assert.Len(t, original, 5, "the message is unchanged")
}

func TestSilenceIsATimeout(t *testing.T) {
	s := start(t)
	_, err := s.Conn.SubscribeSync("svc")
	require.NoError(t, err)
	h := handlertest.New(t, "request", `subject: svc`, handlertest.WithNATS(s.Conn), handlertest.WithGroup("timeout: 20ms"))
	assert.Equal(t, []string{"timeout"}, h.Send(handlers.Message{}).Classes)
}

func TestAMessageThatCannotBeSentIsPermanent(t *testing.T) {
	s := start(t)
	h := handlertest.New(t, "request", `subject: "{{ subject }}"`, handlertest.WithNATS(s.Conn))
	for name, m := range map[string]handlers.Message{
		"no room for headers": {Data: make([]byte, s.Conn.MaxPayload())},
		"long subject":        {Subject: strings.Repeat("a", 4090)},
		"system subject":      {Subject: "$SYS.example"},
		"bad header name":     {Header: nats.Header{"a b\x01": {"c"}}},
	} {
		assert.Equal(t, []string{"permanent"}, h.Send(m).Classes, name)
	}
	assert.True(t, s.Conn.IsConnected())
}

func TestAnAbsentServerIsANetworkFailure(t *testing.T) {
	conn, _ := start(t).ConnectLater()
	defer conn.Close()
	h := handlertest.New(t, "request", `subject: svc`, handlertest.WithNATS(conn))
	assert.Equal(t, []string{"network"}, h.Send(handlers.Message{}).Classes)
}

func TestBadOptions(t *testing.T) {
	_, err := handlertest.Open(t.Context(), "request", "subject: a.*\ncodes: {400: permanen}\nheaders: {a b: c}")
	assert.ErrorContains(t, err, "options:1: options.subject")
	assert.ErrorContains(t, err, "options:2: options.codes.400")
	assert.ErrorContains(t, err, "options:3: options.headers")
}
