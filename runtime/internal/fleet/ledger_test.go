package fleet

import (
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ledger returns the ledger of the group g.
func (n *node) ledger() *Ledger { return n.Ledger("g", "source") }

func mustSave(t *testing.T, l *Ledger, count int, seqs ...uint64) {
	t.Helper()
	for _, seq := range seqs {
		require.NoError(t, l.Save(t.Context(), seq, Attempts{Count: count}))
	}
}

// countOf returns a message's attempts, or -1 if it has no record.
func countOf(t *testing.T, l *Ledger, seq uint64) int {
	t.Helper()
	a, found, err := l.Load(t.Context(), seq)
	require.NoError(t, err)
	if !found {
		return -1
	}
	return a.Count
}

// attemptKeys counts attempt records and their tombstones.
func (r *rig) attemptKeys() int {
	info, err := r.stream().Info(r.t.Context(), jetstream.WithSubjectFilter("$KV."+rigBucket+"."+ledgerPrefix+">"))
	require.NoError(r.t, err)
	return len(info.State.Subjects)
}

func TestLedgerFollowsAMessageBetweenReplicas(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	a, b := rig.join("a"), rig.join("b")
	assert.Equal(t, -1, countOf(t, a.ledger(), 7))
	for count := 1; count < 6; count++ {
		mustSave(t, a.ledger(), count, 7)
		assert.Equal(t, count, countOf(t, b.ledger(), 7))
		a, b = b, a
	}
	mustSave(t, b.ledger(), 6, 7)
	mustSave(t, a.ledger(), 7, 7) // over a revision that it has not seen
	assert.Equal(t, 7, countOf(t, b.ledger(), 7))

	assert.Equal(t, -1, countOf(t, a.Ledger("other.group", "source"), 7))
	assert.Equal(t, -1, countOf(t, a.Ledger("g", "the stream made anew"), 7))
}

func TestLedgerBoundsARecord(t *testing.T) {
	t.Parallel()
	l := newRig(t).join("a").ledger()
	require.NoError(t, l.Save(t.Context(), 1, Attempts{Error: strings.Repeat("é", 1<<20), Classes: make([]string, 1000)}))
	a, _, err := l.Load(t.Context(), 1)
	require.NoError(t, err)
	assert.Len(t, a.Error, maxStoredError)
	assert.Len(t, a.Classes, maxStoredClasses)
}

func TestLedgerForgets(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	a := rig.join("a", func(f *Fleet) { f.ledgers.pending = nil }) // removals wait until it stops
	b := rig.join("b")
	for seq := range uint64(10) {
		mustSave(t, a.ledger(), 1, seq)
		a.ledger().Forget(seq)
		assert.Equal(t, -1, countOf(t, a.ledger(), seq))
		if seq%2 == 0 { // the message has come back, and the removal must not overtake its record
			mustSave(t, a.ledger(), 2, seq)
		}
	}
	a.stop()
	for seq := range uint64(10) {
		assert.Equal(t, []int{2, -1}[seq%2], countOf(t, b.ledger(), seq), "message %d", seq)
	}
}

func TestLedgerFailsWithoutKVAndCatchesUp(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	a, b := rig.join("a"), rig.join("b")
	mustSave(t, a.ledger(), 1, 1, 2)

	a.cut(t)
	_, _, err := a.ledger().Load(t.Context(), 1)
	require.ErrorContains(t, err, "the state bucket is unavailable")
	require.ErrorContains(t, a.ledger().Save(t.Context(), 1, Attempts{Count: 9}), "the state bucket is unavailable")
	a.ledger().Forget(2)

	a.heal(t)
	waitFor(t, "the record is removed", func() bool { return countOf(t, b.ledger(), 2) == -1 })
	assert.Equal(t, 1, countOf(t, a.ledger(), 1))
}

func TestLedgerGoesOnInANewBucket(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	a := rig.join("a")
	mustSave(t, a.ledger(), 1, 1, 2)
	require.NoError(t, rig.js.DeleteKeyValue(t.Context(), rigBucket))
	waitFor(t, "a record is saved", func() bool { return a.ledger().Save(t.Context(), 1, Attempts{Count: 2}) == nil })
	a.heal(t)
	assert.Equal(t, 2, countOf(t, a.ledger(), 1))
	assert.Equal(t, -1, countOf(t, a.ledger(), 2))
}

func TestLedgerMendsADamagedRecordAndLeavesANewerOne(t *testing.T) {
	t.Parallel()
	const newer = `{"v":2,"count":"many"}`
	a := newRig(t).join("a")
	l := a.ledger()
	mustSave(t, l, 1, 1, 2, 3)
	mustPut(t, a.Store(), l.key(2), "junk")
	mustPut(t, a.Store(), l.key(3), newer)

	assert.Equal(t, -1, countOf(t, l, 2))
	mustSave(t, l, 4, 2)
	assert.Equal(t, 4, countOf(t, l, 2))

	_, _, err := l.Load(t.Context(), 3)
	require.ErrorIs(t, err, ErrNewerVersion)
	require.ErrorIs(t, l.Save(t.Context(), 3, Attempts{}), ErrNewerVersion)
	require.NoError(t, l.Sweep(t.Context(), 2))
	e, err := a.Store().Get(t.Context(), l.key(3))
	require.NoError(t, err)
	assert.Equal(t, newer, string(e.Value))
}

func TestSweepLeavesOnlyPendingMessages(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	a := rig.join("a")
	other := a.Ledger("h", "source")
	mustSave(t, other, 1, 1)
	mustSave(t, a.Ledger("g", "an earlier stream"), 1, 100, 101)
	l := a.ledger()
	mustSave(t, l, 3, 100, 1, 2, 3, 101, 4, 5, 102)
	l.Forget(102)
	waitFor(t, "the record is removed", func() bool { return !a.ledgers.forgetting(l, 102) })

	require.NoError(t, l.Sweep(t.Context(), 5))
	assert.Equal(t, 3, rig.attemptKeys())
	assert.Equal(t, []int{3, 3, 1}, []int{countOf(t, l, 100), countOf(t, l, 101), countOf(t, other, 1)})

	require.NoError(t, l.Sweep(t.Context(), 5)) // finds nothing to do, and remembers that
	require.NoError(t, l.Sweep(t.Context(), 101))
	assert.Equal(t, 1, rig.attemptKeys())
}

func TestSweepsLoseNothingThatIsSavedBesideThem(t *testing.T) {
	t.Parallel()
	const floor, pending, rounds = 1000, 4, 12
	rig := newRig(t)
	l := rig.join("writer").ledger()
	done := make(chan struct{})
	var sweeps sync.WaitGroup
	defer sweeps.Wait()
	defer close(done)
	for _, name := range []string{"a", "b"} {
		sweeper := rig.join(name).ledger()
		sweeps.Go(func() {
			for assert.NoError(t, sweeper.Sweep(t.Context(), floor)) {
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}

	mustSave(t, l, 1, 2*floor) // is never saved again
	for round := range rounds {
		for i := range uint64(pending) {
			seq := floor + 1 + i
			require.Equal(t, round-1, countOf(t, l, seq))
			mustSave(t, l, round, seq, uint64(round*pending)+i)
		}
	}
	assert.Equal(t, 1, countOf(t, l, 2*floor))
}
