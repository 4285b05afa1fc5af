package fleet

import (
	"fmt"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// withBreaker configures the breaker "pay", which opens on the third failure and then pauses for an hour.
func withBreaker(edits ...func(*config.Breaker)) func(*Fleet) {
	cfg := &config.Breaker{Name: "pay", Scope: config.Fleet, Settings: resilience.BreakerSettings{
		FailureThreshold: 3, SamplingWindow: time.Hour, PauseDuration: time.Hour, HalfOpenProbes: 1,
	}}
	for _, edit := range edits {
		edit(cfg)
	}
	return func(f *Fleet) { f.Configure([]*config.Breaker{cfg}, nil) }
}

func keyedCircuits(b *config.Breaker)  { b.KeyBy, _ = config.ParseKeyExpr("subject") }
func processCircuit(b *config.Breaker) { b.Scope = config.Process }
func briefPause(b *config.Breaker)     { b.Settings.PauseDuration = 50 * time.Millisecond }

// idleFleet is configured, but neither connected nor running.
func idleFleet(setup func(*Fleet)) *Fleet {
	f := New(Options{Replica: "idle"})
	setup(f)
	return f
}

func (f *Fleet) pay() *Breaker { return f.Breaker("pay") }

func (b *Breaker) gate(key string) Gate { return b.Check(key, time.Now(), nil) }

func (b *Breaker) call(key string, kind Kind, times int) {
	for range times {
		b.Report(b.gate(key).Ticket, Result{Kind: kind, Error: "503", Message: "m1"}, time.Now())
	}
}

func awaitState(t *testing.T, key string, want resilience.State, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		waitFor(t, fmt.Sprintf("%s sees %s", n.Replica(), want), func() bool { return n.pay().gate(key).State == want })
	}
}

func awaitProbe(t *testing.T, n *node, key string) (ticket Ticket) {
	t.Helper()
	waitFor(t, "a probe is claimed", func() (ok bool) {
		ticket, ok = n.pay().ClaimProbe(t.Context(), key, "m2")
		return ok
	})
	return ticket
}

func TestFailuresAddUpAcrossReplicas(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b, c := r.join("a", withBreaker()), r.join("b", withBreaker()), r.join("c", withBreaker())
	early := c.pay().gate("").Ticket
	for _, n := range []*node{a, b, c} { // at the same moment, so that none of them sees all three
		n.pay().call("", Failure, 1)
		n.pay().call("", Success, 5)
	}
	awaitState(t, "", resilience.Open, a, b, c)
	assert.Equal(t, resilience.Open, r.join("late", withBreaker()).pay().gate("").State, "known as soon as it is synced")

	assert.False(t, c.pay().Current(early))
	assert.False(t, c.pay().Report(early, Result{Kind: Failure}, time.Now()), "a late failure is no attempt")
	d := b.pay().Describe("")
	assert.Equal(t, 3, d.FailureCount)
	assert.Equal(t, "503", d.LastError)
	assert.True(t, d.LoneMessage)
}

func TestTheTrippingFailureOpensAtOnceAndIsAnAttempt(t *testing.T) {
	t.Parallel()
	b := idleFleet(withBreaker(keyedCircuits)).pay()
	b.call("k", Failure, 2)
	b.call("k", Neutral, 5)
	assert.True(t, b.Report(b.gate("k").Ticket, Result{Kind: Failure, Message: "m2"}, time.Now()))
	assert.Equal(t, resilience.Open, b.gate("k").State)
	assert.False(t, b.Describe("k").LoneMessage)

	assert.True(t, b.Report(b.gate("other").Ticket, Result{Kind: Failure, Immediate: true}, time.Now()))
	assert.Equal(t, resilience.Open, b.gate("other").State)
	assert.Equal(t, resilience.Closed, b.gate("healthy").State)
}

