package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each edit is to full.yaml. Between them they touch every setting that a reload may change.
func TestEveryEditIsNoticed(t *testing.T) {
	t.Parallel()
	const group, breaker, limit = "group orders: ", "circuit breaker payments: ", "rate limit payments: "
	text := read(t, samples+"full.yaml")
	old := mustParse(t, text)
	for _, c := range []struct{ from, to, want string }{
		{"level: debug", "level: warn", "log.level debug -> warn"},
		{"format: json", "format: text", "log.format json -> text"},
		{"shutdown_timeout: 1m", "", "shutdown_timeout 1m -> 25s"},
		{"role: operator", "role: viewer", "admin.tokens changed"},
		{"admin.pem", "next.pem", "admin.tls changed"},
		{"storage: memory", "storage: file", "streams changed"},
		{"failure_threshold: 7", "failure_threshold: 8", breaker + "failure_threshold 7 -> 8"},
		{"sampling_window: 2m", "sampling_window: 1h", breaker + "sampling_window 2m -> 1h, overrides changed"},
		{"pause_duration: 10s", "pause_duration: 9s", breaker + "pause_duration 10s -> 9s, overrides changed"},
		{"max_pause_duration: 10m", "", breaker + "max_pause_duration 10m -> 0s, overrides changed"},
		{"half_open_probes: 2", "", breaker + "half_open_probes 2 -> 1, overrides changed"},
		{"failure_rate: 0.5", "", breaker + "failure_rate 0.5 -> 0, overrides changed"},
		{"delay: 3s", "", breaker + "delay 3s -> 5s"},
		{"ramp_up: 20s", "", breaker + "ramp_up 20s -> 0s"},
		{"http_5xx", "http_503", breaker + "trip_on changed"},
		{"[http_401]", "[]", breaker + "trip_immediately_on changed"},
		{"scope: process", "", breaker + "scope process -> fleet"},
		{"Job-Type", "Tenant", breaker + "key_by changed"},
		{"2.5}", "50}", limit + "permits_per_second 2.5 -> 50, burst_size 3 -> 50"},
		{"subject:2", "subject:3", limit + "key_by changed"},
		{"subject:2", "subject:2\n    scope: process", limit + "scope fleet -> process"},
		{"BigTenant", "Other", limit + "overrides changed"},
		{"permits: 100,", "permits: 9, segments_per_window: 2,", "rate limit orders/sliding_window/1h0m0s: permits 100 -> 9, segments_per_window 6 -> 2"},
		{"[payments, {", "[{", group + "rate_limit [payments orders/sliding_window/1h0m0s] -> [orders/sliding_window/1h0m0s]"},
		{"circuit_breaker: payments", "", group + "circuit_breaker payments -> (no breaker)"},
		{"stream: ORDERS", "stream: OTHER", group + "stream changed"},
		{"orders.placed, ", "", group + "subjects changed"},
		{"Zürich", "Bern", group + "routes or their handlers changed"},
		{"Region: eu", "Region: us", group + "routes or their handlers changed"},
		{"sample: 0.5", "sample: 0.6", group + "middleware changed"},
		{"concurrency: 8", "", group + "concurrency 8 -> 16"},
		{"timeout: 5s", "", group + "timeout 5s -> 30s"},
		{"ack_wait: 10s", "", group + "ack_wait 10s -> default"},
		{"max_ack_pending: 5000", "", group + "max_ack_pending 5000 -> default"},
		{"+01:00", "Z", group + "start_at changed"},
		{"max_attempts: 4", "max_attempts: 5", group + "retry.max_attempts 4 -> 5, on_error changed"},
		{"multiplier: 3", "multiplier: 4", group + "retry delays changed, on_error changed"},
		{"max_age: 72h", "max_age: 1h", group + "max_age 72h -> 1h"},
		{"size: 500, wait: 50ms", "size: 5", group + "batch.size 500 -> 5, batch.wait 50ms -> 100ms"},
		{"order_by: subject", "order_by: subject:1", group + "order_by changed"},
		{"max_in_flight_per_key: 4", "", group + "max_in_flight_per_key 4 -> 0"},
		{"adopt: true\n    create: false\n    allow_narrowing: true", "", group + "adopt true -> false, create false -> true, allow_narrowing true -> false"},
		{"  orders:", "  renamed:", "group renamed added|group orders removed"},
	} {
		require.Contains(t, text, c.from)
		next := mustParse(t, strings.Replace(text, c.from, c.to, 1))
		changed, refused := Changes(old, next)
		require.NoError(t, refused)
		assert.Equal(t, c.want, strings.Join(changed, "|"))
		assert.NotEqual(t, old.Revision, next.Revision, c.want)
		ofGroup := strings.Contains(c.want, "orders") || strings.Contains(c.want, "payments")
		assert.Equal(t, !ofGroup, old.Groups[0].Equal(next.Groups[0]), c.want)
	}

	changed, refused := Changes(old, mustParse(t, text))
	require.NoError(t, refused)
	assert.Empty(t, changed)
}

