package deadletter

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	reportEvery = 500 * time.Millisecond
	gatherTime  = 20 * time.Millisecond // lets a trickle of settled letters share a round of bookkeeping
	closingTime = 3 * time.Second       // for each round after feeding has ended
)

// progress is what a feeder has to say of a job.
type progress struct {
	state            JobState
	done, unreadable uint64
}

// keepBooks returns when ctx ends, or when the group has no job and no letter in flight.
func (f *feeder) keepBooks(ctx context.Context) {
	var reportedAt time.Time
	for ctx.Err() == nil {
		p := f.board.get(f.group)
		if idle := f.follow(ctx, p.jobs); idle {
			return
		}
		deleted, err := f.deleteSettled(ctx)
		routine := time.Since(reportedAt) >= reportEvery
		if routine {
			reportedAt = time.Now()
		}
		if err = errors.Join(err, f.report(ctx, routine)); err != nil && ctx.Err() == nil {
			f.warnings.Do(func() { f.log.Warn("a replay is held up", "group", f.group, "error", err) })
			await.Sleep(ctx, retryPause)
			continue
		}
		if deleted == deleteBatch {
			continue
		}
		select {
		case <-f.wakeBooks:
			await.Sleep(ctx, gatherTime)
		case <-p.changed:
		case <-time.After(reportEvery):
		case <-ctx.Done():
		}
	}
}

// closeBooks waits for the letters that the group still holds, deleting those that settle. What it cannot delete is
// replayed again by the next feeder.
func (f *feeder) closeBooks(ctx context.Context) {
	for last := false; !last; {
		f.mu.Lock()
		last = f.unsettled == 0
		f.mu.Unlock()

		round, cancel := context.WithTimeout(ctx, closingTime)
		deleted, err := deleteBatch, error(nil)
		for deleted == deleteBatch {
			deleted, err = f.deleteSettled(round)
		}
		if last {
			if err = errors.Join(err, f.report(round, true)); err != nil {
				f.log.Warn("a replay stopped before all its progress was stored; some letters may run again", "group", f.group, "error", err)
			}
		}
		cancel()
		if !last {
			<-f.wakeBooks
		}
	}
}

// follow starts a run for each new job and ends those whose job is over. It reports whether the feeder is idle.
func (f *feeder) follow(ctx context.Context, jobs []Job) (idle bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs = slices.DeleteFunc(f.runs, func(r *run) bool {
		if findJob(jobs, r.job.ID) != nil {
			return false
		}
		r.cancel()
		return r.flying == 0 && (r.reported.state == JobDone || r.reported.done == r.job.Done+r.done)
	})
	for _, job := range jobs {
		if !slices.ContainsFunc(f.runs, func(r *run) bool { return r.job.ID == job.ID }) {
			f.offeredBefore = max(f.offeredBefore, job.Reached)
			r := &run{job: job}
			r.ctx, r.cancel = context.WithCancel(ctx)
			f.runs = append(f.runs, r)
			f.wakeOffers.Raise()
		}
	}
	return len(f.runs) == 0
}

// deleteSettled deletes a batch of settled letters, and returns its size.
//
// Each is deleted by its own sequence. One purge for the batch would be faster, but would stop at the first slow
// letter, and makes the server read every block that holds the group's letters while the stream takes no writes.
func (f *feeder) deleteSettled(ctx context.Context) (int, error) {
	f.mu.Lock()
	batch := f.settled[:min(len(f.settled), deleteBatch)]
	f.mu.Unlock()
	if len(batch) == 0 {
		return 0, nil
	}
	info, err := ask(ctx, f.Store, func(ctx context.Context, stream jetstream.Stream) (*jetstream.StreamInfo, error) {
		return stream.Info(ctx)
	})
	if err != nil {
		return 0, err
	}
	places := make([]place, 0, len(batch))
	for _, fl := range batch {
		// In a stream made anew, the sequence belongs to another letter.
		if anew := info.Created.After(fl.stored) && info.State.FirstTime.After(fl.stored); !anew && info.State.Msgs > 0 {
			places = append(places, fl.place)
		}
	}
	if _, err := f.remove(ctx, places); err != nil {
		return 0, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for _, fl := range batch {
		fl.deletedAt = now
		for _, r := range fl.runs {
			r.flying--
			r.done++
		}
	}
	f.settled, f.deleted = f.settled[len(batch):], append(f.deleted, batch...)
	f.wakeOffers.Raise()
	return len(batch), nil
}

// report stores each job's change of state and, if routine, its change of counts.
func (f *feeder) report(ctx context.Context, routine bool) error {
	f.mu.Lock()
	runs := slices.Clone(f.runs)
	f.mu.Unlock()

	for _, r := range runs {
		now := f.progress(r)
		if now == r.reported || now.state == r.reported.state && !routine {
			continue
		}
		_, err := f.updateJob(ctx, r.job, func(j *Job) {
			j.Done, j.Unreadable = min(j.Total, max(j.Done, now.done)), max(j.Unreadable, now.unreadable)
			switch {
			case j.Finished():
			case now.state == JobDone:
				j.finish(JobDone)
			default:
				j.State = JobRunning
			}
		})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		r.reported = now
	}
	return nil
}

func (f *feeder) progress(r *run) progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := progress{state: JobRunning, done: r.job.Done + r.done, unreadable: r.unreadable}
	if r.exhausted && r.flying == 0 && r.again == 0 {
		p.state = JobDone
	}
	return p
}
