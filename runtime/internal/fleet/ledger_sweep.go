package fleet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// sweepMark is what a sweep that found nothing to do saw. The next has nothing to do unless one of these is passed.
type sweepMark struct {
	revision uint64 // the group's newest
	lowest   uint64 // sequence that has a record
}

// sweepPlan is how far to purge, found by reading a group's keys in the order in which they were written.
type sweepPlan struct {
	through uint64  // the revision to purge up to; 0 for no purge
	move    int     // how many of live come before it
	live    []Entry // records that are still needed
	gain    int     // dead entries less live ones, of those read
	best    int     // the gain at through
	mark    sweepMark
}

// Sweep drops the records at or below ackFloor and those of the group's other sources, and clears away tombstones. It
// may run on any number of replicas at once, beside Saves. With nothing to do it makes one request.
//
// KV has no way to drop scattered keys cheaply and for good, but it can purge all of a group's keys up to a revision.
// So Sweep writes the old records that are still needed again, and purges behind them. What is saved meanwhile has a
// later revision, and is safe. It moves a record only to be rid of at least one dead entry, so the dead that it leaves
// never outnumber the living.
func (l *Ledger) Sweep(ctx context.Context, ackFloor uint64) error {
	if err := l.sweep(ctx, ackFloor); err != nil {
		return fmt.Errorf("sweep attempt records: %w", err)
	}
	return nil
}

func (l *Ledger) sweep(ctx context.Context, ackFloor uint64) error {
	kv, pattern := l.ledgers.fleet.kv, l.group+">"
	l.mu.Lock()
	last := l.swept
	l.mu.Unlock()
	newest, err := kv.newest(ctx, pattern)
	if err != nil || newest == 0 || newest == last.revision && ackFloor < last.lowest {
		return err
	}

	plan, err := l.survey(ctx, newest, ackFloor)
	if err != nil {
		return err
	}
	if plan.through == 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.swept = plan.mark
		return nil
	}

	if err := pipelined(plan.live[:plan.move], func(e Entry) error {
		if _, err := kv.Swap(ctx, e.Key, e.Value, e.Revision); !errors.Is(err, ErrConflict) {
			return err
		}
		return nil // it has been saved or forgotten since
	}); err != nil {
		return err
	}
	// Revisions start again in a bucket that was made anew, where the plan would purge the living.
	if now, err := kv.newest(ctx, pattern); err != nil || now < newest {
		return err
	}
	return kv.Purge(ctx, pattern, plan.through)
}

// survey reads up to the revision newest. Any start of that is as safe to act on as the whole, so it stops early to
// leave half of the time for acting.
func (l *Ledger) survey(ctx context.Context, newest, ackFloor uint64) (*sweepPlan, error) {
	limit := listTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	reading, stop := context.WithTimeout(ctx, limit)
	defer stop()

	plan := &sweepPlan{mark: sweepMark{lowest: math.MaxUint64}}
	err := l.ledgers.fleet.kv.follow(reading, l.group+">", func(e Entry) {
		if e.Revision <= plan.mark.revision { // the bucket was made anew
			plan.through = 0
			stop()
		}
		if reading.Err() != nil {
			return
		}
		number, ours := strings.CutPrefix(e.Key, l.prefix)
		seq, _ := strconv.ParseUint(number, 10, 64)
		plan.add(e, seq, ours && !e.Deleted && seq > ackFloor)
		if e.Revision >= newest {
			stop()
		}
	}, stop)
	if reading.Err() == nil {
		return nil, err
	}
	return plan, ctx.Err()
}

func (p *sweepPlan) add(e Entry, seq uint64, live bool) {
	p.mark.revision = e.Revision
	if live {
		p.live, p.mark.lowest = append(p.live, e), min(p.mark.lowest, seq)
		p.gain--
	} else if p.gain++; p.gain >= p.best {
		p.through, p.move, p.best = e.Revision, len(p.live), p.gain
	}
}
