package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// The size of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 500
)

// Query asks for one page of the letters that match a filter.
type Query struct {
	Filter
	Limit  int    // 0 is DefaultLimit
	Cursor string // the previous page's Next
}

// Page is a run of letters, newest first.
type Page struct {
	Total   uint64  `json:"total"` // over all pages
	Exact   bool    `json:"exact"` // otherwise Total is a lower bound
	Letters []Entry `json:"dead_letters"`
	Next    string  `json:"next,omitempty"` // empty on the last page
}

// List returns a page of letters. A filter that the server cannot apply is given a bounded time, so its page may be
// short, even empty, and still have a Next.
func (s *Store) List(ctx context.Context, q Query) (Page, error) {
	if q.Limit < 0 || q.Limit > MaxLimit {
		return Page{}, fmt.Errorf("%w: limit must be from 1 to %d", ErrInvalid, MaxLimit)
	}
	limit, to := cmp.Or(q.Limit, DefaultLimit), uint64(math.MaxInt64)
	if q.Cursor != "" {
		var err error
		if to, err = strconv.ParseUint(q.Cursor, 10, 63); err != nil {
			return Page{}, fmt.Errorf("%w: cursor %q is not from an earlier page", ErrInvalid, clip(q.Cursor, 64))
		}
	}
	sel, err := s.resolve(ctx, q.Filter, quickly)
	if err != nil {
		return Page{}, err
	}

	page := Page{Letters: []Entry{}}
	var next uint64
	add := func(r *record) {
		page.Total++
		if len(page.Letters) < limit {
			page.Letters = append(page.Letters, r.Entry)
		} else {
			next = max(next, r.seq)
		}
	}
	if sel.sifted {
		var rest uint64
		rest, err = s.recent(ctx, sel, to, add)
		page.Exact, next = rest == 0 && q.Cursor == "", max(next, rest)
	} else {
		err = unlessStop(s.backward(ctx, sel.shelf, sel.from, min(to, sel.to), func(r *record) error {
			if add(r); next != 0 {
				return errStop
			}
			return nil
		}))
		page.Exact = next == 0 && q.Cursor == ""
	}
	if err != nil {
		return Page{}, err
	}
	if sel.counted {
		page.Total, page.Exact = sel.total, true
	}
	if next != 0 {
		page.Next = strconv.FormatUint(next, 10)
	}
	return page, nil
}

// Get returns one whole letter.
func (s *Store) Get(ctx context.Context, id string) (*Letter, error) {
	r, err := s.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.load(ctx, r)
}

func (s *Store) find(ctx context.Context, id string) (*record, error) {
	seq, err := parseID(id)
	if err != nil {
		return nil, err
	}
	r, err := s.recordAt(ctx, seq, "")
	if err != nil {
		return nil, err
	}
	if r == nil || r.ID != id {
		return nil, noLetter(id)
	}
	return r, nil
}

// Export calls each with every whole letter that matches, oldest first, and stops at each's first error.
// Letters that cannot be read are passed over, and reported at the end as ErrUnreadable.
func (s *Store) Export(ctx context.Context, f Filter, each func(*Letter) error) error {
	sel, err := s.resolve(ctx, f, exactly)
	if err != nil {
		return err
	}
	var unreadable int
	var first error
	err = s.all(ctx, sel, withBodies, func(r *record) error {
		l, err := s.load(ctx, r)
		switch {
		case err == nil:
			return each(l)
		case errors.Is(err, ErrUnreadable):
			unreadable, first = unreadable+1, cmp.Or(first, err)
		case !errors.Is(err, ErrNotFound):
			return err
		}
		return nil
	})
	if err == nil && first != nil {
		return fmt.Errorf("the export lacks %d of the letters; the first: %w", unreadable, first)
	}
	return err
}
