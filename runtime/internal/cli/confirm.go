package cli

import (
	"bufio"
	"strings"

	"github.com/spf13/cobra"
)

func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "don't ask first")
}

// confirm asks on standard error, and fails unless the answer on standard input is yes.
func (r *remote) confirm(question string) error {
	r.cmd.PrintErr(inert(question) + " [y/N] ")
	answered := make(chan string, 1)
	go func() { // a read can't be interrupted, so this may last until the process exits
		line, _ := bufio.NewReader(r.cmd.InOrStdin()).ReadString('\n') // the end of the input is a no
		answered <- line
	}()
	select {
	case <-r.cmd.Context().Done():
		r.note("")
		return fail(exitInterrupted, "interrupted; nothing was done")
	case line := <-answered:
		if answer := strings.ToLower(strings.TrimSpace(line)); answer == "y" || answer == "yes" {
			return nil
		}
		if line == "" {
			r.note("")
		}
		return fail(exitUnconfirmed, "not confirmed, so nothing was done; --yes skips the question")
	}
}
