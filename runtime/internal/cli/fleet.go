package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
)

func (r *remote) fleetCommand() *cobra.Command {
	return r.command("fleet", "List the replicas, with their versions, config revisions and reload errors", func([]string) error {
		f, err := get[api.Fleet](r, "/fleet", nil)
		if err != nil {
			return err
		}
		return r.print(f, func(s *sheet) { s.fleet(f) })
	})
}

func (s *sheet) fleet(f api.Fleet) {
	revisions := map[string]bool{}
	s.table([]string{"replica", "version", "revision", "up", "notes"}, rowsOf(f.Replicas, func(r api.Replica) []string {
		revisions[r.Revision] = true
		var notes []string
		if r.Replica == f.Replica {
			notes = append(notes, "answered this")
		}
		if !r.Answering {
			notes = append(notes, "silent; last seen "+span(f.Now.Sub(r.SeenAt))+" ago")
		}
		if r.ReloadError != "" {
			notes = append(notes, "its last reload failed")
		}
		return []string{r.Replica, r.Version, r.Revision, span(f.Now.Sub(r.StartedAt)), strings.Join(notes, "; ")}
	}))
	if len(revisions) > 1 {
		s.line("")
		s.line("The replicas run %d different configurations.", len(revisions))
	}
	for _, r := range f.Replicas {
		if r.ReloadError != "" {
			s.line("")
			s.line("Replica %s refused its file, and runs the last good one:", r.Replica)
			s.indented(r.ReloadError)
		}
	}
	s.partial(f.View)
}

func (s *sheet) indented(lines string) {
	for line := range strings.Lines(lines) {
		s.line("  %s", strings.TrimSuffix(line, "\n"))
	}
}

func (r *remote) reloadCommand() *cobra.Command {
	var req api.Request
	cmd := r.command("reload", "Have one replica read its configuration file again", func([]string) error {
		result, err := post[api.Reloaded](r.slowly(), "/reload", req)
		if err != nil {
			return err
		}
		return r.print(result, func(s *sheet) {
			s.line("Revision %s is in force, with %s.", result.Revision, plural(len(result.Changed), "change"))
			for _, change := range result.Changed {
				s.line("  %s", change)
			}
		})
	})
	cmd.Long = "Have the replica at --addr read its configuration file again. Each replica has its own file.\n" +
		"A file with mistakes changes nothing: they are listed, and the exit code is 1."
	cmd.Flags().StringVarP(&req.Reason, "reason", "r", "", "`why`, for the replica's log")
	return cmd
}
