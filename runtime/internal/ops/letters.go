package ops

import (
	"context"
	"fmt"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

// Letters is the fleet's dead letters, to read. Actions on them go through Ops.
func (o *Ops) Letters() *deadletter.Store { return o.opts.Letters }

// MaxPayload is the size of the largest message that the server takes.
func (o *Ops) MaxPayload() int64 { return o.opts.Conn.MaxPayload() }

// Replay starts a job for each group that has matching letters, or in a dry run counts them.
func (o *Ops) Replay(ctx context.Context, r api.BulkRequest, who string) (api.BulkResult, error) {
	if r.DryRun {
		return o.dryRun(ctx, r.Filter)
	}
	by := Actor{Who: who, Reason: r.Reason}
	jobs, err := o.opts.Letters.Replay(ctx, r.Filter, by)
	result := api.BulkResult{Jobs: jobs}
	for _, job := range jobs {
		result.Count += job.Total
		o.acted("replay", fmt.Sprintf("%d dead letters of group %s", job.Total, job.Group), by)
	}
	if err != nil && len(jobs) > 0 {
		err = fmt.Errorf("%w; %d letters of other groups are being replayed", err, result.Count)
	}
	return result, err
}

// Purge deletes the matching letters, or in a dry run counts them. It refuses an empty filter either way.
func (o *Ops) Purge(ctx context.Context, r api.BulkRequest, who string) (api.BulkResult, error) {
	if r.DryRun && !r.IsZero() {
		return o.dryRun(ctx, r.Filter)
	}
	by := Actor{Who: who, Reason: r.Reason}
	n, err := o.opts.Letters.Purge(ctx, r.Filter, by)
	if err == nil || n > 0 {
		o.acted("purge", fmt.Sprintf("%d dead letters", n), by)
	}
	if err != nil && n > 0 {
		err = fmt.Errorf("stopped after purging %d letters: %w", n, err)
	}
	return api.BulkResult{Count: n}, err
}

func (o *Ops) dryRun(ctx context.Context, f deadletter.Filter) (api.BulkResult, error) {
	n, err := o.opts.Letters.Count(ctx, f)
	return api.BulkResult{Count: n, DryRun: true}, err
}

// ReplayOne replays a letter, after editing it if r holds a payload or headers.
func (o *Ops) ReplayOne(ctx context.Context, id string, r api.EditRequest, who string) (deadletter.Job, error) {
	if r.Data == nil && r.Header == nil {
		result, err := o.Replay(ctx, api.BulkRequest{Request: r.Request, Filter: deadletter.Filter{IDs: []string{id}}}, who)
		switch {
		case err != nil:
			return deadletter.Job{}, err
		case len(result.Jobs) == 0:
			return deadletter.Job{}, missing("dead letter", id, "")
		}
		return result.Jobs[0], nil
	}
	by := Actor{Who: who, Reason: r.Reason}
	job, err := o.opts.Letters.EditAndReplay(ctx, id, deadletter.Edit{Data: r.Data, Header: r.Header}, by)
	if job.ID != "" {
		o.acted("edit and replay", "dead letter "+id, by)
	}
	return job, err
}

// CancelReplay ends a replay job.
func (o *Ops) CancelReplay(ctx context.Context, id string, by Actor) (deadletter.Job, error) {
	job, err := o.opts.Letters.Cancel(ctx, id, by)
	if err == nil {
		o.acted("cancel", "replay "+id, by)
	}
	return job, err
}

// countLetters returns the number of letters by group, or nil if they can't be counted in good time.
func (o *Ops) countLetters(ctx context.Context) map[string]uint64 {
	if !o.opts.Conn.IsConnected() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, viewTimeout)
	defer cancel()
	counts, err := o.opts.Letters.Counts(ctx)
	if err != nil {
		return nil
	}
	return counts
}
