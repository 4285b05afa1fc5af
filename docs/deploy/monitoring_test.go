//go:build deploy

package deploy_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAlertRules(t *testing.T) {
	sh(t, ".", "promtool check rules alerts.yaml; promtool test rules alerts_test.yaml")

	rules := read(t, "alerts.yaml")
	alerts := regexp.MustCompile(`(?s)alert: (\w+).*?runbook: (\S+)#(\S+)`).FindAllStringSubmatch(rules, -1)
	require.Len(t, alerts, strings.Count(rules, "- alert:"))
	for _, alert := range alerts {
		name, page, heading := alert[1], alert[2], alert[3]
		assert.Contains(t, read(t, "alerts_test.yaml"), "alertname: "+name+"\n")
		assert.Regexp(t, `(?mi)^#+ `+heading+`$`, read(t, filepath.Join(repository, page)), name)
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	dir := t.TempDir()
	write(t, filepath.Join(dir, "rules.yaml"), rules)
	sh(t, dir, "promtool check rules rules.yaml")
}

var (
	selector   = regexp.MustCompile(`\b((?:weir|process|go)_\w+)(\{.*?\})?`)
	fixedLabel = regexp.MustCompile(`\w+="\w+"`)
)

func TestARealReplicaHasEverySeries(t *testing.T) {
	at, _ := mainJob(t, filepath.Join(released(t), "weir"))
	metrics := at.get(t, "/metrics", "")
	for _, query := range append(dashboardQueries(t), read(t, "alerts.yaml")) {
		selectors := selector.FindAllStringSubmatch(query, -1)
		require.NotEmpty(t, selectors, query)
		for _, s := range selectors {
			series := `(?m)^` + s[1] + `\b.*` + fixedLabel.FindString(s[2])
			assert.True(t, regexp.MustCompile(series).MatchString(metrics), "no series matches %s", s[0])
		}
	}
}
