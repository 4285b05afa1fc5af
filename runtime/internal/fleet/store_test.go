package fleet

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
)

// watchValues keeps what a watch has been told, and returns a test for it being exactly want.
func watchValues(t *testing.T, s Store, pattern string) (are func(want map[string]string) func() bool) {
	var mu sync.Mutex
	values, synced := map[string]string{}, make(chan struct{})
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		assert.NoError(t, s.Watch(t.Context(), pattern, func(e Entry) {
			mu.Lock()
			defer mu.Unlock()
			if values[e.Key] = string(e.Value); e.Deleted {
				delete(values, e.Key)
			}
		}, func() { close(synced) }))
	})
	<-synced
	return func(want map[string]string) func() bool {
		return func() bool {
			mu.Lock()
			defer mu.Unlock()
			return maps.Equal(values, want)
		}
	}
}

func mustPut(t *testing.T, s Store, key, value string) (rev uint64) {
	t.Helper()
	waitFor(t, "a put succeeds", func() bool {
		var err error
		rev, err = s.Put(t.Context(), key, []byte(value))
		return err == nil
	})
	return rev
}

func TestStoresBehaveAlike(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]Store{"memory": newMemoryStore(), "kv": newRig(t).join("a").Store()} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			_, err := s.Get(ctx, "t.a")
			require.ErrorIs(t, err, ErrNotFound)
			first, err := s.Swap(ctx, "t.a", []byte("1"), 0)
			require.NoError(t, err)
			_, err = s.Swap(ctx, "t.a", []byte("2"), 0)
			require.ErrorIs(t, err, ErrConflict)

			are := watchValues(t, s, "t.*")
			require.True(t, are(map[string]string{"t.a": "1"})(), "current values come before synced")
			second, err := s.Swap(ctx, "t.a", []byte("2"), first)
			require.NoError(t, err)
			require.ErrorIs(t, s.Delete(ctx, "t.a", first), ErrConflict)
			require.NoError(t, s.Purge(ctx, "t.a", first))
			e, err := s.Get(ctx, "t.a")
			require.NoError(t, err)
			require.Equal(t, Entry{Key: "t.a", Value: []byte("2"), Revision: second}, e)

			require.NoError(t, s.Delete(ctx, "t.a", second))
			mustPut(t, s, "t.b", "3")
			mustPut(t, s, "other", "4")
			waitFor(t, "the watch has the changes", are(map[string]string{"t.b": "3"}))
			list, err := s.List(ctx, "t.>")
			require.NoError(t, err)
			require.Len(t, list, 1)

			again, err := s.Swap(ctx, "t.a", []byte("5"), 0)
			require.NoError(t, err, "a deleted key can be created")
			require.NoError(t, s.Purge(ctx, "t.a", again))
			_, err = s.Get(ctx, "t.a")
			require.ErrorIs(t, err, ErrNotFound)
		})
	}
}

func TestAnyTextMakesItsOwnToken(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, text := range []string{"", "a", "a.b", "a b", ">", "*", "=", "é", "\xff", "\xfe", Token("a.b"), strings.Repeat("x", 1<<16)} {
		token := Token(text)
		assert.Regexp(t, `^[-_=a-zA-Z0-9]{1,64}$`, token)
		assert.False(t, seen[token], "%q", text)
		seen[token] = true
		assert.Equal(t, shortKey(text), shortKey(shortKey(text)))
	}
}

func TestAClusterGivesFreshReadsAndWatchesOutliveItsLeader(t *testing.T) {
	t.Parallel()
	r := rigOn(t, natstest.StartCluster(t, 3)...)
	a, b := r.join("a"), r.join("b")
	mustPut(t, a.Store(), "t.k", "start")
	are := watchValues(t, b.Store(), "t.>")
	for i := range 200 {
		rev := mustPut(t, a.Store(), "t.k", fmt.Sprint(i))
		if e, err := b.Store().Get(t.Context(), "t.k"); err == nil {
			require.GreaterOrEqual(t, e.Revision, rev)
		} else {
			require.NotErrorIs(t, err, ErrNotFound)
		}
	}
	_, err := a.conn.Request("$JS.API.STREAM.LEADER.STEPDOWN.KV_"+rigBucket, nil, patience)
	require.NoError(t, err)
	mustPut(t, a.Store(), "t.k", "end")
	waitFor(t, "the watch has the change", are(map[string]string{"t.k": "end"}))
}

