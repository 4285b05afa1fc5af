package resilience_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
)

func ExampleBreaker() {
	settings := resilience.BreakerSettings{FailureThreshold: 2, SamplingWindow: time.Minute, PauseDuration: 30 * time.Second}
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	var b resilience.Breaker
	for range 2 {
		b.Fail(settings, 0, now)
		b.Judge(settings, 1, now)
	}
	fmt.Println(b.State, "until", b.NextProbe(settings).Format(time.TimeOnly))

	now = b.NextProbe(settings)
	probe, _ := b.Claim(settings, resilience.Lease{Holder: "me", Since: now, Until: now.Add(time.Minute)}, "order 7")
	fmt.Println(b.State)

	b.Finish(settings, "me", probe, resilience.Success, now)
	fmt.Println(b.State)
	// Output:
	// open until 12:00:30
	// half_open
	// closed
}

// circuit is a Breaker with its settings and a clock.
type circuit struct {
	resilience.Breaker
	settings resilience.BreakerSettings
	now      time.Time
	source   uint32
}

func newCircuit() *circuit {
	return &circuit{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), settings: resilience.BreakerSettings{
		FailureThreshold: 3, SamplingWindow: time.Minute, PauseDuration: 10 * time.Second, HalfOpenProbes: 1,
	}}
}

func (c *circuit) wait(d time.Duration) { c.now = c.now.Add(d) }
func (c *circuit) count() int           { return c.FailureCount(c.settings, c.now) }
func (c *circuit) pause() time.Duration { return c.NextProbe(c.settings).Sub(c.now) }

func (c *circuit) fail(times int) {
	for range times {
		c.Fail(c.settings, c.source, c.now)
		c.Judge(c.settings, 1, c.now)
	}
}

func (c *circuit) claim() (int64, bool) {
	return c.Claim(c.settings, resilience.Lease{Holder: "a", Since: c.now, Until: c.now.Add(4 * time.Second)}, "")
}

// probe waits for the next probe, and claims it.
func (c *circuit) probe(t *testing.T) int64 {
	t.Helper()
	c.wait(max(c.pause(), 0))
	id, ok := c.claim()
	require.True(t, ok)
	return id
}

func (c *circuit) finish(id int64, o resilience.Outcome) { c.Finish(c.settings, "a", id, o, c.now) }

func (c *circuit) fork(source uint32) *circuit {
	return &circuit{Breaker: c.Clone(), settings: c.settings, now: c.now, source: source}
}

func TestBreakerCountsFailuresInARollingWindow(t *testing.T) {
	c := newCircuit()
	c.fail(1)
	c.wait(30 * time.Second)
	c.fail(1)
	c.wait(30 * time.Second)
	c.fail(1)
	require.Equal(t, resilience.Closed, c.State, "the first failure has just left the window")

	c.wait(29 * time.Second)
	c.fail(1)
	require.Equal(t, resilience.Open, c.State)
	c.wait(time.Hour)
	assert.Equal(t, 3, c.count(), "an open circuit still tells what opened it")
}

func TestBreakerStateStaysSmallUnderAFloodOfFailures(t *testing.T) {
	c := newCircuit()
	c.settings.FailureThreshold = 1 << 30
	for range 200_000 {
		c.wait(time.Millisecond)
		c.fail(1)
	}
	assert.LessOrEqual(t, len(c.Failures), 64)
	assert.LessOrEqual(t, c.count(), 60_000)
	assert.GreaterOrEqual(t, c.count(), 60_000*15/16-1)
}

func TestBreakerNeedsTheFailureRateToo(t *testing.T) {
	c := newCircuit()
	c.settings.FailureRate = 0.5
	var calls resilience.Calls
	call := func(failed bool) {
		if calls.Add(c.settings, failed, c.now); failed {
			c.Fail(c.settings, 0, c.now)
		}
		share, _ := calls.FailedShare(c.settings, c.now)
		c.Judge(c.settings, share, c.now)
	}
	for range 1000 {
		call(false)
	}
	c.wait(61 * time.Second) // and those are forgotten
	for i := range 19 {
		call(i >= 10)
	}
	require.Equal(t, resilience.Closed, c.State)
	call(true)
	assert.Equal(t, resilience.Open, c.State)
}

func TestBreakerDoublesItsPauseUpToTheMaximum(t *testing.T) {
	c := newCircuit()
	c.settings.MaxPauseDuration = time.Minute
	c.Trip(c.now)
	for i := range 2000 {
		require.Equal(t, min(10*time.Second<<min(i, 3), time.Minute), c.pause())
		_, early := c.claim()
		require.False(t, early)
		c.finish(c.probe(t), resilience.Failure)
	}
	c.settings.MaxPauseDuration = 0
	assert.Equal(t, 10*time.Second, c.pause(), "new settings apply to the pause under way")

	c.settings.MaxPauseDuration = time.Minute
	c.finish(c.probe(t), resilience.Success)
	assert.Zero(t, c.count())
	c.Trip(c.now)
	assert.Equal(t, 10*time.Second, c.pause())
}