func TestOneProbeRunsInTheWholeFleet(t *testing.T) {
	t.Parallel()
	r, setup := newRig(t), withBreaker(briefPause, func(b *config.Breaker) { b.RampUp = time.Hour })
	nodes := []*node{r.join("a", setup), r.join("b", setup), r.join("c", setup), r.join("d", setup)}
	require.Equal(t, 1.0, nodes[0].pay().gate("").Ramp)
	nodes[0].pay().call("", Failure, 3)
	awaitState(t, "", resilience.Open, nodes...)

	for _, kind := range []Kind{Failure, Neutral, Failure, Success} {
		var claims atomic.Int64
		var report func()
		var wg sync.WaitGroup
		for _, n := range nodes {
			waitFor(t, "a probe is due", func() bool { return n.pay().gate("").ProbeFree })
		}
		for _, n := range slices.Repeat(nodes, 3) {
			wg.Go(func() {
				if ticket, ok := n.pay().ClaimProbe(t.Context(), "", "m"); ok && claims.Add(1) == 1 {
					report = func() { n.pay().Report(ticket, Result{Kind: kind}, time.Now()) }
				}
			})
		}
		wg.Wait()
		require.EqualValues(t, 1, claims.Load())
		report()
	}
	awaitState(t, "", resilience.Closed, nodes...)
	assert.InDelta(t, 0.5, nodes[1].pay().Check("", time.Now().Add(30*time.Minute), nil).Ramp, 0.05)
	assert.Positive(t, nodes[1].pay().gate("").Ramp)
	assert.Len(t, nodes[1].pay().Describe("").Timeline, 7)
}

func TestASlowProbeKeepsItsPlaceAndADeadOneLosesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.join("a", withBreaker(briefPause)), r.join("b", withBreaker(briefPause))
	a.pay().call("", Failure, 3)
	awaitProbe(t, a, "")
	awaitState(t, "", resilience.HalfOpen, b)
	require.Equal(t, "a", b.pay().Describe("").Probes.Running[0].Replica)
	claimed := time.Now()
	waitFor(t, "the lease is renewed", func() bool { return !b.pay().Check("", claimed.Add(leaseTerm), nil).ProbeFree })

	a.kill()
	waitFor(t, "b is woken to a free place", func() bool {
		var w bell
		if b.pay().Check("", time.Now(), &w).ProbeFree {
			return true
		}
		waitFor(t, "b is woken", w.rung)
		return false
	})
	b.pay().Report(awaitProbe(t, b, ""), Result{Kind: Success}, time.Now())
	assert.Equal(t, resilience.Closed, b.pay().gate("").State)
}

func TestAStoppingReplicaMakesItsLastWrites(t *testing.T) {
	t.Parallel()
	r, setup := newRig(t), withBreaker(keyedCircuits, briefPause)
	a := r.join("a", setup)
	a.pay().call("probed", Failure, 3)
	awaitProbe(t, a, "probed")
	a.pay().call("failing", Failure, 2)
	a.stop()

	b := r.join("b", setup)
	assert.True(t, b.pay().gate("probed").ProbeFree)
	assert.Equal(t, 2, b.pay().Describe("failing").FailureCount)
}

func TestABreakerWorksAloneWithoutKVAndRejoins(t *testing.T) {
	t.Parallel()
	r, setup := newRig(t), withBreaker(keyedCircuits, briefPause)
	a, b := r.join("a", setup), r.join("b", setup)
	b.pay().call("recovers", Failure, 3)
	awaitState(t, "recovers", resilience.Open, a)

	a.cut(t)
	a.pay().call("breaks", Failure, 3)
	probe := awaitProbe(t, a, "recovers")
	_, second := a.pay().ClaimProbe(t.Context(), "recovers", "m")
	require.False(t, second)
	a.pay().Report(probe, Result{Kind: Success}, time.Now())
	require.Equal(t, resilience.Closed, a.pay().gate("recovers").State)
	require.ErrorIs(t, a.HoldOpen(t.Context(), "pay:recovers", Action{}), errDisconnected)
	require.NoError(t, b.HoldOpen(t.Context(), "pay:held", Action{}))

	a.heal(t)
	awaitState(t, "breaks", resilience.Open, a, b)
	awaitState(t, "held", resilience.Open, a, b)
	awaitState(t, "recovers", resilience.Closed, a, b)
}