func TestAWatchRecovers(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		harm func(*testing.T, *rig)
		want map[string]string
	}{
		"from a restart": {func(_ *testing.T, r *rig) { r.servers[0].Restart() }, map[string]string{"t.old": "1", "t.new": "2"}},
		"from the loss of its consumer": {func(t *testing.T, r *rig) {
			for name := range r.stream().ConsumerNames(t.Context()).Name() {
				require.NoError(t, r.stream().DeleteConsumer(t.Context(), name))
			}
		}, map[string]string{"t.old": "1", "t.new": "2"}},
		"from a purge": {func(t *testing.T, r *rig) {
			require.NoError(t, r.stream().Purge(t.Context()))
		}, map[string]string{"t.new": "2"}},
		"from a new bucket": {func(t *testing.T, r *rig) {
			require.NoError(t, r.js.DeleteKeyValue(t.Context(), rigBucket))
		}, map[string]string{"t.new": "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.join("a")
			waitFor(t, "a has a lease", a.roster.first)
			mustPut(t, a.Store(), "t.old", "1")
			are := watchValues(t, a.Store(), "t.>")
			tc.harm(t, r)
			mustPut(t, a.Store(), "t.new", "2")
			waitFor(t, "the watch is right", are(tc.want))
			waitFor(t, "the trouble is over", func() bool { return a.Trouble() == nil })
		})
	}
}

func TestTroubleLastsWhileTheBucketIsFull(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.bucket.MaxBytes = 16 << 10
	a := r.join("a")
	var err error
	for i := 0; err == nil; i++ {
		_, err = a.Store().Put(t.Context(), fmt.Sprint("t.", i), make([]byte, 3000))
	}
	require.ErrorContains(t, err, "full; raise its max_bytes")
	require.Never(t, func() bool { return a.Trouble() == nil }, renewInterval+retryInterval, 10*time.Millisecond)

	require.NoError(t, r.stream().Purge(t.Context(), jetstream.WithPurgeSubject("$KV.state.t.*")))
	waitFor(t, "the trouble is over", func() bool { return a.Trouble() == nil })
}

func TestABadRequestIsNoTrouble(t *testing.T) {
	t.Parallel()
	a := newRig(t).join("a")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := a.Store().Put(ended, "t.a", nil)
	require.ErrorIs(t, err, context.Canceled)
	_, err = a.Store().Put(t.Context(), "t a", nil)
	require.ErrorIs(t, err, jetstream.ErrInvalidKey)
	_, err = a.Store().Put(t.Context(), "t.a", make([]byte, 2<<20))
	require.ErrorIs(t, err, nats.ErrMaxPayload)
	assert.NoError(t, a.Trouble())
}

func TestADeniedBucketIsTroubleAndDoesNotHoldUpTheStart(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, `
		no_auth_user: admin
		authorization { users: [
			{user: admin, password: admin}
			{user: weir, password: weir, permissions: {publish: {deny: ["$KV.>", "$JS.API.CONSUMER.>"]}}}
		]}`)
	a := rigOn(t, s).start("a", []nats.Option{nats.UserInfo("weir", "weir")})
	waitFor(t, "it gives up on reading", a.synced)
	assert.ErrorContains(t, a.Trouble(), "denied")
}

func TestSyncedWaitsForAConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.servers[0].Stop()
	a := r.start("a", nil)
	require.Never(t, a.synced, blindAfter+time.Second, 10*time.Millisecond)
	require.ErrorIs(t, a.Trouble(), errDisconnected)
	r.servers[0].Restart()
	waitFor(t, "it has read the state", func() bool { return a.synced() && a.Trouble() == nil })
}
