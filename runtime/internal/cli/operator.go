package cli

import "github.com/spf13/cobra"

// OperatorCommands are the clients of a running replica.
func OperatorCommands() []*cobra.Command { return nil }
