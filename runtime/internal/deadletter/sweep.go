package deadletter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	firstSweep = time.Minute
	sweepEvery = 15 * time.Minute
	orphanAge  = 5 * time.Minute // a younger part may belong to a Put that is under way
)

func (s *Store) sweepAlways(ctx context.Context) {
	for pause := firstSweep; await.Sleep(ctx, pause); pause = sweepEvery {
		if err := s.sweep(ctx, orphanAge); err != nil && ctx.Err() == nil {
			s.log.Warn("could not sweep away parts that belong to no dead letter", "error", err)
		}
	}
}

// sweep deletes parts older than age that no letter claims: those of a process that died within a Put or a deletion.
// Letters' subjects say how many parts there should be, so when there are no more, it makes one request.
func (s *Store) sweep(ctx context.Context, age time.Duration) error {
	c, err := s.census(ctx, s.layout.everything(""))
	if err != nil {
		return err
	}
	surplus := map[string]int{}
	for subject, n := range c.State.Subjects {
		if group, ok := s.layout.partOf(subject); ok {
			surplus[group] += int(n)
		}
	}
	for sh, n := range c.shelves {
		surplus[sh.group] -= int(n) * sh.parts
	}

	for group, n := range surplus {
		if n <= 0 {
			continue
		}
		orphans, err := s.orphans(ctx, group, c.State.LastSeq, c.TimeStamp.Add(-age))
		if err != nil {
			return err
		}
		// More than the server counted means a letter that went meanwhile.
		if len(orphans) > n {
			continue
		}
		if _, err := s.deleteAll(ctx, orphans); err != nil {
			return err
		}
	}
	return nil
}

// orphans returns the group's parts that were stored before a time and that no letter up to a sequence claims.
func (s *Store) orphans(ctx context.Context, group string, through uint64, before time.Time) ([]uint64, error) {
	unclaimed := map[uint64]bool{}
	err := s.scan(ctx, s.layout.everything(group), 1, through, labelsOnly, func(m *jetstream.RawStreamMsg) error {
		if _, ok := s.layout.partOf(m.Subject); ok && m.Time.Before(before) {
			unclaimed[m.Sequence] = true
		} else if sh, _ := s.layout.shelf(m.Subject); sh.parts > 0 {
			r := s.layout.record(m)
			if r.Problem != "" {
				clear(unclaimed) // any part before it may be its own
			}
			for _, seq := range r.Parts {
				delete(unclaimed, seq)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", group, err)
	}
	return slices.Sorted(maps.Keys(unclaimed)), nil
}
