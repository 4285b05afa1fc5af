package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/await"
)

// operatorCommands returns the clients of a running replica.
func operatorCommands() []*cobra.Command {
	r := &remote{}
	commands := []*cobra.Command{
		r.statusCommand(),
		r.controlCommand("pause", "Stop a group on every replica, until it is resumed", "is paused on every replica"),
		r.controlCommand("resume", "End a group's pause and its throttles", "is resumed"),
		r.circuitCommand(), r.dlqCommand(), r.heldCommand(), r.fleetCommand(), r.reloadCommand(),
	}
	for _, cmd := range commands {
		// The variables are read later: as defaults they would show in the help.
		flags := cmd.PersistentFlags()
		flags.StringVar(&r.addr, "addr", "", "a replica's admin listener, as `host:port` or a URL (default $WEIR_ADDR, or "+defaultAddr+")")
		flags.StringVar(&r.token, "token", "", "a `secret` from admin.tokens (default $WEIR_TOKEN)")
		flags.StringVar(&r.ca, "ca", "", "trust the certificates in this PEM `file`, and use TLS (default $WEIR_CA)")
		flags.DurationVar(&r.timeout, "timeout", 0, "how long to wait for each answer (default 40s; 11m for a reload, replay or purge)")
		flags.BoolVar(&r.json, "json", false, "print JSON, for scripts")
	}
	return commands
}

// command returns a command that runs with r connected. Its arguments are the words of use after the first.
func (r *remote) command(use, short string, run func(args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: argsOf(use), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.connect(cmd); err != nil {
				return err
			}
			defer r.http.CloseIdleConnections()
			return run(args)
		},
	}
}

func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(children...)
	return cmd
}

func reasonFlag(cmd *cobra.Command, req *api.Request) {
	cmd.Flags().StringVarP(&req.Reason, "reason", "r", "", "`why`, for the history")
}

// sleep reports whether all of d passed before the command was interrupted.
func (r *remote) sleep(d time.Duration) bool { return await.Sleep(r.cmd.Context(), d) }
