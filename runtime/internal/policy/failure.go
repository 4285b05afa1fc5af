package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
)

// The classes that the runtime gives a meaning to.
const (
	Unclassed = "error" // an error with no other class
	Timeout   = "timeout"
	Panic     = "panic"
	Permanent = "permanent"
	Decode    = "decode"
	Throttled = "throttled"
	Fatal     = "fatal"
	Crash     = "crash"
	Expired   = "expired"
	Unrouted  = "unrouted"
)

const (
	maxText         = 1024 // bytes
	maxThrottle     = time.Hour
	defaultThrottle = time.Second
)

// faults are the classes that blame the message, not the dependency.
var faults = []string{Permanent, Decode, Unrouted, Expired, Crash}

// Failure is a handler's error, reduced to what can be decided on and stored.
type Failure struct {
	Classes  []string      // the most telling first
	Text     string        // one line of valid UTF-8, of bounded length
	RetryIn  time.Duration // the handler's choice of delay, or 0
	Throttle time.Duration // positive exactly when the failure is throttled
	Stack    string        // of a panic, for the log
	NotRun   bool          // the message didn't get its turn in a batch
}

// Classify reduces an error that is not nil.
func Classify(err error) Failure {
	f, broken := classify(err)
	if broken != nil { // a method of the error panicked, as those of a nil pointer in an interface do
		f, _ = classify(fmt.Errorf("the handler returned an unusable %T: %w", err, broken))
	}
	return f
}

func classify(err error) (f Failure, broken error) {
	defer handlers.Recover(&broken)
	marks := handlers.MarksOf(err)
	f = Failure{Classes: marks.Classes, Text: oneLine(err.Error()), RetryIn: marks.RetryIn, NotRun: errors.Is(err, handlers.ErrNotRun)}
	if p, ok := errors.AsType[*handlers.PanicError](err); ok {
		f.Stack = string(p.Stack)
	}
	slices.SortStableFunc(f.Classes, func(a, b string) int { return rank(a) - rank(b) })

	if !f.Is(Throttled) || f.AtFault() { // waiting cannot mend a bad message
		return f.Unthrottled(), nil
	}
	f.Throttle = min(cmp.Or(marks.Throttle, defaultThrottle), maxThrottle)
	return f, nil
}

// rank puts what happened to the call first, then a plugin's own classes, then those that only choose a policy.
func rank(class string) int {
	switch class {
	case Panic, Timeout:
		return 0
	case Decode:
		return 2
	case Permanent, Fatal, Throttled, Unclassed:
		return 3
	}
	return 1
}

func oneLine(text string) string {
	var line strings.Builder
	for _, r := range text { // an invalid byte comes as U+FFFD
		switch {
		case line.Len() > maxText-len("\U0010FFFF…"):
			return line.String() + "…"
		case r == '\n':
			line.WriteString("; ")
		case unicode.IsControl(r):
			line.WriteByte(' ')
		default:
			line.WriteRune(r)
		}
	}
	return line.String()
}

// Class returns the one class to show and store.
func (f Failure) Class() string {
	if len(f.Classes) == 0 {
		return Unclassed
	}
	return f.Classes[0]
}

// Is reports whether the failure has a class.
func (f Failure) Is(class string) bool { return slices.Contains(f.Classes, class) }

func (f Failure) isAny(classes []string) bool { return slices.ContainsFunc(classes, f.Is) }

// AtFault reports whether the message is to blame.
func (f Failure) AtFault() bool { return f.isAny(faults) }

// Unthrottled returns the same failure as an ordinary one.
func (f Failure) Unthrottled() Failure {
	f.Throttle = 0
	f.Classes = slices.DeleteFunc(slices.Clone(f.Classes), func(class string) bool { return class == Throttled })
	if len(f.Classes) == 0 {
		f.Classes = []string{Unclassed}
	}
	return f
}

// Counts reports whether the failure counts toward a breaker, which may be nil, and whether it opens the circuit at
// once. A failure that is throttled or the message's fault counts only where that very class is named.
func (f Failure) Counts(b *config.Breaker) (counts, immediate bool) {
	if b == nil {
		return false, false
	}
	excused := f.AtFault() || f.Is(Throttled)
	trips := func(class string) bool {
		return f.Is(class) && (!excused || class == Throttled || slices.Contains(faults, class))
	}
	switch {
	case slices.ContainsFunc(b.TripImmediatelyOn, trips):
		return true, true
	case len(b.TripOn) == 0:
		return !excused, false
	}
	return slices.ContainsFunc(b.TripOn, trips), false
}
