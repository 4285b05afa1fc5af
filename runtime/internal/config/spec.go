package config

import "time"

// The types in this file have the shape of the file, where that differs from the Plan's.

type fileSpec struct {
	Schema          string                 `yaml:"$schema" doc:"Where an editor finds the JSON Schema. Weir ignores it."`
	Name            string                 `required:"true" doc:"Replicas with the same name are one fleet. Letters, digits, - and _."`
	NATS            NATS                   `doc:"How to reach NATS."`
	Admin           Admin                  `doc:"The listener for the Deck, the API, metrics and health checks."`
	Log             Log                    `doc:"What is logged, and how."`
	ShutdownTimeout time.Duration          `default:"25s" min:"1ms" doc:"How long running handlers have to finish after SIGTERM."`
	Storage         Storage                `doc:"Where Weir keeps its own data."`
	Streams         map[string]Stream      `doc:"Streams to create when they are missing, by name. They are never altered or deleted."`
	CircuitBreakers map[string]breakerSpec `doc:"Breakers by name, each shared by the groups that name it."`
	RateLimits      map[string]limitSpec   `doc:"Rate limits by name, each shared by the groups that name it."`
	Defaults        groupSpec              `partial:"true" doc:"Any group setting, for all groups."`
	Groups          map[string]groupSpec   `required:"true" doc:"Consumer groups, by the name of the durable consumer."`
}

type groupSpec struct {
	Stream            string           `required:"true" doc:"The stream to consume."`
	Subjects          []string         `doc:"The subjects to consume; by default, the whole stream or an existing durable's filter."`
	Handler           string           `oneof:"handler" doc:"The handler for messages that no route takes. Required without routes."`
	Options           pluginOptions    `doc:"The handler's own settings."`
	Routes            []routeSpec      `doc:"Handlers by subject or header. The first match wins, then handler; with neither, the message is a dead letter of class unrouted."`
	Middleware        []middlewareSpec `doc:"What wraps each handler, outermost first: names, or names with options."`
	Concurrency       int              `default:"16" min:"1" max:"100000" doc:"The most handler calls at once, on each replica."`
	Timeout           time.Duration    `default:"30s" min:"1ms" doc:"The time allowed for one attempt."`
	AckWait           time.Duration    `default:"30s" min:"100ms" doc:"How soon a dead replica's messages come back. It may be far below timeout."`
	MaxAckPending     int              `default:"100000" min:"1" doc:"Room for running messages, waiting retries and deferrals, across the fleet."`
	StartAt           StartAt          `default:"all" doc:"Where a new durable starts: all, new, a sequence or an RFC 3339 time."`
	Ack               string           `default:"explicit" enum:"explicit,cumulative" doc:"Whether each message is acked, or one ack settles a run of them. A cumulative group runs on one replica at a time."`
	CircuitBreaker    *breakerRef      `doc:"A name from circuit_breakers, or the settings inline."`
	RateLimit         []limitRef       `doc:"A name from rate_limits, the settings inline, or a list of them, which all hold."`
	Retry             retrySpec        `doc:"How often a failed message is tried, and how far apart."`
	OnError           []ruleSpec       `doc:"What to do with each class of error. The first match wins, then the class's default."`
	MaxAge            time.Duration    `min:"1ms" doc:"Older unfinished messages become dead letters of class expired."`
	Batch             *Batch           `doc:"Hand several messages to each call."`
	OrderBy           KeyExpr          `doc:"Run each key's messages in stream order, on one replica at a time: subject, subject:N or header:NAME."`
	MaxInFlightPerKey int              `min:"1" doc:"The most messages of one key that run at once, on each replica."`
	Adopt             bool             `default:"false" doc:"Weir may update a durable that it did not create."`
	Create            bool             `default:"true" doc:"Create the durable when it is missing."`
	AllowNarrowing    bool             `default:"false" doc:"Weir may remove subjects from the durable's filter."`
}

// pluginOptions marks a key whose type is known only once the plugin named beside it has been looked up.
type pluginOptions struct{}

type routeSpec struct {
	Subject string            `doc:"The subject to match; it may hold * and >."`
	Header  map[string]string `doc:"Headers that must all have these values."`
	Handler string            `required:"true" oneof:"handler" doc:"The handler for the messages that match."`
	Options pluginOptions     `doc:"The handler's own settings."`
}

