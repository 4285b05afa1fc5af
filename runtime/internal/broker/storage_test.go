package broker_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func (f *fixture) openStorage() (jetstream.KeyValue, jetstream.Stream) {
	f.t.Helper()
	kv, err := f.StateBucket(f.t.Context(), f.plan)
	require.NoError(f.t, err)
	dead, err := f.DeadLetterStream(f.t.Context(), f.plan)
	require.NoError(f.t, err)
	return kv, dead
}

func TestEnsureStreamsNeverAlters(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	before := f.streamConfig("ORDERS")
	f.plan.Streams = []config.Stream{
		{Name: "CLASH", Subjects: []string{"orders.a"}},
		{Name: "JOBS", Subjects: []string{"jobs.>"}, Retention: "workqueue", Storage: "memory", MaxAge: time.Minute, MaxBytes: 4096},
		{Name: "ORDERS", Subjects: []string{"other.>"}},
	}
	requireConflict(t, f.EnsureStreams(t.Context(), f.plan), "streams.CLASH", "narrow")
	requireConflict(t, f.EnsureStreams(t.Context(), &config.Plan{Streams: []config.Stream{{Name: "R3", Replicas: 3}}}), "streams.R3", "change")
	assert.Equal(t, before, f.streamConfig("ORDERS"))
	jobs := f.streamConfig("JOBS")
	assert.Equal(t, []any{jetstream.WorkQueuePolicy, jetstream.MemoryStorage, time.Minute, int64(4096)},
		[]any{jobs.Retention, jobs.Storage, jobs.MaxAge, jobs.MaxBytes})
}

func TestStorageIsCreatedWhenMissing(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	f.plan.Storage.Create = false
	_, err := f.StateBucket(t.Context(), f.plan)
	requireConflict(t, err, "storage.create", "$KV.state.>")
	_, err = f.DeadLetterStream(t.Context(), f.plan)
	requireConflict(t, err, "storage.create", "$WEIR.shop.>")

	f.plan.Storage.Create = true
	for range 2 {
		kv, dead := f.openStorage()
		assert.EqualValues(t, 1, must(kv.Status(t.Context())).History())
		revision := must(kv.Create(t.Context(), "key", nil))
		must(kv.Update(t.Context(), "key", nil, revision))
		require.NoError(t, kv.Purge(t.Context(), "key"))

		f.publish(broker.DeadLetterPrefix("shop") + ".letter")
		require.NoError(t, dead.DeleteMsg(t.Context(), 1))
		require.NoError(t, dead.Purge(t.Context()))
		c := dead.CachedInfo().Config
		assert.Equal(t, []any{jetstream.FileStorage, 10 * time.Minute, true, false}, []any{c.Storage, c.Duplicates, c.AllowDirect, c.AllowRollup})

		require.NoError(t, f.js.DeleteStream(t.Context(), "KV_state"))
		require.NoError(t, f.js.DeleteStream(t.Context(), "DEAD"))
	}
}

func TestAFullDeadLetterStreamEvictsNothingAndGrowsAtRestart(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	start := func(size int64, age time.Duration) *fixture {
		f := newFixture(t, server)
		f.plan.Storage.DeadLetters.MaxBytes, f.plan.Storage.DeadLetters.MaxAge = size, age
		f.openStorage()
		return f
	}
	put := func(f *fixture) error {
		_, err := f.js.Publish(t.Context(), "$WEIR.shop.letter", make([]byte, 3000))
		return err
	}
	old := start(4096, 0)
	require.NoError(t, put(old))
	require.Error(t, put(old))

	require.NoError(t, put(start(8192, time.Minute)))
	_, dead := old.openStorage()
	assert.Equal(t, time.Minute, dead.CachedInfo().Config.MaxAge, "a running replica does not change it back")

	_, dead = start(4096, 0).openStorage()
	assert.EqualValues(t, 2, dead.CachedInfo().State.Msgs, "a size below what is stored is not applied")
	assert.Zero(t, dead.CachedInfo().Config.MaxAge)
}

