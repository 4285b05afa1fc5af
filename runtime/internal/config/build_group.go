package config

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/weir/weir/resilience"
)

func (l *loader) group(n *node, spec groupSpec, named policies) *Group {
	g := &Group{
		Name:              n.key,
		Stream:            spec.Stream,
		Subjects:          nilIfEmpty(spec.Subjects),
		StartAt:           spec.StartAt,
		Cumulative:        spec.Ack == "cumulative",
		AckWait:           spec.AckWait,
		AckWaitSet:        n.has("ack_wait"),
		MaxAckPending:     spec.MaxAckPending,
		MaxAckPendingSet:  n.has("max_ack_pending"),
		Adopt:             spec.Adopt,
		Create:            spec.Create,
		AllowNarrowing:    spec.AllowNarrowing,
		Concurrency:       spec.Concurrency,
		Timeout:           spec.Timeout,
		Batch:             *cmp.Or(spec.Batch, &Batch{Size: 1}),
		OrderBy:           spec.OrderBy,
		MaxInFlightPerKey: spec.MaxInFlightPerKey,
		MaxAge:            spec.MaxAge,
	}
	l.checkToken(keyOf(n), "group's name")
	if n.rejected {
		return g
	}
	l.checkToken(n.get("stream"), "stream's name")
	l.checkSubjects(n.get("subjects"), SubjectCovers)

	g.Routes = l.routes(n, spec)
	for i, item := range n.get("middleware").items() {
		name := spec.Middleware[i].Name
		g.Middleware = append(g.Middleware, l.plugin(name, l.middleware[name], item.get("options")))
	}
	g.Breaker = l.groupBreaker(n, spec.CircuitBreaker, named)
	g.Limits = l.groupLimits(n, spec.RateLimit, named)
	g.Retry = l.retry(spec.Retry, n.get("retry"))
	for i, item := range n.get("on_error").items() {
		g.OnError = append(g.OnError, l.rule(item, spec.OnError[i], n, spec.Retry))
	}

	if perKey := n.get("max_in_flight_per_key"); perKey.kind != absent && !g.PolicyKey().IsSet() && !mayHaveKey(n) {
		l.add(perKey, "group %s has no key; add key_by to its circuit_breaker or rate_limit", quote(g.Name))
	}
	if g.Batch.Size > g.MaxAckPending && !n.get("max_ack_pending").rejected {
		l.add(n.get("batch").get("size"), "a batch of %d never fills under a max_ack_pending of %d; lower the size, or raise max_ack_pending",
			g.Batch.Size, g.MaxAckPending)
	}
	return g
}

// mayHaveKey reports whether a group tried to set a key, and has been told what was wrong with it.
func mayHaveKey(group *node) bool {
	policies := append([]*node{group.get("circuit_breaker")}, group.get("rate_limit").items()...)
	return group.has("order_by") || slices.ContainsFunc(policies, func(n *node) bool { return n.rejected || n.has("key_by") })
}

func (l *loader) routes(group *node, spec groupSpec) []Route {
	items := group.get("routes").items()
	if len(items) > maxMatchers {
		l.add(group.get("routes"), "more than %d routes; use wildcards, or several groups", maxMatchers)
		return nil
	}
	var routes []Route
	for i, item := range items {
		routes = append(routes, l.route(item, spec.Routes[i]))
	}
	switch options := group.get("options"); {
	case group.has("handler"):
		routes = append(routes, Route{Handler: l.plugin(spec.Handler, l.handlers[spec.Handler], options)})
	case misspelled(group, "handler"):
	case len(items) == 0:
		l.add(group.get("handler"), "missing; name a handler, or add routes")
	case options.kind != absent:
		l.add(options, "these options have no handler; move them into a route, or add handler")
	}
	return routes
}

// misspelled reports whether n has an unknown key for which "did you mean" has already offered key.
func misspelled(n *node, key string) bool {
	return slices.ContainsFunc(n.entries(), func(entry *node) bool { return entry.key != key && nearest(entry.key, []string{key}) != "" })
}

