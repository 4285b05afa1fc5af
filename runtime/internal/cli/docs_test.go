package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/group"
)

func page(t *testing.T, name string) string {
	text, err := os.ReadFile("../../../docs/" + name)
	require.NoError(t, err)
	return string(text)
}

func TestTheRunbookHasAHeadingForEachState(t *testing.T) {
	var headings []group.State
	for _, m := range regexp.MustCompile(`(?m)^## (.*)$`).FindAllStringSubmatch(page(t, "runbook.md"), -1) {
		headings = append(headings, group.State(m[1]))
	}
	assert.ElementsMatch(t, group.States[:], headings)
}

func TestTheManualNamesEveryOperatorCommand(t *testing.T) {
	manual := page(t, "operating.md")
	var check func(commands []*cobra.Command, prefix string)
	check = func(commands []*cobra.Command, prefix string) {
		for _, cmd := range commands {
			if check(cmd.Commands(), prefix+cmd.Name()+" "); !cmd.HasSubCommands() {
				assert.True(t, strings.Contains(manual, "`"+prefix+cmd.Use+"`"), "%s%s is missing", prefix, cmd.Use)
			}
		}
	}
	check(operatorCommands(), "weir ")
}
