package config

import (
	"errors"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/handlers"
)

// KeyExpr says which part of a message is its key. It is comparable, and the zero value means no key.
type KeyExpr struct {
	subject bool
	token   int // of the subject, from 1; 0 for all of it
	header  string
}

// ParseKeyExpr reads subject, subject:N or header:NAME.
func ParseKeyExpr(text string) (KeyExpr, error) {
	source, arg, hasArg := strings.Cut(text, ":")
	arg = strings.TrimSpace(arg)
	switch {
	case source == "subject" && !hasArg:
		return KeyExpr{subject: true}, nil
	case source == "subject":
		token, err := strconv.ParseUint(arg, 10, 8)
		if err != nil || token == 0 {
			return KeyExpr{}, errors.New("not a token of the subject; write subject:N, with N from 1 to 255")
		}
		return KeyExpr{subject: true, token: int(token)}, nil
	case source == "header" && validHeaderName(arg):
		return KeyExpr{header: arg}, nil
	case source == "header":
		return KeyExpr{}, errors.New("not a header's name; write header:NAME, such as header:Job-Type")
	}
	return KeyExpr{}, errors.New("not a key; write subject, subject:N or header:NAME")
}

// IsSet reports whether there is a key.
func (k KeyExpr) IsSet() bool { return k != KeyExpr{} }

// Of returns a message's key, or "" if it has no such token or header. It does not allocate.
func (k KeyExpr) Of(subject string, h nats.Header) string {
	switch {
	case k.header != "":
		if values := headerValues(h, k.header); len(values) > 0 {
			return values[0]
		}
	case k.token > 0:
		for range k.token - 1 {
			_, subject, _ = strings.Cut(subject, ".")
		}
		token, _, _ := strings.Cut(subject, ".")
		return token
	case k.subject:
		return subject
	}
	return ""
}

// String returns the expression as it is written in the file.
func (k KeyExpr) String() string {
	switch {
	case k.header != "":
		return "header:" + k.header
	case k.token > 0:
		return "subject:" + strconv.Itoa(k.token)
	case k.subject:
		return "subject"
	}
	return ""
}

// MarshalText implements encoding.TextMarshaler.
func (k KeyExpr) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *KeyExpr) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKeyExpr(string(text))
	return err
}

func headerValues(h nats.Header, name string) []string {
	return (&handlers.Message{Header: h}).HeaderValues(name)
}

func validHeaderName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == ':' })
}
