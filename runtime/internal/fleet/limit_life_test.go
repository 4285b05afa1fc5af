package fleet

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

const (
	day      = 24 * time.Hour
	firstKey = limitPrefix + "0"
)

// quotas returns a limit of each algorithm, of which no permit comes back while a test lasts.
func quotas(permits int) []resilience.Rate {
	return []resilience.Rate{tokenBucket(1e-6, permits), fixedWindow(permits, day), slidingWindow(permits, day)}
}

func forEachQuota(t *testing.T, permits int, test func(w *limitWorld, rate resilience.Rate)) {
	for _, rate := range quotas(permits) {
		inLimitWorld(t, rate.Algorithm.String(), func(w *limitWorld) { test(w, rate) })
	}
}

// spend takes n permits for a key.
func spend(t testing.TB, l *Limiter, key string, n int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	p := newPermitTaker(l)
	p.key = key
	for i := range n {
		_, ok := p.one(ctx)
		require.True(t, ok, "permit %d of %d", i+1, n)
	}
}

// rest takes all that a key has left.
func (r *limitReplica) rest(key string) int {
	p := newPermitTaker(r.get("0"))
	p.key = key
	return p.within(4 * time.Second)
}

func (r *limitReplica) keysInMemory() int {
	l := r.get("0")
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.keys)
}

func (w *limitWorld) records() []Entry {
	entries, err := w.store.Load().List(w.ctx, limitPrefix+">")
	require.NoError(w, err)
	return entries
}

// claimed returns the permits that the record holds in replicas' names.
func (w *limitWorld) claimed() (n int) {
	record, _, err := load[limitRecord](w.ctx, w.store.Load(), firstKey)
	require.NoError(w, err)
	for _, c := range record.Claims {
		n += c.Held
	}
	return n
}

func TestLimitBlocksFollowDemand(t *testing.T) {
	forEachQuota(t, 1e6, func(w *limitWorld, rate resilience.Rate) {
		r := w.join(rate)
		for _, perSecond := range []int{1, 1000, 20} {
			busy, stop := context.WithCancel(r.ctx)
			r.consume(busy, time.Second/time.Duration(perSecond), 1, "0")
			time.Sleep(3 * time.Second)
			before := w.writes.Load()
			for range 20 {
				time.Sleep(100 * time.Millisecond)
				assert.LessOrEqual(w, w.claimed(), perSecond, "claimed at %d a second", perSecond)
			}
			assert.LessOrEqual(w, w.writes.Load()-before, int64(12), "writes at %d a second", perSecond)
			stop()
		}

		time.Sleep(3 * time.Second)
		assert.Zero(w, w.claimed())
		before := w.writes.Load()
		time.Sleep(time.Minute)
		assert.Equal(w, before, w.writes.Load(), "writes while idle")
	})
}

func TestSlidingWindowLeavesRoomForCallsThatStartLate(t *testing.T) {
	inLimitWorld(t, "by 5 ms in a second", func(w *limitWorld) {
		w.join(slidingWindow(20, time.Second)).backlog()
		time.Sleep(30 * time.Second)
		assert.GreaterOrEqual(w, w.check(slidingWindow(20, 1005*time.Millisecond), 30*time.Second), 0.99)
	})
}

func TestLimitLosesLittleToADeadReplica(t *testing.T) {
	forEachQuota(t, 2000, func(w *limitWorld, rate resilience.Rate) {
		doomed := w.join(rate)
		p := doomed.backlog()
		time.Sleep(50 * time.Millisecond)
		doomed.kill()
		require.Positive(w, w.claimed())

		used := int(p.got.Load()) + w.join(rate).rest("")
		assert.LessOrEqual(w, used, 2000)
		assert.GreaterOrEqual(w, used, 1980)
	})
}

func TestLimitKeepsSpentPermitsThroughARestartAndLosesNone(t *testing.T) {
	forEachQuota(t, 1000, func(w *limitWorld, rate resilience.Rate) {
		r := w.join(rate)
		spend(w, r.get("0"), "", 300)
		r.stop()
		assert.Equal(w, 700, w.join(rate).rest(""))
	})
}

