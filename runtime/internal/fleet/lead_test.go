package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// court sees every term in every role, and fails the test if two overlap.
type court struct {
	t     *testing.T
	mu    sync.Mutex
	reign map[string]reign
	terms int
}

type reign struct {
	node *node
	ctx  context.Context
}

func newCourt(t *testing.T) *court { return &court{t: t, reign: map[string]reign{}} }

// seek has n ask for roles until the function that it returns is called.
func (c *court) seek(n *node, roles ...string) (withdraw func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, role := range roles {
		wg.Go(func() {
			n.Lead(ctx, role, func(ctx context.Context, yield <-chan struct{}) {
				c.mu.Lock()
				if last, ok := c.reign[role]; ok {
					assert.Error(c.t, last.ctx.Err(), "%s took %s from %s", n.Replica(), role, last.node.Replica())
				}
				c.reign[role] = reign{n, ctx}
				c.terms++
				c.mu.Unlock()
				select {
				case <-ctx.Done():
				case <-yield:
				}
			})
		})
	}
	withdraw = func() { cancel(); wg.Wait() }
	c.t.Cleanup(withdraw)
	return withdraw
}

// waitFor waits until each node holds the given number of roles, and returns how many terms there have been.
func (c *court) await(want map[*node]int) (terms int) {
	c.t.Helper()
	waitFor(c.t, "the roles are where they belong", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		held := map[*node]int{}
		for _, r := range c.reign {
			if r.ctx.Err() == nil {
				held[r.node]++
			}
		}
		terms = c.terms
		return maps.Equal(held, want)
	})
	return terms
}

func TestARoleIsHandedOverWithoutWaitingForTheLease(t *testing.T) {
	t.Parallel()
	r, c := newRig(t), newCourt(t)
	a, b := r.join("a"), r.join("b")
	withdraw := c.seek(a, "role")
	c.await(map[*node]int{a: 1})
	waitFor(t, "b knows the leader", func() bool { return b.Leader("role") == "a" })
	second := c.seek(b, "role")
	c.seek(b, "role") // as during a reload
	require.True(t, a.Leading("role", time.Now()))
	require.False(t, b.Leading("role", time.Now()))
	require.False(t, a.Leading("role", time.Now().Add(leaseTerm)), "a thawed process can tell by its clock")

	withdraw() // a lives on, and so does its lease
	c.await(map[*node]int{b: 1})
	second()
	c.await(map[*node]int{b: 1})

	c.seek(a, "role")
	b.stop()
	c.await(map[*node]int{a: 1})
}

func TestALeaderThatIsCutOffLosesItsRoleBeforeAnotherGetsIt(t *testing.T) {
	t.Parallel()
	r, c := newRig(t), newCourt(t)
	a, b := r.join("a"), r.join("b")
	c.seek(a, "role")
	c.await(map[*node]int{a: 1})
	first := c.reign["role"].ctx
	withdraw := c.seek(b, "role")

	a.link.Freeze()
	c.await(map[*node]int{b: 1})
	assert.ErrorIs(t, context.Cause(first), ErrLeaseLost)
	waitFor(t, "b is alone", func() bool { return b.Replicas() == 1 })

	a.heal(t)
	withdraw()
	c.await(map[*node]int{a: 1})
}

func TestALostBucketMakesNoSecondLeader(t *testing.T) {
	t.Parallel()
	r, c := newRig(t), newCourt(t)
	a, b := r.join("a"), r.join("b")
	withdraw := c.seek(a, "role")
	waitFor(t, "b knows the leader", func() bool { return b.Leader("role") == "a" })
	c.seek(b, "role")
	a.link.Freeze() // so that b is the first to notice
	require.NoError(t, r.js.DeleteKeyValue(t.Context(), rigBucket))
	c.await(map[*node]int{b: 1})
	a.heal(t)
	withdraw()
}

func TestRolesSpreadOverTheReplicasThatAskAndComeToRest(t *testing.T) {
	t.Parallel()
	r, c := newRig(t), newCourt(t)
	roles := make([]string, 60)
	for i := range roles {
		roles[i] = fmt.Sprint("group:", i)
	}
	a := r.join("a")
	c.seek(a, roles...)
	c.await(map[*node]int{a: 60})

	b, picky := r.join("b"), r.join("picky")
	r.join("bystander")
	c.seek(b, roles...)
	c.seek(picky, roles[:2]...)
	want := map[*node]int{a: 29, b: 29, picky: 2}
	terms := c.await(want)

	before, start := r.stream().CachedInfo().State.LastSeq, time.Now()
	time.Sleep(settleTime + lapseInterval)
	assert.Equal(t, terms, c.await(want))
	assert.Less(t, float64(r.stream().CachedInfo().State.LastSeq-before), 4*(3+time.Since(start).Seconds()), "a write a second for each replica")
}

func TestSpreadEvensOutWhateverOrderMovesAreMadeIn(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"a", "b", "c", "d"}[:rapid.IntRange(1, 4).Draw(t, "replicas")]
		holders := map[string]string{}
		for i := range rapid.IntRange(1, 30).Draw(t, "roles") {
			holders[fmt.Sprint(i%2, ":", i)] = rapid.SampledFrom(append([]string{""}, names...)).Draw(t, "holder")
		}
		var candidates []candidate
		for _, name := range names {
			candidates = append(candidates, candidate{name, slices.Sorted(maps.Keys(holders)), true})
		}
		for steps := 0; ; steps++ {
			moves := spread(holders, candidates)
			if len(moves) == 0 {
				break
			}
			require.Less(t, steps, 4*len(holders), "roles never come to rest")
			role := rapid.SampledFrom(slices.Sorted(maps.Keys(moves))).Draw(t, "move")
			if holders[role] == "" {
				holders[role] = moves[role]
			} else {
				holders[role] = ""
			}
		}
		for _, kind := range []string{"0", "1"} {
			load := make([]int, len(names))
			for role, holder := range holders {
				if kindOf(role) == kind {
					load[slices.Index(names, holder)]++
				}
			}
			require.LessOrEqual(t, slices.Max(load)-slices.Min(load), 1)
		}
	})
}

func TestMembersComeAndGo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.join("a"), r.join("b")
	b.Announce(Presence{Revision: "r2", ReloadError: "bad file"})
	waitFor(t, "a sees b's revision", func() bool {
		m := a.Members()
		return len(m) == 2 && m[1].Replica == "b" && m[1].Revision == "r2" && a.Replicas() == 2
	})
	b.stop()
	waitFor(t, "b has left", func() bool { return a.Replicas() == 1 && len(a.Members()) == 1 && a.roster.first() })

	a.roster.mu.Lock()
	left := a.roster.members["b"].Presence.Seen
	a.roster.mu.Unlock()
	a.sweepAt(t.Context(), left.Add(2*sweepGrace))
	_, err := a.Store().Get(t.Context(), memberKey("b"))
	assert.ErrorIs(t, err, ErrNotFound)
}
