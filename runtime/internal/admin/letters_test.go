package admin_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// A picky handler refuses every message until it is mended, and keeps a copy of each.
type picky struct {
	mended atomic.Bool
	seen   chan handlers.Message
}

func newPicky() *picky { return &picky{seen: make(chan handlers.Message, 10)} }

func (p *picky) settings() string {
	return weirtest.Func(func(_ context.Context, m *handlers.Message) error {
		p.seen <- handlers.Message{ID: m.ID, Subject: m.Subject, Header: m.Header, Data: bytes.Clone(m.Data), Attempt: m.Attempt}
		if p.mended.Load() {
			return nil
		}
		return handlers.Permanent(errors.New("no such customer"))
	})
}

func TestAReplayIsTheSameMessageForTheGroupThatFailed(t *testing.T) {
	t.Parallel()
	w, handler := weirtest.New(t), newPicky()
	w.Configure("groups:\n" + weirtest.GroupYAML("failed", handler.settings()) + weirtest.GroupYAML("bystander"))
	header := nats.Header{"Tenant": {"acme", "globex"}, "lower-case": {"kept"}, "Nats-Msg-Id": {"order-1"}}
	w.PublishMsgs(&nats.Msg{Subject: "jobs.eu.order", Header: header, Data: []byte("one")})
	c := clientOf(t, w.Start())
	first := awaitLetters(w, c, "failed", 1)[0]
	original := <-handler.seen
	require.Equal(t, header, original.Header)
	w.AwaitDrained("failed")
	w.AwaitDrained("bystander")
	require.NoError(t, must(w.JS.Stream(t.Context(), weirtest.Stream)).Purge(t.Context()))

	replay(w, c, `{"group": "failed"}`)
	again := awaitLetters(w, c, "failed", 1)[0]
	assert.NotEqual(t, first.ID, again.ID)
	assert.Equal(t, [2]any{original.ID, 1}, [2]any{again.MessageID, again.Replays}, "a letter that fails again is kept again")

	handler.mended.Store(true)
	job := replay(w, c, `{"ids": ["`+again.ID+`"], "reason": "mended"}`)
	assert.Equal(t, []any{"local", "mended", uint64(1)}, []any{job.Who, job.Reason, job.Done})
	awaitLetters(w, c, "failed", 0)
	require.Len(t, handler.seen, 2)
	assert.Equal(t, original, <-handler.seen)
	assert.Equal(t, original, <-handler.seen)
	assert.Equal(t, 1, w.Service.Count(), "the other group's calls")
}

func TestALetterOfMaxPayloadSurvivesWhole(t *testing.T) {
	t.Parallel()
	w, handler := weirtest.NewOn(t, natstest.StartWith(t, "max_payload: 300000")), newPicky() // more than any other body may be
	w.Group(handler.settings())
	random := func() []byte {
		data := make([]byte, w.NATS.MaxPayload())
		rand.Read(data)
		return data
	}
	data, edited := random(), random()
	w.PublishMsgs(&nats.Msg{Subject: "jobs.big", Data: data})
	c := clientOf(t, w.Start())
	id := awaitLetters(w, c, "g", 1)[0].ID
	<-handler.seen

	assert.True(t, bytes.Equal(data, get[api.Letter](c, "/dead-letters/"+id).Data), "as shown")
	assert.True(t, bytes.Equal(data, get[api.Letter](c, "/dead-letters/export").Data), "as exported")
	replay(w, c, "{}")
	assert.True(t, bytes.Equal(data, (<-handler.seen).Data), "as replayed")

	handler.mended.Store(true)
	id = awaitLetters(w, c, "g", 1)[0].ID
	job := post[deadletter.Job](c, "/dead-letters/"+id+"/replay", `{"data": "`+base64.StdEncoding.EncodeToString(edited)+`"}`)
	assert.Equal(t, id, awaitJob(w, c, job.ID).EditOf)
	assert.True(t, bytes.Equal(edited, (<-handler.seen).Data), "as edited")
	awaitLetters(w, c, "g", 0)
}

func TestAKillInMidReplayLosesNoLetter(t *testing.T) {
	t.Parallel()
	const n, beforeKill, workers = 120, 40, 4
	w := weirtest.New(t)
	w.Group("concurrency: " + strconv.Itoa(workers))
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.a", 0, n)
	doomed := w.Spawn()
	c := clientOf(t, doomed)
	awaitLetters(w, c, "g", n)
	w.AwaitDrained("g")

	var calls atomic.Int64
	w.Service.Answer(func(call weirtest.Call) int {
		if calls.Add(1) <= beforeKill {
			return http.StatusOK
		}
		<-call.Gone
		return http.StatusRequestTimeout
	})
	job := post[api.BulkResult](c, "/dead-letters/replay", `{"group": "g"}`).Jobs[0]
	w.Await("every worker is stuck", func() bool { return calls.Load() == beforeKill+workers })
	doomed.Kill()

	w.Service.Status(http.StatusOK)
	c = clientOf(t, w.Start())
	awaitJob(w, c, job.ID)
	assert.Len(t, w.Service.Handled(), n)
	awaitLetters(w, c, "g", 0)
}

func TestAPurgeTakesWhatItCountedAndIsRecorded(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Configure("groups:\n" + weirtest.GroupYAML("a") + weirtest.GroupYAML("b"))
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.eu", 0, 3)
	w.Publish("jobs.us", 3, 2)
	c := clientOf(t, w.Start())
	awaitLetters(w, c, "a", 5)
	awaitLetters(w, c, "b", 5)

	const filter = `{"group": "a", "class": "http_400", "subject": "*.eu", "reason": "test data"`
	assert.Equal(t, api.BulkResult{Count: 3, DryRun: true}, post[api.BulkResult](c, "/dead-letters/purge", filter+`, "dry_run": true}`))
	assert.Empty(t, get[api.Purges](c, "/purges").Purges)
	assert.Equal(t, api.BulkResult{Count: 3}, post[api.BulkResult](c, "/dead-letters/purge", filter+"}"))

	assert.Equal(t, []deadletter.Tally{{Value: "b", Count: 5}, {Value: "a", Count: 2}}, get[deadletter.Summary](c, "/dead-letters/summary").Groups)
	p := get[api.Purges](c, "/purges").Purges[0]
	assert.Equal(t, []any{"local", "test data", "*.eu", uint64(3)}, []any{p.Who, p.Reason, p.Filter.Subject, p.Count})
}
