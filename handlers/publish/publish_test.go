package publish_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/relaytest"
	"github.com/weir/weir/handlers/publish"
	"github.com/weir/weir/runtime/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	ctx, s := context.Background(), relaytest.Start()
	defer s.Close()
	s.Stream("TEST", "orders.>")
	archive := s.Stream("ARCHIVE", "archive.>")

	h := relaytest.Must(handlertest.Open(ctx, "publish", `subject: archive.{{ subject }}`, handlertest.WithNATS(s.Conn)))
	defer h.Close()

	m := handlers.Message{ID: "order-1", Subject: "orders.placed"}
	fmt.Println(h.Send(m), h.Send(m)) // as after a redelivery
	fmt.Println(relaytest.Must(archive.Info(ctx)).State.Msgs, relaytest.Must(archive.GetMsg(ctx, 1)).Subject)
	// Output:
	// ack ack
	// 1 archive.orders.placed
}

func Example_loop() {
	s := relaytest.Start()
	defer s.Close()
	s.Stream("TEST", "orders.>")

	_, err := handlertest.Open(context.Background(), "publish", `subject: orders.copied`, handlertest.WithNATS(s.Conn))
	fmt.Println(err)
	// Output: construct handler "publish": orders.copied leads back to group test, which would loop; choose another subject, or narrow the group's subjects
}

// start returns a server that has the source stream.
func start(t *testing.T) (*relaytest.Server, jetstream.Stream) {
	t.Parallel()
	s := relaytest.Start()
	t.Cleanup(s.Close)
	return s, s.Stream("TEST", "orders.>")
}

func stored(t *testing.T, stream jetstream.Stream) int {
	t.Helper()
	info, err := stream.Info(t.Context())
	require.NoError(t, err)
	return int(info.State.Msgs)
}

func TestHeadersThatAServerWouldObeyAreLeftOut(t *testing.T) {
	s, _ := start(t)
	out := s.Stream("OUT", "out")
	h := handlertest.New(t, "publish", `subject: out`, handlertest.WithNATS(s.Conn))
	m := handlers.Message{Header: nats.Header{
		"Nats-Msg-Id": {"same"}, "Nats-Rollup": {"all"}, "Nats-Expected-Stream": {"TEST"}, "Nats-Expected-Last-Sequence": {"99"},
		"Nats-TTL": {"1s"}, "Nats-Schedule": {"@hourly"}, "Nats-Batch-Id": {"b"}, "Nats-Incr": {"+1"}, "Tenant": {"acme"},
	}}
	require.Equal(t, "[ack ack]", fmt.Sprint(h.SendBatch(m, m)))
	require.Equal(t, 2, stored(t, out))
	assert.Equal(t, nats.Header{"Nats-Msg-Id": {"test-2"}, "Tenant": {"acme"}, "Weir-Via": {"TEST/test"}},
		relaytest.Must(out.GetMsg(t.Context(), 2)).Header)
}

func TestRefusalsAreClassified(t *testing.T) {
	s, _ := start(t)
	relaytest.Must(s.JetStream.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}, MaxMsgSize: 200, MaxMsgs: 1, Discard: jetstream.DiscardNew}))
	send := func(options string, size int) []string {
		return handlertest.New(t, "publish", options, handlertest.WithNATS(s.Conn)).Send(handlers.Message{ID: options, Data: make([]byte, size)}).Classes
	}
	assert.Equal(t, []string{"no_responders"}, send(`subject: nowhere`, 0))
	assert.Equal(t, []string{"fatal"}, send(`{subject: out, stream: OTHER}`, 0))
	assert.Equal(t, []string{"permanent"}, send(`subject: out`, 300))
	assert.Empty(t, send(`{subject: out, stream: OUT}`, 0))
	assert.Equal(t, []string{"error"}, send(`subject: out`, 0), "the stream is full")
}

