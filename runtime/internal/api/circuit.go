package api

import "time"

// The states of a circuit.
const (
	Closed   = "closed"
	Open     = "open"
	HalfOpen = "half_open"
)

// The statuses of a circuit's probe.
const (
	ProbeNone      = "none"      // the circuit is closed
	ProbeScheduled = "scheduled" // for NextProbeAt
	ProbeDue       = "due"       // and waits for a message
	ProbeRunning   = "running"
	ProbeHeld      = "held" // none until an operator asks
)

// Circuits is a page of circuits: open, then half-open, then failing, then the rest, each by key.
type Circuits struct {
	View
	Total    int           `json:"total"`  // that match
	Counts   CircuitCounts `json:"counts"` // that match the search, whatever their state
	Circuits []Circuit     `json:"circuits"`
	Next     string        `json:"next,omitempty"`
}

// CircuitCounts are the numbers of circuits in each state.
type CircuitCounts struct {
	Closed   int `json:"closed"`
	Open     int `json:"open"`
	HalfOpen int `json:"half_open"`
}

// Circuit is one breaker's state for one key. With process scope, it is that of the replica where it is worst.
type Circuit struct {
	Key        string    `json:"key"`
	Breaker    string    `json:"breaker"`
	MessageKey string    `json:"message_key,omitempty"`
	Scope      string    `json:"scope"`
	Replica    string    `json:"replica,omitempty"`
	State      string    `json:"state"`
	HeldOpen   bool      `json:"held_open"`
	Since      time.Time `json:"since,omitzero"`

	FailureCount  int        `json:"failure_count"`
	LastFailureAt *time.Time `json:"last_failure_at"`
	LastError     string     `json:"last_error"`
	LastMessage   string     `json:"last_message,omitempty"`
	LoneMessage   bool       `json:"lone_message"` // LastMessage is all that has failed

	Probe       Probe      `json:"probe"`
	NextProbeAt *time.Time `json:"next_probe_at"`

	Timeline []Transition `json:"timeline"` // oldest first
	History  []Action     `json:"history"`  // newest first
}

// Probe says how a circuit's trial is going.
type Probe struct {
	Status  string      `json:"status"`
	Passed  int         `json:"passed"`
	Needed  int         `json:"needed"`
	Running []ProbeCall `json:"running"`
}

// ProbeCall is a probe under way.
type ProbeCall struct {
	Replica string    `json:"replica"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// Transition is a circuit's entry into a state.
type Transition struct {
	At    time.Time `json:"at"`
	State string    `json:"state"`
}

// CircuitDetail is a circuit with what waits behind it.
type CircuitDetail struct {
	View
	Circuit
	Groups []string `json:"groups"` // that use its breaker
	// Backlog is those groups' unsettled messages: what closing would release, or with a MessageKey, the most that it could.
	Backlog  uint64           `json:"backlog"`
	Replicas []CircuitReplica `json:"replicas,omitempty"` // with process scope
}

// CircuitReplica is a process-scoped circuit's state on one replica.
type CircuitReplica struct {
	Replica      string `json:"replica"`
	State        string `json:"state"`
	FailureCount int    `json:"failure_count"`
}

// CloseAdvice is for whoever is about to force a circuit closed.
const CloseAdvice = "A growing queue is no reason to close a circuit. Verify that the dependency, credentials, DNS, schema " +
	"or handler bug is fixed, or protection turns into a retry storm. A probe finds out safely."
