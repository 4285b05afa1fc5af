package deadletter

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPurgeRemovesPartsAndIsRecorded(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, err := r.Purge(t.Context(), Filter{}, oncall)
	require.ErrorIs(t, err, ErrInvalid)

	r.put(large("mail", 0))
	for n, f := range []Filter{{Group: "orders"}, {Group: "orders", Subject: "orders.>"}} {
		r.put(letter("orders", 2*n), large("orders", 2*n+1))
		purged, err := r.Purge(t.Context(), f, oncall)
		require.NoError(t, err)
		assert.EqualValues(t, 2, purged)
		assert.EqualValues(t, 2, r.state().Msgs, "the other group's letter and its part")

		purges, err := r.Purges(t.Context())
		require.NoError(t, err)
		require.Len(t, purges, n+1)
		p := purges[0]
		assert.Equal(t, Purge{ID: p.ID, At: p.At, Who: oncall.Who, Reason: oncall.Reason, Filter: f, Count: 2, Finished: true}, p)
		assert.WithinDuration(t, time.Now(), p.At, patience)
	}
}

func TestPurgeSparesLaterLetters(t *testing.T) {
	t.Parallel()
	for _, f := range []Filter{{Group: "orders"}, {Subject: ">"}} {
		r := start(t)
		r.put(letter("orders", 1), large("orders", 2))
		asked, err := r.resolve(t.Context(), f, exactly)
		require.NoError(t, err)
		r.put(letter("orders", 3), large("orders", 4))

		purged, err := r.purge(t.Context(), asked)
		require.NoError(t, err)
		assert.EqualValues(t, 2, purged)
		assert.Equal(t, []string{"orders-4", "orders-3"}, r.left())
	}
}

func TestHistoryIsBounded(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	for n := range keptPurges + 1 {
		require.NoError(t, r.recordPurge(t.Context(), Purge{ID: fmt.Sprint(n)}))
	}
	purges, err := r.Purges(t.Context())
	require.NoError(t, err)
	require.Len(t, purges, keptPurges)
	assert.Equal(t, fmt.Sprint(keptPurges), purges[0].ID)

	oldest := r.replay(Filter{})
	for range keptJobs + 2 {
		_, err := r.Cancel(t.Context(), r.replay(Filter{}).ID, oncall)
		require.NoError(t, err)
	}
	jobs, err := r.Jobs(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, jobs, keptJobs+1)
	assert.Equal(t, oldest.ID, jobs[keptJobs].ID, "an unfinished job is never dropped")
}
