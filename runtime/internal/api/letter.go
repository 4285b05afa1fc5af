package api

import (
	"github.com/nats-io/nats.go"

	"github.com/weir/weir/runtime/internal/deadletter"
)

// Pages, summaries, jobs and purges travel as package deadletter defines them.

// Letter is a whole dead letter, as a client reads it.
type Letter struct {
	deadletter.Entry
	Header nats.Header `json:"headers"`
	Data   []byte      `json:"data"`

	// Exact copies of those that are not UTF-8.
	RawSubject []byte      `json:"subject_base64,omitempty"`
	RawKey     []byte      `json:"key_base64,omitempty"`
	RawHeader  [][2][]byte `json:"headers_base64,omitempty"`
}

// BulkRequest picks the letters to replay or purge.
type BulkRequest struct {
	Request
	deadletter.Filter
	DryRun bool `json:"dry_run,omitempty"`
}

// BulkResult says how many letters a replay or purge covered, or would.
type BulkResult struct {
	Count  uint64           `json:"count"`
	DryRun bool             `json:"dry_run"`
	Jobs   []deadletter.Job `json:"jobs,omitzero"` // of a replay
}

// EditRequest replays one letter. A nil field keeps that part of it.
type EditRequest struct {
	Request
	Data   *[]byte      `json:"data,omitempty"`
	Header *nats.Header `json:"headers,omitempty"`
}

// Replays lists replay jobs, newest first.
type Replays struct {
	Replays []deadletter.Job `json:"replays"`
}

// Purges lists purges, newest first.
type Purges struct {
	Purges []deadletter.Purge `json:"purges"`
}