func TestBreakerClosesWhenEveryProbeHasPassed(t *testing.T) {
	c := newCircuit()
	c.settings.HalfOpenProbes = 2
	c.Trip(c.now)
	first, second := c.probe(t), c.probe(t)
	c.finish(first, resilience.Success)
	c.finish(first, resilience.Success)
	require.Equal(t, resilience.HalfOpen, c.State)
	require.False(t, c.ProbeFree(c.settings, c.now), "a probe that passed keeps its place")

	c.finish(second, resilience.Neutral)
	c.finish(c.probe(t), resilience.Success)
	assert.Equal(t, resilience.Closed, c.State)
}

func TestBreakerGivesALapsedProbesPlaceToAnother(t *testing.T) {
	c := newCircuit()
	c.Trip(c.now)
	slow := c.probe(t)
	require.True(t, c.Renew("a", slow, c.now.Add(9*time.Second)))
	c.wait(8 * time.Second)
	require.False(t, c.ProbeFree(c.settings, c.now))

	c.wait(time.Second)
	next := c.probe(t)
	assert.False(t, c.Renew("a", slow, c.now.Add(time.Hour)))
	c.finish(slow, resilience.Success)
	assert.True(t, c.Awaits("a", next))
}

func TestBreakerDropsStaleResults(t *testing.T) {
	c := newCircuit()
	began := c.Epoch
	c.Trip(c.now)
	require.False(t, c.Admits(began))

	probe := c.probe(t)
	c.HoldOpen(c.now)
	c.ProbeNow(c.now)
	require.False(t, c.ProbeFree(c.settings, c.now), "the earlier probe is still running")
	c.finish(probe, resilience.Success)
	require.Equal(t, resilience.HalfOpen, c.State)

	c.wait(-time.Hour)
	c.Close(c.now)
	assert.False(t, c.Admits(began), "even though the clock stepped back")
	assert.True(t, c.Admits(c.Epoch))
}

func TestBreakerHeldOpenNeverProbes(t *testing.T) {
	c := newCircuit()
	c.HoldOpen(c.now)
	c.wait(1000 * time.Hour)
	assert.Zero(t, c.NextProbe(c.settings))
	require.False(t, c.ProbeFree(c.settings, c.now))

	c.ProbeNow(c.now)
	c.finish(c.probe(t), resilience.Failure)
	assert.Equal(t, 10*time.Second, c.pause(), "a probe ends the hold")
}

func TestBreakerRebase(t *testing.T) {
	t.Run("failures add up once", func(t *testing.T) {
		a := newCircuit()
		b := a.fork(1)
		a.fail(2)
		b.fail(2)
		for range 3 {
			a.Rebase(b.Breaker, 0)
			b.Rebase(a.Breaker, 0)
		}
		assert.Equal(t, 4, a.count())
		assert.Equal(t, 4, b.count())
	})
	t.Run("a late trip yields to a hold", func(t *testing.T) {
		shared := newCircuit()
		late := shared.fork(1)
		shared.HoldOpen(shared.now)
		late.wait(time.Second)
		late.fail(3)
		assert.False(t, late.Rebase(shared.Breaker, 0))
		assert.True(t, late.Held)
	})
	t.Run("a late failed probe yields to a closing, and a new trip does not", func(t *testing.T) {
		shared := newCircuit()
		shared.fail(3)
		base, late := shared.Epoch, shared.fork(1)
		shared.wait(time.Second)
		shared.Close(shared.now)
		late.finish(late.probe(t), resilience.Failure)
		require.False(t, late.Rebase(shared.Breaker, base))
		require.Equal(t, resilience.Closed, late.State)
		require.Zero(t, late.count())

		late.Trip(late.now)
		assert.True(t, late.Rebase(shared.Breaker, base))
	})
	t.Run("passed probes add up", func(t *testing.T) {
		a := newCircuit()
		a.settings.HalfOpenProbes = 2
		a.Trip(a.now)
		first, second := a.probe(t), a.probe(t)
		b := a.fork(1)
		a.finish(first, resilience.Success)
		b.finish(second, resilience.Success)
		a.Rebase(b.Breaker, a.Epoch)
		a.Conclude(a.settings, a.now)
		assert.Equal(t, resilience.Closed, a.State)
	})
}

func TestBreakerSurvivesJSON(t *testing.T) {
	c := newCircuit()
	c.fail(3)
	c.finish(c.probe(t), resilience.Failure)
	c.probe(t)
	data, err := json.Marshal(c.Breaker)
	require.NoError(t, err)
	var back resilience.Breaker
	require.NoError(t, json.Unmarshal(data, &back))
	assert.Equal(t, c.Breaker, back)

	assert.ErrorContains(t, json.Unmarshal([]byte(`{"state":"ajar"}`), &back), `unknown circuit state "ajar"`)
}
