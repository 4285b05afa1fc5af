// Package weirtest runs whole replicas for tests, in this process or in their own, against a real server and a real
// HTTP service.
package weirtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
)

// Patience is how long a test waits for something that should come soon. It allows for a busy machine.
const Patience = 45 * time.Second

// Stream is the stream that every World has. It takes the subjects jobs.>.
const Stream = "JOBS"

// StreamBytes is the stream's max_bytes, which some accounts demand.
const StreamBytes = 96 << 20

// A World is a server with a stream, an HTTP service, and a configuration file for the replicas that a test starts.
type World struct {
	T       testing.TB
	Server  *natstest.Server // the first, in a cluster
	NATS    *nats.Conn
	JS      jetstream.JetStream
	Service *Service
	File    string
	URL     string // where replicas connect; set it before Configure to put a proxy between

	// More keys for the sections admin and nats, each after a comma.
	Admin, Connection string
}

// New starts a World on one server.
func New(t testing.TB) *World { return NewOn(t, natstest.Start(t)) }

// NewOn starts a World whose stream is replicated on all the given servers.
func NewOn(t testing.TB, servers ...*natstest.Server) *World {
	w := &World{
		T: t, Server: servers[0], URL: strings.Join(natstest.URLs(servers), ","), Service: NewService(t),
		File: filepath.Join(t.TempDir(), "weir.yaml"),
	}
	w.NATS, w.JS = w.Server.Connect(t)
	_, err := w.JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: Stream, Subjects: []string{"jobs.>"}, Replicas: len(servers), MaxBytes: StreamBytes, Discard: jetstream.DiscardNew,
	})
	require.NoError(t, err)
	return w
}

// Configure saves the file: name, nats and admin, then yaml, in which SERVICE stands for the service's URL.
func (w *World) Configure(yaml string) {
	head := fmt.Sprintf("name: test\nnats: {url: %q%s}\nadmin: {listen: \"127.0.0.1:0\"%s}\n", w.URL, w.Connection, w.Admin)
	text := head + strings.ReplaceAll(yaml, "SERVICE", w.Service.URL)
	require.NoError(w.T, os.WriteFile(w.File+".new", []byte(text), 0o600))
	require.NoError(w.T, os.Rename(w.File+".new", w.File))
}

// Group saves a file with one group, "g", that sends the stream to the service unless settings name a handler.
// Each of settings is a line of YAML.
func (w *World) Group(settings ...string) { w.Configure("groups:\n" + GroupYAML("g", settings...)) }

// GroupYAML is one entry of a file's groups, as Group would write it.
func GroupYAML(name string, settings ...string) string {
	lines := append([]string{"stream: " + Stream}, settings...)
	if !strings.Contains("\n"+strings.Join(settings, "\n"), "\nhandler:") {
		lines = append(lines, "handler: webhook", "options: {url: SERVICE}")
	}
	return "  " + name + ":\n    " + strings.Join(lines, "\n    ") + "\n"
}

// Publish stores n messages on subject, whose payloads count up from first.
func (w *World) Publish(subject string, first, n int) {
	msgs := make([]*nats.Msg, n)
	for i := range msgs {
		msgs[i] = &nats.Msg{Subject: subject, Data: []byte(strconv.Itoa(first + i))}
	}
	w.PublishMsgs(msgs...)
}

// PublishMsgs stores messages in order.
func (w *World) PublishMsgs(msgs ...*nats.Msg) {
	for chunk := range slices.Chunk(msgs, 1000) {
		acks := make([]jetstream.PubAckFuture, len(chunk))
		for i, m := range chunk {
			var err error
			acks[i], err = w.JS.PublishMsgAsync(m)
			require.NoError(w.T, err)
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				require.NoError(w.T, err)
			case <-time.After(Patience):
				require.FailNow(w.T, "a publish was not confirmed")
			}
		}
	}
}

// Durable returns what the server says of a group's durable.
func (w *World) Durable(group string) *jetstream.ConsumerInfo {
	c, err := w.JS.Consumer(w.T.Context(), Stream, group)
	require.NoError(w.T, err)
	return c.CachedInfo()
}

// AwaitDrained waits until the server has an ack for every message of the group.
func (w *World) AwaitDrained(group string) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		c, err := w.JS.Consumer(w.T.Context(), Stream, group)
		require.NoError(t, err)
		info := c.CachedInfo()
		assert.Zero(t, info.NumPending, "undelivered messages")
		assert.Zero(t, info.NumAckPending, "unsettled messages")
		if info.Config.FilterSubject == "" && len(info.Config.FilterSubjects) == 0 { // NumPending lags behind a publish
			s, err := w.JS.Stream(w.T.Context(), Stream)
			require.NoError(t, err)
			state := s.CachedInfo().State
			assert.True(t, state.Msgs == 0 || info.Delivered.Stream >= state.LastSeq, "the last message is undelivered")
		}
	})
}

// Eventually waits until check passes.
func (w *World) Eventually(check func(t *assert.CollectT)) {
	w.T.Helper()
	require.EventuallyWithT(w.T, check, Patience, 50*time.Millisecond)
}

// Await waits until what has come true.
func (w *World) Await(what string, happened func() bool) {
	w.T.Helper()
	require.Eventually(w.T, happened, Patience, 20*time.Millisecond, "waiting until %s", what)
}
