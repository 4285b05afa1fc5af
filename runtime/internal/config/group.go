package config

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

// Route returns the index of the first route that takes a message, or -1. It does not allocate.
func (g *Group) Route(subject string, h nats.Header) int {
	for i := range g.Routes {
		if g.Routes[i].matches(subject, h) {
			return i
		}
	}
	return -1
}

func (r *Route) matches(subject string, h nats.Header) bool {
	for _, want := range r.Headers {
		if !slices.Contains(headerValues(h, want.Name), want.Value) {
			return false
		}
	}
	return r.Subject == "" || SubjectCovers(r.Subject, subject)
}

// Covers reports whether subject is among the group's Subjects, or the group has none. It does not allocate.
func (g *Group) Covers(subject string) bool {
	return len(g.Subjects) == 0 ||
		slices.ContainsFunc(g.Subjects, func(filter string) bool { return SubjectCovers(filter, subject) })
}

// Exclusive reports whether the group runs on one replica at a time.
func (g *Group) Exclusive() bool { return g.OrderBy.IsSet() || g.Cumulative }

// PolicyKey returns the breaker's key_by, else the first keyed limit's, else order_by.
func (g *Group) PolicyKey() KeyExpr {
	if g.Breaker != nil && g.Breaker.KeyBy.IsSet() {
		return g.Breaker.KeyBy
	}
	for _, limit := range g.Limits {
		if limit.KeyBy.IsSet() {
			return limit.KeyBy
		}
	}
	return g.OrderBy
}

// Equal reports whether two groups have the same settings, their policies' and their secrets included.
func (g *Group) Equal(other *Group) bool {
	a, b := *g, *other
	a.Routes, a.Middleware, b.Routes, b.Middleware = nil, nil, nil, nil
	return g.samePlugins(other) && reflect.DeepEqual(a, b)
}

// SameHandlers reports whether the handlers built for g serve other too: nothing that a constructor sees differs.
func (g *Group) SameHandlers(other *Group) bool {
	return g.samePlugins(other) &&
		g.Name == other.Name &&
		g.Stream == other.Stream &&
		slices.Equal(g.Subjects, other.Subjects) &&
		g.Concurrency == other.Concurrency &&
		g.Batch.Size == other.Batch.Size &&
		g.Retry.Backoff.Initial == other.Retry.Backoff.Initial
}

func (g *Group) samePlugins(other *Group) bool {
	return slices.EqualFunc(g.Routes, other.Routes, Route.equal) &&
		slices.EqualFunc(g.Middleware, other.Middleware, Plugin.equal)
}

func (r Route) equal(other Route) bool {
	return r.Subject == other.Subject && slices.Equal(r.Headers, other.Headers) && r.Handler.equal(other.Handler)
}

// equal prefers the digests, because options that hold a compiled template are never deeply equal.
func (p Plugin) equal(other Plugin) bool {
	if p.digest == "" || other.digest == "" {
		return p.Name == other.Name && reflect.DeepEqual(p.Options, other.Options)
	}
	return p.Name == other.Name && p.digest == other.digest
}

// UnmarshalText reads all, new, a sequence or an RFC 3339 time.
func (s *StartAt) UnmarshalText(text []byte) error {
	word := string(text)
	if word == "all" || word == "new" {
		*s = StartAt{New: word == "new"}
		return nil
	}
	if sequence, err := strconv.ParseUint(word, 10, 64); err == nil && sequence > 0 {
		*s = StartAt{Sequence: sequence}
		return nil
	}
	if at, err := time.Parse(time.RFC3339, word); err == nil {
		*s = StartAt{Time: at.UTC()}
		return nil
	}
	return errors.New("not a place in a stream; write all, new, a sequence from 1, or a time such as 2026-01-31T09:00:00Z")
}
