package cli

import (
	"cmp"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

func (r *remote) dlqPurge() *cobra.Command {
	var req api.BulkRequest
	var yes bool
	cmd := r.letterCommand("purge [ID...]", "Delete dead letters for good", func(f deadletter.Filter) error {
		if req.Filter = f; f.IsZero() {
			return misuse(r.cmd, "a purge needs ids or a filter; --subject '>' picks every letter")
		}
		if !yes && !req.DryRun {
			switch found, err := r.confirmPurge(&req); {
			case err != nil:
				return err
			case !found:
				return r.printBulk(req, api.BulkResult{}, "purged")
			}
		}
		result, err := r.bulk("purge", req)
		if err != nil {
			return err
		}
		return r.printBulk(req, result, "purged")
	})
	bulkFlags(cmd, &req)
	yesFlag(cmd, &yes)
	return cmd
}

func bulkFlags(cmd *cobra.Command, req *api.BulkRequest) {
	cmd.Flags().BoolVarP(&req.DryRun, "dry-run", "n", false, "only count the letters")
	reasonFlag(cmd, &req.Request)
}

func (r *remote) bulk(action string, req api.BulkRequest) (api.BulkResult, error) {
	return post[api.BulkResult](r.slowly(), path("dead-letters", action), req)
}

// printBulk reports a count. A filter may well match nothing, but an id should name a letter.
func (r *remote) printBulk(req api.BulkRequest, result api.BulkResult, done string) error {
	err := r.print(result, func(s *sheet) {
		if result.DryRun {
			done = "would be " + done
		}
		s.line("%s %s.", plural(result.Count, "dead letter"), done)
	})
	named := map[string]bool{}
	for _, id := range req.IDs {
		named[id] = true
	}
	if n := uint64(len(named)); err == nil && result.Count < n {
		return fail(exitNotFound, "ids that match no dead letter: %d of %d", n-result.Count, n)
	}
	return err
}

// confirmPurge asks with the count, unless it finds no letter. It narrows req to spare those that come while it waits.
func (r *remote) confirmPurge(req *api.BulkRequest) (found bool, err error) {
	what := describeFilter(req.Filter)
	newest, err := get[deadletter.Page](r, "/dead-letters", url.Values{"limit": {"1"}})
	if err != nil || len(newest.Letters) == 0 || newest.Letters[0].DeadAt.Before(req.Since) {
		return false, err
	}
	// That letter's time is by the clock that filters go by, which this machine's is not.
	if end := newest.Letters[0].DeadAt.Add(time.Nanosecond); req.Until.IsZero() || end.Before(req.Until) {
		req.Until = end
	}

	trial := *req
	trial.DryRun = true
	result, err := r.bulk("purge", trial)
	if err != nil || result.Count == 0 {
		return false, err
	}
	return true, r.confirm("Delete " + plural(result.Count, "dead letter") + " (" + what + ") for good?")
}

func (r *remote) dlqPurges() *cobra.Command {
	return r.command("purges", "List the last purges: who, when and why", func([]string) error {
		list, err := get[api.Purges](r, "/purges", nil)
		if err != nil {
			return err
		}
		return r.print(list, func(s *sheet) {
			if len(list.Purges) == 0 {
				s.line("No purges.")
				return
			}
			s.table([]string{"when", "who", "letters", "filter", "reason"}, rowsOf(list.Purges, func(p deadletter.Purge) []string {
				count := number(p.Count)
				if !p.Finished || p.Error != "" {
					count += " (unfinished)"
				}
				return []string{stamp(p.At), p.Who, count, describeFilter(p.Filter), cmp.Or(p.Reason, blank)}
			}))
		})
	})
}
