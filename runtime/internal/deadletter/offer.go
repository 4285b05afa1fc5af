package deadletter

import (
	"context"
	"errors"
	"slices"
	"time"
)

// offerAll gives the jobs turns, so that a small one need not wait for a large one to end.
func (f *feeder) offerAll(ctx context.Context) {
	for ctx.Err() == nil {
		due := f.due()
		for _, r := range due {
			if err := f.turn(r); err != nil && r.ctx.Err() == nil {
				f.warn("a replay is held up", r, err)
				f.mu.Lock()
				r.notBefore = time.Now().Add(retryPause)
				f.mu.Unlock()
			}
		}
		if len(due) == 0 {
			select {
			case <-f.wakeOffers:
			case <-time.After(retryPause / 4):
			case <-ctx.Done():
			}
		}
	}
}

// due returns the runs that may have letters to offer.
func (f *feeder) due() (due []*run) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.runs {
		if r.ctx.Err() != nil || time.Now().Before(r.notBefore) {
			continue
		}
		if r.again != 0 {
			r.next, r.again, r.exhausted = min(r.next, r.again), 0, false
		}
		if !r.exhausted {
			due = append(due, r)
		}
	}
	return due
}

// turn offers a job's letters for turnTime. What it has read ahead is then dropped, so that a letter purged while the
// group had no room is not replayed.
func (f *feeder) turn(r *run) (err error) {
	if r.sel == nil {
		if r.sel, err = f.resolve(r.ctx, r.job.Filter, exactly); err != nil {
			return err
		}
	}
	f.forget()
	end := time.Now().Add(turnTime)
	err = f.each(r.ctx, r.sel, r.next, r.job.Through, withBodies, func(rec *record) error {
		// A letter later than the job, yet within its sequences, is from a stream that was made anew.
		if !rec.DeadAt.After(r.job.AskedAt) {
			if err := f.offerOne(r, rec); err != nil {
				return err
			}
		}
		if r.next = rec.seq + 1; time.Now().After(end) {
			return errStop
		}
		return nil
	})
	if err == nil {
		f.mu.Lock()
		r.exhausted = true
		f.mu.Unlock()
		f.wakeBooks.Raise()
	}
	return unlessStop(err)
}

func (f *feeder) offerOne(r *run, rec *record) error {
	if f.join(r, rec.ID) {
		return nil
	}
	l, err := f.load(r.ctx, rec)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case errors.Is(err, ErrUnreadable):
		f.passOver(r, rec, err)
		return nil
	case err != nil:
		return err
	}

	if err := f.reserve(r, rec.seq); err != nil {
		return err
	}
	fl := &flight{id: rec.ID, place: rec.place(), stored: rec.DeadAt, runs: []*run{r}}
	for !f.launch(r, fl, l) {
		select {
		case <-f.wakeOffers:
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	if err := f.offer(r.ctx, l, rec.seq, func(settled bool) { f.land(fl, settled) }); err != nil {
		f.land(fl, false)
		return err
	}
	return nil
}

// reserve stores that the job may offer a sequence, and those of about the next second, before it does.
// So the next feeder knows which letters may have been running when this one died.
func (f *feeder) reserve(r *run, seq uint64) error {
	if seq <= r.reach.seq {
		return nil
	}
	stride := max(r.reach.stride/2, 64)
	if time.Since(r.reach.at) < reportEvery {
		stride = min(r.reach.stride*4, r.job.Through)
	}
	job, err := f.updateJob(r.ctx, r.job, func(j *Job) {
		if !j.Finished() {
			j.State, j.Reached = JobRunning, max(j.Reached, min(seq+stride, j.Through))
		}
	})
	if err != nil {
		return err
	}
	if job.Finished() {
		r.cancel()
	}
	r.reach = reach{job.Reached, stride, time.Now()}
	return r.ctx.Err()
}

// join reports whether a letter is already in flight, and if so makes its outcome r's too.
func (f *feeder) join(r *run, id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	fl := f.flights[id]
	if fl == nil || slices.Contains(fl.runs, r) {
		return fl != nil
	}
	if fl.runs = append(fl.runs, r); fl.deletedAt.IsZero() {
		r.flying++
	} else {
		r.done++
	}
	return true
}

func (f *feeder) passOver(r *run, rec *record, why error) {
	f.mu.Lock()
	if rec.seq > r.furthest {
		r.furthest = rec.seq
		r.unreadable++
	}
	f.mu.Unlock()
	f.warn("a replay passes over a letter", r, why)
}

// launch records a flight, unless the run has ended or deletion has fallen too far behind.
func (f *feeder) launch(r *run, fl *flight, l *Letter) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.ctx.Err() != nil || len(f.settled) >= maxUndeleted {
		return false
	}
	l.Resumed = fl.seq <= f.offeredBefore
	f.flights[fl.id] = fl
	f.unsettled++
	r.flying++
	return true
}

// land takes the group's word on a flight.
func (f *feeder) land(fl *flight, settled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.wakeBooks.Raise()
	f.unsettled--
	if settled {
		f.settled = append(f.settled, fl)
		return
	}
	delete(f.flights, fl.id)
	f.offeredBefore = max(f.offeredBefore, fl.seq)
	for _, r := range fl.runs {
		r.flying--
		if r.again == 0 {
			r.again, r.notBefore = fl.seq, time.Now().Add(retryPause)
		}
		r.again = min(r.again, fl.seq)
	}
}

// forget drops the flights that no reader can still deliver, even from a replica of the stream that lags.
// It is called only between turns, when nothing has been read ahead.
func (f *feeder) forget() {
	const lag = 2 * time.Second
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.deleted) > 0 && time.Since(f.deleted[0].deletedAt) > lag {
		delete(f.flights, f.deleted[0].id)
		f.deleted[0], f.deleted = nil, f.deleted[1:]
	}
}
