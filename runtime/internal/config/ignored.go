package config

import (
	"slices"
	"strings"
)

// This file finds settings that are valid one by one, but that the runtime would never act on.

// neverRun reports whether a class is that of a message which is ended without a call of its handler.
func neverRun(class string) bool {
	return class == "expired" || class == "unrouted" || class == "crash"
}

// retryKeys are the settings of a rule that count and space attempts.
var retryKeys = []string{"retry", "then"}

// checkRetryRule refuses a rule with action retry that can do what it says for none of its classes.
func (l *loader) checkRetryRule(n *node, when []string) {
	switch others := slices.DeleteFunc(slices.Clone(when), neverRun); {
	case len(when) == 0:
	case len(others) == 0:
		l.add(n.get("action"), "a message of class %s is never run again; use dead_letter, discard or hold", series(when, "or"))
	case !slices.ContainsFunc(others, func(class string) bool { return class != "throttled" }):
		for _, key := range retryKeys {
			if n.has(key) {
				l.add(n.get(key), "a throttled message waits as long as it is told and spends no attempt, so %s never applies; remove it", key)
			}
		}
	}
}

func warnOfIgnoredClasses(w *report, n *node, rule Rule, g *Group) {
	counted := slices.ContainsFunc(retryKeys, n.has)
	for _, class := range n.get("when").items() {
		switch {
		case rule.Action == ActionRetry && neverRun(class.text):
			w.add(class, "a message of class %s is never run again, so this rule makes it a dead letter; give the class a rule of its own", class.text)
		case class.text == "expired" && g.MaxAge == 0 && !fromDefaults(class):
			w.add(class, "nothing expires without max_age; add it to the group, or remove the class")
		case class.text == "throttled" && counted:
			w.add(class, "a throttled message spends no attempt, so retry and then don't apply to it; remove the class")
		case class.text == "http_429" && counted:
			w.add(class, "a webhook's 429 is throttled and spends no attempt, so retry and then apply only after a message's 100th; bound the wait with max_age")
		}
	}
	warnOfUnusedDelays(w, n.get("retry"), rule.Retry)
}

func warnOfUnusedDelays(w *report, n *node, retry Retry) {
	if delays, listed := n.get("delays"), len(retry.Backoff.Delays); n.has("delays") && listed >= retry.MaxAttempts && !fromDefaults(delays) {
		w.add(delays, "max_attempts is %d, the first included, so the last delay is never used; raise it to %d, or list fewer", retry.MaxAttempts, listed+1)
	}
}

func warnOfIgnoredSettings(w *report, group *node, g *Group) {
	ignored := func(n *node, when bool, text string) {
		if when && n.kind != absent && !fromDefaults(n) {
			w.add(n, "%s", text)
		}
	}
	ignored(group.get("start_at"), !g.Create, "it applies only to a durable that Weir creates, and create is false; remove one of them")
	ignored(group.get("allow_narrowing"), g.AllowNarrowing && len(g.Subjects) == 0, "without subjects, the durable keeps its filter; add subjects, or remove this")
	ignored(group.get("max_in_flight_per_key"), g.PolicyKey() == g.OrderBy, "order_by already runs each of these keys one call at a time; remove this")
	ignored(group.get("batch").get("wait"), g.Batch.Size == 1, "a batch of 1 never waits; raise size, or remove batch")
	warnOfUnusedDelays(w, group.get("retry"), g.Retry)
}

func warnOfIgnoredTrips(w *report, breaker *node) {
	for _, class := range slices.Concat(breaker.get("trip_on").items(), breaker.get("trip_immediately_on").items()) {
		if neverRun(class.text) {
			w.add(class, "the breaker sees only the results of calls, and none has class %s; remove it", class.text)
		}
	}
}

// warnOfOverrides finds the overrides of a breaker or limit for keys that no subject gives.
func warnOfOverrides(w *report, policy *node) {
	keyBy, _ := ParseKeyExpr(policy.get("key_by").text)
	for _, n := range policy.get("overrides").entries() {
		switch {
		case keyBy.token > 0 && strings.Contains(n.key, "."):
			w.add(n, "a key of %s is one token, so this override never applies; write only that token", keyBy)
		case keyBy.subject && slices.ContainsFunc(strings.Split(n.key, "."), func(token string) bool { return token == "*" || token == ">" }):
			w.add(n, "an override is for one exact key, and takes no wildcards; write one for each key")
		}
	}
}

func warnOfIgnoredStorage(w *report, storage *node) {
	for _, store := range []string{"state", "dead_letters"} {
		for _, key := range []string{"max_bytes", "replicas"} {
			if n := storage.get(store).get(key); n.kind != absent {
				w.add(n, "with storage.create false, Weir doesn't apply this; set it on the stream yourself, and remove it here")
			}
		}
	}
}

// fromDefaults reports whether a group inherits n, which may then be there for other groups.
func fromDefaults(n *node) bool { return strings.HasPrefix(n.path(), "defaults.") }
