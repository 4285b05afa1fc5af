package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func holdOf(n *node, key string) Hold {
	hold, _ := n.Controls("g").Check(key, time.Now(), nil)
	return hold
}

func TestAPauseReachesEveryReplicaAndOutlivesThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.join("a")
	require.NoError(t, a.Controls("g").Pause(t.Context(), Action{Who: "ann", Reason: "deploy"}))
	require.True(t, holdOf(a, "any key").Paused)
	a.stop()

	b, c := r.join("b"), r.join("c")
	var w bell
	hold, held := b.Controls("g").Check("", time.Now(), &w)
	require.True(t, held)
	assert.Equal(t, Hold{Paused: true, Who: "ann", Reason: "deploy", Since: hold.Since}, hold)
	_, held = b.Controls("other").Check("", time.Now(), nil)
	assert.False(t, held)

	require.NoError(t, c.Controls("g").Resume(t.Context(), Action{Who: "bob"}))
	waitFor(t, "b is woken", w.rung)
	assert.Zero(t, holdOf(b, ""))
	history := b.Controls("g").History()
	require.Len(t, history, 2)
	assert.Equal(t, Action{At: history[1].At, Who: "bob", What: ActionResume, Before: "paused"}, history[1])

	b.cut(t)
	require.ErrorIs(t, b.Controls("g").Pause(t.Context(), Action{}), errDisconnected)
	assert.Zero(t, holdOf(b, ""))
}

func TestThrottles(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.join("a"), r.join("b")
	until := time.Now().Add(10 * time.Minute)

	a.Controls("g").Throttle("k", until, "429")
	require.True(t, holdOf(a, "k").Until.Equal(until), "here at once")
	b.Controls("g").Throttle("k", until.Add(-time.Minute), "shorter")
	waitFor(t, "b has the longer one", func() bool { return holdOf(b, "k").Reason == "429" })
	require.Zero(t, holdOf(b, "other"))
	_, held := b.Controls("g").Check("k", until, nil)
	require.False(t, held)

	b.Controls("g").Throttle("", time.Now().Add(48*time.Hour), "503")
	waitFor(t, "the group is held on a", func() bool { return holdOf(a, "other").Reason == "503" })
	assert.WithinDuration(t, time.Now().Add(time.Hour), holdOf(a, "k").Until, time.Minute)

	require.NoError(t, a.Controls("g").Resume(t.Context(), Action{}))
	waitFor(t, "b is free", func() bool { return holdOf(b, "k") == Hold{} })
	require.Zero(t, holdOf(r.join("c"), "k"))

	b.Controls("g").Throttle("k", until.Add(-time.Minute), "again")
	waitFor(t, "a is held again", func() bool { return holdOf(a, "k").Reason == "again" })

	waitFor(t, "a is the janitor", a.roster.first)
	a.sweepAt(t.Context(), until)
	left, err := a.Store().List(t.Context(), throttlePrefix+">")
	require.NoError(t, err)
	assert.Empty(t, left)
}
