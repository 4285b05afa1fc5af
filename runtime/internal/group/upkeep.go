package group

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/runtime/internal/broker"
)

// surplusAfter is how long a message may be queued beyond the group's appetite before other replicas get their chance.
const surplusAfter = 3 * time.Second

// upkeep is what a session needs to look after the messages that wait, here and at the broker.
type upkeep struct {
	scanAt      time.Time
	lookedAt    time.Time // at the durable
	aliveAt     time.Time
	deadline    time.Time // the latest of any call
	lastCall    time.Time // ended
	lastSuccess time.Time
	retriedFor  string // the last error that led to a retry, while any message is pending
	unfit       bool   // the durable is, so nothing more is pulled
	resting     bool   // the watcher is looking only rarely

	delayed    int       // messages handed back with a delay since the durable was last seen
	lastDue    time.Time // when the last of all those comes back
	floorStuck bool      // some message has been pending from one look to the next
}

func (u *upkeep) observe(last, d *broker.Durable, at time.Time) {
	u.delayed, u.resting, u.unfit, u.lookedAt = 0, false, false, at
	if d.AckPending == 0 && at.After(u.lastCall) {
		u.retriedFor = ""
	}
	u.floorStuck = last.AckPending > 0 && d.AckFloor.Stream == last.AckFloor.Stream
}

// tend does a session's chores.
func (s *session) tend(now time.Time) {
	u, d := &s.upkeep, s.durable
	if u.resting && (!s.dozing || s.whole.on()) {
		u.resting = false
		s.g.askRecheck()
	}

	crowded := d.AckPending+u.delayed+len(s.held) > broker.Crowd
	awaited := u.floorStuck || now.Before(u.lastDue.Add(lookBusy))
	s.settler.Fit(d, crowded && awaited && s.role == "")

	if d.InactiveThreshold > 0 && now.After(u.aliveAt) {
		u.aliveAt = now.Add(d.InactiveThreshold / 3)
		s.settler.KeepAlive()
	}
	if !now.Before(u.scanAt) {
		u.scanAt = now.Add(min(d.AckWait/8, time.Second))
		s.scan(now)
		s.callBack(false, now)
	}
}

// scan extends the deadline of every message that has used a third of it, and hands back what was fetched for a
// handler that has since slowed down.
func (s *session) scan(now time.Time) {
	if s.role != "" && !s.leading(now) {
		return
	}
	wanted := s.appetite(now) + s.setup.Concurrency*s.setup.Batch.Size
	for _, it := range s.held {
		switch {
		case it.stage == queued && s.role == "" && now.Sub(it.since) > surplusAfter &&
			s.runnable() > wanted && !it.lane.brake.on():
			s.giveBack(it)
			s.g.counts.deferred.Add(1)
		case now.Sub(it.extended) > s.durable.AckWait/3:
			it.extended = now
			s.settler.Extend(it.reply)
		}
	}
}

// sweep removes the records of messages that are no longer pending.
func (s *session) sweep(ctx context.Context, ackFloor uint64) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if err := errors.Join(s.ledger.Sweep(ctx, ackFloor), s.sweepReplays(ctx)); err != nil {
		s.g.deps.Log.Debug("old attempt records are left for the next sweep", "error", err)
	}
}
