package api

import "time"

// Groups lists every group of the fleet, trouble first and then by name.
type Groups struct {
	View
	Groups []Group `json:"groups"`
}

// Group is one consumer group, over all replicas.
type Group struct {
	Name    string    `json:"name"`
	Stream  string    `json:"stream"`
	State   string    `json:"state"`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
	Trouble bool      `json:"trouble"` // something keeps messages from being handled
	Paused  bool      `json:"paused"`  // by an operator, even if State names something worse
	Breaker string    `json:"circuit_breaker,omitempty"`
	Keyed   bool      `json:"keyed_breaker,omitempty"`  // it has a circuit for each key
	Active  string    `json:"active_replica,omitempty"` // of a group that runs on one replica at a time

	Backlog          uint64  `json:"backlog"`
	AckPending       int     `json:"ack_pending"`
	OldestAgeSeconds float64 `json:"oldest_pending_age_seconds"`
	InFlight         int     `json:"in_flight"`
	HeldKeys         int     `json:"held_keys"`
	DeadLetters      *uint64 `json:"dead_letters"` // nil when they cannot be counted

	// Over the last few seconds.
	Throughput           float64 `json:"throughput"`
	Failures             float64 `json:"failures_per_second"`
	RateLimitWaitSeconds float64 `json:"rate_limit_wait_seconds"` // a message, on average

	Totals Totals `json:"totals"`
}

// Totals count outcomes since each replica that is now running started.
type Totals struct {
	Ack        uint64 `json:"ack"`
	Retry      uint64 `json:"retry"`
	Deferred   uint64 `json:"deferred"`
	DeadLetter uint64 `json:"dead_letter"`
	Discard    uint64 `json:"discard"`
	Failures   uint64 `json:"failures"`
}

// GroupDetail is a group with its state on each replica, and what operators have done to it, newest first.
type GroupDetail struct {
	View
	Group
	Replicas []GroupReplica `json:"replicas"`
	History  []Action       `json:"history"`
}

// GroupReplica is a group as one replica sees it.
type GroupReplica struct {
	Replica  string `json:"replica"`
	State    string `json:"state"`
	Reason   string `json:"reason"`
	InFlight int    `json:"in_flight"`
}

// Charts are the last few minutes of the groups that did anything in them. Each series has Points values, oldest
// first; the last covers the StepSeconds before End.
type Charts struct {
	View
	End         time.Time `json:"end"`
	StepSeconds int       `json:"step_seconds"`
	Points      int       `json:"points"`
	Groups      []Chart   `json:"groups"`
}

// Chart is one group's rates, per second.
type Chart struct {
	Name       string    `json:"name"`
	Throughput []float64 `json:"throughput"`
	Failures   []float64 `json:"failures"`
}

// HeldKeys is a page of the order_by keys that wait for an operator, by group and then in stream order.
type HeldKeys struct {
	View
	Total    int       `json:"total"`
	HeldKeys []HeldKey `json:"held_keys"`
	Next     string    `json:"next,omitempty"`
}

// HeldKey is an order_by key, and the message that it has stopped at.
type HeldKey struct {
	Group    string    `json:"group"`
	Key      string    `json:"key"`
	Sequence uint64    `json:"sequence"`
	Subject  string    `json:"subject"`
	Class    string    `json:"class"`
	Error    string    `json:"error"`
	Attempts int       `json:"attempts"`
	Waiting  int       `json:"waiting"` // later messages of the key, as far as fetched
	Since    time.Time `json:"since"`
	Replica  string    `json:"replica"`
}

// KeyRequest names a held key of a group: by the key, by its message's sequence, or by both.
type KeyRequest struct {
	Request
	Group    string  `json:"group"`
	Key      *string `json:"key,omitempty"` // a key may be empty
	Sequence uint64  `json:"sequence,omitempty"`
}
