// Package outcome lets a configuration say what a service's status code means.
package outcome

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/handlers"
)

// Outcome is "success" or the name of an error class.
type Outcome string

// The outcomes that built-in handlers choose by default.
const (
	Success   Outcome = "success"
	Ordinary  Outcome = "error"
	Permanent Outcome = "permanent"
	Fatal     Outcome = "fatal"
	Throttled Outcome = "throttled"
)

// Parse checks an outcome's name.
func Parse(name string) (Outcome, error) {
	if Outcome(name) != Success && !slices.Contains(handlers.Classes(), name) {
		return "", fmt.Errorf("unknown class %q; use success, error, permanent, fatal, throttled or a plugin's class", name)
	}
	return Outcome(name), nil
}

// Apply returns nil for a success, and otherwise err with the outcome's class. wait is how long a throttle lasts.
func (o Outcome) Apply(err error, wait time.Duration) error {
	switch o {
	case Success:
		return nil
	case Ordinary:
		return err
	case Throttled:
		return handlers.Throttle(err, wait)
	}
	return handlers.NewClass(string(o)).Wrap(err)
}