func TestLimitKeepsSpentPermitsThroughAReload(t *testing.T) {
	for _, to := range append(quotas(100), append(quotas(40), quotas(20)...)...) {
		t.Run(rateName(to), func(t *testing.T) {
			forEachQuota(t, 60, func(w *limitWorld, from resilience.Rate) {
				r := w.join(from)
				spend(w, r.get("0"), "", 30)
				r.reload(config.Fleet, to)
				more := r.rest("")
				assert.Equal(w, max(to.Capacity()-30, 0), more)

				r.reload(config.Fleet, from)
				assert.Equal(w, max(30-more, 0), r.rest(""), "after the rollback")
			})
		})
	}
}

func TestInlineLimitKeepsSpentPermitsThroughAChangeOfWindowOrAlgorithm(t *testing.T) {
	forEachQuota(t, 20, func(w *limitWorld, first resilience.Rate) {
		r := w.join()
		reload := func(name string, rate resilience.Rate) *Limiter {
			r.configure([]*config.Limit{{Name: name, Scope: config.Fleet, Rate: rate}})
			return r.get(name)
		}
		rest := func(l *Limiter) int { return newPermitTaker(l).within(4 * time.Second) }

		spend(w, reload("g/first", first), "", 5)
		reload("g/unused", fixedWindow(20, time.Hour))
		spend(w, reload("g/longer", slidingWindow(20, 2*day)), "", 6)
		assert.Contains(w, []int{7, 8, 9}, rest(reload("g/first", first)), "nine, less what was in hand at each reload")
		assert.Equal(w, 20, rest(reload("h/first", first)), "another group's")
	})
}

func TestLimitKeepsSpentPermitsThroughAChangeOfScope(t *testing.T) {
	forEachQuota(t, 60, func(w *limitWorld, rate resilience.Rate) {
		r := w.join(rate)
		spend(w, r.get("0"), "", 10)
		r.reload(config.Process, rate)
		spend(w, r.get("0"), "", 20)
		r.reload(config.Fleet, rate)
		assert.InDelta(w, 29, r.rest(""), 1)
	})
}

func TestLimitOfProcessScopeIsPerReplicaAndWritesNothing(t *testing.T) {
	forEachQuota(t, 60, func(w *limitWorld, rate resilience.Rate) {
		for range 2 {
			r := w.join(rate)
			r.reload(config.Process, rate)
			assert.Equal(w, 60, r.rest(""))
		}
		assert.Zero(w, w.writes.Load())
	})
}

func TestLimitCountsEachKeyApart(t *testing.T) {
	long := strings.Repeat("x", 5000)
	inLimitWorld(t, "fleet", func(w *limitWorld) {
		limit := &config.Limit{Name: "0", Scope: config.Fleet, Rate: fixedWindow(3, day)}
		limit.Overrides = map[string]resilience.Rate{"gold": fixedWindow(7, day), long: fixedWindow(5, day)}
		a, b := w.join(), w.join()
		a.configure([]*config.Limit{limit})
		b.configure([]*config.Limit{limit})
		for key, permits := range map[string]int{"gold": 7, long: 5, long + "y": 3, "a.b": 3, "a.*": 3, ">": 3, "\xff": 3, "\xfe": 3} {
			spend(w, a.get("0"), key, 2)
			assert.Equal(w, permits-2, b.rest(key), "key %.20q", key)
		}
	})
}

func TestLimitForgetsKeysWhosePermitsHaveComeBack(t *testing.T) {
	inLimitWorld(t, "its own", func(w *limitWorld) {
		r := w.join(slidingWindow(5, time.Minute))
		for i := range 50 {
			spend(w, r.get("0"), fmt.Sprint(i), 1)
		}
		time.Sleep(50 * time.Second)
		assert.Len(w, w.records(), 50)
		time.Sleep(20 * time.Second)
		assert.Empty(w, w.records())
		assert.Zero(w, r.keysInMemory())
	})
	inLimitWorld(t, "a dead replica's", func(w *limitWorld) {
		r := w.join(slidingWindow(5, time.Minute), slidingWindow(5, day))
		spend(w, r.get("0"), "", 1)
		spend(w, r.get("1"), "", 1)
		r.kill()
		w.join()
		time.Sleep(2 * orphanInterval)
		require.Len(w, w.records(), 1)
		assert.Equal(w, limitPrefix+"1", w.records()[0].Key)
	})
}

