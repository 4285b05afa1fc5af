package cli

import (
	"cmp"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

func (r *remote) dlqReplay() *cobra.Command {
	var req api.BulkRequest
	var all, noWait bool
	cmd := r.letterCommand("replay [ID...]", "Run dead letters again, each in the group that it failed in", func(f deadletter.Filter) error {
		if req.Filter = f; f.IsZero() != all {
			return misuse(r.cmd, "a replay takes either ids or a filter, or --all")
		}
		result, err := r.bulk("replay", req)
		if err != nil {
			return err
		}
		return r.finishReplay(req, result, noWait)
	})
	cmd.Long = cmd.Short + ", through its breaker and rate limits.\n" +
		"The replay runs on the fleet, and goes on if this command is interrupted. A letter that fails again is kept again."
	cmd.Flags().BoolVar(&all, "all", false, "every letter of every group")
	noWaitFlag(cmd, &noWait)
	bulkFlags(cmd, &req)
	return cmd
}

func noWaitFlag(cmd *cobra.Command, noWait *bool) {
	cmd.Flags().BoolVar(noWait, "no-wait", false, "start the replay and return; dlq replays shows how far it is")
}

func (r *remote) finishReplay(req api.BulkRequest, result api.BulkResult, noWait bool) error {
	switch {
	case len(result.Jobs) == 0:
		return r.printBulk(req, result, "replayed")
	case noWait:
		ids := namesOf(result.Jobs, func(j deadletter.Job) string { return j.ID })
		return r.printBulk(req, result, "queued, as replay "+strings.Join(ids, ", "))
	}
	if err := r.follow(result.Jobs); err != nil {
		return err
	}
	for _, job := range result.Jobs {
		switch {
		case job.State == deadletter.JobCancelled:
			return fail(exitFailed, "replay %s was cancelled by %s, after %d of %d letters", job.ID, job.CancelledBy, job.Done, job.Total)
		case job.Unreadable > 0:
			return fail(exitFailed, "replay %s left %s in place; dlq list says why", job.ID, plural(job.Unreadable, "unreadable letter"))
		}
	}
	defer r.noteNewLetters(result.Jobs)
	return r.printBulk(req, result, "replayed")
}

// noteNewLetters warns that letters may have failed again, which a job counts as done.
func (r *remote) noteNewLetters(jobs []deadletter.Job) {
	since := deadletter.Filter{Since: jobs[0].AskedAt.Add(1)}
	if len(jobs) == 1 {
		since.Group = jobs[0].Group
	}
	if page, err := get[deadletter.Page](r, "/dead-letters", filterQuery(since)); err == nil && page.Total > 0 {
		r.note("Stored meanwhile, having failed again or for the first time: %s%s.", atLeast(page.Exact), plural(page.Total, "dead letter"))
	}
}

func (r *remote) dlqEdit() *cobra.Command {
	var req api.EditRequest
	var file string
	var headers []string
	var noWait bool
	cmd := r.command("edit ID", "Replace a dead letter's payload or headers, and replay it", func(args []string) (err error) {
		if file == "" && len(headers) == 0 {
			return misuse(r.cmd, "an edit needs --payload or --header")
		}
		if file != "" {
			if req.Data, err = r.readPayload(file); err != nil {
				return err
			}
		}
		if len(headers) > 0 {
			if req.Header, err = r.editHeaders(args[0], headers); err != nil {
				return err
			}
		}
		job, err := post[deadletter.Job](r.slowly(), path("dead-letters", args[0], "replay"), req)
		if err != nil {
			return err
		}
		return r.finishReplay(api.BulkRequest{}, api.BulkResult{Count: job.Total, Jobs: []deadletter.Job{job}}, noWait)
	})
	cmd.Long = cmd.Short + ".\nThe edited letter takes the original's place: export that first if you may want it."
	cmd.Flags().StringVar(&file, "payload", "", "the `file` that holds the new payload, or - for standard input")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "set a header, as `'Name: value'`, or remove one, as 'Name:'; may be repeated")
	noWaitFlag(cmd, &noWait)
	reasonFlag(cmd, &req.Request)
	return r.completeArgs(cmd, r.letterIDs)
}

func (r *remote) readPayload(file string) (*[]byte, error) {
	var data []byte
	var err error
	if file == "-" {
		data, err = io.ReadAll(r.cmd.InOrStdin())
	} else {
		data, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, fail(exitUsage, "--payload: %v", err)
	}
	return &data, nil
}

// editHeaders returns a letter's headers after the changes.
func (r *remote) editHeaders(id string, changes []string) (*nats.Header, error) {
	l, err := get[api.Letter](r, path("dead-letters", id), nil)
	if err != nil {
		return nil, err
	}
	if l.RawHeader != nil {
		return nil, misuse(r.cmd, "this letter's headers are not all UTF-8, and --header would change those too")
	}
	for _, change := range changes {
		name, value, ok := strings.Cut(change, ":")
		if !ok {
			return nil, misuse(r.cmd, "--header is 'Name: value', or 'Name:' to remove one")
		}
		if value = strings.TrimSpace(value); value == "" {
			l.Header.Del(name)
		} else {
			l.Header.Set(name, value)
		}
	}
	return &l.Header, nil
}

func (r *remote) dlqReplays() *cobra.Command {
	var group string
	cmd := r.command("replays", "List replays, with their progress", func([]string) error {
		list, err := get[api.Replays](r, "/replays", url.Values{"group": {group}})
		if err != nil {
			return err
		}
		return r.print(list, func(s *sheet) { s.jobs(list.Replays...) })
	})
	cmd.Flags().StringVarP(&group, "group", "g", "", "only this `group`'s")
	r.completeFlag(cmd, "group", r.groupNames)
	return cmd
}

func (r *remote) dlqCancel() *cobra.Command {
	var req api.Request
	cmd := r.command("cancel REPLAY", "End a replay; the letters that it has not reached stay", func(args []string) error {
		job, err := post[deadletter.Job](r, path("replays", args[0], "cancel"), req)
		if err != nil {
			return err
		}
		return r.print(job, func(s *sheet) { s.jobs(job) })
	})
	reasonFlag(cmd, &req)
	return r.completeArgs(cmd, r.unfinishedReplays)
}

func (s *sheet) jobs(jobs ...deadletter.Job) {
	if len(jobs) == 0 {
		s.line("No replays.")
		return
	}
	s.table([]string{"replay", "group", "state", "done", "asked", "who", "reason"}, rowsOf(jobs, func(j deadletter.Job) []string {
		return []string{j.ID, j.Group, string(j.State), number(j.Done) + " of " + number(j.Total), stamp(j.AskedAt), j.Who, cmp.Or(j.Reason, blank)}
	}))
}
