package handlertest

import (
	"fmt"
	"time"

	"github.com/weir/weir/runtime/internal/config"
)

// Action is what the runtime would do with a message.
type Action string

// The actions.
const (
	Ack        Action = "ack"
	Retry             = Action(config.ActionRetry)
	DeadLetter        = Action(config.ActionDeadLetter)
	Discard           = Action(config.ActionDiscard)
	Hold              = Action(config.ActionHold)

	// Rerun is for a message that had no turn, or is behind one of its ordered key that failed. It runs again at no attempt.
	Rerun Action = "rerun"
)

// Result is what became of a message.
type Result struct {
	Action Action
	Delay  time.Duration // before a retry

	Err     error    // the handler's
	Class   string   // the one that a dead letter would show
	Classes []string // all that on_error and trip_on would match

	Throttled bool // the group or key would wait for Delay, and no attempt is spent
	Counts    bool // toward the group's circuit breaker, or one with default settings if it has none
	Trips     bool // that circuit would open at once
}

// String gives the action, class and delay, as in "retry (http_503) in 1s".
func (r Result) String() string {
	switch {
	case r.Class == "":
		return string(r.Action)
	case r.Action == Retry:
		return fmt.Sprintf("%s (%s) in %s", r.Action, r.Class, r.Delay)
	}
	return fmt.Sprintf("%s (%s)", r.Action, r.Class)
}
