package main

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/prometheus/procfs"
)

// preamble says what was measured, on what, and how to do it again.
func preamble(bin string) string {
	machine := fmt.Sprintf("%d cores", runtime.NumCPU())
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cores, err := fs.CPUInfo(); err == nil && len(cores) > 0 {
			machine += " of " + cores[0].ModelName
		}
	}
	versions := []string{runtime.Version()}
	for _, program := range []string{"nats-server", "peer"} {
		info, err := buildinfo.ReadFile(filepath.Join(bin, program))
		if err != nil {
			continue
		}
		for _, module := range append(info.Deps, &info.Main) {
			name := path.Base(strings.TrimSuffix(module.Path, "/v2"))
			if name == program || program == "peer" && (name == "nats.go" || strings.HasPrefix(name, "watermill")) {
				versions = append(versions, name+" "+module.Version)
			}
		}
	}
	command := "make bench"
	if len(os.Args) > 1 {
		command += fmt.Sprintf(" BENCH=%q", strings.Join(os.Args[1:], " "))
	}
	return fmt.Sprintf("Measured by `%s` on %s, %s/%s, with %s.\n\n", command, machine, runtime.GOOS, runtime.GOARCH, strings.Join(versions, ", "))
}

// summary is one table of every figure.
func summary(results []*result) string {
	var rows [][]string
	for _, r := range results {
		if r.err != nil {
			rows = append(rows, []string{r.name, "", "", "", "**failed**"})
		}
		for _, f := range r.figures {
			rows = append(rows, append([]string{r.name}, f.row()...))
		}
	}
	return "## Summary\n\n" + markdownTable([]string{"case", "figure", "measured", "target", ""}, rows)
}

func details(results []*result) string {
	text := "## Cases\n\n"
	for _, r := range results {
		text += r.markdown()
	}
	return text
}

func (r *result) markdown() string {
	text := fmt.Sprintf("### %s\n\n%s.", r.name, r.about)
	if r.err != nil {
		return text + "\n\n**Failed:**\n\n    " + strings.ReplaceAll(strings.TrimSpace(r.err.Error()), "\n", "\n    ") + "\n\n"
	}
	if len(r.standings) > 0 {
		text += fmt.Sprintf(" Medians of %d.\n\n%s", len(r.standings[0].samples), r.standingsTable())
	} else {
		text += "\n\n"
	}
	var rows [][]string
	for _, f := range r.figures {
		rows = append(rows, f.row())
	}
	return text + markdownTable([]string{"figure", "measured", "target", ""}, rows)
}

// standingsTable has a column for each metric that applies to any contender.
func (r *result) standingsTable() string {
	header, rows := []string{""}, make([][]string, len(r.standings))
	for i, s := range r.standings {
		rows[i] = []string{s.name}
	}
	for m := range metric(len(metrics)) {
		if !slices.ContainsFunc(r.standings, func(s standing) bool { return s.median(m) != 0 }) {
			continue
		}
		header = append(header, metrics[m].name)
		for i, s := range r.standings {
			cell := number(s.median(m)) + metrics[m].unit
			if all := s.sorted(m); m == rate && len(all) > 1 {
				cell += fmt.Sprintf(" (%s–%s)", number(all[0]), number(all[len(all)-1]))
			}
			rows[i] = append(rows[i], cell)
		}
	}
	return markdownTable(header, rows)
}

func (f figure) row() []string {
	row := []string{f.what, number(f.value) + f.unit, "", ""}
	if t := f.target; t.holds != nil {
		row[2], row[3] = t.words+" "+strconv.FormatFloat(t.bound, 'f', -1, 64)+f.unit, "**missed**"
		if t.holds(f.value) {
			row[3] = "met"
		}
	}
	return row
}

// markdownTable pads its columns, so that it reads as well in a terminal.
func markdownTable(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	rule := slices.Repeat([]string{"---"}, len(header))
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	for _, row := range append([][]string{header, rule}, rows...) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	w.Flush()
	return text.String() + "\n"
}
