package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/runtime/internal/api"
)

const blank = "-" // in a table's empty cell

func number[N int | uint64](n N) string { return humanize.Comma(int64(n)) }

func plural[N int | uint64](n N, noun string) string { return english.Plural(int(n), noun, noun+"s") }

// sequence is written without commas, to be pasted.
func sequence(n uint64) string { return strconv.FormatUint(n, 10) }

// span writes a duration in its two largest units.
func span(d time.Duration) string {
	switch s := int(max(d, 0).Round(time.Second).Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s%86400/3600)
	}
}

// stamp writes a time as --since and --until take it, and the zero time as nothing.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func stampAndAge(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return stamp(t) + " (" + span(now.Sub(t)) + " ago)"
}

func (s *sheet) history(actions []api.Action) {
	s.section("Operators' actions, newest first", []string{"when", "who", "action", "state before", "reason"},
		rowsOf(actions, func(a api.Action) []string {
			if a.Target != "" {
				a.What += " " + a.Target
			}
			return []string{stamp(a.At), a.Who, a.What, a.Before, a.Reason}
		}))
}
