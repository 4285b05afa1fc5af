package cli

import (
	"net/url"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
)

func (r *remote) heldCommand() *cobra.Command {
	return parent("held", "List, retry or skip the order_by keys that wait for an operator",
		r.heldList(),
		r.heldAction("retry", "Run a held key's message again, with fresh attempts", "runs again, with fresh attempts"),
		r.heldAction("skip", "Make a dead letter of a held key's message, so that the key goes on", "becomes a dead letter, and the key goes on"),
	)
}

func (r *remote) heldList() *cobra.Command {
	var group string
	var limit int
	cmd := r.command("list", "List held keys, each with the message that it has stopped at", func([]string) error {
		list, err := collect(r, "/held-keys", url.Values{"group": {group}}, limit, api.MaxLimit,
			func(p *api.HeldKeys) (*[]api.HeldKey, *string) { return &p.HeldKeys, &p.Next })
		if err != nil {
			return err
		}
		return r.print(list, func(s *sheet) { s.heldKeys(list) })
	})
	cmd.Flags().StringVarP(&group, "group", "g", "", "only this `group`'s")
	cmd.Flags().IntVar(&limit, "limit", api.DefaultLimit, "the most to list")
	r.completeFlag(cmd, "group", r.groupNames)
	return cmd
}

func (r *remote) heldAction(action, short, result string) *cobra.Command {
	var req api.KeyRequest
	cmd := r.command(action+" GROUP [KEY]", short, func(args []string) error {
		if req.Group = args[0]; len(args) > 1 {
			req.Key = &args[1]
		} else if req.Sequence == 0 {
			return misuse(r.cmd, "missing KEY or --sequence")
		}
		k, err := post[api.HeldKey](r, path("held-keys", action), req)
		if err != nil {
			return err
		}
		return r.print(k, func(s *sheet) { s.line("Message %d, of key %q in group %s, %s.", k.Sequence, k.Key, k.Group, result) })
	})
	cmd.Flags().Uint64Var(&req.Sequence, "sequence", 0, "the held message's `number` in the stream; a key that has moved past it is left alone")
	reasonFlag(cmd, &req.Request)
	return r.completeArgs(cmd, r.groupNames, r.heldKeys)
}

func (s *sheet) heldKeys(list api.HeldKeys) {
	if len(list.HeldKeys) == 0 {
		s.line("No held keys.")
	} else {
		s.table([]string{"group", "key", "sequence", "for", "waiting", "attempts", "class", "error"}, rowsOf(list.HeldKeys, func(k api.HeldKey) []string {
			return []string{k.Group, k.Key, sequence(k.Sequence), span(list.Now.Sub(k.Since)), number(k.Waiting), number(k.Attempts), k.Class, k.Error}
		}))
	}
	s.more(len(list.HeldKeys), number(list.Total), list.Next)
	s.partial(list.View)
}
