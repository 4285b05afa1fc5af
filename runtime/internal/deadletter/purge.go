package deadletter

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	purgesKey   = "purges"
	keptPurges  = 100
	deleteBatch = 2048
)

// Purge is the record of one purge.
type Purge struct {
	ID       string    `json:"id"`
	At       time.Time `json:"at"`
	Who      string    `json:"who"`
	Reason   string    `json:"reason"`
	Filter   Filter    `json:"filter"` // with its first 10 ids
	Count    uint64    `json:"count"`
	Finished bool      `json:"finished"`        // false while it runs, and if its replica died
	Error    string    `json:"error,omitempty"` // what cut it short
}

// Purge deletes the letters that match, with their parts, and returns how many; also when an error cuts it short.
// It leaves letters stored after the call began, and refuses an empty filter. It is recorded before anything is deleted.
func (s *Store) Purge(ctx context.Context, f Filter, by Actor) (uint64, error) {
	if f.IsZero() {
		return 0, fmt.Errorf(`%w: a purge needs ids or a filter; subject ">" picks every letter`, ErrInvalid)
	}
	sel, err := s.resolve(ctx, f, exactly)
	if err != nil {
		return 0, err
	}
	by = by.clipped()
	p := Purge{ID: newID(), At: sel.at, Who: by.Who, Reason: by.Reason, Filter: f.abridged()}
	if err := s.recordPurge(ctx, p); err != nil {
		return 0, fmt.Errorf("nothing was purged, because the purge could not be recorded: %w", err)
	}

	p.Count, err = s.purge(ctx, sel)
	if p.Finished = true; err != nil {
		p.Error = clip(err.Error(), maxName)
	}
	if err := s.recordPurge(context.WithoutCancel(ctx), p); err != nil {
		s.log.Warn("the count of a purge could not be recorded", "purge", p.ID, "count", p.Count, "error", err)
	}
	return p.Count, err
}

func (s *Store) purge(ctx context.Context, sel *selection) (purged uint64, err error) {
	// The server purges by subject up to a sequence, but knows nothing of parts, and has no lower bound.
	if !sel.sifted && sel.Since.IsZero() {
		if sel.to, err = s.newest(ctx, sel, sel.to); sel.to == 0 {
			return 0, err
		}
		if purged, err = s.purgeThrough(ctx, s.layout.letter(sel.shelf), sel.to); err != nil {
			return 0, err
		}
	}

	var batch []place
	flush := func() error {
		n, err := s.remove(ctx, batch)
		purged, batch = purged+n, batch[:0]
		return err
	}
	err = s.all(ctx, sel, labelsOnly, func(r *record) error {
		if batch = append(batch, r.place()); len(batch) < deleteBatch {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return purged, err
}

func (s *Store) recordPurge(ctx context.Context, p Purge) error {
	return updateRoll(ctx, s, purgesKey, func(purges []Purge) ([]Purge, error) {
		if i := slices.IndexFunc(purges, func(old Purge) bool { return old.ID == p.ID }); i >= 0 {
			purges[i] = p
		} else {
			purges = append(purges, p)
		}
		for len(purges) > keptPurges || len(purges) > 1 && jsonSize(purges) > s.rollRoom() {
			purges = purges[1:]
		}
		return purges, nil
	})
}

// Purges returns the last 100 purges, newest first.
func (s *Store) Purges(ctx context.Context) ([]Purge, error) {
	purges, _, err := readRoll[Purge](ctx, s, purgesKey)
	if err != nil {
		return nil, fmt.Errorf("list purges: %w", err)
	}
	slices.Reverse(purges)
	return append([]Purge{}, purges...), nil
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }
