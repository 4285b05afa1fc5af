package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/resilience"
)

func TestDefaultsAreAsIfWrittenInTheGroup(t *testing.T) {
	t.Parallel()
	const invoice = "handler: invoice, options: {ledger: a, headers: {X.One: '1', X.Two: '2'}}"
	for name, c := range map[string]struct{ defaults, own, same string }{
		"a value":              {"concurrency: 2, ack_wait: 1s", "concurrency: 3", "concurrency: 3, ack_wait: 1s"},
		"a list replaces":      {"subjects: [a, b]", "subjects: [c]", "subjects: [c]"},
		"retry by key":         {"retry: {max_attempts: 3, jitter: 0}", "retry: {multiplier: 3}", "retry: {max_attempts: 3, jitter: 0, multiplier: 3}"},
		"delays over growth":   {"retry: {max_attempts: 3, max_delay: 9s, jitter: 1}", "retry: {delays: 5s}", "retry: {max_attempts: 3, delays: 5s}"},
		"growth over delays":   {"retry: {max_attempts: 3, delays: 5s}", "retry: {max_delay: 9s}", "retry: {max_attempts: 3, max_delay: 9s}"},
		"delays stay":          {"retry: {delays: 5s}", "retry: {max_attempts: 3}", "retry: {max_attempts: 3, delays: 5s}"},
		"a required key":       {"batch: {wait: 1s}", "batch: {size: 5}", "batch: {size: 5, wait: 1s}"},
		"a breaker by key":     {"circuit_breaker: {delay: 1s}", "circuit_breaker: {ramp_up: 2s}", "circuit_breaker: {delay: 1s, ramp_up: 2s}"},
		"a limit replaces":     {"rate_limit: {token_bucket: {burst_size: 9}}", "rate_limit: {token_bucket: {}}", "rate_limit: {token_bucket: {}}"},
		"null switches off":    {"circuit_breaker: {}, rate_limit: {token_bucket: {}}, ack_wait: 1s", "circuit_breaker: null, rate_limit: ~, ack_wait: ~", ""},
		"options by key":       {invoice, "options: {headers: {X.One: ~, X.Three: '3'}}", "handler: invoice, options: {ledger: a, headers: {X.Two: '2', X.Three: '3'}}"},
		"the same handler":     {invoice, "handler: invoice", invoice},
		"another handler":      {invoice, "handler: drop", ""},
		"routes and no others": {invoice, "handler: ~, routes: [{subject: a, handler: drop}]", "handler: ~, routes: [{subject: a, handler: drop}]"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, mustGroup(t, "", c.same), mustGroup(t, c.defaults, c.own))
		})
	}
}

func TestGroupsDoNotShareWhatTheyInherit(t *testing.T) {
	t.Parallel()
	p := mustParse(t, `
name: shop
defaults: {stream: ORDERS, handler: drop, circuit_breaker: {}, retry: {max_attempts: 3}}
groups: {a: {retry: {max_attempts: 5}}, b: }`)
	assert.Equal(t, 3, p.Group("b").Retry.MaxAttempts)
	assert.Equal(t, []*Breaker{p.Group("a").Breaker, p.Group("b").Breaker}, p.Breakers())
}

func TestRetryDelays(t *testing.T) {
	t.Parallel()
	growing := func(initial, most time.Duration) resilience.Backoff {
		return resilience.Backoff{Initial: initial, Max: most, Multiplier: 2, Jitter: 0.2}
	}
	listed := resilience.Backoff{Initial: 5 * time.Second, Max: time.Minute, Delays: []time.Duration{5 * time.Second, time.Minute}}
	for _, c := range []struct {
		group, rule string
		want        resilience.Backoff
	}{
		{"initial_delay: 10m", "", growing(10*time.Minute, 10*time.Minute)},
		{"max_delay: 500ms", "", growing(500*time.Millisecond, 500*time.Millisecond)},
		{"delays: [5s, 1m], jitter: 0", "max_attempts: 2", listed},
		{"initial_delay: 2s", "delays: [5s, 1m]", listed},
		{"delays: [5s, 1m]", "initial_delay: 2s", growing(2*time.Second, 5*time.Minute)},
	} {
		g := mustGroup(t, "", "retry: {"+c.group+"}, on_error: [{when: timeout, action: retry, retry: {"+c.rule+"}}]")
		assert.Equal(t, c.want, g.OnError[0].Retry.Backoff, c)
	}
}
