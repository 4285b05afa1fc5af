package fleet

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/config"
)

// breakers holds every breaker that has been configured or seen in the bucket, and does their chores.
type breakers struct {
	f      *Fleet
	source uint32 // marks this replica's failures

	mu     sync.Mutex
	byName map[string]*Breaker

	onTransition func(breaker, key string, to resilience.State)
	newsMu       sync.Mutex // taken under a Breaker's lock
	news         []news
	hasNews      await.Signal
}

type news struct {
	breaker, key string
	to           resilience.State
}

func newBreakers(f *Fleet, onTransition func(breaker, key string, to resilience.State)) *breakers {
	return &breakers{
		f: f, source: crc32.ChecksumIEEE([]byte(f.replica)), byName: map[string]*Breaker{},
		onTransition: onTransition, hasNews: await.NewSignal(),
	}
}

// Breaker returns the breaker of that name, which is the same one across reloads, or nil if none was ever configured.
func (f *Fleet) Breaker(name string) *Breaker {
	f.breakers.mu.Lock()
	b := f.breakers.byName[name]
	f.breakers.mu.Unlock()
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.config == nil {
		return nil
	}
	return b
}

func (bs *breakers) named(name string) *Breaker {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	b := bs.byName[name]
	if b == nil {
		b = &Breaker{
			f: bs.f, name: name, store: bs.f.kv,
			circuits: map[string]*circuit{}, blocked: map[*circuit]struct{}{}, probing: map[Ticket]struct{}{},
			traffic: traffic{calls: map[string]*resilience.Calls{}},
		}
		bs.byName[name] = b
	}
	return b
}

func (bs *breakers) all() []*Breaker {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	return slices.Collect(maps.Values(bs.byName))
}

func (bs *breakers) configure(configs []*config.Breaker) {
	wanted := make(map[*Breaker]*config.Breaker, len(configs))
	for _, cfg := range configs {
		wanted[bs.named(cfg.Name)] = cfg
	}
	for _, b := range bs.all() {
		b.configure(wanted[b])
	}
}

func (bs *breakers) see(e Entry) error {
	return route(e, circuitPrefix, func(r circuitRecord, rev uint64) { bs.named(r.Breaker).see(r, rev) })
}

func (bs *breakers) reread() {
	for _, b := range bs.all() {
		b.reread()
	}
}

func (bs *breakers) refill() {
	for _, b := range bs.all() {
		b.refill()
	}
}

func (bs *breakers) sweep(s *sweeper) {
	for _, b := range bs.all() {
		b.sweep(s)
	}
}

// tend looks after probes until ctx ends, and then gives up those still running.
func (bs *breakers) tend(ctx context.Context) {
	for await.Sleep(ctx, lapseInterval) {
		now := time.Now()
		for _, b := range bs.all() {
			b.tend(now)
		}
	}
	for _, b := range bs.all() {
		b.resign(time.Now())
	}
}

func (bs *breakers) transitioned(breaker, key string, to resilience.State) {
	bs.newsMu.Lock()
	defer bs.newsMu.Unlock()
	bs.news = append(bs.news, news{breaker, key, to})
	bs.hasNews.Raise()
}

// announce logs transitions, and passes them to the callback, until ctx ends.
func (bs *breakers) announce(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-bs.hasNews:
		}
		bs.newsMu.Lock()
		batch := bs.news
		bs.news = nil
		bs.newsMu.Unlock()
		for _, n := range batch {
			bs.log(n)
			if bs.onTransition != nil {
				bs.onTransition(n.breaker, n.key, n.to)
			}
		}
	}
}

func (bs *breakers) log(n news) {
	circuit := bs.named(n.breaker).Describe(n.key)
	switch n.to {
	case resilience.Open:
		bs.f.log.Warn("circuit opened", "circuit", circuit.Key, "failures", circuit.FailureCount, "last_error", circuit.LastError)
	case resilience.HalfOpen:
		bs.f.log.Info("circuit half-open; probing", "circuit", circuit.Key)
	case resilience.Closed:
		bs.f.log.Info("circuit closed", "circuit", circuit.Key)
	}
}