func TestChangesThatNeedARestartAreRefusedByName(t *testing.T) {
	t.Parallel()
	text := read(t, samples+"full.yaml")
	old := mustParse(t, text)
	for _, c := range []struct{ from, to, want string }{
		{"name: shop", "name: store", "name: a change needs a restart; undo it, or restart Weir"},
		{"nats://10.0.0.1", "nats://weir:" + secret + "@10.0.0.1", "nats.url: "},
		{secret, "other", "nats.password: "},
		{"weir.pem", "other.pem", "nats.tls: "},
		{"bucket: state", "bucket: other", "storage.state: "},
		{"8443", "9443", "admin.listen: "},
		{"tls: {cert: certs/admin.pem, key: certs/admin.key}", "", "admin.tls: "},
		{"ack: cumulative", "", "groups.orders.ack: a change needs a new durable; undo it, or give the group a new name"},
	} {
		changed, refused := Changes(old, mustParse(t, strings.Replace(text, c.from, c.to, 1)))
		require.ErrorContains(t, refused, c.want)
		assert.NotContains(t, refused.Error()+strings.Join(changed, ""), secret)
	}
}

func TestARenameIsNotBlamedOnTheStorageNamedAfterIt(t *testing.T) {
	t.Parallel()
	const groups = "\ngroups: {orders: {stream: ORDERS, handler: drop}}"
	_, refused := Changes(mustParse(t, "name: shop"+groups), mustParse(t, "name: store"+groups))
	require.EqualError(t, refused, "name: a change needs a restart; undo it, or restart Weir")
}

func TestRotatedSecrets(t *testing.T) {
	t.Parallel()
	const invoice = "name: shop\ngroups: {orders: {stream: ORDERS, handler: invoice, options: "
	for text, want := range map[string]string{
		minimal + "nats: {token: '${file:v}'}":                                     "nats.token changed",
		minimal + "nats: {user: weir, password: '${file:v}'}":                      "nats.password changed",
		minimal + "admin: {tokens: [{name: a, role: viewer, token: '${file:v}'}]}": "admin.tokens changed",
		invoice + "{ledger: a, key: '${file:v}'}}}":                                "group orders: options changed",
		invoice + "{ledger: a, headers: {Authorization: 'Bearer ${file:v}'}}}}":    "group orders: options changed",
	} {
		old, err := loaderWith(secret).load([]byte(text))
		require.NoError(t, err)
		next, err := loaderWith("rotated").load([]byte(text))
		require.NoError(t, err)

		changed, refused := Changes(old, next)
		require.NoError(t, refused)
		assert.Equal(t, []string{want}, changed)
		assert.Equal(t, old.Revision, next.Revision, "the revision is no clue to a secret")
	}
}

func TestSameHandlers(t *testing.T) {
	t.Parallel()
	const defaults = "handler: invoice, options: {ledger: a}"
	g := mustGroup(t, defaults, "")
	for settings, want := range map[string]bool{
		"timeout: 1s, circuit_breaker: {}, retry: {max_attempts: 2}": true, "options: {retries: '3'}": true,
		"options: {key: b}": false, "handler: drop": false, "middleware: audit": false, "stream: OTHER": false, "subjects: a": false,
		"concurrency: 2": false, "batch: {size: 2}": false, "retry: {initial_delay: 2s}": false,
	} {
		assert.Equal(t, want, g.SameHandlers(mustGroup(t, defaults, settings)), settings)
	}
}
