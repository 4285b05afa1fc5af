package deadletter

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../../../testdata/stored/" + name)
	require.NoError(t, err)
	return data
}

func TestVersion1Opens(t *testing.T) {
	t.Parallel()
	r := start(t)
	var messages []*nats.Msg
	require.NoError(t, json.Unmarshal(sample(t, "dead-letters.v1.json"), &messages))
	for _, m := range messages {
		_, err := r.js.PublishMsg(t.Context(), m)
		require.NoError(t, err)
	}
	inParts := letter("orders", 2)
	inParts.Data, inParts.Key = make([]byte, 700), "\xff"
	want := []*Letter{letter("orders", 1), inParts}
	require.NoError(t, r.Export(t.Context(), Filter{Group: "orders", Class: "http_5xx"}, func(l *Letter) error {
		requireSame(t, want[0], l)
		want = want[1:]
		return nil
	}))
	assert.Empty(t, want)

	for key, name := range map[string]string{"replay.orders": "replays.v1.json", "purges": "purges.v1.json"} {
		_, err := r.fleet.Store().Put(t.Context(), key, sample(t, name))
		require.NoError(t, err)
	}
	jobs, err := r.Jobs(t.Context(), "orders")
	require.NoError(t, err)
	purges, err := r.Purges(t.Context())
	require.NoError(t, err)
	for name, again := range map[string]any{"replays.v1.json": roll[Job]{1, jobs}, "purges.v1.json": roll[Purge]{1, purges}} {
		text, err := json.Marshal(again)
		require.NoError(t, err)
		assert.JSONEq(t, string(sample(t, name)), string(text))
	}
}

func TestUnreadableLettersAreNamedAndLeftInPlace(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(large("orders", 1))
	damaged := r.newestID()
	_, err := r.deleteAll(t.Context(), []uint64{1})
	require.NoError(t, err)
	_, err = r.js.PublishMsg(t.Context(), &nats.Msg{Subject: prefix + ".dead.orders.x.y.0", Header: nats.Header{labelHeader: {`{"v":2,"size":"new"}`}}})
	require.NoError(t, err)
	newer := r.newestID()
	r.put(letter("orders", 3))

	for id, why := range map[string]string{damaged: "a part of it has been removed", newer: "a newer Weir stored it"} {
		_, err = r.Get(t.Context(), id)
		require.ErrorIs(t, err, ErrUnreadable)
		assert.ErrorContains(t, err, why)
	}
	assert.Contains(t, r.listAll(Filter{}, 0)[1].Problem, "upgrade this replica")
	exported := 0
	require.ErrorIs(t, r.Export(t.Context(), Filter{}, func(*Letter) error { exported++; return nil }), ErrUnreadable)
	assert.Equal(t, 1, exported)

	r.drain("orders", func(*Letter) {})
	job := r.await(r.replay(Filter{}), Job.Finished)
	assert.Equal(t, []uint64{3, 1, 2}, []uint64{job.Total, job.Done, job.Unreadable})
	assert.Len(t, r.left(), 2)
}

func TestNewerRecordsAreNotOverwritten(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1), letter("mail", 2))
	const newer = `{"v":2,"items":{}}`
	keys := []string{"replay.mail", "purges"}
	for _, key := range keys {
		_, err := r.fleet.Store().Put(t.Context(), key, []byte(newer))
		require.NoError(t, err)
	}

	jobs, err := r.Replay(t.Context(), Filter{}, oncall)
	require.ErrorContains(t, err, "a newer Weir stored it")
	assert.Len(t, jobs, 1, "the other group has its job")
	_, err = r.Purge(t.Context(), Filter{Group: "orders"}, oncall)
	require.ErrorContains(t, err, "nothing was purged")
	assert.Len(t, r.left(), 2)
	for _, key := range keys {
		e, err := r.fleet.Store().Get(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, newer, string(e.Value))
	}
}
