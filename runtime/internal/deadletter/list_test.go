package deadletter

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mixed(rng *rand.Rand, n int) *Letter {
	l := letter([]string{"orders", "mail", "audit"}[rng.IntN(3)], n)
	if rng.IntN(10) == 0 {
		l = large(l.Group, n)
	}
	l.Subject = []string{"orders.placed", "orders.refund.eu", "orders.refund.us"}[rng.IntN(3)]
	l.Classes = [][]string{{"http_503", "http_5xx"}, {"http_400", "permanent"}, {"permanent"}, {"timeout"}}[rng.IntN(4)]
	l.Class = l.Classes[0]
	l.Error = fmt.Sprintf([]string{"Order %d is LOCKED", "no stock for %d"}[rng.IntN(2)], n)
	return l
}

// anyFilter returns a filter, and the entries that it should pick.
func anyFilter(rng *rand.Rand, all []Entry) (Filter, []Entry) {
	var f Filter
	want := slices.Clone(all)
	maybe := func(oneIn int, set func(Entry), keep func(Entry) bool) {
		if rng.IntN(oneIn) == 0 {
			set(all[rng.IntN(len(all))])
			want = slices.DeleteFunc(want, func(e Entry) bool { return !keep(e) })
		}
	}
	maybe(2, func(e Entry) { f.Group = e.Group }, func(e Entry) bool { return e.Group == f.Group })
	maybe(2, func(e Entry) { f.Class = e.Classes[len(e.Classes)-1] }, func(e Entry) bool { return slices.Contains(e.Classes, f.Class) })
	maybe(4, func(Entry) { f.Pattern = "no stock for #" }, func(e Entry) bool { return strings.HasPrefix(e.Error, "no stock") })
	maybe(5, func(Entry) { f.Subject = "*.refund.>" }, func(e Entry) bool { return strings.Contains(e.Subject, "refund") })
	maybe(5, func(Entry) { f.Error = "IS locked" }, func(e Entry) bool { return strings.Contains(e.Error, "LOCKED") })
	maybe(3, func(e Entry) { f.Since = e.DeadAt }, func(e Entry) bool { return !e.DeadAt.Before(f.Since) })
	maybe(3, func(e Entry) {
		if f.Until = e.DeadAt; !f.Until.After(f.Since) {
			f.Until = f.Since.Add(1)
		}
	}, func(e Entry) bool { return e.DeadAt.Before(f.Until) })
	maybe(8, func(Entry) {
		for range 20 {
			f.IDs = append(f.IDs, all[rng.IntN(len(all))].ID)
		}
	}, func(e Entry) bool { return slices.Contains(f.IDs, e.ID) })
	return f, want
}

func TestEveryOperationAgreesOnAFilter(t *testing.T) {
	t.Parallel()
	r, rng, ctx := start(t), rand.New(rand.NewPCG(1, 2)), t.Context()
	var stored []string
	for n := range 50 {
		l := mixed(rng, n)
		r.put(l)
		stored = slices.Insert(stored, 0, l.MessageID)
	}
	all := r.listAll(Filter{}, 7)
	require.Equal(t, stored, messageIDs(all), "newest first")

	for round := 0; round < 45 && len(all) > 0; round++ {
		f, want := anyFilter(rng, all)
		require.Equal(t, messageIDs(want), messageIDs(r.listAll(f, 9)), "%+v", f)

		page, err := r.List(ctx, Query{Filter: f, Limit: 1})
		require.NoError(t, err)
		sum, err := r.Summary(ctx, f)
		require.NoError(t, err)
		count, err := r.Count(ctx, f)
		require.NoError(t, err)
		var exported []string
		require.NoError(t, r.Export(ctx, f, func(l *Letter) error {
			exported = slices.Insert(exported, 0, l.MessageID)
			return nil
		}))
		n := uint64(len(want))
		require.Equal(t, []uint64{n, n, n}, []uint64{page.Total, sum.Total, count}, "%+v", f)
		require.Equal(t, messageIDs(want), exported, "%+v", f)

		if round%3 == 0 && len(want) < len(all)/5 {
			purged, err := r.Purge(ctx, f, oncall)
			require.NoError(t, err)
			require.Equal(t, n, purged, "%+v", f)
			all = slices.DeleteFunc(all, func(e Entry) bool { return slices.Contains(messageIDs(want), e.MessageID) })
			require.Equal(t, messageIDs(all), r.left(), "%+v", f)
		}
	}
	assert.Zero(t, r.state().Consumers)
}

func TestAViewDeepInTheStreamPicksTheSameLettersUncounted(t *testing.T) {
	t.Parallel()
	r, rng, ctx := start(t), rand.New(rand.NewPCG(3, 4)), t.Context()
	r.shallow = 5
	for n := range 50 {
		r.put(mixed(rng, n))
	}
	all := r.listAll(Filter{}, MaxLimit)

	deep := Filter{Until: all[20].DeadAt}
	page, err := r.List(ctx, Query{Filter: deep, Limit: 3})
	require.NoError(t, err)
	assert.Equal(t, Page{Total: 4, Letters: all[21:24], Next: page.Next}, page)
	count, err := r.Count(ctx, deep)
	require.NoError(t, err)
	assert.EqualValues(t, 29, count, "a dry run is exact")

	for range 25 {
		f, want := anyFilter(rng, all)
		require.Equal(t, messageIDs(want), messageIDs(r.listAll(f, 9)), "%+v", f)
		sum, err := r.Summary(ctx, f)
		require.NoError(t, err)
		require.EqualValues(t, len(want), sum.Total, "%+v", f)
	}
}

