package fleet

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/resilience"
)

var saturatedRates = []resilience.Rate{
	tokenBucket(200, 1), tokenBucket(200, 2), tokenBucket(200, 20), tokenBucket(200, 50), tokenBucket(200, 200), tokenBucket(5, 1),
	fixedWindow(200, time.Second), slidingWindow(200, time.Second),
	tokenBucket(10.0/60, 1), tokenBucket(10.0/60, 10), fixedWindow(10, time.Minute), slidingWindow(10, time.Minute),
}

// trialOf returns a time, in whole windows, that is long enough to measure a rate by.
func trialOf(rate resilience.Rate) time.Duration {
	if rate.PerSecond() < 1 {
		return 6 * time.Minute
	} else if rate.PerSecond() < 10 {
		return 30 * time.Second
	}
	return 9 * time.Second
}

func TestLimitIsReachedByOneReplica(t *testing.T) {
	for _, rate := range saturatedRates {
		for _, delay := range []time.Duration{250 * time.Microsecond, 10 * time.Millisecond} {
			inLimitWorld(t, fmt.Sprint(rateName(rate), " at ", delay), func(w *limitWorld) {
				w.delay = delay
				w.join(rate).backlog()
				time.Sleep(trialOf(rate) - 1)
				assert.GreaterOrEqual(w, w.check(rate, trialOf(rate)), 0.98)
			})
		}
	}
}

func TestLimitWithAShortWindowIsReached(t *testing.T) {
	rate := slidingWindow(10, 100*time.Millisecond)
	for replicas, reach := range map[int]float64{1: 0.98, 4: 0.9} {
		inLimitWorld(t, fmt.Sprint(replicas), func(w *limitWorld) {
			for range replicas {
				w.join(rate).backlog()
			}
			time.Sleep(trialOf(rate) - 1)
			assert.GreaterOrEqual(w, w.check(rate, trialOf(rate)), reach)
		})
	}
}

func TestLimitIsReachedWhileReplicasComeAndDie(t *testing.T) {
	for _, rate := range saturatedRates {
		inLimitWorld(t, rateName(rate), func(w *limitWorld) {
			var replicas []*limitReplica
			for _, size := range []int{1, 6, 3} {
				for len(replicas) < size {
					replicas = append(replicas, w.join(rate))
					replicas[len(replicas)-1].backlog()
				}
				for ; len(replicas) > size; replicas = replicas[1:] {
					w.tasks.Go(replicas[0].kill)
				}
				time.Sleep(trialOf(rate)/3 - 1)
			}
			assert.GreaterOrEqual(w, w.check(rate, trialOf(rate)), 0.97)
		})
	}
}

func TestLimitIsSharedFairly(t *testing.T) {
	for _, rate := range saturatedRates {
		for _, shape := range []struct{ replicas, groups int }{{4, 1}, {1, 4}} {
			inLimitWorld(t, fmt.Sprintf("%s %+v", rateName(rate), shape), func(w *limitWorld) {
				var takers []*permitTaker
				for range shape.replicas {
					r := w.join(rate)
					for range shape.groups {
						takers = append(takers, r.backlog())
					}
				}
				time.Sleep(trialOf(rate) - 1)
				assert.GreaterOrEqual(w, w.check(rate, trialOf(rate)), 0.97)
				least := 0.65
				if rate.PerSecond() < 1 {
					least = 0.3 // of fifteen permits, where chance counts for more
				}
				for _, p := range takers {
					assert.Greater(w, float64(p.got.Load()), least*rate.PerSecond()*trialOf(rate).Seconds()/4)
				}
			})
		}
	}
}

func TestLimitHoldsOnTwentyReplicas(t *testing.T) {
	for _, rate := range []resilience.Rate{tokenBucket(200, 1), tokenBucket(200, 200), fixedWindow(200, time.Second), slidingWindow(200, time.Second)} {
		inLimitWorld(t, rateName(rate), func(w *limitWorld) {
			var takers []*permitTaker
			for range 20 {
				takers = append(takers, w.join(rate).backlog())
			}
			time.Sleep(4*time.Second - 1)
			assert.GreaterOrEqual(w, w.check(rate, 4*time.Second), 0.97)
			for _, p := range takers {
				assert.Positive(w, p.got.Load())
			}
		})
	}
}

