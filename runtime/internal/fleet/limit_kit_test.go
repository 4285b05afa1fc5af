package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/config"
)

func tokenBucket(perSecond float64, burst int) resilience.Rate {
	return resilience.Rate{Algorithm: resilience.TokenBucket, PermitsPerSecond: perSecond, Burst: burst}
}

func fixedWindow(permits int, window time.Duration) resilience.Rate {
	return resilience.Rate{Algorithm: resilience.FixedWindow, Permits: permits, Window: window}
}

func slidingWindow(permits int, window time.Duration) resilience.Rate {
	return resilience.Rate{Algorithm: resilience.SlidingWindow, Permits: permits, Window: window, Segments: 6}
}

func rateName(r resilience.Rate) string {
	return fmt.Sprintf("%v %d per %v", r.Algorithm, r.Capacity(), r.Period().Round(time.Microsecond))
}

// overGrant describes the first breach of a limit by spends, which are in order of time, or returns "".
func overGrant(rate resilience.Rate, spends []resilience.Spend) string {
	var debt float64
	first, sum, window := 0, 0, int64(rate.Window)
	for i, s := range spends {
		if rate.Algorithm == resilience.TokenBucket {
			debt = max(debt-float64(s.At-spends[max(i-1, 0)].At)*rate.PermitsPerSecond/1e9, 0) + float64(s.N)
			allowed := float64(rate.Burst) + 1e-6
			if rate.Burst == 1 {
				allowed += min(float64(lateness)*rate.PermitsPerSecond/1e9, 0.99)
			}
			if debt > allowed {
				return fmt.Sprintf("spend %d leaves the bucket %.3f short", i, debt)
			}
			continue
		}
		from := s.At - window + 1
		if rate.Algorithm == resilience.FixedWindow {
			from = s.At - s.At%window
		}
		for sum += s.N; spends[first].At < from; first++ {
			sum -= spends[first].N
		}
		if sum > rate.Permits {
			return fmt.Sprintf("spend %d makes %d in a window", i, sum)
		}
	}
	return ""
}

// limitWorld is replicas that share a store, in a synctest bubble.
type limitWorld struct {
	*testing.T
	ctx    context.Context
	tasks  sync.WaitGroup
	store  atomic.Pointer[memoryStore]
	writes atomic.Int64
	delay  time.Duration // each way
	joined int

	mu     sync.Mutex
	spends []resilience.Spend
}

// inLimitWorld runs a subtest. Its parent must not be parallel: worlds never wait, and would starve the tests that
// have a real server of the time to answer.
func inLimitWorld(t *testing.T, name string, test func(w *limitWorld)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			w := &limitWorld{T: t, ctx: ctx, delay: 250 * time.Microsecond}
			w.store.Store(newMemoryStore())
			defer w.tasks.Wait()
			defer cancel()
			test(w)
		})
	})
}

// limitReplica is a replica's limiters, and its link to the world's store.
type limitReplica struct {
	Store
	*limiters
	world *limitWorld
	ctx   context.Context
	stop  func() // gracefully
	cut   atomic.Bool
}

// join starts a replica with a limit for each rate, named "0", "1" and so on.
func (w *limitWorld) join(rates ...resilience.Rate) *limitReplica {
	w.joined++
	f := New(Options{Replica: fmt.Sprint("replica-", w.joined)})
	ctx, cancel := context.WithCancel(w.ctx)
	done := make(chan struct{})
	r := &limitReplica{Store: w.store.Load(), limiters: f.limiters, world: w, ctx: ctx, stop: func() { cancel(); <-done }}
	r.store = func(scope config.Scope) Store {
		if scope == config.Fleet {
			return r
		}
		return f.memory
	}
	r.reload(config.Fleet, rates...)
	w.tasks.Go(func() { r.run(ctx); close(done) })
	return r
}

func (r *limitReplica) reload(scope config.Scope, rates ...resilience.Rate) {
	for i, rate := range rates {
		r.configure([]*config.Limit{{Name: fmt.Sprint(i), Scope: scope, Rate: rate}})
	}
}

