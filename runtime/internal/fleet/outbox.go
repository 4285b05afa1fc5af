package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/await"
)

// pace is how soon a change must be stored. Changes to one record that come meanwhile go in the same write.
type pace uint8

const (
	atOnce pace = iota
	soon
	eventually
	paces
)

var paceDelay = [paces]time.Duration{soon: 40 * time.Millisecond, eventually: 500 * time.Millisecond}

// A round writes up to roundSize records side by side. Those that are not urgent get one round every roundInterval,
// which bounds the traffic however many keys are failing.
const (
	roundSize     = 64
	roundInterval = 40 * time.Millisecond
)

// parcel names a record with changes to store. It must be comparable.
type parcel interface{ send(context.Context) error }

type posted struct {
	parcel
	due time.Time
}

// outbox stores changes in the background, and keeps trying.
type outbox struct {
	f     *Fleet
	kick  await.Signal
	round sync.Mutex // held through a round, so that drain waits for the one under way

	mu      sync.Mutex
	lanes   [paces][]posted // each in order of due time; an entry counts only while pending names its lane
	pending map[parcel]pace
}

func newOutbox(f *Fleet) *outbox {
	return &outbox{f: f, kick: await.NewSignal(), pending: map[parcel]pace{}}
}

// post has p sent. It never blocks.
func (o *outbox) post(p parcel, at pace) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if lane, ok := o.pending[p]; ok && lane <= at {
		return
	}
	o.pending[p] = at
	o.lanes[at] = append(o.lanes[at], posted{p, time.Now().Add(paceDelay[at])})
	o.kick.Raise()
}

func (o *outbox) run(ctx context.Context) {
	var nextRound time.Time // for what is not urgent
	for ctx.Err() == nil {
		var dueBy time.Time
		if now := time.Now(); !now.Before(nextRound) {
			dueBy, nextRound = now, now.Add(roundInterval)
		}
		if sent, ok := o.sendRound(ctx, dueBy); !ok && o.f.Trouble() != nil {
			await.Sleep(ctx, retryInterval)
		} else if sent == 0 {
			o.wait(ctx, nextRound)
		}
	}
}

func (o *outbox) wait(ctx context.Context, nextRound time.Time) {
	var due <-chan time.Time
	o.mu.Lock()
	if len(o.pending) > 0 {
		due = time.After(time.Until(nextRound))
	}
	o.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-o.kick:
	case <-due:
	}
}

// drain sends everything, until ctx ends or a write fails.
func (o *outbox) drain(ctx context.Context) {
	for {
		if sent, ok := o.sendRound(ctx, time.Now().Add(paceDelay[eventually])); sent == 0 || !ok || ctx.Err() != nil {
			return
		}
	}
}

func (o *outbox) sendRound(ctx context.Context, dueBy time.Time) (sent int, ok bool) {
	o.round.Lock()
	defer o.round.Unlock()
	parcels := o.take(dueBy)
	errs := make([]error, len(parcels))
	var wg sync.WaitGroup
	for i, p := range parcels {
		wg.Go(func() { errs[i] = p.send(ctx) })
	}
	wg.Wait()

	ok = true
	for i, err := range errs {
		if err == nil {
			continue
		}
		if !errors.Is(err, ErrNewerVersion) {
			o.post(parcels[i], eventually)
			ok = false
		}
		if ctx.Err() == nil && o.f.Trouble() == nil {
			o.f.warn("cannot share a change with the other replicas", "error", err)
		}
	}
	return len(parcels), ok
}

// take removes a round's parcels: the urgent ones, then those due by the given time.
func (o *outbox) take(dueBy time.Time) (parcels []parcel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for at := range paces {
		lane := o.lanes[at]
		for len(lane) > 0 && len(parcels) < roundSize && (at == atOnce || !lane[0].due.After(dueBy)) {
			if p, ok := o.pending[lane[0].parcel]; ok && p == at {
				delete(o.pending, lane[0].parcel)
				parcels = append(parcels, lane[0].parcel)
			}
			lane[0], lane = posted{}, lane[1:]
		}
		o.lanes[at] = lane
	}
	return parcels
}