func TestLimitGoesToTheBusyReplica(t *testing.T) {
	for _, rate := range saturatedRates[:5] {
		inLimitWorld(t, rateName(rate), func(w *limitWorld) { busyBesideSlow(w, rate) })
	}
	inLimitWorld(t, "fixed", func(w *limitWorld) { busyBesideSlow(w, fixedWindow(200, time.Second)) })
	inLimitWorld(t, "sliding", func(w *limitWorld) { busyBesideSlow(w, slidingWindow(200, time.Second)) })
}

func busyBesideSlow(w *limitWorld, rate resilience.Rate) {
	w.join(rate).backlog()
	var slow []*permitTaker
	for range 3 {
		r := w.join(rate)
		slow = append(slow, r.consume(r.ctx, 300*time.Millisecond, 1, "0"))
	}
	time.Sleep(9*time.Second - 1)
	assert.GreaterOrEqual(w, w.check(rate, 9*time.Second), 0.95)
	for _, p := range slow {
		assert.GreaterOrEqual(w, p.got.Load(), int64(8))
	}
}

func TestLimitIsNotHeldUpByAGroupThatStopsAsking(t *testing.T) {
	for _, rate := range saturatedRates {
		inLimitWorld(t, rateName(rate), func(w *limitWorld) {
			r := w.join(rate)
			brief, cancel := context.WithTimeout(r.ctx, trialOf(rate)/4)
			defer cancel()
			r.consume(brief, 0, 1000, "0")
			r.backlog()
			time.Sleep(trialOf(rate) - 1)
			assert.GreaterOrEqual(w, w.check(rate, trialOf(rate)), 0.98)
		})
	}
}

func TestLimitsInAListAllHold(t *testing.T) {
	for _, c := range []struct {
		first, second resilience.Rate
		replicas      int
		reach         float64
	}{
		{tokenBucket(200, 1), slidingWindow(100, time.Second), 3, 0.95},
		{fixedWindow(1000, 24*time.Hour), tokenBucket(100, 1), 3, 0.95},
		{slidingWindow(150, time.Second), tokenBucket(100, 100), 3, 0.95},
		{slidingWindow(10, time.Minute), tokenBucket(9.0/60, 1), 3, 0.95},
		{tokenBucket(50, 1), tokenBucket(30, 1), 1, 0.95},
		{tokenBucket(50, 1), tokenBucket(30, 1), 3, 0.05}, // a replica needs its turns at both to overlap
	} {
		inLimitWorld(t, fmt.Sprint(rateName(c.first), " and ", rateName(c.second), " on ", c.replicas), func(w *limitWorld) {
			for range c.replicas {
				r := w.join(c.first, c.second)
				r.consume(r.ctx, 0, 1000, "0", "1")
			}
			time.Sleep(trialOf(c.second) - 1)
			w.check(c.first, trialOf(c.second))
			assert.GreaterOrEqual(w, w.check(c.second, trialOf(c.second)), c.reach)
		})
	}
}

func TestLimitSetHighNeverStallsAndSeldomWrites(t *testing.T) {
	for _, rate := range []resilience.Rate{
		tokenBucket(1e9, 1e9), tokenBucket(1e7, 1000), fixedWindow(1e7, time.Second), slidingWindow(1e9, time.Hour),
	} {
		for _, n := range []int{1, 400} {
			inLimitWorld(t, fmt.Sprint(rateName(rate), " at ", n, "k"), func(w *limitWorld) {
				l := w.join(rate).get("0")
				short, writes := 0, int64(0)
				for tick := range 5000 {
					if tick == 1000 {
						short, writes = 0, w.writes.Load()
					}
					if got, _ := l.Take("", n, n, time.Now(), nil); got < n {
						short++
					}
					time.Sleep(time.Millisecond)
				}
				assert.Zero(w, short)
				assert.LessOrEqual(w, w.writes.Load()-writes, int64(4*5))
			})
		}
	}
}