func TestStorageFollowsTheMostReplicatedSource(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.StartCluster(t, 3)[0])
	f.orders()
	f.stream(jetstream.StreamConfig{Name: "PAIR", Replicas: 2})
	f.stream(jetstream.StreamConfig{Name: "UNUSED", Replicas: 3})
	f.plan.Groups = []*config.Group{{Stream: "ORDERS"}, {Stream: "PAIR"}, {Stream: "LATER"}}
	f.plan.Storage.State.Replicas = 1
	f.openStorage()
	assert.Equal(t, 1, f.streamConfig("KV_state").Replicas)
	assert.Equal(t, 2, f.streamConfig("DEAD").Replicas)

	require.NoError(t, f.js.DeleteStream(t.Context(), "DEAD"))
	f.plan.Groups = f.plan.Groups[2:]
	_, dead := f.openStorage()
	assert.Equal(t, 3, dead.CachedInfo().Config.Replicas, "with no source to go by")
}

func TestStorageFitsTheAccount(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		server, account string
		most            int64
	}{
		"account":    {"max_file_store: 10G", "max_file: 64M", 16 << 20},
		"per stream": {"max_file_store: 10G", "max_file: 1G, disk_max_stream_bytes: 2M", 2 << 20},
		"server":     {"max_file_store: 100M", "max_streams: 10", 100 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, natstest.StartWith(t, `jetstream {`+tc.server+`, limits {duplicate_window: "30s"}}
				accounts {A {jetstream {max_bytes_required: true, `+tc.account+`}, users: [{user: a, password: a}]}}
				no_auth_user: a`))
			f.openStorage()
			for _, name := range []string{"KV_state", "DEAD"} {
				assert.Positive(t, f.streamConfig(name).MaxBytes)
				assert.LessOrEqual(t, f.streamConfig(name).MaxBytes, tc.most)
			}
			assert.Equal(t, 30*time.Second, f.streamConfig("DEAD").Duplicates)

			f.plan.Streams = []config.Stream{{Name: "ORDERS"}}
			requireConflict(t, f.EnsureStreams(t.Context(), f.plan), "streams.ORDERS.max_bytes", "set it")
			require.NoError(t, f.js.DeleteStream(t.Context(), "DEAD"))
			f.plan.Storage.DeadLetters.MaxBytes = 1 << 40
			_, err := f.DeadLetterStream(t.Context(), f.plan)
			requireConflict(t, err, "storage.dead_letters.max_bytes", "smaller")
		})
	}
}

func TestStorageThatWouldLoseDataIsRefused(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	type change = func(*jetstream.StreamConfig)
	for field, change := range map[string]change{
		"":                     func(*jetstream.StreamConfig) {},
		"subjects":             func(c *jetstream.StreamConfig) { c.Subjects = []string{c.Name} },
		"retention":            func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"storage":              func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"discard":              func(c *jetstream.StreamConfig) { c.MaxMsgs = 10 },
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 1 - c.MaxMsgsPerSubject },
		"no_ack":               func(c *jetstream.StreamConfig) { c.NoAck = true },
		"deny_purge":           func(c *jetstream.StreamConfig) { c.DenyPurge = true },
		"metadata":             func(c *jetstream.StreamConfig) { c.Metadata = map[string]string{"weir.v": "2"} },
	} {
		bucket := jetstream.StreamConfig{Name: "KV_state", Subjects: []string{"$KV.state.>"}, MaxMsgsPerSubject: 1}
		dead := jetstream.StreamConfig{Name: "DEAD", Subjects: []string{"$WEIR.shop.>"}}
		change(&bucket)
		change(&dead)
		f.stream(bucket)
		f.stream(dead)
		_, bucketErr := f.StateBucket(t.Context(), f.plan)
		_, deadErr := f.DeadLetterStream(t.Context(), f.plan)
		for name, err := range map[string]error{"KV_state": bucketErr, "DEAD": deadErr} {
			if field == "" {
				require.NoError(t, err)
			} else {
				requireConflict(t, err, field, "")
			}
			require.NoError(t, f.js.DeleteStream(t.Context(), name))
		}
	}
}

func TestDeadLettersStayOutOfSourceStreams(t *testing.T) {
	t.Parallel()
	f := withOrders(t, func(c *jetstream.StreamConfig) { c.Subjects = []string{"$WEIR.>"} })
	f.plan.Groups = []*config.Group{newGroup("billing")}
	_, err := f.DeadLetterStream(t.Context(), f.plan)
	requireConflict(t, err, "storage.dead_letters", "narrow")

	f.plan.Storage.DeadLetters.Stream = "ORDERS"
	_, err = f.DeadLetterStream(t.Context(), f.plan)
	requireConflict(t, err, "storage.dead_letters", "of its own")
}
