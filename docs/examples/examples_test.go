// Package examples_test runs the examples' own files against real servers.
package examples_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime"
)

const patience = time.Minute

// A replica is a running Weir, and a client of its NATS server.
type replica struct {
	t     *testing.T
	admin string
	js    jetstream.JetStream
	stop  func()
	last  uint64 // the sequence of the last message published
}

// runExample runs an example's file on free ports. Edits are pairs of old and new text.
func runExample(t *testing.T, folder string, edits ...string) *replica {
	data, err := os.ReadFile(filepath.Join(folder, "weir.yaml"))
	require.NoError(t, err)
	edits = append(edits, "127.0.0.1:4222", "127.0.0.1:0", "127.0.0.1:8080", "127.0.0.1:0")
	for i := 0; i < len(edits); i += 2 {
		require.Contains(t, string(data), edits[i])
	}
	return run(t, strings.NewReplacer(edits...).Replace(string(data)))
}

func run(t *testing.T, config string) *replica {
	file := filepath.Join(t.TempDir(), "weir.yaml")
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))

	ctx, cancel := context.WithCancel(context.Background())
	ready, stopped := make(chan runtime.Addresses, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		assert.NoError(t, runtime.Run(ctx, file, runtime.LogTo(t.Output()), runtime.OnReady(func(a runtime.Addresses) { ready <- a })))
	}()
	r := &replica{t: t, stop: func() { cancel(); <-stopped }}
	t.Cleanup(r.stop)
	select {
	case at := <-ready:
		r.admin, r.js = "http://"+at.Admin, connect(t, at.NATS)
	case <-stopped:
		t.FailNow()
	}
	return r
}

func connect(t *testing.T, url string) jetstream.JetStream {
	nc, err := nats.Connect(url, nats.Timeout(patience))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(patience))
	require.NoError(t, err)
	return js
}

func (r *replica) publish(subject, data string, header nats.Header) {
	ack, err := r.js.PublishMsg(r.t.Context(), &nats.Msg{Subject: subject, Data: []byte(data), Header: header})
	require.NoError(r.t, err)
	r.last = ack.Sequence
}

// awaitBacklog waits until the server has an ack for all but n of a group's messages.
func (r *replica) awaitBacklog(stream, group string, n int) {
	r.t.Helper()
	eventually(r.t, func(t *assert.CollectT) {
		durable, err := r.js.Consumer(r.t.Context(), stream, group)
		require.NoError(t, err)
		assert.Equal(t, r.last, durable.CachedInfo().Delivered.Stream) // NumPending lags behind a publish
		assert.Equal(t, n, durable.CachedInfo().NumAckPending)
	})
}

// An entry has the fields that the tests read of a group, a circuit or a dead letter.
type entry struct{ Key, State, Reason, Class, Error string }

// list returns the entries at a path below /api/v1.
func (r *replica) list(t require.TestingT, path string) []entry {
	resp, err := http.Get(r.admin + "/api/v1/" + path)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, http.StatusOK, resp.StatusCode)
	var page struct {
		Groups, Circuits []entry
		Letters          []entry `json:"dead_letters"`
	}
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&page))
	return append(append(page.Groups, page.Circuits...), page.Letters...)
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 20*time.Millisecond)
}
