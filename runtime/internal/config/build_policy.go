package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/resilience"
)

// policies are the named breakers and limits. Groups that name one share the pointer.
type policies struct {
	breakers map[string]*Breaker
	limits   map[string]*Limit
}

func (l *loader) namedPolicies(root *node, spec *fileSpec) policies {
	named := policies{map[string]*Breaker{}, map[string]*Limit{}}
	for _, n := range root.get("circuit_breakers").entries() {
		l.checkToken(keyOf(n), "breaker's name")
		named.breakers[n.key] = l.breaker(n, n.key, spec.CircuitBreakers[n.key])
	}
	for _, n := range root.get("rate_limits").entries() {
		l.checkToken(keyOf(n), "limit's name")
		named.limits[n.key] = l.limit(n, n.key, spec.RateLimits[n.key])
	}
	return named
}

// lookup returns the policy that n names, or nil.
func lookup[P any](l *loader, n *node, named map[string]*P, section string) *P {
	policy := named[n.text]
	if policy == nil && !n.rejected && !l.full() {
		l.unknown(n, slices.Sorted(maps.Keys(named)), "define it under "+section+", or write the settings here")
	}
	return policy
}

func (l *loader) groupBreaker(group *node, ref *breakerRef, named policies) *Breaker {
	n := group.get("circuit_breaker")
	switch {
	case n.kind == scalar:
		return lookup(l, n, named.breakers, "circuit_breakers")
	case n.kind != mapping:
		return nil
	case named.breakers[group.key] != nil:
		l.add(n, "an inline breaker is named after its group, and circuit_breakers also has %s; use that one by name, or rename it", quote(group.key))
	}
	return l.breaker(n, group.key, ref.breakerSpec)
}

func (l *loader) breaker(n *node, name string, spec breakerSpec) *Breaker {
	b := &Breaker{
		Name:              name,
		Scope:             spec.Scope,
		KeyBy:             spec.KeyBy,
		Settings:          l.thresholds(n, spec.thresholdSpec),
		Delay:             spec.Delay,
		RampUp:            spec.RampUp,
		TripOn:            spec.TripOn,
		TripImmediatelyOn: nilIfEmpty(spec.TripImmediatelyOn),
	}
	if strings.Contains(name, ":") {
		l.add(n, "%s cannot be a breaker's name, because a colon parts it from a circuit's key; use a named breaker without one", quote(name))
	}
	if tripOn := n.get("trip_on"); tripOn.kind == list && len(tripOn.children) == 0 {
		l.add(tripOn, "no classes are listed; list some, or remove the key to count every failure")
	}
	b.Overrides = overrides(l, n, func(override *node) resilience.BreakerSettings {
		thresholds := spec.thresholdSpec
		l.decodeOver(override, &thresholds)
		return l.thresholds(override, thresholds)
	})
	return b
}

func (l *loader) thresholds(n *node, spec thresholdSpec) resilience.BreakerSettings {
	if spec.MaxPauseDuration > 0 && spec.MaxPauseDuration < spec.PauseDuration && (n.has("max_pause_duration") || n.has("pause_duration")) {
		l.add(n.get("max_pause_duration"), "%s is below the pause_duration of %s; raise it, or lower pause_duration",
			short(spec.MaxPauseDuration), short(spec.PauseDuration))
	}
	return resilience.BreakerSettings(spec)
}

// overrides reads each of a policy's overrides.
func overrides[T any](l *loader, policy *node, read func(*node) T) map[string]T {
	n := policy.get("overrides")
	if len(n.entries()) == 0 {
		return nil
	}
	if !policy.has("key_by") {
		l.add(n, "overrides go by key, and there is no key_by; add key_by, or remove them")
	}
	byKey := map[string]T{}
	for _, override := range n.entries() {
		if override.kind != absent {
			byKey[override.key] = read(override)
		}
	}
	return byKey
}

func (l *loader) groupLimits(group *node, refs []limitRef, named policies) []*Limit {
	var limits, inline []*Limit
	listed := map[*Limit]bool{}
	for i, n := range group.get("rate_limit").items() {
		if n.kind != scalar {
			limit := l.limit(n, "", refs[i].limitSpec)
			limits, inline = append(limits, limit), append(inline, limit)
		} else if limit := lookup(l, n, named.limits, "rate_limits"); listed[limit] {
			l.add(n, "%s is listed twice, so each message would take two permits; keep one", n.shown())
		} else if limit != nil {
			limits, listed[limit] = append(limits, limit), true
		}
	}
	nameInline(group.key, inline)
	return limits
}

// nameInline names limits for what they are, not for their place in the list. Those that are alike are numbered
// from the slowest. No named limit can hold a slash.
func nameInline(group string, limits []*Limit) {
	slices.SortStableFunc(limits, func(a, b *Limit) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Rate.PermitsPerSecond, b.Rate.PermitsPerSecond),
			cmp.Compare(a.Rate.Permits, b.Rate.Permits), cmp.Compare(a.Rate.Burst, b.Rate.Burst), cmp.Compare(a.Rate.Segments, b.Rate.Segments))
	})
	alike := map[string]int{}
	for _, limit := range limits {
		name := group + "/" + algorithmKeys[limit.Rate.Algorithm]
		if limit.Rate.Window > 0 {
			name += "/" + limit.Rate.Window.String()
		}
		if limit.KeyBy.IsSet() {
			name += "/" + limit.KeyBy.String()
		}
		if alike[name]++; alike[name] > 1 {
			name = fmt.Sprintf("%s/%d", name, alike[name])
		}
		limit.Name = name
	}
}

var algorithmKeys = []string{
	resilience.TokenBucket:   "token_bucket",
	resilience.FixedWindow:   "fixed_window",
	resilience.SlidingWindow: "sliding_window",
}

func (l *loader) limit(n *node, name string, spec limitSpec) *Limit {
	return &Limit{
		Name:      name,
		Scope:     spec.Scope,
		KeyBy:     spec.KeyBy,
		Rate:      l.rate(n, spec.rateSpec),
		Overrides: overrides(l, n, func(override *node) resilience.Rate { return l.rate(override, spec.Overrides[override.key]) }),
	}
}

func (l *loader) rate(n *node, spec rateSpec) resilience.Rate {
	var rates []resilience.Rate
	if b := spec.TokenBucket; b != nil {
		burst := cmp.Or(b.BurstSize, int(math.Ceil(b.PermitsPerSecond)))
		rates = append(rates, resilience.Rate{Algorithm: resilience.TokenBucket, PermitsPerSecond: b.PermitsPerSecond, Burst: burst})
	}
	if w := spec.FixedWindow; w != nil {
		rates = append(rates, resilience.Rate{Algorithm: resilience.FixedWindow, Permits: w.Permits, Window: w.Window})
	}
	if w := spec.SlidingWindow; w != nil {
		rates = append(rates, resilience.Rate{Algorithm: resilience.SlidingWindow, Permits: w.Permits, Window: w.Window, Segments: w.SegmentsPerWindow})
	}
	switch {
	case len(rates) == 1:
		return rates[0]
	case len(rates) > 1:
		l.add(n, "a limit has one algorithm; make each its own limit, and list them in the group's rate_limit")
	case !slices.ContainsFunc(algorithmKeys, func(key string) bool { return misspelled(n, key) }):
		l.add(n, "no algorithm; add %s, with its settings", series(algorithmKeys, "or"))
	}
	return resilience.Rate{}
}

// short writes a duration as people do: 5m, not 5m0s.
func short(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
