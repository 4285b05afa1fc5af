// Package cli is the weir command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	goruntime "runtime"
	"syscall"

	"github.com/spf13/cobra"
)

// A Runner runs a configuration file until ctx ends, and reloads it at each hangup.
type Runner func(ctx context.Context, configFile string, hangups <-chan os.Signal) error

// Main runs the command that the process's arguments name, and returns its exit code.
func Main(version string, run Runner) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills the process at once

	root := newRoot(version, run)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if _, logged := errors.AsType[Logged](err); !logged {
		root.PrintErrln(err)
	}
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return 1
}

func newRoot(version string, run Runner) *cobra.Command {
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Run NATS JetStream consumers behind circuit breakers and rate limits",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(flagError)
	section := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, c := range commands {
			c.GroupID = id
			root.AddCommand(c)
		}
	}
	section("config", "With a configuration file:", runCommand(run), checkCommand(), permissionsCommand())
	section("operate", "With a running replica:", operatorCommands()...)
	section("binary", "About this binary:", schemaCommand(), handlersCommand(), versionCommand(version))
	refuseMisuse(root)
	return root
}

// configFlag gives cmd the --config flag.
func configFlag(cmd *cobra.Command) *string {
	file := cmd.Flags().StringP("config", "c", "weir.yaml", "the configuration `file`")
	cobra.CheckErr(cmd.MarkFlagFilename("config", "yaml", "yml", "json"))
	return file
}

func runCommand(run Runner) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Consume as a configuration file says",
		Long: "Consume as a configuration file says.\n\n" +
			"SIGTERM or Ctrl-C drains: running handlers finish and are acked, and the rest goes back to the broker.\n" +
			"The file is reloaded on SIGHUP, and whenever it or a file that it names has changed.",
		Args: fileByFlag,
	}
	file := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		return run(cmd.Context(), *file, hangups)
	}
	return cmd
}

func versionCommand(version string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "weir %s %s %s/%s\n", version, goruntime.Version(), goruntime.GOOS, goruntime.GOARCH)
			return err
		},
	}
}
