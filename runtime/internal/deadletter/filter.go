package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/runtime/internal/config"
)

const (
	// MaxIDs is the most ids that one filter may hold.
	MaxIDs = 1000

	maxFilterText = 1024
)

// Filter picks the letters that satisfy every field that is set.
type Filter struct {
	IDs     []string  `json:"ids,omitempty"`
	Group   string    `json:"group,omitempty"`
	Class   string    `json:"class,omitempty"`   // a letter's Class or any of its Classes
	Pattern string    `json:"pattern,omitempty"` // a value of Summary.Errors
	Subject string    `json:"subject,omitempty"` // may hold wildcards
	Error   string    `json:"error,omitempty"`   // text within the error, in any case
	Since   time.Time `json:"since,omitzero"`    // stored at or after
	Until   time.Time `json:"until,omitzero"`    // stored before
}

// IsZero reports whether the filter sets nothing, and so picks every letter.
func (f Filter) IsZero() bool {
	return f.IDs == nil && f.Group+f.Class+f.Pattern+f.Subject+f.Error == "" && !f.timed()
}

func (f Filter) timed() bool { return !f.Since.IsZero() || !f.Until.IsZero() }

func (f Filter) validate() error {
	var problem string
	switch {
	case f.IDs != nil && len(f.IDs) == 0:
		problem = "ids is empty: name a letter, or leave ids out"
	case len(f.IDs) > MaxIDs:
		problem = fmt.Sprintf("%d ids are more than the %d allowed: use a filter, or several requests", len(f.IDs), MaxIDs)
	case max(len(f.Group), len(f.Class), len(f.Pattern)) > maxName:
		problem = fmt.Sprintf("group, class and pattern have at most %d bytes", maxName)
	case max(len(f.Subject), len(f.Error)) > maxFilterText:
		problem = fmt.Sprintf("subject and error have at most %d bytes", maxFilterText)
	case f.Subject != "" && !validSubject(f.Subject):
		problem = fmt.Sprintf(`subject %q needs tokens joined by dots, with no spaces, and ">" only last`, f.Subject)
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		problem = "since must be earlier than until"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrInvalid, problem)
}

func validSubject(subject string) bool {
	tokens := strings.Split(subject, ".")
	return !strings.ContainsAny(subject, " \t\r\n") && !slices.Contains(tokens, "") && !slices.Contains(tokens[:len(tokens)-1], ">")
}

func (f Filter) admits(sh shelf) bool {
	return (f.Group == "" || f.Group == sh.group) &&
		(f.Class == "" || sh.classes.has(f.Class)) &&
		(f.Pattern == "" || f.Pattern == sh.pattern)
}

// matches applies all of f but its ids.
func (s *Store) matches(ctx context.Context, f Filter, r *record) (bool, error) {
	if !f.admits(r.shelf) || r.DeadAt.Before(f.Since) || !f.Until.IsZero() && !r.DeadAt.Before(f.Until) {
		return false, nil
	}
	if f.Subject == "" && f.Error == "" {
		return true, nil
	}
	subject, text := r.Subject, r.Error
	if r.Clipped {
		switch l, err := s.letterAt(ctx, r.seq); {
		case err == nil:
			subject, text = l.Subject, l.Error
		case !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrUnreadable):
			return false, err
		}
	}
	return r.Problem == "" &&
		(f.Subject == "" || config.SubjectCovers(f.Subject, subject)) &&
		(f.Error == "" || strings.Contains(strings.ToLower(text), strings.ToLower(f.Error))), nil
}

// selection is a filter resolved against the stream at one moment. Later letters lie outside it.
type selection struct {
	Filter
	at       time.Time // by the server's clock
	shelf    shelf     // holds every match
	from, to uint64    // likewise, inclusive
	ids      map[uint64][]string

	shelves map[shelf]uint64 // the server's counts for the filter's group, class and pattern
	sifted  bool             // some letters on shelf between from and to may not match, so each must be read
	total   uint64           // how many match, if counted
	counted bool

	// To start a reader with a subject filter, the server counts its messages from there to the stream's nearer end,
	// reading every block on the way. Between these sequences that takes too long for a page.
	deepFrom, deepTo uint64
	unfiltered       bool // readers take every message, which costs nothing to start
}

func (sel *selection) deep(seq uint64) bool { return sel.deepFrom <= seq && seq <= sel.deepTo }

// effort is how much a selection may cost.
type effort bool

const (
	exactly effort = false
	quickly effort = true // uncounted, rather than slower with each letter in the stream
)

func (s *Store) resolve(ctx context.Context, f Filter, e effort) (*selection, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	sel := &selection{Filter: f, shelf: shelf{group: f.Group, pattern: f.Pattern}, ids: map[uint64][]string{}}
	for _, id := range f.IDs {
		seq, err := parseID(id)
		if err != nil {
			return nil, err
		}
		sel.ids[seq] = append(sel.ids[seq], id)
	}
	c, err := s.census(ctx, s.layout.letters(sel.shelf))
	if err != nil {
		return nil, err
	}
	sel.at, sel.from, sel.to, sel.shelves = c.TimeStamp, max(1, c.State.FirstSeq), c.State.LastSeq, c.shelves
	sel.deepFrom, sel.deepTo = sel.from+s.shallow, sel.to-min(sel.to, s.shallow)
	sel.narrowClasses()
	if sel.total == 0 {
		sel.to, sel.sifted, sel.counted = 0, false, true
		return sel, nil
	}

	byLetter := f.IDs != nil || f.Subject != "" || f.Error != ""
	sel.counted = !byLetter && (!sel.sifted || !f.timed())
	sel.sifted = sel.sifted || byLetter
	if f.timed() && f.IDs == nil {
		err = s.narrowTime(ctx, sel, c.State.FirstTime, e)
	}
	return sel, err
}

// narrowClasses drops the shelves that the filter's class rules out. One subject filter can pick the rest only if
// they share their classes, or if none was dropped.
func (sel *selection) narrowClasses() {
	dropped, lists := false, map[classList]bool{}
	for sh, n := range sel.shelves {
		if !sel.admits(sh) {
			delete(sel.shelves, sh)
			dropped = true
			continue
		}
		sel.total += n
		sel.shelf.classes, lists[sh.classes] = sh.classes, true
	}
	if len(lists) > 1 {
		sel.shelf.classes, sel.sifted = "", dropped
	}
}

func (s *Store) narrowTime(ctx context.Context, sel *selection, first time.Time, e effort) error {
	// seek returns the first sequence stored at or after t, and how many letters there are from it on.
	seek := func(t time.Time) (seq, letters uint64, err error) {
		switch {
		case !t.After(first):
			return sel.from, sel.total, nil
		case t.After(sel.at):
			return sel.to + 1, 0, nil
		}
		if e == quickly && sel.deepFrom <= sel.deepTo {
			if seq, _, err = s.seek(ctx, anySubject, t, sel.to); err != nil || sel.deep(seq) {
				sel.counted = false
				return seq, 0, err
			}
		}
		return s.seek(ctx, s.layout.letters(sel.shelf), t, sel.to)
	}

	from, since, err := seek(sel.Since)
	end, after := sel.to+1, uint64(0)
	if err == nil && !sel.Until.IsZero() {
		end, after, err = seek(sel.Until)
	}
	if err != nil {
		return err
	}
	sel.from, sel.to, sel.total = from, min(sel.to, end-1), since-min(since, after)
	return nil
}
