package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// refuseMisuse makes wrong arguments and unknown subcommands usage errors, for cmd and those below it. Left alone,
// cobra exits 1 at the first, and answers an unknown subcommand with the help and success.
func refuseMisuse(cmd *cobra.Command) {
	if !cmd.Runnable() {
		cmd.Args, cmd.SuggestionsMinimumDistance = knownCommand, 2
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args); err != nil {
				return misuse(cmd, err.Error())
			}
			return nil
		}
	}
	for _, child := range cmd.Commands() {
		refuseMisuse(child)
	}
}

func misuse(cmd *cobra.Command, problem string) error {
	return fail(exitUsage, "%s; see %s --help", problem, cmd.CommandPath())
}

func knownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q (did you mean %q?)", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// fileByFlag is for the commands that read a configuration file, which people try to give as an argument.
func fileByFlag(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("too many arguments: name the file with --config")
	}
	return nil
}

// argsOf holds arguments to a usage line such as "retry GROUP [KEY]" or "purge [ID...]". A surplus argument is not
// quoted, since it may be a token that has lost its flag.
func argsOf(use string) cobra.PositionalArgs {
	names := strings.Fields(use)[1:]
	required := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name[0] == '[' })
	return func(_ *cobra.Command, args []string) error {
		switch empty := slices.Index(args, ""); {
		case len(args) < len(required):
			return errors.New("missing " + required[len(args)])
		case len(args) > len(names) && !strings.HasSuffix(use, "...]"):
			return errors.New("too many arguments")
		case empty >= 0 && empty < len(required):
			return errors.New(required[empty] + " is empty")
		}
		return nil
	}
}

// flagError cuts off where pflag quotes the whole of an argument such as -token=secret.
func flagError(cmd *cobra.Command, err error) error {
	problem, _, _ := strings.Cut(err.Error(), " in -")
	if strings.HasPrefix(problem, "bad flag syntax") {
		problem, _, _ = strings.Cut(problem, "=")
	}
	return misuse(cmd, problem)
}
