package cli

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/deadletter"
)

// letterCommand returns a command that picks letters by its arguments, which are ids, and by the filter flags.
func (r *remote) letterCommand(use, short string, run func(deadletter.Filter) error) *cobra.Command {
	var f deadletter.Filter
	cmd := r.command(use, short, func(ids []string) error {
		for _, id := range ids {
			if id == "" {
				return misuse(r.cmd, "an ID is empty")
			}
			f.IDs = append(f.IDs, id)
		}
		return run(f)
	})
	flags := cmd.Flags()
	flags.VarP((*criterion)(&f.Group), "group", "g", "only this `group`'s letters")
	flags.Var((*criterion)(&f.Class), "class", "only those that failed with this `class`")
	flags.Var((*criterion)(&f.Subject), "subject", "only those whose `subject` matches; * and > are wildcards")
	flags.Var((*criterion)(&f.Error), "error", "only those whose error holds this `text`")
	flags.Var((*criterion)(&f.Pattern), "pattern", "only those with this error `pattern`, as dlq summary shows it")
	flags.Var((*moment)(&f.Since), "since", "only those stored since this `time`: 90m or 7d (ago), 2026-01-02 (UTC), or RFC 3339")
	flags.Var((*moment)(&f.Until), "until", "only those stored before this `time`")
	r.completeFlag(cmd, "group", r.groupNames)
	r.completeFlag(cmd, "class", r.letterClasses)
	if strings.Contains(use, "ID") {
		cmd.ValidArgsFunction = r.complete(r.letterIDs)
	}
	return cmd
}

// A criterion is a filter flag. It is neither empty nor repeated, or a script's unset variable would widen a purge.
type criterion string

func (c *criterion) String() string { return string(*c) }
func (c *criterion) Type() string   { return "string" }

func (c *criterion) Set(value string) error {
	switch {
	case value == "":
		return errors.New("it is empty")
	case *c != "":
		return errors.New("it can be given only once")
	}
	*c = criterion(value)
	return nil
}

// A moment is a flag that takes a time, or how long ago it was.
type moment time.Time

func (m *moment) String() string { return stamp(time.Time(*m)) }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(value string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, value); err == nil {
			*m = moment(t)
			return nil
		}
	}
	ago, err := time.ParseDuration(value)
	if digits, found := strings.CutSuffix(value, "d"); found {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		ago = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || ago < 0 {
		return errors.New("give an age such as 90m or 7d, a date such as 2026-01-02, or a time such as 2026-01-02T15:04:05Z")
	}
	*m = moment(time.Now().Add(-ago))
	return nil
}

// filterQuery writes a filter as the API's parameters. Their names are also the flags'.
func filterQuery(f deadletter.Filter) url.Values {
	query := url.Values{"id": f.IDs}
	for name, value := range map[string]string{"group": f.Group, "class": f.Class, "subject": f.Subject, "error": f.Error, "pattern": f.Pattern} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

func describeFilter(f deadletter.Filter) string {
	query := filterQuery(f)
	var words []string
	if len(f.IDs) > 0 {
		words = []string{"by id"}
	}
	for _, name := range []string{"group", "class", "subject", "error", "pattern", "since", "until"} {
		if query.Has(name) {
			words = append(words, name+"="+query.Get(name))
		}
	}
	return strings.Join(words, " ")
}