func TestLimitPastItsBoundOnKeys(t *testing.T) {
	rate := fixedWindow(3, time.Hour)
	inLimitWorld(t, "a fleet's keys make room, and are remembered in KV", func(w *limitWorld) {
		r := w.join(rate)
		r.get("0").maxKeys = 4
		for i := range 12 {
			spend(w, r.get("0"), fmt.Sprint(i), 1)
			assert.LessOrEqual(w, r.keysInMemory(), 4)
		}
		for i := range 12 {
			assert.Equal(w, 2, r.rest(fmt.Sprint(i)))
		}
	})
	inLimitWorld(t, "a process's new key waits", func(w *limitWorld) {
		r := w.join(rate)
		r.reload(config.Process, rate)
		r.get("0").maxKeys = 1
		spend(w, r.get("0"), "old", 1)
		assert.Zero(w, r.rest("new"))
		assert.Equal(w, 2, r.rest("old"))
		time.Sleep(time.Hour)
		assert.Equal(w, 3, r.rest("new"))
	})
}

func TestLimitWaitsOutAnOutageOfKV(t *testing.T) {
	for _, rate := range saturatedRates[:8] {
		inLimitWorld(t, rateName(rate), func(w *limitWorld) {
			r := w.join(rate)
			p := r.backlog()
			time.Sleep(2100 * time.Millisecond)
			r.cut.Store(true)
			time.Sleep(time.Second)
			before := p.got.Load()
			time.Sleep(time.Minute)
			assert.Equal(w, before, p.got.Load(), "permits after the claims had lapsed")

			r.cut.Store(false)
			time.Sleep(3 * time.Second)
			assert.GreaterOrEqual(w, float64(p.got.Load()-before), 2*rate.PerSecond())
			w.check(rate, time.Minute)
		})
	}
}

func TestLimitSpendsAClaimWithoutKVUntilItLapses(t *testing.T) {
	forEachQuota(t, 1e6, func(w *limitWorld, rate resilience.Rate) {
		r := w.join(rate)
		spend(w, r.get("0"), "", 1000)
		time.Sleep(10 * time.Millisecond)
		r.cut.Store(true)
		require.Greater(w, w.claimed(), 2)

		for _, want := range []int{1, 0} {
			got, _ := r.get("0").Take("", 1, 1, time.Now(), nil)
			assert.Equal(w, want, got)
			time.Sleep(time.Second)
		}
	})
}

func TestLimitOutlivesItsRecord(t *testing.T) {
	for name, value := range map[string]string{
		"junk": "junk", "emptied": `{"v":1}`, "mistyped": `{"v":1,"meters":7}`,
		"nonsense": `{"v":1,"id":1,"meters":[{"rate":{"algorithm":"sliding_window"}}],"claims":[{"held":-9,"wants":-1,"until":-1}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			forEachQuota(t, 100, func(w *limitWorld, rate resilience.Rate) {
				r := w.join(rate)
				spend(w, r.get("0"), "", 30)
				mustPut(w.T, w.store.Load(), firstKey, value)
				assert.Equal(w, 70, r.rest(""))
				assert.Zero(w, w.join(rate).rest(""))
			})
		})
	}
}

func TestLimitLeavesANewerRecordAlone(t *testing.T) {
	inLimitWorld(t, "and grants nothing", func(w *limitWorld) {
		const newer = `{"v":2}`
		mustPut(w.T, w.store.Load(), firstKey, newer)
		r := w.join(tokenBucket(100, 100))
		assert.Zero(w, r.rest(""))
		r.purgeOrphans(w.ctx, r)
		r.stop()
		require.Len(w, w.records(), 1)
		assert.Equal(w, newer, string(w.records()[0].Value))
	})
}

func TestLimitRefillsADeletedBucket(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	daily := func(f *Fleet) {
		f.Configure(nil, []*config.Limit{{Name: "0", Scope: config.Fleet, Rate: slidingWindow(50, day)}})
	}
	a := rig.join("a", daily)
	spend(t, a.Limiter("0"), "", 20)
	require.NoError(t, rig.js.DeleteKeyValue(t.Context(), rigBucket))
	spend(t, a.Limiter("0"), "", 20)
	a.stop()

	// Ten are left, less any claim that lapsed with the bucket.
	b := rig.join("b", daily).Limiter("0")
	spend(t, b, "", 5)
	assert.LessOrEqual(t, newPermitTaker(b).within(300*time.Millisecond), 5)
}
