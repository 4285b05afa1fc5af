package cli

import (
	"net/url"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

const (
	pollReplay = 200 * time.Millisecond
	stalledFor = 3 * time.Second  // before the wait is explained
	absentFor  = 15 * time.Second // before a replica that does not answer is given up
)

// follow updates jobs until all have finished. In a terminal, it shows a bar once that takes more than a moment.
func (r *remote) follow(jobs []deadletter.Job) error {
	bar := r.progressBar(jobs)
	defer bar.Clear() //nolint:errcheck // only a picture

	var done uint64
	var explained bool
	for moved, seen := time.Now(), time.Now(); r.sleep(pollReplay); {
		switch err := r.refresh(jobs); {
		case err == nil:
			seen = time.Now()
		case codeOf(err) == exitInterrupted:
		case codeOf(err) != exitUnavailable || time.Since(seen) > absentFor:
			return fail(codeOf(err), "%v; the replay goes on, and dlq replays shows it", err)
		}
		waiting := slices.IndexFunc(jobs, func(j deadletter.Job) bool { return !j.Finished() })
		if waiting < 0 {
			return nil
		}
		if now := sumOf(jobs, func(j deadletter.Job) uint64 { return min(j.Done, j.Total) }); now != done {
			done, moved, explained = now, time.Now(), false
		}
		if !explained && time.Since(moved) > stalledFor {
			explained, _ = true, bar.Clear()
			r.explainWait(jobs[waiting].Group)
		}
		_ = bar.Set64(int64(done))
	}
	return fail(exitInterrupted, "interrupted; the replay goes on: dlq replays shows it, and dlq cancel ends it")
}

func (r *remote) progressBar(jobs []deadletter.Job) *progressbar.ProgressBar {
	out := r.cmd.ErrOrStderr()
	return progressbar.NewOptions64(int64(sumOf(jobs, func(j deadletter.Job) uint64 { return j.Total })),
		progressbar.OptionSetWriter(out), progressbar.OptionSetVisibility(terminalWidth(out) > 0),
		progressbar.OptionSetDescription("Replaying"), progressbar.OptionSetWidth(20), progressbar.OptionShowCount(),
	)
}

func sumOf(jobs []deadletter.Job, part func(deadletter.Job) uint64) (sum uint64) {
	for _, j := range jobs {
		sum += part(j)
	}
	return sum
}

func (r *remote) refresh(jobs []deadletter.Job) error {
	query := url.Values{}
	if len(jobs) == 1 {
		query.Set("group", jobs[0].Group)
	}
	list, err := get[api.Replays](r, "/replays", query)
	if err != nil {
		return err
	}
	for i, job := range jobs {
		if at := slices.IndexFunc(list.Replays, func(j deadletter.Job) bool { return j.ID == job.ID }); at >= 0 {
			jobs[i] = list.Replays[at]
		} else if !job.Finished() {
			return fail(exitNotFound, "replay %s is no longer listed", job.ID)
		}
	}
	return nil
}

func (r *remote) explainWait(group string) {
	switch g, err := get[api.GroupDetail](r, path("groups", group), nil); {
	case err == nil:
		r.note("Waiting for group %s (%s): %s", group, g.State, g.Reason)
	case codeOf(err) == exitNotFound:
		r.note("Waiting for a replica that runs group %s; none does now.", group)
	}
}
