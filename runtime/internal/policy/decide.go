package policy

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/runtime/internal/config"
)

// Decision is what becomes of a failed message.
type Decision struct {
	Action config.Action
	Delay  time.Duration // before a retry

	// Throttled marks a retry that spends no attempt, and whose Delay the whole group or key waits out.
	Throttled bool
}

// Decide applies the group's first matching on_error rule, or else the defaults. attempts includes the one that failed.
func Decide(g *config.Group, f Failure, attempts int) Decision {
	rule := match(g, f)
	switch {
	case rule.Action != config.ActionRetry:
		return Decision{Action: rule.Action}
	case f.Is(Throttled):
		return Decision{Action: config.ActionRetry, Delay: f.Throttle, Throttled: true}
	case attempts >= rule.Retry.MaxAttempts:
		return Decision{Action: cmp.Or(rule.Then, giveUp(g, f))}
	case f.RetryIn > 0:
		return Decision{Action: config.ActionRetry, Delay: f.RetryIn}
	}
	return Decision{Action: config.ActionRetry, Delay: rule.Retry.Backoff.Delay(max(attempts, 1), rand.Float64())}
}

func match(g *config.Group, f Failure) config.Rule {
	for _, rule := range g.OnError {
		if f.isAny(rule.When) {
			return rule
		}
	}
	if f.AtFault() {
		return config.Rule{Action: giveUp(g, f)}
	}
	return config.Rule{Action: config.ActionRetry, Retry: g.Retry}
}

// giveUp holds an ordered key, since going on would break its order, unless no handler wants the message.
func giveUp(g *config.Group, f Failure) config.Action {
	if g.OrderBy.IsSet() && !f.Is(Unrouted) {
		return config.ActionHold
	}
	return config.ActionDeadLetter
}
