package handlers

import (
	"fmt"
	"io"
	"log/slog"
)

// OptionError is returned by an options type's Validate method to point at one key's line in the configuration.
// Join several with errors.Join.
type OptionError struct {
	Key string // as written in YAML; dots lead into nested settings
	Err error
}

func (e OptionError) Error() string { return e.Key + ": " + e.Err.Error() }

// Unwrap returns e.Err.
func (e OptionError) Unwrap() error { return e.Err }

// Secret is a setting that prints, logs and marshals as "[hidden]".
type Secret string

const hidden = "[hidden]"

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

func (Secret) String() string { return hidden }

// Format hides the secret from every fmt verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// LogValue hides the secret from log/slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalText hides the secret from JSON and YAML encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }
