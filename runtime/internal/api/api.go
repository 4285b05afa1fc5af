// Package api holds the bodies of the admin API's requests and answers, which the server and the CLI share.
// docs/openapi.yaml describes them, and a test holds it true.
package api

import "time"

// Prefix starts the path of every API route.
const Prefix = "/api/v1"

// Page sizes of the lists of circuits and held keys.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Error is the body of every 4xx and 5xx answer.
type Error struct {
	Message  string    `json:"error"`
	Problems []Problem `json:"problems,omitempty"` // of a config file that a reload refused
}

// Problem is one mistake in a config file.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// View says how far an answer about the whole fleet can be trusted.
type View struct {
	Now     time.Time `json:"now"`
	Partial string    `json:"partial,omitempty"` // what is missing, and why
}

// MaxReason is the most characters that a reason may have.
const MaxReason = 500

// Request is what every POST takes.
type Request struct {
	Reason string `json:"reason,omitempty"`
}

// Why returns the reason, of a Request or of any body that embeds one.
func (r Request) Why() string { return r.Reason }

// Action is something that an operator did.
type Action struct {
	At     time.Time `json:"at"`
	Who    string    `json:"who"`
	What   string    `json:"action"`
	Target string    `json:"target,omitempty"` // the held key that was retried or skipped
	Reason string    `json:"reason"`
	Before string    `json:"state_before"`
}

// Identity is the caller, and the replica that it has reached.
type Identity struct {
	Name    string `json:"name"` // the token's, or "local"
	Role    string `json:"role"`
	Tokens  bool   `json:"tokens"` // whether a token is needed
	Fleet   string `json:"fleet"`
	Replica string `json:"replica"`
	Version string `json:"version"`
}

// Fleet is the replicas that share a name. Replica, Revision and ReloadError are those of the one that answers.
type Fleet struct {
	View
	Name        string    `json:"name"`
	Replica     string    `json:"replica"`
	Revision    string    `json:"revision"`
	ReloadError string    `json:"reload_error"`
	Replicas    []Replica `json:"replicas"`
}

// Replica is one running process.
type Replica struct {
	Replica     string    `json:"replica"`
	Host        string    `json:"host"`
	Version     string    `json:"version"`
	Revision    string    `json:"revision"`
	ReloadError string    `json:"reload_error"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	SeenAt      time.Time `json:"seen_at,omitzero"`
	Answering   bool      `json:"answering"`
}

// Reloaded is the result of a reload that succeeded.
type Reloaded struct {
	Revision string   `json:"revision"`
	Changed  []string `json:"changed"`
}
