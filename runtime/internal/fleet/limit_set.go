package fleet

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/config"
)

const (
	limitPrefix = "limit."

	// orphanInterval is about how often the fleet looks for records that no replica remembers.
	orphanInterval = 15 * time.Minute
)

// limiters are a fleet's rate limits.
type limiters struct {
	fleet *Fleet
	store func(config.Scope) Store
	life  context.Context // ends a little after the fleet's, so that the last writes can finish
	end   context.CancelFunc

	mu sync.Mutex
	// byName keeps a limit that is no longer configured: a draining group may still use it, and a name must never
	// have two Limiters. Its keys leave as they come to rest.
	byName map[string]*Limiter
	listed map[string]*config.Limit // the current configuration, by name
	closed bool
}

func newLimiters(f *Fleet) *limiters {
	life, end := context.WithCancel(context.Background())
	return &limiters{fleet: f, store: f.store, life: life, end: end, byName: map[string]*Limiter{}}
}

func (ls *limiters) configure(limits []*config.Limit) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	before := ls.listed
	ls.listed = make(map[string]*config.Limit, len(limits))
	for _, c := range limits {
		ls.listed[c.Name] = c
	}
	removed := slices.DeleteFunc(slices.Collect(maps.Values(before)), func(c *config.Limit) bool { return ls.listed[c.Name] != nil })

	for _, c := range limits {
		l := ls.byName[c.Name]
		if l == nil {
			l = &Limiter{set: ls, name: c.Name, keys: map[string]*allowance{}, maxKeys: maxLimitKeys, closed: ls.closed}
			ls.byName[c.Name] = l
		}
		l.configure(c)
		for _, old := range removed {
			if before[c.Name] == nil && c.Succeeds(old) {
				l.succeed(ls.byName[old.Name].bequest(old))
			}
		}
	}
}

// get returns nil for a name that was never configured.
func (ls *limiters) get(name string) *Limiter {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byName[name]
}

// run tidies up until ctx ends, and then hands back every unspent permit.
func (ls *limiters) run(ctx context.Context) {
	for await.Sleep(ctx, (orphanInterval/2+rand.N(orphanInterval))*time.Duration(ls.fleet.Replicas())) {
		ls.purgeOrphans(ctx, ls.store(config.Fleet))
		ls.purgeOrphans(ctx, ls.store(config.Process))
	}

	defer ls.end()
	defer time.AfterFunc(lastWrites, ls.end).Stop()
	var closing sync.WaitGroup
	ls.mu.Lock()
	ls.closed = true
	for _, l := range ls.byName {
		closing.Go(l.close)
	}
	ls.mu.Unlock()
	closing.Wait()
}

// purgeOrphans removes the rested records of replicas that have gone and of keys that were evicted.
func (ls *limiters) purgeOrphans(ctx context.Context, store Store) {
	entries, err := store.List(ctx, limitPrefix+">")
	for _, e := range entries {
		if record, unreadable := decode[limitRecord](e); err == nil && unreadable == nil && record.rested() <= time.Now().UnixNano() {
			err = purgeRested(ctx, store, e.Key)
		}
	}
	if err != nil && ctx.Err() == nil {
		ls.fleet.log.Debug("could not tidy up rate limit records", "error", err)
	}
}

// purgeRested removes a record if it says nothing that a missing one would not.
func purgeRested(ctx context.Context, store Store, key string) error {
	record, rev, err := load[limitRecord](ctx, store, key)
	if err != nil || rev == 0 || record.rested() > time.Now().UnixNano() {
		return err
	}
	return store.Purge(ctx, key, rev)
}
