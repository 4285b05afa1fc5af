package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/handlers/publish"
	"github.com/weir/weir/handlers/request"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/ops"
)

func permissionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "permissions",
		Short: "Print the least NATS permissions that a configuration file needs",
		Long: "Print the least NATS permissions that a configuration file needs, as a block for a user in nats-server's configuration.\n" +
			"No connection is made. If a plugin of your own uses NATS, add its subjects.",
		Args: fileByFlag,
	}
	file := configFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan, err := config.Load(*file)
		if err != nil {
			return err
		}
		peers := ops.Prefix(plan.Name) + ".>"
		others := broker.Permissions{Publish: []string{peers}, Subscribe: []string{peers}}
		for _, g := range plan.Groups {
			sent := sentBy(g)
			if slices.ContainsFunc(sent, func(subject string) bool { return subject == ">" || strings.HasPrefix(subject, "*") }) {
				cmd.PrintErrf("warning: group %s sends to a subject that starts with a placeholder, so the grant is wide; give it a fixed first token\n", g.Name)
			}
			others.Publish = append(others.Publish, sent...)
		}
		write := writeServerConfig
		if *asJSON {
			write = writePermissionsJSON
		}
		return write(cmd.OutOrStdout(), broker.Needs(plan).With(others))
	}
	return cmd
}

// sentBy returns patterns for the subjects that a group's built-in handlers send to.
func sentBy(g *config.Group) (patterns []string) {
	for _, route := range g.Routes {
		var template string
		switch opts := route.Handler.Options.(type) {
		case request.Options:
			template = opts.Subject
		case publish.Options:
			template = opts.Subject
		default:
			continue
		}
		consumed := g.Subjects
		if route.Subject != "" {
			consumed = []string{route.Subject}
		} else if len(consumed) == 0 {
			consumed = []string{">"}
		}
		for _, subject := range consumed {
			patterns = append(patterns, subjectPattern(template, subject))
		}
	}
	return patterns
}

var (
	anyPlaceholder     = regexp.MustCompile(`\{\{(?:"(?:[^"\\]|\\.)*"|[^"}])*\}\}`)
	subjectPlaceholder = regexp.MustCompile(`^\{\{\s*subject\s*[|}]`)
)

// subjectPattern covers all that a template can give for the subjects that consumed matches.
// Only {{ subject }} can span tokens.
func subjectPattern(template, consumed string) string {
	tokens := strings.Split(anyPlaceholder.ReplaceAllStringFunc(template, func(placeholder string) string {
		if subjectPlaceholder.MatchString(placeholder) {
			return consumed
		}
		return "*"
	}), ".")
	for i, token := range tokens {
		if strings.Contains(token, ">") {
			return strings.Join(append(tokens[:i], ">"), ".")
		}
		if strings.Contains(token, "*") {
			tokens[i] = "*"
		}
	}
	return strings.Join(tokens, ".")
}

func writeServerConfig(w io.Writer, p broker.Permissions) error {
	allow := func(subjects []string) string {
		var lines strings.Builder
		for _, subject := range subjects {
			fmt.Fprintf(&lines, "      %q\n", subject)
		}
		return "{\n    allow: [\n" + lines.String() + "    ]\n  }"
	}
	_, err := fmt.Fprintf(w, "permissions: {\n  publish: %s\n  subscribe: %s\n}\n", allow(p.Publish), allow(p.Subscribe))
	return err
}

func writePermissionsJSON(w io.Writer, p broker.Permissions) error {
	type allowed struct {
		Allow []string `json:"allow"`
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // subjects end in >
	return encoder.Encode(struct {
		Publish   allowed `json:"publish"`
		Subscribe allowed `json:"subscribe"`
	}{allowed{p.Publish}, allowed{p.Subscribe}})
}