func TestALostBucketIsRefilled(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*testing.T, *rig) error{
		"deleted": func(t *testing.T, r *rig) error { return r.js.DeleteKeyValue(t.Context(), rigBucket) },
		"purged":  func(t *testing.T, r *rig) error { return r.stream().Purge(t.Context()) },
		"edited": func(t *testing.T, r *rig) error {
			return r.join("editor").Store().Delete(t.Context(), circuitKey("pay", ""), 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.join("a", withBreaker())
			waitFor(t, "a has a lease", a.roster.first)
			require.NoError(t, a.HoldOpen(t.Context(), "pay", Action{Who: "ann"}))
			require.NoError(t, a.Controls("g").Pause(t.Context(), Action{}))
			require.NoError(t, harm(t, r))

			b := r.join("b", withBreaker())
			awaitState(t, "", resilience.Open, b)
			waitFor(t, "b is paused", func() bool { return holdOf(b, "").Paused })
			assert.Equal(t, "ann", b.pay().Describe("").History[0].Who)
			require.NoError(t, b.ForceClose(t.Context(), "pay", Action{}))
			awaitState(t, "", resilience.Closed, a)
		})
	}
}

func TestANewerCircuitRecordIsLeftAlone(t *testing.T) {
	t.Parallel()
	a := newRig(t).join("a", withBreaker(briefPause))
	rev := mustPut(t, a.Store(), circuitKey("pay", ""), `{"v":2}`)
	a.pay().call("", Failure, 3)
	a.pay().Report(awaitProbe(t, a, ""), Result{Kind: Success}, time.Now())
	assert.Equal(t, resilience.Closed, a.pay().gate("").State)
	require.ErrorIs(t, a.HoldOpen(t.Context(), "pay", Action{}), ErrNewerVersion)
	e, err := a.Store().Get(t.Context(), circuitKey("pay", ""))
	require.NoError(t, err)
	assert.Equal(t, rev, e.Revision)
}

func TestAReloadKeepsCircuits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.join("a", withBreaker(keyedCircuits, processCircuit))
	before := a.pay()
	before.call("open", Failure, 3)
	before.call("failing", Failure, 2)
	var w bell
	require.False(t, before.Check("open", time.Now(), &w).ProbeFree)
	b := r.join("b", withBreaker(keyedCircuits))
	require.Equal(t, resilience.Closed, b.pay().gate("open").State)

	withBreaker(keyedCircuits, briefPause)(a.Fleet)
	require.Same(t, before, a.pay())
	assert.True(t, w.rung())
	waitFor(t, "the shorter pause is over", func() bool { return a.pay().gate("open").ProbeFree })
	awaitState(t, "open", resilience.Open, b)
	waitFor(t, "the window is shared", func() bool { return b.pay().Describe("failing").FailureCount == 2 })

	withBreaker(keyedCircuits, processCircuit)(b.Fleet)
	assert.Equal(t, resilience.Open, b.pay().gate("open").State)

	a.Configure(nil, nil)
	assert.Empty(t, a.Circuits())
	assert.Equal(t, resilience.Open, before.gate("open").State, "a draining group still has it")
}