func TestAFatalRefusalEndsABatch(t *testing.T) {
	s, _ := start(t)
	s.Stream("OUT", "out")
	env := &handlers.Env{Stream: "TEST", Group: "test", NATS: s.Conn, JetStream: s.JetStream}
	h := relaytest.Must(publish.New(t.Context(), publish.Options{Subject: "out", Stream: "OTHER"}, env))
	batch := []*handlers.Message{{}, {}}
	require.NoError(t, h.Handle(t.Context(), batch))
	assert.Equal(t, []string{"fatal"}, handlers.MarksOf(batch[0].Err()).Classes)
	assert.ErrorIs(t, batch[1].Err(), handlers.ErrNotRun)
}

func TestTheOwnStreamIsAllowedOutsideTheGroupsSubjects(t *testing.T) {
	s, source := start(t)
	h := handlertest.New(t, "publish", `subject: orders.{{ body }}`, handlertest.WithNATS(s.Conn), handlertest.WithGroup(`subjects: ["*.raw"]`))
	assert.Equal(t, "[ack dead_letter (loop)]", fmt.Sprint(h.SendBatch(handlers.Message{Data: []byte("clean")}, handlers.Message{Data: []byte("raw")})))

	relaytest.Must(source.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "test", FilterSubject: "orders.raw"}))
	h = handlertest.New(t, "publish", `subject: orders.clean`, handlertest.WithNATS(s.Conn))
	assert.NoError(t, h.Send(handlers.Message{ID: "other"}).Err, "the durable's filter stands for the subjects")
	assert.Equal(t, 2, stored(t, source))
}

func TestALoopIsRefusedWhenNATSWasDownAtConstruction(t *testing.T) {
	s, source := start(t)
	conn, connect := s.ConnectLater()
	defer conn.Close()

	_, err := handlertest.Open(t.Context(), "publish", `subject: orders.copy`, handlertest.WithNATS(conn), handlertest.WithGroup(`subjects: [orders.copy]`))
	assert.ErrorIs(t, err, publish.Loop)

	h := handlertest.New(t, "publish", `subject: orders.copy`, handlertest.WithNATS(conn), handlertest.WithGroup(`subjects: [orders.*]`))
	assert.Equal(t, []string{"network"}, h.Send(handlers.Message{}).Classes)
	connect()
	assert.Equal(t, []string{"loop", "fatal"}, h.Send(handlers.Message{}).Classes)
	assert.Zero(t, stored(t, source))
}

func TestALoopMadeLaterIsCaughtByTheAck(t *testing.T) {
	s, source := start(t)
	h := handlertest.New(t, "publish", `subject: out`, handlertest.WithNATS(s.Conn))
	s.Stream("TEST", "orders.>", "out")
	for range 3 {
		assert.ErrorIs(t, h.Send(handlers.Message{}).Err, publish.Loop)
	}
	assert.Equal(t, 1, stored(t, source))
}

func TestAMessageThatComesBackGoesNoFurther(t *testing.T) {
	s, _ := start(t)
	out := s.Stream("OUT", "out")
	h := handlertest.New(t, "publish", `subject: out`, handlertest.WithNATS(s.Conn))
	require.NoError(t, h.Send(handlers.Message{Header: nats.Header{"Weir-Via": {"OTHER/group"}}}).Err)
	back := relaytest.Must(out.GetMsg(t.Context(), 1))
	assert.Equal(t, "dead_letter (loop)", h.Send(handlers.Message{Header: back.Header}).String())
}

func TestTheMessagesOwnSubjectIsAConfigError(t *testing.T) {
	_, err := handlertest.Open(t.Context(), "publish", `subject: "{{ subject }}"`)
	assert.ErrorContains(t, err, "options.subject: would send each message back")
}

func TestASubjectInTheFilterThatTheStreamDoesNotStoreIsNoLoop(t *testing.T) {
	s, _ := start(t)
	require.NoError(t, s.JetStream.DeleteStream(t.Context(), "TEST"))
	open := func() error {
		h := handlertest.New(t, "publish", `subject: orders.checked`, handlertest.WithNATS(s.Conn), handlertest.WithGroup(`subjects: [orders.*]`))
		return h.Send(handlers.Message{}).Err
	}
	s.Stream("OUT", "orders.checked")
	assert.NoError(t, open(), "before the source stream exists")
	s.Stream("TEST", "orders.placed", "orders.paid")
	assert.NoError(t, open())
}
