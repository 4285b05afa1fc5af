package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// A metric is one thing that a run measures.
type metric int

const (
	rate metric = iota
	cpu
	serverCPU
	allocs
	memory
	startUp
	p50
	p99
	kvWrites
)

var metrics = [...]struct{ name, unit string }{
	rate:      {"rate", "/s"},
	cpu:       {"CPU a message", " µs"},
	serverCPU: {"server CPU a message", " µs"},
	allocs:    {"allocations a message", ""},
	memory:    {"peak memory", " MiB"},
	startUp:   {"start-up", " ms"},
	p50:       {"p50 latency", " ms"},
	p99:       {"p99 latency", " ms"},
	kvWrites:  {"KV writes", ""},
}

// A sample is one run, by metric.
type sample [len(metrics)]float64

// A standing is all of a contender's runs.
type standing struct {
	contender
	samples []sample
}

func (s standing) sorted(m metric) (values []float64) {
	for _, run := range s.samples {
		values = append(values, run[m])
	}
	slices.Sort(values)
	return values
}

func (s standing) median(m metric) float64 {
	v := s.sorted(m)
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

// A result is what a case found, or why it found nothing.
type result struct {
	benchmark
	standings []standing
	figures   []figure
	err       error
}

// A figure is a finding beside its target.
type figure struct {
	what   string
	value  float64
	unit   string
	target target
}

func (r *result) record(what string, value float64, unit string, t target) {
	r.figures = append(r.figures, figure{what, value, unit, t})
}

// A target bounds a figure. The zero target is none.
type target struct {
	words string
	bound float64
	holds func(value float64) bool
}

var none target

func atLeast(n float64) target { return target{"at least", n, func(v float64) bool { return v >= n }} }
func atMost(n float64) target  { return target{"at most", n, func(v float64) bool { return v <= n }} }
func under(n float64) target   { return target{"under", n, func(v float64) bool { return v < n }} }

// A goal makes a figure of the medians of a comparison.
type goal func(*result)

func (r *result) median(m metric, c contender) float64 {
	return r.standings[slices.IndexFunc(r.standings, func(s standing) bool { return s.name == c.name })].median(m)
}

func ratio(m metric, of, to contender, t target) goal {
	return func(r *result) {
		r.record(fmt.Sprintf("%s: %s ÷ %s", metrics[m].name, of.name, to.name), r.median(m, of)/r.median(m, to), "×", t)
	}
}

func excess(m metric, of, over contender, t target) goal {
	return func(r *result) {
		r.record(fmt.Sprintf("%s: %s − %s", metrics[m].name, of.name, over.name), r.median(m, of)-r.median(m, over), metrics[m].unit, t)
	}
}

func own(m metric, of contender, t target) goal {
	return func(r *result) { r.record(metrics[m].name+": "+of.name, r.median(m, of), metrics[m].unit, t) }
}

// number writes whole numbers in full, and others to about three digits.
func number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 100 || v == math.Trunc(v):
		return humanize.Comma(int64(math.Round(v)))
	case size >= 10:
		return fmt.Sprintf("%.1f", v)
	case size >= 1:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%.3f", v)
}
