package fleet

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// journal is a store that keeps every write, for watches that lag, and lets other replicas act within a write.
type journal struct {
	*memoryStore
	writes []Entry
	before func()
}

func (j *journal) Swap(ctx context.Context, key string, value []byte, rev uint64) (uint64, error) {
	j.before()
	rev, err := j.memoryStore.Swap(ctx, key, value, rev)
	if err == nil {
		j.writes = append(j.writes, Entry{Key: key, Value: value, Revision: rev})
	}
	return rev, err
}

// simulation runs real breakers by hand: nothing is written, watched or renewed until a step does it.
type simulation struct {
	t        *rapid.T
	store    *journal
	replicas []*Breaker
	watched  []int // how many writes each replica has seen
	probes   []simulatedProbe
	allowed  int
	nested   bool
}

type simulatedProbe struct {
	on     *Breaker
	ticket Ticket
	until  time.Time // its replica counts as dead from then
}

func newSimulation(t *rapid.T) *simulation {
	s := &simulation{t: t, store: &journal{memoryStore: newMemoryStore()}, allowed: rapid.IntRange(1, 3).Draw(t, "probes")}
	s.store.before = func() {
		if !s.nested && rapid.Bool().Draw(t, "race") {
			s.nested = true
			s.step()
			s.nested = false
		}
	}
	for i := range rapid.IntRange(1, 4).Draw(t, "replicas") {
		f := New(Options{Replica: fmt.Sprint(i)})
		withBreaker(func(b *config.Breaker) {
			b.Settings.PauseDuration, b.Settings.HalfOpenProbes = 500*time.Millisecond, s.allowed
		})(f)
		f.pay().store = s.store
		s.replicas, s.watched = append(s.replicas, f.pay()), append(s.watched, 0)
	}
	return s
}

func (s *simulation) step() {
	t, ctx := s.t, context.Background()
	i := rapid.IntRange(0, len(s.replicas)-1).Draw(t, "replica")
	b := s.replicas[i]
	switch rapid.SampledFrom([]string{"claim", "claim", "wait", "fail", "finish", "write", "watch", "operate"}).Draw(t, "step") {
	case "wait":
		time.Sleep(rapid.SampledFrom([]time.Duration{500, 1, 1500, 5000}).Draw(t, "ms") * time.Millisecond)
	case "fail":
		if gate := b.gate(""); gate.State == resilience.Closed {
			b.Report(gate.Ticket, Result{Kind: Failure, Immediate: rapid.Bool().Draw(t, "fatal")}, time.Now())
		}
	case "claim":
		until := time.Now().Add(leaseTerm)
		if ticket, ok := b.ClaimProbe(ctx, "", ""); ok {
			s.probes = append(s.probes, simulatedProbe{b, ticket, until})
		}
	case "finish":
		if len(s.probes) > 0 {
			n := rapid.IntRange(0, len(s.probes)-1).Draw(t, "probe")
			p, kind := s.probes[n], rapid.SampledFrom([]Kind{Failure, Success, Neutral}).Draw(t, "kind")
			s.probes = slices.Delete(s.probes, n, n+1)
			p.on.Report(p.ticket, Result{Kind: kind}, time.Now())
		}
	case "write":
		require.NoError(t, circuitParcel{b, ""}.send(ctx))
	case "watch":
		s.watch(i)
	case "operate":
		what := rapid.SampledFrom([]string{ActionProbe, ActionOpen, ActionClose}).Draw(t, "action")
		require.NoError(t, b.commit(ctx, "", func(r *circuitRecord, _ resilience.BreakerSettings) error {
			r.obey(what, "", time.Now())
			return nil
		}))
	}
}

func (s *simulation) watch(i int) bool {
	if s.watched[i] == len(s.store.writes) {
		return false
	}
	e, b := s.store.writes[s.watched[i]], s.replicas[i]
	s.watched[i]++
	b.absorb(b.circuit(""), s.record(e), e.Revision)
	return true
}

func (s *simulation) record(e Entry) circuitRecord {
	r, err := decode[circuitRecord](e)
	require.NoError(s.t, err)
	return r
}

// check counts the probes that run, leaving out those from before the circuit last closed, which are ordinary calls.
func (s *simulation) check() {
	var closed int64
	if n := len(s.store.writes); n > 0 {
		if c := s.record(s.store.writes[n-1]).Circuit; !c.ClosedAt.IsZero() {
			closed = c.ClosedAt.UnixMicro()
		}
	}
	running := 0
	for _, p := range s.probes {
		if time.Now().Before(p.until) && p.until.Add(-leaseTerm).UnixMicro() > closed {
			running++
		}
	}
	require.LessOrEqual(s.t, running, s.allowed)
}

func TestNoInterleavingRunsTooManyProbesOrSplitsTheFleet(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := newSimulation(t)
			for range 80 {
				s.step()
				s.check()
			}

			s.nested = true
			for _, b := range slices.Repeat(s.replicas, 2) {
				require.NoError(t, circuitParcel{b, ""}.send(context.Background()))
			}
			for i, b := range s.replicas {
				for more := true; more; {
					more = s.watch(i)
				}
				want, got := s.replicas[0].gate(""), b.gate("")
				require.Equal(t, want.State, got.State)
				require.Equal(t, want.ProbeFree, got.ProbeFree)
				require.True(t, want.NextProbe.Equal(got.NextProbe))
			}
		})
	})
}