func TestOperatorsActOnEveryReplica(t *testing.T) {
	t.Parallel()
	for _, scope := range []config.Scope{config.Fleet, config.Process} {
		t.Run(string(scope), func(t *testing.T) {
			t.Parallel()
			r, setup := newRig(t), withBreaker(func(b *config.Breaker) { b.Scope = scope })
			a, b, by := r.join("a", setup), r.join("b", setup), Action{Who: "ann", Reason: "deploy"}
			require.NoError(t, a.HoldOpen(t.Context(), "pay", by))
			awaitState(t, "", resilience.Open, a, b)
			require.True(t, r.join("late", setup).pay().Describe("").HeldOpen)

			var w bell
			require.Zero(t, b.pay().Check("", time.Now(), &w).NextProbe)
			require.NoError(t, a.ProbeNow(t.Context(), "pay", by))
			waitFor(t, "b is woken", w.rung)
			probe := awaitProbe(t, b, "")
			require.NoError(t, a.ForceClose(t.Context(), "pay", by))
			awaitState(t, "", resilience.Closed, a, b)
			b.pay().Report(probe, Result{Kind: Failure}, time.Now())
			require.Equal(t, resilience.Closed, b.pay().gate("").State, "the probe came too late")
			waitFor(t, "b has told of each transition", func() bool {
				b.mu.Lock()
				defer b.mu.Unlock()
				return slices.Equal(b.transitions, []resilience.State{resilience.Open, resilience.HalfOpen, resilience.Closed})
			})

			var story []string
			for _, action := range r.join("later", setup).pay().Describe("").History {
				story = append(story, fmt.Sprint(action.Who, " ", action.What, " ", action.Before, " ", action.Reason))
			}
			assert.Equal(t, []string{"ann open closed deploy", "ann probe open deploy", "ann close half_open deploy"}, story)
			for range maxHistory {
				require.NoError(t, a.ProbeNow(t.Context(), "pay", by))
			}
			assert.Len(t, a.pay().Describe("").History, maxHistory)
			for _, key := range []string{"", "pa", "payx", "pay:", "pay:key"} {
				assert.ErrorIs(t, a.HoldOpen(t.Context(), key, by), ErrUnknownCircuit, key)
			}
		})
	}
}

func TestAKeyIsAnyText(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 60_000)
	r, setup := newRig(t), withBreaker(keyedCircuits, func(b *config.Breaker) {
		b.Overrides = map[string]resilience.BreakerSettings{long + "tough": {FailureThreshold: 99, SamplingWindow: time.Hour}}
	})
	a, b := r.join("a", setup), r.join("b", setup)
	keys := []string{"", "a.b", "a:b", "* >", "<b>\r\n", "\xff", "\xfe", long + "1", long + "2"}
	a.pay().call(long+"tough", Failure, 3)
	for _, key := range keys {
		require.Equal(t, resilience.Closed, a.pay().gate(key).State)
		a.pay().call(key, Failure, 3)
		awaitState(t, key, resilience.Open, b)
	}
	assert.Equal(t, resilience.Closed, a.pay().gate(long+"tough").State)
	for _, c := range b.Circuits() {
		require.NoError(t, b.ForceClose(t.Context(), c.Key, Action{}))
	}
	for _, key := range keys {
		awaitState(t, key, resilience.Closed, a)
	}
	assert.ErrorIs(t, a.ForceClose(t.Context(), "pay:never", Action{}), ErrUnknownCircuit)
}

func TestSuccessesAreKnownToOtherReplicasAfterAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.join("a", withBreaker(keyedCircuits)), r.join("b", withBreaker(keyedCircuits))
	waitFor(t, "they have met", func() bool { return a.Replicas() == 2 && b.Replicas() == 2 })
	start := time.Now()
	b.pay().call("healthy", Success, 100)
	require.True(t, b.pay().SucceededSince("healthy", start))
	require.False(t, b.pay().SucceededSince("other", start))

	for _, kind := range []Kind{Failure, Neutral} {
		a.pay().call("k", kind, 1)
		failed := time.Now()
		require.False(t, a.pay().SucceededSince("k", failed))
		waitFor(t, "a hears of a success", func() bool {
			b.pay().call("k", Success, 1)
			return a.pay().SucceededSince("k", failed)
		})
	}
	_, err := a.Store().Get(t.Context(), circuitKey("pay", "healthy"))
	assert.ErrorIs(t, err, ErrNotFound, "a success alone touches no KV")
}