func (l *loader) route(n *node, spec routeSpec) Route {
	route := Route{Subject: spec.Subject, Handler: l.plugin(spec.Handler, l.handlers[spec.Handler], n.get("options"))}
	l.checkSubject(n.get("subject"))
	headers := n.get("header")
	for _, header := range headers.entries() {
		if !validHeaderName(header.key) && header.kind != absent {
			l.add(header, "not a header's name; use ASCII without spaces or colons")
		} else if header.kind == absent && validHeaderName(header.key) {
			l.add(header, "no value to match; give it one")
		}
		route.Headers = append(route.Headers, HeaderMatch{Name: header.key, Value: header.text})
	}
	slices.SortFunc(route.Headers, func(a, b HeaderMatch) int { return cmp.Compare(a.Name, b.Name) })
	if !n.has("subject") && len(route.Headers) == 0 && !headers.rejected && !misspelled(n, "subject") && !misspelled(n, "header") {
		l.add(n, "the route has nothing to match; add subject or header, or make this the group's handler")
	}
	return route
}

// plugin decodes n into a plugin's options type, which is nil if the plugin is unknown.
func (l *loader) plugin(name string, options reflect.Type, n *node) Plugin {
	p := Plugin{Name: name}
	if options == nil {
		return p
	}
	if v := reflect.New(options).Elem(); n.kind == absent && shapeOf(options) < pointerShape || l.decode(n, v, rules{}) {
		p.Options = v.Interface()
		p.digest, p.publicDigest = digestOptions(v, n)
	}
	return p
}

// checkDefaultOptions checks the default handler's options, even if no group uses them as they are.
func (l *loader) checkDefaultOptions(defaults *node, handler string) {
	if defaults.has("options") && !defaults.has("handler") {
		l.add(defaults.get("options"), "default options apply only with a default handler; add defaults.handler, or move them into the groups")
	}
	l.partial = true
	l.plugin(handler, l.handlers[handler], defaults.get("options"))
	l.partial = false
}

// exponentialKeys are the retry settings that listed delays replace.
var exponentialKeys = []string{"initial_delay", "max_delay", "multiplier"}

// retry makes a Retry from a spec and the mappings that it was read from, the most specific first.
func (l *loader) retry(spec retrySpec, written ...*node) Retry {
	n := written[0]
	has := func(key string) bool { return slices.ContainsFunc(written, func(n *node) bool { return n.has(key) }) }
	if delays := n.get("delays"); delays.kind != absent && slices.ContainsFunc(exponentialKeys, n.has) {
		l.add(delays, "listed delays replace %s; keep one way of spacing retries", series(exponentialKeys, "and"))
	} else if delays.kind == list && len(delays.children) == 0 {
		l.add(delays, "no delays are listed; list some, as in [5s, 30s], or remove the key")
	}

	b := resilience.Backoff{Initial: spec.InitialDelay, Max: spec.MaxDelay, Multiplier: spec.Multiplier, Jitter: spec.Jitter, Delays: spec.Delays}
	switch {
	case len(b.Delays) > 0:
		if n.has("jitter") && b.Jitter > 0 {
			l.add(n.get("jitter"), "listed delays are exact; remove jitter, or use initial_delay instead of delays")
		}
		b = resilience.Backoff{Initial: b.Delays[0], Max: slices.Max(b.Delays), Delays: b.Delays}
	case b.Initial <= b.Max, b.Max <= 0:
	case !has("max_delay"): // a default never overrules what was written
		b.Max = b.Initial
	case !has("initial_delay"):
		b.Initial = b.Max
	case n.has("initial_delay") || n.has("max_delay"):
		l.add(n.get("max_delay"), "%s is below the initial_delay of %s; raise it, or lower initial_delay", short(b.Max), short(b.Initial))
	}
	return Retry{MaxAttempts: spec.MaxAttempts, Backoff: b}
}

func (l *loader) rule(n *node, spec ruleSpec, group *node, retry retrySpec) Rule {
	for _, key := range retryKeys {
		if n.has(key) && spec.Action != ActionRetry && spec.Action != "" {
			l.add(n.get(key), "%s applies only with action: retry; remove it, or change the action", key)
		}
	}
	if spec.Action == ActionRetry {
		l.checkRetryRule(n, spec.When)
	}
	for _, key := range []string{"action", "then"} {
		if action := n.get(key); action.text == string(ActionHold) && !group.has("order_by") {
			l.add(action, "hold makes a key wait, and group %s has no order_by; add order_by, or use dead_letter", quote(group.key))
		}
	}
	own := n.get("retry")
	if slices.ContainsFunc(exponentialKeys, own.has) {
		retry.Delays = nil
	}
	l.decodeOver(own, &retry)
	return Rule{When: spec.When, Action: spec.Action, Then: spec.Then, Retry: l.retry(retry, own, group.get("retry"))}
}
