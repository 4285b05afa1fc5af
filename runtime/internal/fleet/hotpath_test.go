package fleet

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// hotPath returns the calls that a group makes for each message that succeeds. Each reports whether it may go on.
func hotPath(t testing.TB) map[string]func(now time.Time) bool {
	f := New(Options{Replica: "a"})
	settings := resilience.BreakerSettings{FailureThreshold: 5, SamplingWindow: time.Minute}
	f.Configure(
		[]*config.Breaker{{Name: "api", Scope: config.Fleet, Settings: settings}},
		[]*config.Limit{{Name: "api", Scope: config.Process, Rate: tokenBucket(1e9, 1e9)}},
	)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.limiters.run(ctx) })
	t.Cleanup(func() { cancel(); running.Wait() })

	controls, breaker, limiter, w := f.Controls("g"), f.Breaker("api"), f.Limiter("api"), newPermitTaker()
	for got := 0; got == 0; <-time.After(time.Millisecond) { // a backlog, so that a large block is claimed
		got, _ = limiter.Take("", 1, 1e8, time.Now(), w)
	}
	ticket := breaker.Check("", time.Now(), w).Ticket
	breaker.Report(ticket, Result{Kind: Success}, time.Now())
	return map[string]func(time.Time) bool{
		"Controls.Check": func(now time.Time) bool { _, held := controls.Check("", now, w); return !held },
		"Breaker.Check":  func(now time.Time) bool { return breaker.Check("", now, w).State == resilience.Closed },
		"Breaker.Report": func(now time.Time) bool { return breaker.Report(ticket, Result{Kind: Success}, now) },
		"Limiter.Take":   func(now time.Time) bool { got, _ := limiter.Take("", 1, 1e8, now, w); return got == 1 },
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	for name, call := range hotPath(t) {
		assert.Zero(t, testing.AllocsPerRun(10_000, func() { call(time.Now()) }), name)
	}
}

func BenchmarkHotPath(b *testing.B) {
	for _, name := range []string{"Controls.Check", "Breaker.Check", "Breaker.Report", "Limiter.Take"} {
		b.Run(name, func(b *testing.B) {
			call, now, refused := hotPath(b)[name], time.Now(), 0
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%1024 == 0 {
					now = time.Now()
				}
				if !call(now) {
					refused++
				}
			}
			b.ReportMetric(float64(refused)/float64(b.N), "refused/op")
		})
	}
}

func TestACalmCircuitMissesNothing(t *testing.T) {
	t.Parallel()
	rig, settings := newRig(t), resilience.BreakerSettings{FailureThreshold: 1, SamplingWindow: time.Minute, PauseDuration: time.Hour}
	configure := func(f *Fleet) {
		f.Configure([]*config.Breaker{{Name: "api", Scope: config.Fleet, Settings: settings}}, nil)
	}
	here, there := rig.join("here", configure).Breaker("api"), rig.join("there", configure).Breaker("api")
	now := time.Now()
	ticket := here.Check("", now, nil).Ticket
	for _, b := range []*Breaker{here, there} {
		b.Report(ticket, Result{Kind: Success}, now)
	}

	here.Report(ticket, Result{Kind: Success}, now.Add(time.Millisecond))
	assert.True(t, here.SucceededSince("", now))
	here.Report(ticket, Result{Kind: Success}, now)

	there.Report(ticket, Result{Kind: Failure}, time.Now())
	assert.Equal(t, resilience.Open, there.Check("", time.Now(), nil).State)
	waitFor(t, "the circuit opens here too", func() bool { return here.Check("", time.Now(), nil).State == resilience.Open })
	assert.False(t, here.Report(ticket, Result{Kind: Success}, time.Now()))
}
