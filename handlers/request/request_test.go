package request_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/relaytest"
	"github.com/weir/weir/handlers/request"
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
		"Idempotency-Key": {"test-1"}, "Weir-Subject": {"in"}, "Weir-Attempt": {"1"}, "Weir-Via": {"TEST/test"},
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
	h := handlertest.New(t, "request", `subject: "{{ subject }}.get"`, handlertest.WithNATS(s.Conn))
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

func TestARequestThatTheGroupWouldConsumeIsRefused(t *testing.T) {
	s := start(t)
	source := s.Stream("TEST", "jobs.>")
	_, err := handlertest.Open(t.Context(), "request", `subject: jobs.rpc`, handlertest.WithNATS(s.Conn))
	assert.ErrorContains(t, err, "jobs.rpc leads back to group test")
	_, err = handlertest.Open(t.Context(), "request", `subject: "{{ subject }}"`)
	assert.ErrorContains(t, err, "options.subject: would send each message back")

	h := handlertest.New(t, "request", `subject: jobs.{{ body }}`, handlertest.WithNATS(s.Conn))
	assert.Equal(t, "dead_letter (loop)", h.Send(handlers.Message{Data: []byte("rpc")}).String())

	h = handlertest.New(t, "request", `subject: svc`, handlertest.WithNATS(s.Conn))
	s.Stream("TEST", "jobs.>", "svc")
	for range 3 {
		assert.Equal(t, []string{"loop", "fatal"}, h.Send(handlers.Message{}).Classes)
	}
	assert.EqualValues(t, 1, relaytest.Must(source.Info(t.Context())).State.Msgs)
}

func TestARequestThatComesBackGoesNoFurther(t *testing.T) {
	h := handlertest.New(t, "request", `subject: svc`, handlertest.WithNATS(start(t).Conn))
	assert.Equal(t, "dead_letter (loop)", h.Send(handlers.Message{Header: nats.Header{"Weir-Via": {"TEST/test"}}}).String())
}

func TestAStreamsRefusalIsNoReply(t *testing.T) {
	s := start(t)
	relaytest.Must(s.JetStream.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FULL", Subjects: []string{"svc"}, MaxMsgs: 1, Discard: jetstream.DiscardNew}))
	h := handlertest.New(t, "request", `subject: svc`, handlertest.WithNATS(s.Conn))
	assert.Equal(t, "[ack retry (error) in 1s]", fmt.Sprint(h.SendBatch(handlers.Message{}, handlers.Message{})))
}

func TestAServiceMayReplyLikeTheSourceStream(t *testing.T) {
	s := start(t)
	s.Stream("TEST", "jobs.>")
	relaytest.Must(s.Conn.Subscribe("svc", func(m *nats.Msg) { _ = m.Respond(m.Data) }))
	h := handlertest.New(t, "request", `subject: svc`, handlertest.WithNATS(s.Conn))
	assert.NoError(t, h.Send(handlers.Message{Data: []byte(`{"stream":"TEST","seq":1}`)}).Err)
}

func TestAThrottleEndsABatch(t *testing.T) {
	s := start(t)
	relaytest.Must(s.Conn.Subscribe("svc", func(m *nats.Msg) {
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{micro.ErrorCodeHeader: {string(m.Data)}}})
	}))
	opts := request.Options{Subject: "svc", Codes: map[string]string{"429": "throttled"}}
	h := relaytest.Must(request.New(t.Context(), opts, &handlers.Env{Stream: "TEST", NATS: s.Conn, JetStream: s.JetStream}))
	batch := []*handlers.Message{{}, {Data: []byte("429")}, {}}
	require.NoError(t, h.Handle(t.Context(), batch))
	assert.NoError(t, batch[0].Err())
	assert.ErrorIs(t, batch[1].Err(), request.ServiceError)
	assert.ErrorIs(t, batch[2].Err(), handlers.ErrNotRun)
}

func TestBadOptions(t *testing.T) {
	_, err := handlertest.Open(t.Context(), "request", "subject: a.*\ncodes: {400: permanen}\nheaders: {a b: c}")
	assert.ErrorContains(t, err, "options:1: options.subject")
	assert.ErrorContains(t, err, "options:2: options.codes.400")
	assert.ErrorContains(t, err, "options:3: options.headers")
}
