package ops

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/natstest"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAStoredActionOpens(t *testing.T) {
	sample, err := os.ReadFile("../../../testdata/stored/key-action-v1.json")
	require.NoError(t, err)
	e, err := decodeEntry(fleet.Entry{Value: sample})
	require.NoError(t, err)
	written, err := json.Marshal(e)
	require.NoError(t, err)
	assert.JSONEq(t, string(sample), string(written))

	_, err = decodeEntry(fleet.Entry{Value: []byte(`{"v": 2, "at": 7}`)})
	assert.ErrorIs(t, err, fleet.ErrNewerVersion)
}

func TestTheJournalKeepsTheLatestActionsForALaterReplica(t *testing.T) {
	conn, js := natstest.Start(t).Connect(t)
	log := slog.New(slog.DiscardHandler)
	f := fleet.New(fleet.Options{Replica: "a", Log: log, Conn: conn, Bucket: func(ctx context.Context) (jetstream.KeyValue, error) {
		return js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "state"})
	}})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = f.Run(t.Context()) })
	<-f.Synced()

	first, later := newJournal(f, log), newJournal(f, log)
	for i := range keptActions + 5 {
		require.NoError(t, first.record(t.Context(), bookOf("g"), api.Action{At: time.Unix(int64(i), 0).UTC(), Target: strconv.Itoa(i)}))
	}
	stored, err := f.Store().List(t.Context(), journalPrefix+">")
	require.NoError(t, err)
	assert.Len(t, stored, keptActions)

	running.Go(func() { _ = later.run(t.Context()) })
	require.Eventually(t, func() bool { return len(later.read(bookOf("g"))) == keptActions }, patience, time.Millisecond)
	assert.Equal(t, first.read(bookOf("g")), later.read(bookOf("g")))
	assert.Equal(t, strconv.Itoa(keptActions+4), later.read(bookOf("g"))[0].Target)
}
