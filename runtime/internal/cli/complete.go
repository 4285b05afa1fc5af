package cli

import (
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

const completeTimeout = 2 * time.Second

// A lister asks the replica for the names that could follow args and begin with prefix. On an error it has none.
type lister func(args []string, prefix string) []string

// complete offers names to the shell, but none that a shell or a terminal could act on: keys come from messages.
func (r *remote) complete(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (offers []string, _ cobra.ShellCompDirective) {
		r.timeout = completeTimeout
		if r.connect(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		for _, name := range list(args, prefix) {
			if name != "" && strings.HasPrefix(name, prefix) && inert(name) == name && !strings.ContainsAny(name, "`$\\\"'!;&|<>()") {
				offers = append(offers, name)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArgs completes each of cmd's arguments from its own list.
func (r *remote) completeArgs(cmd *cobra.Command, lists ...lister) *cobra.Command {
	cmd.ValidArgsFunction = r.complete(func(args []string, prefix string) []string {
		if len(args) >= len(lists) {
			return nil
		}
		return lists[len(args)](args, prefix)
	})
	return cmd
}

func (r *remote) completeFlag(cmd *cobra.Command, flag string, list lister) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, r.complete(list)))
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

func (r *remote) groupNames([]string, string) []string {
	list, _ := get[api.Groups](r, "/groups", nil)
	return namesOf(list.Groups, func(g api.Group) string { return g.Name })
}

func (r *remote) circuitKeys(_ []string, prefix string) []string {
	list, _ := get[api.Circuits](r, "/circuits", url.Values{"search": {prefix}})
	return namesOf(list.Circuits, func(c api.Circuit) string { return c.Key })
}

func (r *remote) heldKeys(args []string, _ string) []string {
	list, _ := get[api.HeldKeys](r, "/held-keys", url.Values{"group": {args[0]}})
	return namesOf(list.HeldKeys, func(k api.HeldKey) string { return k.Key })
}

func (r *remote) letterIDs([]string, string) []string {
	page, _ := get[deadletter.Page](r, "/dead-letters", nil)
	return namesOf(page.Letters, func(e deadletter.Entry) string { return e.ID })
}

func (r *remote) letterClasses([]string, string) []string {
	summary, _ := get[deadletter.Summary](r, "/dead-letters/summary", nil)
	return namesOf(summary.Classes, func(t deadletter.Tally) string { return t.Value })
}

func (r *remote) unfinishedReplays([]string, string) (ids []string) {
	list, _ := get[api.Replays](r, "/replays", nil)
	for _, job := range list.Replays {
		if !job.Finished() {
			ids = append(ids, job.ID)
		}
	}
	return ids
}
