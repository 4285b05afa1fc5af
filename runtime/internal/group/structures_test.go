package group

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The session as a whole is tested through real replicas, in package runtime. These are its self-contained parts.

func TestListAgreesWithASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l list[item, *item]
		var model []*item
		take := func(t *rapid.T) *item {
			if len(model) == 0 {
				it := &item{}
				l.pushBack(it)
				return it
			}
			i := rapid.IntRange(0, len(model)-1).Draw(t, "index")
			it := model[i]
			model = slices.Delete(model, i, i+1)
			return it
		}
		t.Repeat(map[string]func(*rapid.T){
			"pushBack":    func(*rapid.T) { model = append(model, &item{}); l.pushBack(model[len(model)-1]) },
			"pushFront":   func(*rapid.T) { model = slices.Insert(model, 0, &item{}); l.pushFront(model[0]) },
			"remove":      func(t *rapid.T) { l.remove(take(t)) },
			"moveToFront": func(t *rapid.T) { it := take(t); model = slices.Insert(model, 0, it); l.moveToFront(it) },
			"": func(t *rapid.T) {
				require.Equal(t, len(model), l.len)
				forward, backward := l.front, l.back
				for i := range model {
					require.Same(t, model[i], forward)
					require.Same(t, model[len(model)-1-i], backward)
					forward, backward = forward.links.next, backward.links.prev
				}
				require.Nil(t, forward)
				require.Nil(t, backward)
			},
		})
	})
}

// A sequence that the set claims wrongly would be acked without a call.
func TestSeqSetHasWhatWasAddedAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set seqSet
		var floor uint64
		added := map[uint64]bool{}
		seq := rapid.Uint64Range(1, 300)
		t.Repeat(map[string]func(*rapid.T){
			"add":    func(t *rapid.T) { n := seq.Draw(t, "seq"); set.add(n); added[n] = true },
			"forget": func(t *rapid.T) { floor = max(floor, seq.Draw(t, "floor")); set.forgetThrough(floor) },
			"": func(t *rapid.T) {
				for n := range uint64(400) {
					if has := set.has(n); has != added[n] && (has || n > floor) {
						t.Fatalf("has(%d) = %v", n, has)
					}
				}
			},
		})
	})
}

func TestDeferralsAreNeverEarlyNorCrowded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d deferrals
		now, perSecond := time.Unix(1_800_000_000, 0), rapid.IntRange(1, 4).Draw(t, "perSecond")
		booked := map[time.Time]int{}
		for _, ms := range rapid.SliceOf(rapid.IntRange(-2000, 5000)).Draw(t, "steps") {
			if ms < 0 {
				now = now.Add(time.Duration(-ms) * time.Millisecond)
				continue
			}
			due := now.Add(time.Duration(ms) * time.Millisecond)
			at := d.book(due, now, perSecond)
			booked[at]++
			require.False(t, at.Before(due))
			require.LessOrEqual(t, booked[at], perSecond)
			for earlier := at.Add(-time.Second); earlier.After(due); earlier = earlier.Add(-time.Second) {
				require.Equal(t, perSecond, booked[earlier], "a free second was passed over")
			}
		}
	})
}
