package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weir/weir/runtime/internal/api"
)

// The exit codes, which docs/operating.md promises to scripts.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitDenied      = 4
	exitUnavailable = 5
	exitUnconfirmed = 6
	exitTrouble     = 7
	exitInterrupted = 130
)

// A failure ends a command with an exit code. Its text is safe to print.
type failure struct {
	code int
	text string
}

func (f failure) Error() string { return f.text }
func (f failure) ExitCode() int { return f.code }

// Logged is an error that is in the log already, so Main does not print it.
type Logged struct{ Err error }

func (l Logged) Error() string { return l.Err.Error() }

// Unwrap returns l.Err.
func (l Logged) Unwrap() error { return l.Err }

func fail(code int, format string, args ...any) error {
	return failure{code, inert(fmt.Sprintf(format, args...))}
}

func codeOf(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.code
	}
	return exitFailed
}

// refused is the failure that an API error stands for.
func refused(status int, e api.Error) error {
	f := failure{exitFailed, inert(e.Message)}
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		f.code = exitUsage
	case http.StatusNotFound:
		f.code = exitNotFound
	case http.StatusUnauthorized:
		f.code, f.text = exitDenied, "not signed in: give one of the replica's admin.tokens as --token or in WEIR_TOKEN"
	case http.StatusForbidden:
		f.code = exitDenied
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusBadGateway, http.StatusGatewayTimeout:
		f.code = exitUnavailable
	}
	if len(e.Problems) > 0 { // a line each
		lines := strings.Split(e.Message, "\n")
		for i, line := range lines {
			lines[i] = inert(line)
		}
		f.text = strings.Join(lines, "\n")
	}
	return f
}
