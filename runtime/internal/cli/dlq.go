package cli

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

// The most of a payload that dlq show prints, in bytes.
const (
	shownText   = 16 << 10
	shownBinary = 512
)

func (r *remote) dlqCommand() *cobra.Command {
	return parent("dlq", "List, inspect, replay, export and purge dead letters",
		r.dlqList(), r.dlqSummary(), r.dlqShow(), r.dlqExport(),
		r.dlqReplay(), r.dlqEdit(), r.dlqReplays(), r.dlqCancel(), r.dlqPurge(), r.dlqPurges(),
	)
}

func (r *remote) dlqList() *cobra.Command {
	var limit int
	cmd := r.letterCommand("list", "List dead letters, newest first", func(f deadletter.Filter) error {
		page, err := collect(r, "/dead-letters", filterQuery(f), limit, deadletter.MaxLimit,
			func(p *deadletter.Page) (*[]deadletter.Entry, *string) { return &p.Letters, &p.Next })
		if err != nil {
			return err
		}
		if !page.Exact { // the first page's total is of its own part of a scan
			page.Total, page.Exact = max(page.Total, uint64(len(page.Letters))), page.Next == ""
		}
		return r.print(page, func(s *sheet) { s.letters(page) })
	})
	cmd.Flags().IntVar(&limit, "limit", deadletter.DefaultLimit, "the most to list")
	return cmd
}

func (s *sheet) letters(page deadletter.Page) {
	if len(page.Letters) == 0 {
		s.line("No dead letters.")
		return
	}
	s.table([]string{"id", "age", "group", "subject", "class", "attempts", "error"}, rowsOf(page.Letters, func(e deadletter.Entry) []string {
		return []string{e.ID, span(time.Since(e.DeadAt)), e.Group, e.Subject, e.Class, number(e.Attempts), cmp.Or(e.Problem, e.Error)}
	}))
	s.more(len(page.Letters), atLeast(page.Exact)+number(page.Total), page.Next)
}

func atLeast(exact bool) string {
	if exact {
		return ""
	}
	return "at least "
}

func (r *remote) dlqSummary() *cobra.Command {
	return r.letterCommand("summary", "Count dead letters by group, class and error", func(f deadletter.Filter) error {
		sum, err := get[deadletter.Summary](r, "/dead-letters/summary", filterQuery(f))
		if err != nil {
			return err
		}
		return r.print(sum, func(s *sheet) {
			s.line("Dead letters: %s%s", atLeast(sum.Exact), number(sum.Total))
			tally := func(t deadletter.Tally) []string { return []string{number(t.Count), t.Value} }
			s.section("By group", nil, rowsOf(sum.Groups, tally))
			s.section("By class", nil, rowsOf(sum.Classes, tally))
			s.section("By error pattern", nil, rowsOf(sum.Errors, tally))
		})
	})
}

func (r *remote) dlqShow() *cobra.Command {
	var raw bool
	cmd := r.command("show ID", "Show a dead letter, with its headers and payload", func(args []string) error {
		out := r.cmd.OutOrStdout()
		if raw && (r.json || terminalWidth(out) > 0) {
			return misuse(r.cmd, "--raw writes bytes that a terminal could act on: send them to a file or a pipe, without --json")
		}
		l, err := get[api.Letter](r, path("dead-letters", args[0]), nil)
		if err != nil {
			return err
		}
		if raw {
			_, err = out.Write(l.Data)
			return err
		}
		return r.print(l, func(s *sheet) { s.letter(l) })
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "write only the payload, byte for byte")
	return r.completeArgs(cmd, r.letterIDs)
}

func (s *sheet) letter(l api.Letter) {
	var replays, edited string
	if l.Replays > 0 {
		replays = plural(l.Replays, "time")
	}
	if l.Edited {
		edited = "yes"
	}
	s.fields(
		"ID", l.ID, "Message ID", l.MessageID, "Group", l.Group, "Subject", l.Subject, "Key", l.Key,
		"Source", l.Stream+", sequence "+sequence(l.Sequence), "Classes", cmp.Or(strings.Join(l.Classes, ", "), l.Class), "Error", l.Error,
		"Attempts", number(l.Attempts), "Replayed", replays, "Edited", edited,
		"Published", stamp(l.Published), "First failure", stamp(l.FirstFailure), "Dead", stampAndAge(l.DeadAt, time.Now()),
	)
	var headers [][]string
	for _, name := range slices.Sorted(maps.Keys(l.Header)) {
		for _, value := range l.Header[name] {
			headers = append(headers, []string{"  " + name + ":", value})
		}
	}
	s.section("Headers", nil, headers)
	s.payload(l.Data)
}

func (s *sheet) payload(data []byte) {
	kind, text, cut := "text", string(data[:min(len(data), shownText)]), len(data) > shownText
	var pretty bytes.Buffer
	switch {
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		kind, text, cut = "binary", hex.Dump(data[:min(len(data), shownBinary)]), len(data) > shownBinary
	case !cut && json.Indent(&pretty, data, "", "  ") == nil && pretty.Len() < 4*shownText:
		kind, text = "JSON", pretty.String()
	}
	s.line("")
	s.line("Payload (%s, %s)", kind, humanize.IBytes(uint64(len(data))))
	s.indented(text)
	if cut {
		s.line("That is only its start; --raw writes all of it.")
	}
}
