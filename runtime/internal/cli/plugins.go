package cli

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the configuration file's JSON Schema, with this binary's plugins",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := config.Schema()
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(schema)
			return err
		},
	}
}

func handlersCommand() *cobra.Command {
	all := func() []handlers.Plugin { return append(handlers.Plugins(), handlers.Middlewares()...) }
	cmd := &cobra.Command{
		Use:   "handlers [name...]",
		Short: "List the handlers and middleware in this binary, with their options",
		Args:  cobra.OnlyValidArgs,
		RunE: func(cmd *cobra.Command, names []string) error {
			w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for i, p := range all() {
				if len(names) == 0 || slices.Contains(names, p.Name) {
					describePlugin(w, p, i >= len(handlers.Plugins()))
				}
			}
			return w.Flush()
		},
	}
	for _, p := range all() {
		cmd.ValidArgs = append(cmd.ValidArgs, p.Name)
	}
	return cmd
}

func describePlugin(w io.Writer, p handlers.Plugin, middleware bool) {
	title := p.Name
	if middleware {
		title += " (middleware)"
	}
	if p.Doc != "" {
		title += ": " + p.Doc
	}
	fmt.Fprintln(w, title)
	for _, key := range config.Keys(p.Options) {
		note := ""
		if key.Required {
			note = " Required."
		} else if key.Default != "" {
			note = " Default: " + key.Default + "."
		}
		fmt.Fprintf(w, "  %s\t%s\t%s%s\n", key.Path, key.Type, key.Doc, note)
	}
	fmt.Fprintln(w)
}
