// Package config turns a configuration file into an immutable, validated Plan.
// Run, check and reload all take this one path:
//
//	YAML -> nodes (aliases and variables resolved, lines kept) -> defaults layered -> specs -> Plan
//
// The tags on the spec types are the one source of the keys, their defaults and bounds, the JSON Schema and the
// reference in docs/. A plugin's options go through the same decoder.
package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/resilience"
)

// Plan is a validated configuration with every default and reference resolved. Nothing changes it once loaded.
type Plan struct {
	Name            string
	NATS            NATS
	Admin           Admin
	Log             Log
	ShutdownTimeout time.Duration
	Storage         Storage
	Streams         []Stream // sorted by name
	Groups          []*Group // sorted by name

	Revision string    // a short digest of the settings; equal for equal plans, and no clue to a secret
	Warnings []Problem // settings that are valid but defeat their purpose

	files                       []namedFile
	tokenInFile, passwordInFile bool // the NATS secret comes from a ${file:PATH}, so a reload may rotate it
}

// Group returns the group of that name, or nil.
func (p *Plan) Group(name string) *Group {
	i, found := slices.BinarySearchFunc(p.Groups, name, func(g *Group, name string) int { return cmp.Compare(g.Name, name) })
	if !found {
		return nil
	}
	return p.Groups[i]
}

// Breakers returns each breaker that a group uses, once, sorted by name.
func (p *Plan) Breakers() []*Breaker {
	used := map[string]*Breaker{}
	for _, g := range p.Groups {
		if g.Breaker != nil {
			used[g.Breaker.Name] = g.Breaker
		}
	}
	return valuesByKey(used)
}

// Limits returns each rate limit that a group uses, once, sorted by name.
func (p *Plan) Limits() []*Limit {
	used := map[string]*Limit{}
	for _, g := range p.Groups {
		for _, limit := range g.Limits {
			used[limit.Name] = limit
		}
	}
	return valuesByKey(used)
}

func valuesByKey[V any](m map[string]V) []V {
	var values []V
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// Group is one durable consumer and all that governs it.
type Group struct {
	Name           string
	Stream         string
	Subjects       []string
	StartAt        StartAt
	Cumulative     bool // ack: cumulative
	AckWait        time.Duration
	MaxAckPending  int
	Adopt          bool
	Create         bool
	AllowNarrowing bool

	// AckWaitSet and MaxAckPendingSet tell a written value from a default, which may shrink to fit the server.
	AckWaitSet, MaxAckPendingSet bool

	Routes     []Route  // in order; the group's own handler comes last, as a route that matches everything
	Middleware []Plugin // outermost first

	Concurrency       int
	Timeout           time.Duration
	Batch             Batch // Size is 1 without `batch`
	OrderBy           KeyExpr
	MaxInFlightPerKey int           // 0: no cap
	MaxAge            time.Duration // 0: none

	Breaker *Breaker
	Limits  []*Limit
	Retry   Retry
	OnError []Rule
}

// StartAt is where a new durable starts. The zero value is the start of the stream.
type StartAt struct {
	New      bool
	Sequence uint64
	Time     time.Time
}

// Route sends the messages that match to a handler.
type Route struct {
	Subject string // may hold wildcards; empty matches all
	Headers []HeaderMatch
	Handler Plugin
}

// HeaderMatch requires a header to have a value.
type HeaderMatch struct{ Name, Value string }

// Plugin is a registered handler or middleware with its decoded options.
type Plugin struct {
	Name    string
	Options any // a value of the plugin's own options type

	digest, publicDigest string // of the options, with and without their secrets
}

// Batch bounds how many messages go into one call, and how long the first waits for the rest.
type Batch struct {
	Size int           `required:"true" min:"1" max:"100000" doc:"The most messages in one call."`
	Wait time.Duration `default:"100ms" min:"0s" doc:"How long the first message waits for the batch to fill."`
}

// Scope says who shares a policy's state.
type Scope string

// The scopes.
const (
	Fleet   Scope = "fleet"
	Process Scope = "process"
)

// Breaker is a circuit breaker. An inline one is named after its group.
type Breaker struct {
	Name              string
	Scope             Scope
	KeyBy             KeyExpr
	Settings          resilience.BreakerSettings
	Overrides         map[string]resilience.BreakerSettings // by key
	Delay             time.Duration
	RampUp            time.Duration
	TripOn            []string // empty: every failure but permanent, decode and throttled
	TripImmediatelyOn []string
}

// Limit is a rate limit. An inline one's name comes from its group, algorithm, window and key, so that it keeps its
// state when the list is reordered, and never collides with a named one.
type Limit struct {
	Name      string
	Scope     Scope
	KeyBy     KeyExpr
	Rate      resilience.Rate
	Overrides map[string]resilience.Rate // by key
}

// Succeeds reports whether l, which a reload has added, stands in for old, which it has removed: both are inline in
// one group, and count by the same key.
func (l *Limit) Succeeds(old *Limit) bool {
	group, _, inline := strings.Cut(l.Name, "/")
	return inline && strings.HasPrefix(old.Name, group+"/") && l.KeyBy.String() == old.KeyBy.String()
}

// Shallow reports whether a rate is a token bucket so small that blocks which fit into it may not keep up. Replicas
// take turns at such a bucket.
func Shallow(rate resilience.Rate) bool {
	return rate.Algorithm == resilience.TokenBucket && rate.Period() < 250*time.Millisecond
}

// Retry bounds attempts and spaces them.
type Retry struct {
	MaxAttempts int
	Backoff     resilience.Backoff
}

// Rule is an entry of on_error.
type Rule struct {
	When   []string
	Action Action
	Retry  Retry  // the group's, with the rule's own settings laid over it
	Then   Action // when retries run out; empty for the group's default
}

// Action is what becomes of a failed message.
type Action string

// The actions.
const (
	ActionRetry      Action = "retry"
	ActionDeadLetter Action = "dead_letter"
	ActionDiscard    Action = "discard"
	ActionHold       Action = "hold"
)
