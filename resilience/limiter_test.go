package resilience_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
)

var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// tenAMinute is one limit in each algorithm.
var tenAMinute = []resilience.Rate{
	{Algorithm: resilience.TokenBucket, PermitsPerSecond: 10.0 / 60, Burst: 10},
	{Algorithm: resilience.FixedWindow, Permits: 10, Window: time.Minute},
	{Algorithm: resilience.SlidingWindow, Permits: 10, Window: time.Minute, Segments: 6},
}

func ExampleLimiter() {
	limiter := resilience.Limiter{Rate: resilience.Rate{Algorithm: resilience.SlidingWindow, Permits: 10, Window: time.Minute}}
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	fmt.Println(limiter.Take(6, noon))
	fmt.Println(limiter.Take(6, noon.Add(20*time.Second)))
	next, _ := limiter.When(1)
	fmt.Println(next.Sub(noon))
	// Output:
	// 6
	// 4
	// 1m0s
}

func TestLimiterKeepsItsPromisesOnRandomTraffic(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		rate := resilience.Rate{
			Algorithm:        resilience.Algorithm(seed % 3),
			PermitsPerSecond: 0.1 + 50*random.Float64(), Burst: 1 + random.IntN(20),
			Permits: 1 + random.IntN(20), Window: time.Duration(1+random.IntN(2000)) * time.Millisecond,
		}
		limiter, now := resilience.Limiter{Rate: rate}, midnight
		var spends []resilience.Spend
		for range 200 {
			next, _ := limiter.When(1)
			if next.After(now) {
				require.Zero(t, limiter.Available(next.Add(-time.Microsecond)), "seed %d: When is late", seed)
				require.Positive(t, limiter.Available(next), "seed %d: When is early", seed)
			}
			if next.After(now) && random.IntN(2) == 0 {
				now = next
			} else {
				now = now.Add(time.Duration(random.Int64N(int64(rate.Period())) >> random.IntN(10)))
			}
			spends = append(spends, resilience.Spend{N: limiter.Take(1+random.IntN(5), now), At: now.UnixNano()})

			last, sum, inWindow := now.UnixNano(), 0, 0
			for i := len(spends) - 1; i >= 0; i-- {
				sum += spends[i].N
				if sum > rate.Within(time.Duration(last-spends[i].At+1)) {
					t.Fatalf("seed %d: %d permits in %v under %+v", seed, sum, time.Duration(last-spends[i].At), rate)
				}
				if spends[i].At/int64(rate.Window) == last/int64(rate.Window) {
					inWindow = sum
				}
			}
			if rate.Algorithm == resilience.FixedWindow {
				require.LessOrEqual(t, inWindow, rate.Permits, "seed %d", seed)
			}
		}
	}
}

func TestSlidingWindowReachesItsLimitWithASlowSpender(t *testing.T) {
	t.Parallel()
	limiter := resilience.Limiter{Rate: resilience.Rate{Algorithm: resilience.SlidingWindow, Permits: 500, Window: time.Second, Segments: 2}}
	spent := 0
	for now := midnight; now.Before(midnight.Add(100 * time.Second)); now = now.Add(time.Millisecond) {
		spent += limiter.Take(1, now)
	}
	assert.GreaterOrEqual(t, spent, 49500)
	assert.LessOrEqual(t, len(limiter.Spends), 130)
}

func TestFixedWindowIsAlignedToTheClock(t *testing.T) {
	t.Parallel()
	limiter := resilience.Limiter{Rate: tenAMinute[1]}
	require.Equal(t, 10, limiter.Take(99, midnight.Add(59*time.Second)))
	assert.Equal(t, 10, limiter.Available(midnight.Add(time.Minute)))
}

func TestLimiterFreesNothingWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	for _, rate := range tenAMinute {
		limiter := resilience.Limiter{Rate: rate}
		limiter.Take(10, midnight)
		limiter.Take(1, midnight.Add(time.Hour))
		assert.Zero(t, limiter.Take(10, midnight), rate.Algorithm)
	}
}

func TestAbsorbCarriesSpentPermitsToAnyRateOnce(t *testing.T) {
	t.Parallel()
	for _, from := range tenAMinute {
		for _, to := range tenAMinute {
			old, next := resilience.Limiter{Rate: from}, resilience.Limiter{Rate: to}
			old.Take(7, midnight)
			next.Take(2, midnight)
			for range 2 {
				next.Absorb(&old, midnight)
				assert.Equal(t, 3, next.Available(midnight), "%v to %v", from.Algorithm, to.Algorithm)
			}
			assert.Equal(t, 10, next.Available(midnight.Add(time.Minute)))
			assert.False(t, next.Rested().After(midnight.Add(time.Minute)))
		}
	}
}

func TestLimiterSurvivesJSON(t *testing.T) {
	t.Parallel()
	for _, rate := range tenAMinute {
		limiter := resilience.Limiter{Rate: rate}
		limiter.Take(3, midnight.Add(123456789))
		data, err := json.Marshal(limiter)
		require.NoError(t, err)
		var back resilience.Limiter
		require.NoError(t, json.Unmarshal(data, &back))
		assert.Equal(t, limiter, back)
	}
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"algorithm":"leaky"}`), new(resilience.Rate)), "leaky")
}

func TestExtremeRatesDoNotOverflow(t *testing.T) {
	t.Parallel()
	fast := resilience.Limiter{Rate: resilience.Rate{PermitsPerSecond: 1e18, Burst: math.MaxInt}}
	assert.Equal(t, 1000, fast.Take(1000, midnight))
	assert.Positive(t, fast.Rate.Within(time.Hour))

	slow := resilience.Limiter{Rate: resilience.Rate{PermitsPerSecond: 1e-18, Burst: 1}}
	assert.Equal(t, 1, slow.Take(2, midnight))
	assert.True(t, slow.Rested().After(midnight.AddDate(99, 0, 0)))
	_, ever := slow.When(2)
	assert.False(t, ever)
}
