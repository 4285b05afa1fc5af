package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/runtime/internal/fleet"
)

const (
	// MaxJobs is the most unfinished jobs that one group may have.
	MaxJobs = 16

	keptJobs   = 20 // finished ones, per group
	jobsPrefix = "replay."
)

// JobState is how far a job has come.
type JobState string

// The states of a job.
const (
	JobQueued    JobState = "queued" // no replica that runs the group has taken it up
	JobRunning   JobState = "running"
	JobDone      JobState = "done"
	JobCancelled JobState = "cancelled"
)

// Job is a replay of one group's letters: those that match Filter, up to the sequence Through.
type Job struct {
	ID      string    `json:"id"`
	Group   string    `json:"group"`
	Filter  Filter    `json:"filter"` // a finished job keeps its first 10 ids
	Through uint64    `json:"through"`
	EditOf  string    `json:"edit_of,omitempty"` // the letter that this job's letter replaced
	Who     string    `json:"who"`
	Reason  string    `json:"reason"`
	AskedAt time.Time `json:"asked_at"`

	State      JobState `json:"state"`
	Total      uint64   `json:"total"`
	Done       uint64   `json:"done"`       // handled, discarded or stored anew; letters that went another way are not counted
	Unreadable uint64   `json:"unreadable"` // left in place
	Reached    uint64   `json:"reached"`    // no later sequence has been offered

	FinishedAt   time.Time `json:"finished_at,omitzero"`
	CancelledBy  string    `json:"cancelled_by,omitempty"`
	CancelReason string    `json:"cancel_reason,omitempty"`
}

// Finished reports whether the job is done or cancelled.
func (j Job) Finished() bool { return j.State == JobDone || j.State == JobCancelled }

func (j *Job) finish(state JobState) {
	j.State, j.FinishedAt, j.Filter = state, time.Now().UTC(), j.Filter.abridged()
}

func jobsKey(group string) string { return jobsPrefix + fleet.Token(group) }

// Jobs returns a group's unfinished jobs and its last 20 finished ones, newest first; every group's, if group is empty.
func (s *Store) Jobs(ctx context.Context, group string) ([]Job, error) {
	jobs, err := s.readJobs(ctx, group)
	if err != nil {
		return nil, fmt.Errorf("list replays: %w", err)
	}
	slices.SortFunc(jobs, func(a, b Job) int {
		return cmp.Or(b.AskedAt.Compare(a.AskedAt), strings.Compare(a.Group, b.Group))
	})
	return append([]Job{}, jobs...), nil
}

func (s *Store) readJobs(ctx context.Context, group string) ([]Job, error) {
	if group != "" {
		jobs, _, err := readRoll[Job](ctx, s, jobsKey(group))
		return jobs, err
	}
	entries, err := s.fleet.Store().List(ctx, jobsPrefix+"*")
	var all []Job
	for _, e := range entries {
		jobs, _ := decodeRoll[Job](e) // one unreadable record must not hide the rest; the watch logs it
		all = append(all, jobs...)
	}
	return all, err
}

// Job returns one job.
func (s *Store) Job(ctx context.Context, id string) (Job, error) {
	jobs, err := s.Jobs(ctx, "")
	if err != nil {
		return Job{}, err
	}
	if j := findJob(jobs, id); j != nil {
		return *j, nil
	}
	return Job{}, noJob(id)
}

// Cancel ends a job, and leaves the letters that it has not yet handed to the group. It does nothing to a finished job.
func (s *Store) Cancel(ctx context.Context, id string, by Actor) (Job, error) {
	job, err := s.Job(ctx, id)
	if err != nil {
		return Job{}, err
	}
	by = by.clipped()
	return s.updateJob(ctx, job, func(j *Job) {
		if !j.Finished() {
			j.CancelledBy, j.CancelReason = by.Who, by.Reason
			j.finish(JobCancelled)
		}
	})
}

func (s *Store) addJob(ctx context.Context, job Job) error {
	err := updateRoll(ctx, s, jobsKey(job.Group), func(jobs []Job) ([]Job, error) {
		jobs = append(jobs, job)
		// Half the room is for what jobs gain as they end.
		if open := unfinished(jobs); len(open) > MaxJobs || len(open) > 1 && jsonSize(open) > s.rollRoom()/2 {
			return nil, fmt.Errorf("%w: wait for one, or cancel one", ErrBusy)
		}
		return s.trimJobs(jobs), nil
	})
	if err != nil {
		return fmt.Errorf("record a replay for group %q: %w", job.Group, err)
	}
	return nil
}

func (s *Store) updateJob(ctx context.Context, job Job, change func(*Job)) (Job, error) {
	err := updateRoll(ctx, s, jobsKey(job.Group), func(jobs []Job) ([]Job, error) {
		j := findJob(jobs, job.ID)
		if j == nil {
			return nil, noJob(job.ID)
		}
		change(j)
		job = *j
		return s.trimJobs(jobs), nil
	})
	if err != nil && !errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("update replay %s: %w", job.ID, err)
	}
	return job, err
}

// trimJobs forgets the jobs that finished longest ago.
func (s *Store) trimJobs(jobs []Job) []Job {
	finished := slices.DeleteFunc(slices.Clone(jobs), func(j Job) bool { return !j.Finished() })
	slices.SortStableFunc(finished, func(a, b Job) int { return a.FinishedAt.Compare(b.FinishedAt) })
	for ; len(finished) > keptJobs || len(finished) > 0 && jsonSize(jobs) > s.rollRoom(); finished = finished[1:] {
		jobs = slices.DeleteFunc(jobs, func(j Job) bool { return j.ID == finished[0].ID })
	}
	return jobs
}

func unfinished(jobs []Job) []Job { return slices.DeleteFunc(slices.Clone(jobs), Job.Finished) }

func findJob(jobs []Job, id string) *Job {
	if i := slices.IndexFunc(jobs, func(j Job) bool { return j.ID == id }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

func noJob(id string) error { return fmt.Errorf("replay %q %w", clip(id, 64), ErrNotFound) }
