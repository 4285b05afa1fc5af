package broker

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

// subjects is a set of subjects, written as patterns.
type subjects []string

func (s subjects) covers(pattern string) bool {
	return slices.ContainsFunc(s, func(own string) bool { return config.SubjectCovers(own, pattern) })
}

func (s subjects) overlaps(pattern string) bool {
	return slices.ContainsFunc(s, func(own string) bool { return config.SubjectsOverlap(own, pattern) })
}

// orAll spells out an empty filter.
func (s subjects) orAll() subjects {
	if len(s) == 0 {
		return subjects{">"}
	}
	return s
}

// minimal sorts the patterns and drops those that another covers, which a server refuses in a filter.
func (s subjects) minimal() subjects {
	unique := slices.Compact(slices.Sorted(slices.Values(s)))
	return slices.DeleteFunc(slices.Clone(unique), func(pattern string) bool {
		return slices.ContainsFunc(unique, func(other string) bool {
			return other != pattern && config.SubjectCovers(other, pattern)
		})
	})
}

// beyond returns the patterns of s that let through something that other does not, of a stream that stores stored.
func (s subjects) beyond(other, stored subjects) subjects {
	return slices.DeleteFunc(slices.Clone(s), func(pattern string) bool {
		reachesUncovered := slices.ContainsFunc(stored, func(kept string) bool {
			return config.SubjectsOverlap(kept, pattern) && !other.covers(kept)
		})
		// A pattern that the stream no longer listens on may still match old messages.
		return other.covers(pattern) || stored.overlaps(pattern) && !reachesUncovered
	})
}

// filterOf is a durable's filter; empty for the whole stream.
func filterOf(c jetstream.ConsumerConfig) subjects {
	if c.FilterSubject != "" {
		return subjects{c.FilterSubject}
	}
	return c.FilterSubjects
}

// setFilter uses the single form where it can, since only that one can be limited by permissions.
func setFilter(c *jetstream.ConsumerConfig, filter subjects) {
	c.FilterSubject, c.FilterSubjects = "", filter
	if len(filter) == 1 {
		c.FilterSubject, c.FilterSubjects = filter[0], nil
	}
}

// storedSubjects covers every subject that a stream can store. It errs on the wide side: what a mirror or a source
// brings is known only as far as its filter or transforms say.
func storedSubjects(c jetstream.StreamConfig) subjects {
	stored := subjects(slices.Clone(c.Subjects))
	for _, source := range append([]*jetstream.StreamSource{c.Mirror}, c.Sources...) {
		if source == nil {
			continue
		}
		if len(source.SubjectTransforms) == 0 {
			stored = append(stored, cmp.Or(source.FilterSubject, ">"))
		}
		for _, transform := range source.SubjectTransforms {
			stored = append(stored, outputOf(transform))
		}
	}
	if transform := c.SubjectTransform; transform != nil {
		input := subjects{cmp.Or(transform.Source, ">")}
		stored = append(slices.DeleteFunc(stored, input.covers), outputOf(*transform))
	}
	return stored
}

// computed matches a transform's destination from its first computed token on. Such a token may become several.
var computed = regexp.MustCompile(`(^|\.)(\$\d|[^.]*\{\{).*`)

func outputOf(t jetstream.SubjectTransformConfig) string {
	return cmp.Or(computed.ReplaceAllString(t.Destination, "$1>"), t.Source, ">")
}