func (r *limitReplica) kill() { r.cut.Store(true); r.stop() }

func (r *limitReplica) travel() error {
	time.Sleep(r.world.delay/2 + rand.N(r.world.delay))
	if r.cut.Load() {
		return errors.New("cut off")
	}
	return nil
}

func (r *limitReplica) Get(ctx context.Context, key string) (Entry, error) {
	if err := r.travel(); err != nil {
		return Entry{}, err
	}
	e, err := r.world.store.Load().Get(ctx, key)
	return e, errors.Join(err, r.travel())
}

func (r *limitReplica) Swap(ctx context.Context, key string, value []byte, rev uint64) (uint64, error) {
	if err := r.travel(); err != nil {
		return 0, err
	}
	r.world.writes.Add(1)
	rev, err := r.world.store.Load().Swap(ctx, key, value, rev)
	return rev, errors.Join(err, r.travel())
}

// permitTaker takes permits as a group does, with timers that are a little late.
type permitTaker struct {
	woken   await.Signal
	limits  []*Limiter
	key     string
	waiting int
	got     atomic.Int64
	refused atomic.Int64
}

func newPermitTaker(limits ...*Limiter) *permitTaker {
	return &permitTaker{woken: await.NewSignal(), limits: limits, waiting: 1}
}

func (p *permitTaker) Wake() { p.woken.Raise() }

// one waits for a permit of every limit, and returns when it was granted.
func (p *permitTaker) one(ctx context.Context) (at time.Time, ok bool) {
	for ctx.Err() == nil {
		now, refuser := time.Now(), -1
		var retry <-chan time.Time
		for i, l := range p.limits {
			if got, retryAt := l.Take(p.key, 1, p.waiting, now, p); got == 0 {
				if refuser = i; !retryAt.IsZero() {
					retry = time.After(retryAt.Sub(now) + rand.N(time.Millisecond))
				}
				break
			}
		}
		if refuser < 0 {
			p.got.Add(1)
			return now, true
		}
		p.refused.Add(1)
		for _, l := range p.limits[:refuser] {
			l.Refund(p.key, 1)
		}
		select {
		case <-ctx.Done():
		case <-p.woken:
		case <-retry:
		}
	}
	return time.Time{}, false
}

// within returns how many permits it can get in a time.
func (p *permitTaker) within(d time.Duration) (n int) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for ; ; n++ {
		if _, ok := p.one(ctx); !ok {
			return n
		}
	}
}

// consume takes permits of the named limits for as long as ctx lasts, with a pause after each.
func (r *limitReplica) consume(ctx context.Context, pause time.Duration, waiting int, names ...string) *permitTaker {
	p, w := newPermitTaker(), r.world
	for _, name := range names {
		p.limits = append(p.limits, r.get(name))
	}
	p.waiting = waiting
	w.tasks.Go(func() {
		for at, ok := p.one(ctx); ok; at, ok = p.one(ctx) {
			w.mu.Lock()
			w.spends = append(w.spends, resilience.Spend{N: 1, At: at.UnixNano()})
			w.mu.Unlock()
			await.Sleep(ctx, pause)
		}
	})
	return p
}

func (r *limitReplica) backlog() *permitTaker {
	return r.consume(r.ctx, 100*time.Microsecond, 1000, "0")
}

// check requires that the limit held, and returns the share of it that was used in the time d that has just passed.
// What was there to begin with does not count.
func (w *limitWorld) check(rate resilience.Rate, d time.Duration) float64 {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortFunc(w.spends, func(a, b resilience.Spend) int { return int(a.At - b.At) })
	require.Empty(w, overGrant(rate, w.spends))
	used := len(w.spends)
	if rate.Algorithm == resilience.TokenBucket {
		used -= rate.Burst - 1
	}
	share := float64(used) / (rate.PerSecond() * d.Seconds())
	w.Logf("%.1f%% of the limit, %.1f writes a second", 100*share, float64(w.writes.Load())/d.Seconds())
	return share
}
