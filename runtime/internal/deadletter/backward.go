package deadletter

import (
	"context"
	"errors"
	"slices"
	"time"
)

// backward calls visit with the letters on a shelf between two sequences, newest first.
//
// A stream can only be asked for the next message, so this searches ever longer spans, each by halves: about two
// requests a letter, however the letters are spread, and the server reads little else from disk.
func (s *Store) backward(ctx context.Context, sh shelf, from, to uint64, visit func(*record) error) error {
	onShelf := s.layout.letters(sh)
	var search func(lo, hi uint64) error
	search = func(lo, hi uint64) error {
		if lo > hi {
			return nil
		}
		oldest, err := s.recordAt(ctx, lo, onShelf)
		if oldest == nil || oldest.seq > hi {
			return err
		}
		mid := oldest.seq + (hi-oldest.seq)/2
		if err := search(mid+1, hi); err != nil {
			return err
		}
		if err := search(oldest.seq+1, mid); err != nil {
			return err
		}
		return visit(oldest)
	}

	for span := uint64(64); from <= to; span *= 4 {
		lo := to - min(span-1, to-from)
		if err := search(lo, to); err != nil {
			return err
		}
		to = lo - 1
	}
	return nil
}

// newest returns the sequence of the selection's last letter up to a sequence, whether or not it matches; 0 if none.
func (s *Store) newest(ctx context.Context, sel *selection, to uint64) (seq uint64, err error) {
	err = s.backward(ctx, sel.shelf, sel.from, min(to, sel.to), func(r *record) error {
		if !sel.Until.IsZero() && !r.DeadAt.Before(sel.Until) {
			return nil
		}
		seq = r.seq
		return errStop
	})
	return seq, unlessStop(err)
}

// recent calls visit with the selection's letters up to a sequence, newest first, until s.scanTime is spent.
// It returns the sequence to go on from, or 0 if it has seen them all.
func (s *Store) recent(ctx context.Context, sel *selection, to uint64, visit func(*record)) (rest uint64, err error) {
	const minSpan, maxSpan = 2048, 32768
	span, start := uint64(minSpan), time.Now()
	for {
		from := sel.from
		if sel.IDs == nil {
			if to, err = s.newest(ctx, sel, to); to == 0 {
				return 0, err
			}
			if !sel.unfiltered && sel.deep(to) {
				sel.unfiltered, span = true, minSpan
			}
			from = to - min(span-1, to-sel.from)
		}
		var found []*record
		began := time.Now()
		if err := s.each(ctx, sel, from, to, labelsOnly, func(r *record) error {
			r.inline, found = nil, append(found, r)
			return nil
		}); err != nil {
			return 0, err
		}
		for _, r := range slices.Backward(found) {
			visit(r)
		}
		if to = from - 1; to < sel.from {
			return 0, nil
		}
		if time.Since(start) >= s.scanTime {
			return to, nil
		}
		if time.Since(began) < s.scanTime/8 {
			span = min(2*span, maxSpan)
		}
	}
}

func unlessStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}