type retrySpec struct {
	MaxAttempts  int             `default:"10" min:"1" doc:"Attempts in all, the first included."`
	InitialDelay time.Duration   `default:"1s" min:"1ms" doc:"The delay after the first failure."`
	MaxDelay     time.Duration   `default:"5m" min:"1ms" doc:"The longest delay."`
	Multiplier   float64         `default:"2" min:"1" doc:"How much each delay grows."`
	Jitter       float64         `default:"0.2" min:"0" max:"1" doc:"The share by which a delay varies at random."`
	Delays       []time.Duration `min:"1ms" doc:"Exact delays, instead of initial_delay, max_delay, multiplier and jitter. The last repeats."`
}

type ruleSpec struct {
	When   []string   `required:"true" oneof:"class" doc:"The classes of error that the rule applies to."`
	Action Action     `required:"true" enum:"retry,dead_letter,discard,hold" doc:"What becomes of the message. hold needs order_by."`
	Retry  *retrySpec `doc:"With action retry: settings that replace the group's, key by key."`
	Then   Action     `enum:"dead_letter,discard,hold" doc:"With action retry: what happens when attempts run out; by default dead_letter, or hold under order_by."`
}

type breakerSpec struct {
	thresholdSpec
	Delay             time.Duration            `default:"5s" min:"1ms" doc:"The Nak delay for a message that meets an open circuit."`
	RampUp            time.Duration            `min:"0s" doc:"After closing, grow concurrency from 1 over this time."`
	TripOn            []string                 `oneof:"class" doc:"The classes that count; by default, every failure but permanent, decode and throttled."`
	TripImmediatelyOn []string                 `default:"fatal" oneof:"class" doc:"The classes that open the circuit at once."`
	Scope             Scope                    `default:"fleet" enum:"fleet,process" doc:"Whether replicas share the circuit."`
	KeyBy             KeyExpr                  `doc:"A circuit for each key: subject, subject:N or header:NAME."`
	Overrides         map[string]thresholdSpec `doc:"Other numbers for some keys. What one leaves out comes from the breaker."`
}

// thresholdSpec converts to resilience.BreakerSettings.
type thresholdSpec struct {
	FailureThreshold int           `default:"5" min:"1" max:"10000" doc:"The circuit opens on this many failures in the window. Successes don't clear them."`
	SamplingWindow   time.Duration `default:"60s" min:"1ms" doc:"How long a failure counts."`
	PauseDuration    time.Duration `default:"30s" min:"1ms" doc:"How long the circuit stays open before a probe."`
	MaxPauseDuration time.Duration `min:"1ms" doc:"Double the pause after each failed probe, up to this."`
	HalfOpenProbes   int           `default:"1" min:"1" max:"1000" doc:"The probes that must succeed to close the circuit."`
	FailureRate      float64       `min:"0" max:"1" doc:"Also require this share of a replica's calls in the window to have failed."`
}

type limitSpec struct {
	rateSpec
	Scope     Scope               `default:"fleet" enum:"fleet,process" doc:"Whether replicas share the permits."`
	KeyBy     KeyExpr             `doc:"A limit for each key: subject, subject:N or header:NAME."`
	Overrides map[string]rateSpec `doc:"Other rates for some keys, each written in full."`
}

type rateSpec struct {
	TokenBucket   *tokenBucketSpec   `doc:"A steady rate, with bursts."`
	FixedWindow   *windowSpec        `doc:"So many permits in each window."`
	SlidingWindow *slidingWindowSpec `doc:"So many permits in a window that moves a segment at a time."`
}

type tokenBucketSpec struct {
	PermitsPerSecond float64 `default:"100" min:"0.000001" max:"1000000000" doc:"The steady rate."`
	BurstSize        int     `min:"1" doc:"The most permits that build up unused; by default, one second's worth."`
}

type windowSpec struct {
	Permits int           `required:"true" min:"1" doc:"The permits in one window."`
	Window  time.Duration `required:"true" min:"1ms" doc:"The window's length."`
}

type slidingWindowSpec struct {
	windowSpec
	SegmentsPerWindow int `default:"6" min:"1" max:"1024" doc:"The least number of steps in which the window moves. Weir uses 128 or more, so that the whole limit can be spent."`
}

// A nameable is written either as a mapping or as just a name.
type nameable interface {
	// nameField returns where the name goes, and the kind of name that it must be, if any.
	nameField() (name *string, oneOf string)
}

type breakerRef struct {
	breakerSpec
	name string
}

type limitRef struct {
	limitSpec
	name string
}

type middlewareSpec struct {
	Name    string        `required:"true" oneof:"middleware" doc:"The middleware."`
	Options pluginOptions `doc:"Its own settings."`
}

func (r *breakerRef) nameField() (*string, string)     { return &r.name, "" }
func (r *limitRef) nameField() (*string, string)       { return &r.name, "" }
func (m *middlewareSpec) nameField() (*string, string) { return &m.Name, "middleware" }
