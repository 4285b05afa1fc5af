package fleet

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	sweepInterval = 5 * time.Second
	sweepGrace    = time.Minute // the others remember spent records this long, in case the janitor dies
	maxPurges     = 4           // in flight
)

// litter is a record that has served its time.
type litter struct {
	store Store
	key   string
	rev   uint64
}

// sweeper decides which records to forget. Every replica forgets by the same clock, so no tombstone has to tell
// them, and one of them, the janitor, also purges the bucket.
type sweeper struct {
	f       *Fleet
	now     time.Time
	janitor bool
	litter  []litter
}

// forget reports whether to drop a record that is of no use after spent, and if so sees to its stored copy.
func (s *sweeper) forget(spent time.Time, store Store, key func() string, rev uint64) bool {
	mine := s.janitor || store == Store(s.f.memory)
	if rev != 0 && !mine {
		spent = spent.Add(sweepGrace)
	}
	if s.now.Before(spent) {
		return false
	}
	if rev != 0 && mine {
		s.litter = append(s.litter, litter{store, key(), rev})
	}
	return true
}

func (f *Fleet) sweep(ctx context.Context) {
	for await.Sleep(ctx, sweepInterval) {
		f.sweepAt(ctx, time.Now())
	}
}

func (f *Fleet) sweepAt(ctx context.Context, now time.Time) {
	s := &sweeper{f: f, now: now, janitor: f.roster.first()}
	f.breakers.sweep(s)
	f.controls.sweep(s)
	f.roster.sweep(s)

	purges, failed := errgroup.WithContext(ctx)
	purges.SetLimit(maxPurges)
	for _, l := range s.litter {
		purges.Go(func() error { return l.store.Purge(failed, l.key, l.rev) })
	}
	if err := purges.Wait(); err != nil && ctx.Err() == nil && f.Trouble() == nil {
		f.warn("spent records stay in the state bucket until it is next read in full", "error", err)
	}
}
