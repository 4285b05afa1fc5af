package deadletter

import (
	"context"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	turnTime     = time.Second // how long one job offers letters before the next has its turn
	retryPause   = time.Second
	maxUndeleted = 4 * deleteBatch // settled letters; past it, offers wait. A kill replays these a second time
)

// Offer hands a letter to its group, blocking while the group has no room; seq is the letter's stream sequence.
// Unless it returns an error, done is called exactly once, from any goroutine, and never blocks. Settled means handled,
// discarded or stored anew, so that the letter can go; an unsettled letter is offered again.
// ctx ends when the job is cancelled or this replica stops feeding.
type Offer = func(ctx context.Context, l *Letter, seq uint64, done func(settled bool)) error

// Feed runs a group's replay jobs until ctx ends, and returns once every accepted offer is done. Each replica that runs
// the group calls it, and one at a time feeds. It costs nothing while the group has no job, and needs Run.
func (s *Store) Feed(ctx context.Context, group string, offer Offer) {
	for s.board.await(ctx, group, true) {
		wanted, release := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			s.board.await(wanted, group, false)
			release()
		})
		// The feeder does not yield: waiting for a slow letter before a handover would hold up every job.
		// It ends by itself when it has nothing to do.
		s.fleet.Lead(wanted, "replay."+group, func(leased context.Context, _ <-chan struct{}) {
			feeding, stop := context.WithCancel(leased)
			defer stop()
			defer context.AfterFunc(ctx, stop)()
			f := &feeder{
				Store: s, group: group, offer: offer, flights: map[string]*flight{},
				wakeOffers: await.NewSignal(), wakeBooks: await.NewSignal(),
			}
			f.run(feeding)
		})
		release()
		watcher.Wait()
	}
}

// feeder replays one group's letters while this replica holds the lease. One goroutine offers letters, and another
// keeps the books: it follows the jobs, deletes what has settled and reports progress.
type feeder struct {
	*Store
	group                 string
	offer                 Offer
	wakeOffers, wakeBooks await.Signal

	mu            sync.Mutex // also guards the marked fields of runs, and flights
	runs          []*run
	offeredBefore uint64             // letters up to this sequence may have been
	flights       map[string]*flight // by letter ID
	unsettled     int                // flights that the group holds
	settled       []*flight          // to delete
	deleted       []*flight          // to forget, oldest first
}

// run is a job in this feeder's hands.
type run struct {
	job    Job // as it was when taken up
	ctx    context.Context
	cancel context.CancelFunc

	sel      *selection // the offering goroutine's
	next     uint64     // likewise: the sequence to go on from
	reach    reach      // likewise
	reported progress   // the bookkeeper's

	// Under feeder.mu:
	again      uint64 // the lowest sequence that came back unsettled, or 0
	notBefore  time.Time
	exhausted  bool // nothing is left from next on
	flying     int  // letters offered and not yet deleted
	done       uint64
	unreadable uint64
	furthest   uint64 // the last unreadable letter, so that a second pass counts none twice
}

// reach is the offering goroutine's copy of Job.Reached, and the pace at which it moves.
type reach struct {
	seq, stride uint64
	at          time.Time
}

// flight is a letter from its offer until a while after its deletion. While it lasts, no job offers the letter again.
type flight struct {
	id string
	place
	stored    time.Time
	runs      []*run // that cover it
	deletedAt time.Time
}

func (f *feeder) run(ctx context.Context) {
	offering, stopOffers := context.WithCancel(ctx)
	offersEnded := make(chan struct{})
	go func() {
		defer close(offersEnded)
		f.offerAll(offering)
	}()
	f.keepBooks(offering)
	stopOffers()
	<-offersEnded
	f.closeBooks(context.WithoutCancel(ctx))
}

func (f *feeder) warn(msg string, r *run, err error) {
	f.warnings.Do(func() { f.log.Warn(msg, "group", f.group, "replay", r.job.ID, "error", err) })
}
