package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// headlines are the chart's panels.
var headlines = []struct {
	name, title, hint string
	metric            metric
}{
	{"target/drop", "Explicit acks", "messages a second", rate},
	{"target/cumulative", "Cumulative acks", "messages a second", rate},
	{"target/drop", "CPU a message", "less is better", cpu},
	{"target/webhook", "Webhooks, 64 workers", "messages a second", rate},
}

// The chart has no background, and its colours are legible on white and on black: a page's theme need not be the
// system's, which is all that an image can ask about.
const chartStyle = `text{font:13px system-ui,sans-serif;fill:#768390}.title{font-weight:600;font-size:14px}` +
	`.hint{font-weight:400;font-size:12px}rect{fill:#768390;opacity:.45}` +
	`.weir rect{fill:#1f8ad6;opacity:1}.weir text{fill:#1f8ad6;font-weight:600}`

func writeChart(file string, results []*result) error {
	const panelWidth, panelHeight, labelWidth, barWidth, rowHeight = 420, 146, 132, 180, 25
	var body strings.Builder
	panels := 0
	for _, h := range headlines {
		i := slices.IndexFunc(results, func(r *result) bool { return r.name == h.name && r.err == nil })
		if i < 0 {
			continue
		}
		fmt.Fprintf(&body, `<g transform="translate(%d %d)">`+"\n", 8+panels%2*panelWidth, 22+panels/2*panelHeight)
		fmt.Fprintf(&body, `<text class="title">%s<tspan class="hint" dx="8">%s</tspan></text>`+"\n", h.title, h.hint)
		longest := slices.MaxFunc(results[i].standings, func(a, b standing) int { return cmp.Compare(a.median(h.metric), b.median(h.metric)) })
		for row, s := range results[i].standings {
			class, value := "peer", s.median(h.metric)
			if s.peer == "" {
				class = "weir"
			}
			width := barWidth * value / longest.median(h.metric)
			fmt.Fprintf(&body, `<g class="%s" transform="translate(%d %d)"><text x="-8" y="13" text-anchor="end">%s</text>`+
				`<rect width="%.1f" height="17" rx="3"/><text x="%.1f" y="13">%s</text></g>`+"\n",
				class, labelWidth, 14+row*rowHeight, html.EscapeString(s.name), width, width+6, number(value)+metrics[h.metric].unit)
		}
		body.WriteString("</g>\n")
		panels++
	}
	if panels == 0 {
		return errors.New("-chart needs target/drop, target/cumulative or target/webhook to have run")
	}
	return os.WriteFile(file, fmt.Appendf(nil,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+
			"\n<title>Weir beside bare nats.go and Watermill</title>\n<style>%s</style>\n%s</svg>\n",
		min(panels, 2)*panelWidth+8, (panels+1)/2*panelHeight, chartStyle, &body), 0o644)
}
