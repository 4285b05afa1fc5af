package config

import (
	"math"
	"slices"
)

// warnings finds the settings of a valid plan that defeat their purpose.
func (l *loader) warnings(root *node, p *Plan) []Problem {
	w := &report{file: l.file}
	if !isLoopback(p.Admin.Listen) && len(p.Admin.Tokens) == 0 {
		w.add(root.get("admin").get("listen"), "without tokens, this address serves only metrics and health checks; add admin.tokens for the Deck and the API")
	}

	if !p.Storage.Create {
		warnOfIgnoredStorage(w, root.get("storage"))
	}

	streams := map[string]Stream{}
	for _, s := range p.Streams {
		streams[s.Name] = s
	}
	breakerNodes, users := map[string]*node{}, map[string][]*Group{}
	for _, n := range root.get("circuit_breakers").entries() {
		breakerNodes[n.key] = n
	}
	for _, n := range root.get("groups").entries() {
		g := p.Group(n.key)
		warnOfRoutes(w, n, g)
		warnOfRules(w, n, g)
		warnOfLimits(w, n, g)
		warnOfIgnoredSettings(w, n, g)
		warnOfSubjects(w, n, streams[g.Stream])
		for _, limit := range n.get("rate_limit").items() {
			warnOfOverrides(w, limit)
		}
		if g.Breaker == nil {
			if g.Retry.MaxAttempts > 1 {
				w.add(keyOf(n), "it retries without a circuit breaker, so an outage spends every message's attempts; add circuit_breaker: {}")
			}
			continue
		}
		users[g.Breaker.Name] = append(users[g.Breaker.Name], g)
		if inline := n.get("circuit_breaker"); inline.kind == mapping {
			breakerNodes[g.Name] = inline
		}
	}

	for name, n := range breakerNodes {
		if groups := users[name]; len(groups) == 0 {
			w.add(n, "no group uses this breaker; name it in a group's circuit_breaker, or remove it")
		} else {
			l.warnOfBreaker(w, n, groups)
			warnOfIgnoredTrips(w, n)
			warnOfOverrides(w, n)
		}
	}
	used := map[string]bool{}
	for _, limit := range p.Limits() {
		used[limit.Name] = true
	}
	for _, n := range root.get("rate_limits").entries() {
		warnOfOverrides(w, n)
		if !used[n.key] {
			w.add(n, "no group uses this limit; name it in a group's rate_limit, or remove it")
		}
	}
	return w.sorted()
}

// warnOfBreaker looks at a breaker together with the groups that share it.
func (l *loader) warnOfBreaker(w *report, n *node, groups []*Group) {
	b := groups[0].Breaker
	counts := func(class string) bool { return len(b.TripOn) == 0 || slices.Contains(b.TripOn, class) }
	atOnce := func(class string) bool { return slices.Contains(b.TripImmediatelyOn, class) }
	if !counts("network") && !atOnce("network") && slices.Contains(l.classes, "network") {
		w.add(n.get("trip_on"), "a dependency that refuses connections never opens this circuit; add network")
	}

	var whenHung, permitted float64 // the most failures in a window, on one replica
	for _, g := range groups {
		workers := g.Concurrency
		if b.KeyBy.IsSet() && g.MaxInFlightPerKey > 0 {
			workers = min(workers, g.MaxInFlightPerKey)
		}
		whenHung += float64(workers) * math.Ceil(float64(b.Settings.SamplingWindow)/float64(g.Timeout))
		permits := math.Inf(1)
		for _, limit := range g.Limits {
			if !limit.KeyBy.IsSet() {
				permits = min(permits, float64(limit.Rate.Within(b.Settings.SamplingWindow)))
			}
		}
		permitted += permits
	}
	switch threshold, window := b.Settings.FailureThreshold, short(b.Settings.SamplingWindow); {
	case permitted < float64(threshold):
		w.add(n.get("failure_threshold"), "the rate limit allows at most %.0f calls in %s, so a threshold of %d is never reached; lower it, or lengthen sampling_window",
			permitted, window, threshold)
	case whenHung < float64(threshold) && counts("timeout") && !atOnce("timeout"):
		w.add(n.get("failure_threshold"), "if the dependency hangs, concurrency and timeout allow a replica at most %.0f failures in %s, so a threshold of %d is never reached; "+
			"lower it or the timeout, or lengthen sampling_window", whenHung, window, threshold)
	}
}

func warnOfRoutes(w *report, group *node, g *Group) {
	for i, n := range group.get("routes").items() {
		route := g.Routes[i]
		if earlier := slices.IndexFunc(g.Routes[:i], route.within); earlier >= 0 {
			w.add(n, "routes[%d] takes every message that this one would; put the narrower route first", earlier)
		}
		if route.Subject != "" && len(g.Subjects) > 0 && !overlapsAny(route.Subject, g.Subjects) {
			w.add(n.get("subject"), "group %s consumes no such subject; add it to the group's subjects", quote(g.Name))
		}
	}
}

// within reports whether other matches every message that r does.
func (r Route) within(other Route) bool {
	return (other.Subject == "" || r.Subject != "" && SubjectCovers(other.Subject, r.Subject)) &&
		!slices.ContainsFunc(other.Headers, func(h HeaderMatch) bool { return !slices.Contains(r.Headers, h) })
}

func warnOfRules(w *report, group *node, g *Group) {
	taken := map[string]bool{}
	for i, n := range group.get("on_error").items() {
		if !slices.ContainsFunc(g.OnError[i].When, func(class string) bool { return !taken[class] }) {
			w.add(n, "earlier rules take every class that this one names; remove it, or move it up")
		}
		warnOfIgnoredClasses(w, n, g.OnError[i], g)
		for _, class := range g.OnError[i].When {
			taken[class] = true
		}
	}
}

// warnOfLimits finds buckets whose turns would have to coincide for a replica to run anything.
func warnOfLimits(w *report, group *node, g *Group) {
	shallow := slices.DeleteFunc(slices.Clone(g.Limits), func(l *Limit) bool { return l.Scope != Fleet || !Shallow(l.Rate) })
	if len(shallow) > 1 {
		w.add(group.get("rate_limit"), "several replicas may reach only a fraction of token buckets with such small bursts; "+
			"in all but one, raise burst_size to a quarter of permits_per_second")
	}
}

// warnOfSubjects compares a group's subjects with its stream's, if the file describes that.
func warnOfSubjects(w *report, group *node, stream Stream) {
	for _, n := range group.get("subjects").items() {
		if len(stream.Subjects) > 0 && !overlapsAny(n.text, stream.Subjects) {
			w.add(n, "%s is outside the subjects of streams.%s; correct one of them", n.shown(), stream.Name)
		}
	}
}

func overlapsAny(subject string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return SubjectsOverlap(subject, other) })
}
