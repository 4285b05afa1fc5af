package handlers

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// Permanent marks err as the message's own fault: no retry can help. By default the message becomes a dead letter
// at once, and the circuit breaker doesn't count it. It returns nil for nil.
func Permanent(err error) error { return classPermanent.Wrap(err) }

// Undecodable marks err as a failure to read the payload, with the class decode, which is treated like [Permanent].
// It returns nil for nil.
func Undecodable(err error) error {
	if err == nil {
		return nil
	}
	return classDecode.Wrap(fmt.Errorf("decode payload: %w", err))
}

// Fatal marks err as one that every message would meet, such as revoked credentials or a missing table. By default
// it opens the circuit at once, and the message is retried. It returns nil for nil.
func Fatal(err error) error { return classFatal.Wrap(err) }

// RetryIn sets the delay before this message's next attempt, in place of the group's backoff. The failure still
// spends an attempt. It returns nil for nil.
func RetryIn(err error, delay time.Duration) error {
	return mark(err, Class{}, max(delay, time.Millisecond))
}

// Throttle marks err as a request to slow down. The group, or only the message's key where its policy has key_by,
// waits on every replica, and no attempt is spent. The wait is at most an hour, and a second if it isn't positive.
// It returns nil for nil.
func Throttle(err error, wait time.Duration) error { return mark(err, classThrottled, wait) }

// marked is an error with a class, a delay or both.
type marked struct {
	err   error
	class Class
	delay time.Duration
}

func mark(err error, class Class, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &marked{err, class, delay}
}

func (m *marked) Error() string        { return m.err.Error() }
func (m *marked) Unwrap() error        { return m.err }
func (m *marked) Is(target error) bool { return target == m.class }

// PanicError is a recovered panic.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// Recover turns a panic into a [PanicError] of class panic in *err. The runtime does this around every call;
// a handler needs it only in goroutines of its own, where a panic would end the process:
//
//	defer handlers.Recover(&err)
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = classPanic.Wrap(&PanicError{Value: value, Stack: debug.Stack()})
	}
}

// Marks is what a handler has said about an error.
type Marks struct {
	Classes  []string      // outermost first, each once
	RetryIn  time.Duration // the longest given to RetryIn, or 0
	Throttle time.Duration // the longest given to Throttle, or 0
}

// MarksOf collects the marks on err and on all that it wraps, through %w and errors.Join alike.
func MarksOf(err error) Marks {
	var marks Marks
	marks.collect(err)
	return marks
}

func (k *Marks) collect(err error) {
	switch e := err.(type) { //nolint:errorlint // this is the walk of the tree; errors.As stops at the first match
	case Class:
		if e.name != "" && !slices.Contains(k.Classes, e.name) {
			k.Classes = append(k.Classes, e.name)
		}
	case *marked:
		if e.class == classThrottled {
			k.Throttle = max(k.Throttle, e.delay)
		} else {
			k.RetryIn = max(k.RetryIn, e.delay)
		}
		k.collect(e.class)
		k.collect(e.err)
	case interface{ Unwrap() error }:
		k.collect(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			k.collect(inner)
		}
	}
}