func TestFailureRateKeepsACircuitClosedCheaply(t *testing.T) {
	t.Parallel()
	r, setup := newRig(t), withBreaker(func(b *config.Breaker) { b.Settings.FailureRate = 0.5 })
	a, start := r.join("a", setup), time.Now()
	for range 100 {
		a.pay().call("", Success, 60)
		a.pay().call("", Failure, 40)
		time.Sleep(5 * time.Millisecond)
	}
	require.Equal(t, resilience.Closed, a.pay().gate("").State)
	b := r.join("b", setup)
	waitFor(t, "b has every failure", func() bool { return b.pay().Describe("").FailureCount == 4000 })
	assert.Less(t, float64(r.stream().CachedInfo().State.LastSeq), 12+5*time.Since(start).Seconds(), "writes")

	b.pay().call("", Failure, 2)
	require.Equal(t, resilience.Closed, b.pay().gate("").State, "two calls are no rate")
	a.pay().call("", Failure, 2000)
	awaitState(t, "", resilience.Open, a, b)
}

func TestQuietKeysAreForgottenAndOpenOnesAreNot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.join("a", withBreaker(keyedCircuits)), r.join("b", withBreaker(keyedCircuits))
	waitFor(t, "a is the janitor", a.roster.first)
	a.pay().call("open", Failure, 3)
	for i := range 100 {
		a.pay().call(fmt.Sprint(i), Failure, 1)
	}
	waitFor(t, "every key is stored", func() bool { return len(b.Circuits()) == 101 })
	waitFor(t, "only the open circuit is left", func() bool {
		b.sweepAt(t.Context(), time.Now().Add(2*time.Hour))
		a.sweepAt(t.Context(), time.Now().Add(2*time.Hour))
		info, err := r.stream().Info(t.Context(), jetstream.WithSubjectFilter("$KV.state."+circuitPrefix+">"))
		return err == nil && len(info.State.Subjects) == 1 && len(a.Circuits()) == 1 && len(b.Circuits()) == 1
	})
	assert.Equal(t, resilience.Open, b.pay().gate("open").State)
}

func TestKeysAreBounded(t *testing.T) { // not parallel: it weighs the heap
	heap := func() int64 {
		var m goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	f := idleFleet(withBreaker(keyedCircuits))
	b, before := f.pay(), heap()
	for i := range 10_000 {
		b.call(fmt.Sprint("tenant-", i), Failure, 3)
	}
	assert.Less(t, heap()-before, int64(12<<20))

	for i := 10_000; i < maxKeys; i++ {
		b.circuit(fmt.Sprint(i))
	}
	b.call("one more", Failure, 3)
	assert.Equal(t, resilience.Closed, b.gate("one more").State)
	f.sweepAt(t.Context(), time.Now())
	b.call("one more", Failure, 3)
	assert.Equal(t, resilience.Open, b.gate("one more").State)
	assert.Len(t, b.circuits, 10_001)
}

func TestASuccessAllocatesNothing(t *testing.T) {
	for key, setup := range map[string]func(*Fleet){"": withBreaker(), "tenant": withBreaker(keyedCircuits)} {
		f, w := idleFleet(setup), new(bell)
		b, c := f.pay(), f.Controls("g")
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			now := time.Now()
			c.Check(key, now, w)
			b.Report(b.Check(key, now, w).Ticket, Result{Kind: Success}, now)
		}))
		assert.Empty(t, f.outbox.pending)
	}
}

func BenchmarkClosedCircuit(b *testing.B) {
	for key, setup := range map[string]func(*Fleet){"": withBreaker(), "tenant-1234": withBreaker(keyedCircuits)} {
		b.Run("key="+key, func(b *testing.B) {
			breaker, now := idleFleet(setup).pay(), time.Now()
			for b.Loop() {
				breaker.Report(breaker.Check(key, now, nil).Ticket, Result{Kind: Success}, now)
			}
		})
	}
}
