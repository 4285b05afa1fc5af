package deadletter

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

const maxSummaryErrors = 100

// Tally is how many letters share a value.
type Tally struct {
	Value string `json:"value"`
	Count uint64 `json:"count"`
}

// Summary counts letters three ways, each largest first.
type Summary struct {
	Total   uint64  `json:"total"`
	Exact   bool    `json:"exact"` // otherwise the counts are of the newest letters only
	Groups  []Tally `json:"groups"`
	Classes []Tally `json:"classes"`
	Errors  []Tally `json:"errors"` // the 100 commonest patterns: errors with numbers and quoted text masked
}

// Summary counts the letters that match. A filter that sets more than group, class and pattern is given a bounded time.
func (s *Store) Summary(ctx context.Context, f Filter) (Summary, error) {
	sel, err := s.resolve(ctx, f, quickly)
	if err != nil {
		return Summary{}, err
	}
	shelves, rest := sel.shelves, uint64(0)
	if !sel.countedByShelf() {
		shelves = map[shelf]uint64{}
		if rest, err = s.recent(ctx, sel, sel.to, func(r *record) { shelves[r.shelf]++ }); err != nil {
			return Summary{}, err
		}
	}
	sum := Summary{
		Exact:   rest == 0,
		Groups:  largestFirst(sumBy(shelves, shelfGroup)),
		Classes: largestFirst(sumBy(shelves, func(sh shelf) string { return sh.classes.first() })),
		Errors:  largestFirst(sumBy(shelves, func(sh shelf) string { return sh.pattern })),
	}
	sum.Errors = sum.Errors[:min(len(sum.Errors), maxSummaryErrors)]
	for _, n := range shelves {
		sum.Total += n
	}
	return sum, nil
}

// Counts returns the number of letters of every group that has any, from one request.
func (s *Store) Counts(ctx context.Context) (map[string]uint64, error) {
	c, err := s.census(ctx, s.layout.letters(shelf{}))
	if err != nil {
		return nil, err
	}
	return sumBy(c.shelves, shelfGroup), nil
}

// Count returns exactly how many letters match, reading them all if it must: the dry run of Purge and Replay.
func (s *Store) Count(ctx context.Context, f Filter) (n uint64, err error) {
	sel, err := s.resolve(ctx, f, exactly)
	if err != nil {
		return 0, err
	}
	if sel.counted {
		return sel.total, nil
	}
	err = s.all(ctx, sel, labelsOnly, func(*record) error {
		n++
		return nil
	})
	return n, err
}

// countedByShelf reports whether sel.shelves counts just the letters that match.
func (sel *selection) countedByShelf() bool { return sel.counted && !sel.timed() }

func shelfGroup(sh shelf) string { return sh.group }

func sumBy(shelves map[shelf]uint64, value func(shelf) string) map[string]uint64 {
	sums := map[string]uint64{}
	for sh, n := range shelves {
		sums[value(sh)] += n
	}
	return sums
}

func largestFirst(sums map[string]uint64) []Tally {
	tallies := make([]Tally, 0, len(sums))
	for value, n := range sums {
		tallies = append(tallies, Tally{value, n})
	}
	slices.SortFunc(tallies, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Value, b.Value))
	})
	return tallies
}
