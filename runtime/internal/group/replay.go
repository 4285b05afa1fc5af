package group

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/policy"
)

// replayBudget is the part of the byte budget that replayed letters may take.
const replayBudget = byteBudget / 2

// replays are a session's second source. A replayed letter passes the same policies as any message, but can't be
// handed back to the broker, so it waits here. Only a few are queued at a time, so that they share the workers with
// the stream.
type replays struct {
	ledger *fleet.Ledger // by the letter's sequence
	bytes  *semaphore.Weighted
	places *semaphore.Weighted // for letters that wait for their first call, and not behind a key

	// Guarded by the session's mutex.
	held      map[uint64]*item
	unstarted int
}

// A guest is the part of an item that is particular to a replayed letter.
type guest struct {
	letter  *deadletter.Letter
	done    func(settled bool)
	job     context.Context // ends when the replay is cancelled, or moves to another replica
	unwatch func() bool
	bytes   int64
	started bool
}

func (r *replays) init(g *Group, p *setup) {
	r.ledger = g.deps.Fleet.Ledger(g.name+" replay", "letters")
	r.bytes = semaphore.NewWeighted(replayBudget)
	r.places = semaphore.NewWeighted(int64(max(64, 2*p.Concurrency*p.Batch.Size)))
	r.held = map[uint64]*item{}
}

// offer takes a letter in, once there is room.
func (s *session) offer(ctx context.Context, l *deadletter.Letter, seq uint64, done func(settled bool)) error {
	r := &s.replays
	msg := &nats.Msg{Subject: l.Subject, Header: l.Header, Data: l.Data}
	it := &item{msg: msg, seq: seq, published: l.Published.UnixNano(), deliveries: 1, size: sizeOf(msg)}
	it.guest = &guest{letter: l, done: done, job: ctx, bytes: int64(min(it.size, replayBudget))}
	if it.blank = !l.Resumed && !slices.Contains(l.Classes, policy.Crash); !it.blank {
		it.deliveries = 2 // like a redelivery, it may have a record and may be what killed a process
	}

	if err := r.places.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := r.bytes.Acquire(ctx, it.guest.bytes); err != nil {
		r.places.Release(1)
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase != serving {
		r.places.Release(1)
		r.bytes.Release(it.guest.bytes)
		return errors.New("the group is stopping")
	}
	r.held[seq] = it
	r.unstarted++
	it.guest.unwatch = context.AfterFunc(ctx, func() {
		s.locked(func(now time.Time) {
			switch it.stage {
			case queued, sleeping, onHold:
				s.withdraw(it, now)
			case following:
				s.withdrawFollowers()
			default: // it passes through start if it is to run again
			}
		})
	})
	s.setup.place(it)
	now := time.Now()
	s.rouse()
	s.accept(it, now)
	if it.stage == following || (it.stage == queued && s.stuck(it.lane, now)) {
		r.started(it.guest)
	}
	s.advance(now)
	return nil
}

// withdrawn reports whether the item is a letter whose replay has ended.
func (it *item) withdrawn() bool { return it.guest != nil && it.guest.job.Err() != nil }

// withdraw lets go of such a letter, which stays among the dead ones.
func (s *session) withdraw(it *item, now time.Time) {
	s.release(it, false)
	if s.setup.OrderBy.IsSet() {
		s.unchain(it, now)
	}
}

// parkReplays frees the places of the letters in a lane that is stuck, so that other keys' letters can come.
func (s *session) parkReplays(l *lane, now time.Time) {
	for it := l.queue.front; it != nil && s.replays.unstarted > 0 && s.stuck(l, now); it = it.links.next {
		if it.guest != nil {
			s.replays.started(it.guest)
		}
	}
}

func (s *session) stuck(l *lane, now time.Time) bool { return l.brake.on() && s.capacity(l, now) == 0 }

func (r *replays) started(g *guest) {
	if !g.started {
		g.started = true
		r.unstarted--
		r.places.Release(1)
	}
}

func (r *replays) leave(it *item, settled bool) {
	it.guest.unwatch()
	r.started(it.guest)
	r.bytes.Release(it.guest.bytes)
	delete(r.held, it.seq)
	it.guest.done(settled)
}

// sweepReplays removes the records of replayed letters that have ended. A letter can be purged, or its job cancelled,
// between two attempts, so once no job is left, no record is needed.
func (s *session) sweepReplays(ctx context.Context) error {
	jobs, err := s.g.deps.Letters.Jobs(ctx, s.g.name)
	if err != nil || len(jobs) == 0 {
		return err
	}
	floor := uint64(math.MaxUint64)
	if slices.ContainsFunc(jobs, func(j deadletter.Job) bool { return !j.Finished() }) {
		floor = 0
	}
	return s.replays.ledger.Sweep(ctx, floor)
}
