package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
)

const liveTimeout = time.Minute

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find every mistake in a configuration file",
		Long: "Find every mistake in a configuration file, as run and reload would, and warn of settings that defeat their purpose.\n" +
			"No connection is made without --live. The exit code is 1 if there are errors; warnings don't change it.",
		Args: fileByFlag,
	}
	file := configFlag(cmd)
	live := cmd.Flags().Bool("live", false, "also compare with the server, changing nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan, err := config.Load(*file)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		for _, w := range slices.Concat(plan.Warnings, plan.UnreadableFiles()) {
			fmt.Fprintln(out, "warning:", w)
		}
		if *live {
			if err := checkLive(cmd.Context(), plan, out); err != nil {
				return err
			}
		}
		_, err = fmt.Fprintf(out, "%s: ok (revision %s)\n", *file, plan.Revision)
		return err
	}
	return cmd
}

func checkLive(ctx context.Context, plan *config.Plan, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	findings, err := broker.Inspect(ctx, plan)
	errs := 0
	for _, f := range findings {
		fmt.Fprintln(out, f)
		if f.Severity == broker.Error {
			errs++
		}
	}
	if err == nil && errs > 0 {
		return fmt.Errorf("the file and the server disagree: %d to mend", errs)
	}
	return err
}