func TestCounts(t *testing.T) {
	t.Parallel()
	r := start(t)
	timeout := letter("mail.eu", 3)
	timeout.Class, timeout.Classes, timeout.Error = "timeout", nil, "no answer in 30s"
	r.put(letter("orders", 1), large("orders", 2), timeout)

	sum, err := r.Summary(t.Context(), Filter{})
	require.NoError(t, err)
	assert.Equal(t, Summary{
		Total: 3, Exact: true,
		Groups:  []Tally{{"orders", 2}, {"mail.eu", 1}},
		Classes: []Tally{{"http_503", 2}, {"timeout", 1}},
		Errors:  []Tally{{"order #: service unavailable", 2}, {"no answer in #", 1}},
	}, sum)
	counts, err := r.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]uint64{"orders": 2, "mail.eu": 1}, counts)
}

func TestABoundedScanSaysSoAndGoesOn(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.scanTime = 0
	needle := letter("rare", 0)
	needle.Subject, needle.Error = "refunds.\xff", strings.Repeat("x", 2*maxLabelText)+"needle"
	r.put(needle)
	r.fill(2200, func(n int) *Letter { return letter("orders", n) })

	for _, f := range []Filter{{Subject: "refunds.\xff"}, {Error: "needle"}} {
		page, err := r.List(t.Context(), Query{Filter: f})
		require.NoError(t, err)
		assert.Equal(t, Page{Letters: []Entry{}, Next: page.Next}, page)
		page, err = r.List(t.Context(), Query{Filter: f, Cursor: page.Next})
		require.NoError(t, err)
		assert.Equal(t, []string{"rare-0"}, messageIDs(page.Letters))
		assert.False(t, page.Exact)
	}
	sum, err := r.Summary(t.Context(), Filter{Subject: "orders.>"})
	require.NoError(t, err)
	assert.False(t, sum.Exact)
	count, err := r.Count(t.Context(), Filter{Subject: "orders.>"})
	require.NoError(t, err)
	assert.EqualValues(t, 2200, count, "a dry run is exact")

	page, err := r.List(t.Context(), Query{Filter: Filter{Group: "rare"}})
	require.NoError(t, err)
	assert.Equal(t, Page{Total: 1, Exact: true, Letters: page.Letters[:1]}, page, "a group needs no scan")
}

func TestAnExportOutlivesItsReader(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.fill(100, func(n int) *Letter { return letter("orders", n) })
	stream, err := r.bind(t.Context())
	require.NoError(t, err)

	var got []string
	require.NoError(t, r.Export(t.Context(), Filter{}, func(l *Letter) error {
		if got = slices.Insert(got, 0, l.MessageID); len(got) == 10 {
			for name := range stream.ConsumerNames(t.Context()).Name() {
				require.NoError(t, stream.DeleteConsumer(t.Context(), name))
			}
		}
		return nil
	}))
	assert.Equal(t, r.left(), got)
}

func TestBadRequestsNameTheCause(t *testing.T) {
	t.Parallel()
	r, now := start(t), time.Now()
	for cause, q := range map[string]Query{
		"ids is empty":      {Filter: Filter{IDs: []string{}}},
		"1001 ids":          {Filter: Filter{IDs: make([]string, MaxIDs+1)}},
		"dead letter's id":  {Filter: Filter{IDs: []string{"7"}}},
		`subject "a.>.b"`:   {Filter: Filter{Subject: "a.>.b"}},
		`subject "a..b"`:    {Filter: Filter{Subject: "a..b"}},
		"at most 255 bytes": {Filter: Filter{Group: strings.Repeat("g", 5000)}},
		"since must be":     {Filter: Filter{Since: now, Until: now}},
		"limit":             {Limit: MaxLimit + 1},
		"cursor":            {Cursor: "-1"},
	} {
		_, err := r.List(t.Context(), q)
		require.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}

	r.put(large("orders", 1))
	for _, f := range []Filter{{Group: "*"}, {Class: ">"}, {Pattern: "a b"}, {Since: now.AddDate(5000, 0, 0)}, {Until: now.AddDate(-1000, 0, 0)}} {
		assert.Empty(t, r.listAll(f, 0), "%+v", f)
	}
	for _, id := range []string{"1-abc", "2-abc", "9-abc"} {
		_, err := r.Get(t.Context(), id)
		assert.ErrorIs(t, err, ErrNotFound)
	}
}

func TestJSONKeepsWhatIsNotUTF8(t *testing.T) {
	t.Parallel()
	text, err := json.Marshal(&Letter{ID: "1-a", Subject: "a.\xff", Header: nats.Header{"K": {"\x80"}}, Data: []byte{0}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"id":"1-a","message_id":"","stream":"","subject":"a.\ufffd","sequence":0,"class":"","error":"",
		"attempts":0,"replays":0,"size":1,"headers":{"K":["\ufffd"]},"data":"AA==",
		"subject_base64":"YS7/","headers_base64":[["Sw==","gA=="]]}`, string(text))
}
