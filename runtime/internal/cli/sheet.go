package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/weir/weir/runtime/internal/api"
)

// A sheet is output for a person. Whatever is put on it is made inert, so no caller has to remember to.
type sheet struct {
	text  bytes.Buffer
	width int // of the terminal; 0 if the output goes elsewhere
}

func newSheet(w io.Writer) *sheet { return &sheet{width: terminalWidth(w)} }

func terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

func (s *sheet) line(format string, args ...any) {
	s.text.WriteString(inert(fmt.Sprintf(format, args...)) + "\n")
}

// paragraph is a line that may be wrapped.
func (s *sheet) paragraph(words string) {
	if words = inert(words); s.width > 0 {
		words = text.WrapSoft(words, s.width)
	}
	s.text.WriteString(words + "\n")
}

// section is a titled table, or nothing if there are no rows.
func (s *sheet) section(title string, header []string, rows [][]string) {
	if len(rows) > 0 {
		s.line("")
		s.line("%s", title)
		s.table(header, rows)
	}
}

// fields lists names and values, given in turn. It leaves out the empty values.
func (s *sheet) fields(pairs ...string) {
	var rows [][]string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, []string{pairs[i] + ":", pairs[i+1]})
		}
	}
	s.table(nil, rows)
}

// table aligns at least one row in columns. A row is one line, but in a terminal its last cell is wrapped, or put below
// the rest if those leave it no room.
func (s *sheet) table(header []string, rows [][]string) {
	const gap, narrowest, indent = "  ", 24, 4
	if header != nil {
		rows = append([][]string{namesOf(header, strings.ToUpper)}, rows...)
	}
	last := len(rows[0]) - 1
	t := table.NewWriter()
	t.Style().Options, t.Style().Box = table.OptionsNoBordersAndSeparators, table.BoxStyle{PaddingRight: gap}
	for _, cells := range rows {
		var row table.Row
		for _, cell := range cells[:last] {
			row = append(row, inert(cell))
		}
		t.AppendRow(row)
	}

	for i, left := range strings.Split(t.Render(), "\n") {
		cell, margin := inert(rows[i][last]), text.StringWidthWithoutEscSequences(left)
		if room := s.width - margin; s.width > 0 && text.StringWidthWithoutEscSequences(cell) > room {
			if room < narrowest {
				left, margin = strings.TrimRight(left, " ")+"\n"+strings.Repeat(" ", indent), indent
			}
			cell = strings.ReplaceAll(text.WrapSoft(cell, s.width-margin), "\n", "\n"+strings.Repeat(" ", margin))
		}
		s.text.WriteString(strings.TrimRight(left+cell, " ") + "\n")
	}
}

func rowsOf[T any](items []T, cells func(T) []string) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, cells(item))
	}
	return rows
}

// print writes an answer to standard output: as JSON if that was asked for, and otherwise as draw puts it.
func (r *remote) print(answer any, draw func(*sheet)) error {
	out := r.cmd.OutOrStdout()
	s := newSheet(out)
	if r.json {
		encoder := json.NewEncoder(&s.text)
		encoder.SetEscapeHTML(false)
		if s.width > 0 {
			encoder.SetIndent("", "  ")
		}
		if err := encoder.Encode(answer); err != nil {
			return err
		}
		_, err := out.Write(inertJSON(s.text.Bytes()))
		return err
	}
	draw(s)
	_, err := s.text.WriteTo(out)
	return err
}

// note writes a line to standard error, which no script takes for the answer.
func (r *remote) note(format string, args ...any) {
	r.cmd.PrintErrln(inert(fmt.Sprintf(format, args...)))
}

// partial warns of a view that lacks a part of the fleet.
func (s *sheet) partial(v api.View) {
	if v.Partial != "" {
		s.line("")
		s.paragraph("Warning: this view is partial: " + v.Partial)
	}
}

// more says that a list was cut short by --limit.
func (s *sheet) more(shown int, total, next string) {
	if next != "" {
		s.line("")
		s.line("Showing %d of %s; raise --limit for more.", shown, total)
	}
}
