package handlers

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
)

// Class is a kind of failure that a configuration can name in on_error and trip_on. It is also an error:
// errors.Is(err, class) reports whether err has it.
type Class struct{ name string }

var (
	validClass = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

	classesMu sync.Mutex
	classes   = map[string]bool{
		"error": true, "timeout": true, "crash": true, "expired": true, "unrouted": true,
	}

	classPermanent = NewClass("permanent")
	classDecode    = NewClass("decode")
	classFatal     = NewClass("fatal")
	classThrottled = NewClass("throttled")
	classPanic     = NewClass("panic")
)

// NewClass declares a class. Call it at package level, so that the class is known before a configuration is read.
// Plugins that declare the same name share the class. It panics unless name is up to 64 lower-case letters,
// digits and underscores, starting with a letter.
func NewClass(name string) Class {
	if !validClass.MatchString(name) {
		panic(fmt.Sprintf("handlers: invalid class name %q: use up to 64 lower-case letters, digits and underscores", name))
	}
	classesMu.Lock()
	defer classesMu.Unlock()
	classes[name] = true
	return Class{name}
}

// Classes returns, sorted, every class that a configuration may name: the runtime's own and those from [NewClass].
func Classes() []string {
	classesMu.Lock()
	defer classesMu.Unlock()
	return slices.Sorted(maps.Keys(classes))
}

// Wrap adds the class to err and leaves its text alone. It returns nil for nil.
func (c Class) Wrap(err error) error { return mark(err, c, 0) }

// Error returns the class's name.
func (c Class) Error() string { return c.name }
