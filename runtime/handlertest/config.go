package handlertest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/runtime/internal/config"
)

const (
	head = `name: test
defaults: {stream: TEST}
groups:
  test:
    handler: %q
    options:
`
	headLines = 6
)

// parseGroup loads a whole configuration made around the caller's two pieces, and points problems back at them.
func parseGroup(handler, options, group string) (*config.Group, error) {
	if strings.HasPrefix(strings.TrimSpace(group), "{") { // a flow mapping can join the keys above only by a merge
		group = strings.Replace(group, "{", "<<: {", 1)
	}
	options, group = reindent(options, "      "), reindent(group, "    ")
	plan, err := config.Parse("handlertest.yaml", []byte(fmt.Sprintf(head, handler)+options+group))
	if problems, ok := errors.AsType[config.Problems](err); ok {
		optionLines := strings.Count(options, "\n")
		for i := range problems {
			p := &problems[i]
			p.File, p.Line, p.Path = "options", max(p.Line-headLines, 0), strings.TrimPrefix(p.Path, "groups.test.")
			if p.Line > optionLines {
				p.File, p.Line = "group", p.Line-optionLines
			}
		}
	}
	if err != nil {
		return nil, err
	}

	g := plan.Groups[0]
	g.Retry.Backoff.Jitter = 0
	for i := range g.OnError {
		g.OnError[i].Retry.Backoff.Jitter = 0
	}
	return g, nil
}

// reindent replaces the first line's indentation, on every line. In a Go raw string that is often tabs, which YAML refuses.
func reindent(text, indent string) string {
	var out strings.Builder
	margin, found := "", false
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		if content != "" && !found {
			margin, _, found = strings.Cut(line, content)
		}
		if content != "" {
			out.WriteString(indent + strings.TrimSuffix(strings.TrimPrefix(line, margin), "\n"))
		}
		out.WriteByte('\n')
	}
	return out.String()
}
