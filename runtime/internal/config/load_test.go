package config

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/resilience"
)

const minimal = "name: shop\ngroups: {orders: {stream: ORDERS, handler: drop}}\n"

func TestEveryKeyReachesThePlan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p, err := parse(filepath.Join(dir, "weir.yaml"), read(t, samples+"full.yaml"))
	require.NoError(t, err)
	cert := func(name string) string { return filepath.Join(dir, "certs", name) }

	assert.Equal(t, NATS{
		URLs: []string{"nats://10.0.0.1:4222", "tls://10.0.0.2:4222"}, User: "weir", Password: secret,
		TLS: &TLS{CA: cert("ca.pem"), Cert: cert("weir.pem"), Key: cert("weir.key")}, Domain: "hub", InboxPrefix: "_INBOX_weir",
	}, p.NATS)
	assert.Equal(t, Admin{
		Listen: "0.0.0.0:8443", TLS: &ServerTLS{Cert: cert("admin.pem"), Key: cert("admin.key")},
		Tokens: []Token{{Name: "oncall", Role: Operator, Token: "t0ps3cret"}},
	}, p.Admin)
	assert.Equal(t, Log{Level: slog.LevelDebug, Format: "json"}, p.Log)
	assert.Equal(t, time.Minute, p.ShutdownTimeout)
	assert.Equal(t, Storage{
		State:       StateStorage{Bucket: "state", MaxBytes: 1 << 30, Replicas: 3},
		DeadLetters: DeadLetterStorage{Stream: "DEAD", MaxBytes: 10e9, MaxAge: 720 * time.Hour, Replicas: 3},
	}, p.Storage)
	assert.Equal(t, []Stream{{
		Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: "interest", Storage: "memory", Replicas: 3, MaxAge: 24 * time.Hour, MaxBytes: 1 << 20,
	}}, p.Streams)

	thresholds := resilience.BreakerSettings{
		FailureThreshold: 7, SamplingWindow: 2 * time.Minute, PauseDuration: 10 * time.Second, MaxPauseDuration: 10 * time.Minute,
		HalfOpenProbes: 2, FailureRate: 0.5,
	}
	overridden := thresholds
	overridden.FailureThreshold = 2
	backoff := resilience.Backoff{Initial: 2 * time.Second, Max: time.Minute, Multiplier: 3}
	want := &Group{
		Name: "orders", Stream: "ORDERS", Subjects: []string{"orders.placed", "orders.refund.*"},
		StartAt: StartAt{Time: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)}, Cumulative: true,
		AckWait: 10 * time.Second, AckWaitSet: true, MaxAckPending: 5000, MaxAckPendingSet: true, Adopt: true, AllowNarrowing: true,
		Routes: []Route{
			{Subject: "orders.refund.*", Headers: []HeaderMatch{{"Region", "eu"}}, Handler: Plugin{Name: "drop", Options: struct{}{}}},
			{Handler: Plugin{Name: "invoice", Options: invoiceOptions{
				Ledger: "Zürich", Retries: 3, Headers: map[string]string{"X-Api.Version": "2", "x-api.version": "3"},
			}}},
		},
		Middleware:  []Plugin{{Name: "audit", Options: auditOptions{1}}, {Name: "audit", Options: auditOptions{0.5}}},
		Concurrency: 8, Timeout: 5 * time.Second, Batch: Batch{500, 50 * time.Millisecond},
		OrderBy: KeyExpr{subject: true}, MaxInFlightPerKey: 4, MaxAge: 72 * time.Hour,
		Breaker: &Breaker{
			Name: "payments", Scope: Process, KeyBy: KeyExpr{header: "Job-Type"},
			Settings: thresholds, Overrides: map[string]resilience.BreakerSettings{"Eu.Refund": overridden},
			Delay: 3 * time.Second, RampUp: 20 * time.Second,
			TripOn: []string{"timeout", "network", "http_5xx"}, TripImmediatelyOn: []string{"http_401"},
		},
		Limits: []*Limit{
			{
				Name: "payments", Scope: Fleet, KeyBy: KeyExpr{subject: true, token: 2},
				Rate:      resilience.Rate{Algorithm: resilience.TokenBucket, PermitsPerSecond: 2.5, Burst: 3},
				Overrides: map[string]resilience.Rate{"BigTenant": {Algorithm: resilience.FixedWindow, Permits: 1000, Window: time.Minute}},
			},
			{
				Name: "orders/sliding_window/1h0m0s", Scope: Fleet,
				Rate: resilience.Rate{Algorithm: resilience.SlidingWindow, Permits: 100, Window: time.Hour, Segments: 6},
			},
		},
		Retry: Retry{4, backoff},
		OnError: []Rule{
			{When: []string{"http_410"}, Action: ActionDiscard, Retry: Retry{4, backoff}},
			{When: []string{"timeout"}, Action: ActionRetry, Retry: Retry{3, backoff}, Then: ActionHold},
		},
	}
	got := p.Group("orders")
	assert.EqualExportedValues(t, want, got)
	assert.True(t, want.Equal(got))
	assert.Nil(t, p.Group("refunds"))
	for _, w := range p.Warnings {
		assert.Contains(t, w.Message, "create", "only what `create: false` makes idle is warned of")
	}
}

func TestBuiltInDefaults(t *testing.T) {
	t.Parallel()
	p := mustParse(t, "name: shop\ngroups: {orders: {stream: ORDERS, handler: drop, circuit_breaker: {}, rate_limit: {token_bucket: {}}}}")
	assert.Equal(t, NATS{URLs: []string{"nats://127.0.0.1:4222"}}, p.NATS)
	assert.Equal(t, Admin{Listen: "127.0.0.1:8080"}, p.Admin)
	assert.Equal(t, Log{Level: slog.LevelInfo, Format: "text"}, p.Log)
	assert.Equal(t, 25*time.Second, p.ShutdownTimeout)
	assert.Equal(t, Storage{true, StateStorage{Bucket: "weir_shop"}, DeadLetterStorage{Stream: "weir_shop_dead_letters"}}, p.Storage)
	assert.EqualExportedValues(t, &Group{
		Name: "orders", Stream: "ORDERS", AckWait: 30 * time.Second, MaxAckPending: 100_000, Create: true,
		Routes:      []Route{{Handler: Plugin{Name: "drop", Options: struct{}{}}}},
		Concurrency: 16, Timeout: 30 * time.Second, Batch: Batch{Size: 1},
		Breaker: &Breaker{
			Name: "orders", Scope: Fleet, Delay: 5 * time.Second, TripImmediatelyOn: []string{"fatal"},
			Settings: resilience.BreakerSettings{FailureThreshold: 5, SamplingWindow: time.Minute, PauseDuration: 30 * time.Second, HalfOpenProbes: 1},
		},
		Limits: []*Limit{{Name: "orders/token_bucket", Scope: Fleet, Rate: resilience.Rate{PermitsPerSecond: 100, Burst: 100}}},
		Retry:  Retry{10, resilience.Backoff{Initial: time.Second, Max: 5 * time.Minute, Multiplier: 2, Jitter: 0.2}},
	}, p.Groups[0])

	bare := mustParse(t, minimal).Groups[0]
	assert.Nil(t, bare.Breaker)
	assert.Empty(t, bare.Limits)
}

func TestServers(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"nats://a:4222", "wss://b"}, mustParse(t, minimal+"nats: {url: 'a:4222, wss://b,'}").NATS.URLs)

	dir := t.TempDir()
	save(t, filepath.Join(dir, "weir.yaml"), minimal+"nats: {embedded: {listen: 'localhost:0'}}")
	p, err := Load(filepath.Join(dir, "weir.yaml"))
	require.NoError(t, err)
	assert.Equal(t, NATS{Embedded: &Embedded{Dir: filepath.Join(dir, "data"), Listen: "localhost:0"}}, p.NATS)
}

func TestStartAt(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]StartAt{
		"all": {}, "new": {New: true}, "42": {Sequence: 42},
		"2026-01-31T09:00:00Z": {Time: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)},
	} {
		assert.Equal(t, want, mustGroup(t, "", "start_at: "+text).StartAt)
	}
}

func TestInlineLimitsKeepTheirNamesInAnyOrder(t *testing.T) {
	t.Parallel()
	const slow, fast, daily = "{token_bucket: {permits_per_second: 1}}", "{token_bucket: {}}", "{fixed_window: {permits: 9, window: 24h}}"
	names := func(limits ...string) string {
		return mustGroup(t, "", "rate_limit: ["+strings.Join(limits, ",")+"]").limitNames()
	}
	assert.Equal(t, "[orders/token_bucket orders/token_bucket/2 orders/fixed_window/24h0m0s]", names(slow, fast, daily))
	assert.Equal(t, "[orders/fixed_window/24h0m0s orders/token_bucket/2 orders/token_bucket]", names(daily, fast, slow))
	assert.Equal(t, "[orders/token_bucket orders/token_bucket/2]", names(fast, fast))
	assert.Equal(t, "[orders/token_bucket/subject orders/token_bucket]", names("{token_bucket: {}, key_by: subject}", fast))
}

func TestBrokenFiles(t *testing.T) {
	t.Parallel()
	eachSample(t, "broken/*.yaml", func(t *testing.T, path string) {
		_, err := parse(path, read(t, path))
		var problems Problems
		require.ErrorAs(t, err, &problems)
		requireMessages(t, path, problems)
	})
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	eachSample(t, "warnings/*.yaml", func(t *testing.T, path string) {
		p, err := parse(path, read(t, path))
		require.NoError(t, err)
		requireMessages(t, path, p.Warnings)
	})
}

func requireMessages(t *testing.T, path string, problems Problems) {
	t.Helper()
	for _, p := range problems {
		assert.Positive(t, p.Line, p)
		assert.NotEmpty(t, p.Remedy, p)
		assert.NotContains(t, p.String(), secret)
	}
	requireFile(t, strings.TrimSuffix(path, ".yaml")+".txt", strings.ReplaceAll(problems.Error(), filepath.Dir(path)+"/", "")+"\n")
}

func eachSample(t *testing.T, pattern string, test func(t *testing.T, path string)) {
	t.Helper()
	paths, err := filepath.Glob(samples + pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path) })
	}
}

func TestWaysOfSavingGiveTheSamePlan(t *testing.T) {
	t.Parallel()
	want := mustParse(t, read(t, samples+"same/clean.yaml"))
	eachSample(t, "same/*", func(t *testing.T, path string) {
		text := read(t, path)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for name, saved := range map[string]string{
			"as it is":           text,
			"CRLF":               strings.ReplaceAll(text, "\n", "\r\n"),
			"BOM":                "\ufeff" + text,
			"UTF-16":             utf16,
			"no final newline":   strings.TrimSpace(text),
			"spaces at the ends": strings.ReplaceAll(text, ":\n", ":  \n") + "\n\n",
		} {
			got, err := parse("weir.yaml", saved)
			require.NoError(t, err, name)
			assert.Equal(t, want.Groups, got.Groups, name)
			assert.Equal(t, want.Revision, got.Revision, name)
		}
	})
	assert.Equal(t, mustParse(t, minimal).Revision, mustParse(t, "---\n"+minimal+"---\n").Revision)
}

func TestEveryTruncationIsRefusedOrLoads(t *testing.T) {
	t.Parallel()
	text := read(t, samples+"full.yaml")
	for end := 0; end < len(text); end += 7 {
		if p, err := parse("weir.yaml", text[:end]); err == nil {
			require.NotEmpty(t, p.Groups[0].Routes, text[:end])
		} else {
			require.Regexp(t, `^weir.yaml:\d+: `, err.Error())
		}
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	bomb := func(first, level string) string {
		text := "x-0: &a0 " + first + "\n"
		for i := 1; i <= 9; i++ {
			text += fmt.Sprintf("x-%d: &a%d "+level+"\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		}
		return text + "groups: *a9"
	}
	numbered := func(format string, n int) (text string) {
		for i := range n {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	const expands = "expands to more than 500,000 values or 32 MiB"
	for name, c := range map[string]struct{ text, want string }{
		"size":            {minimal + strings.Repeat("#", maxFileSize), "larger than the limit of 2.0 MiB"},
		"nesting":         {"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "more than 32 levels"},
		"endless nesting": {"a: " + strings.Repeat("[", 100_000), "more than 32 levels"},
		"merge cycle":     {"a: &a {<<: *a}", "more than 32 levels"},
		"aliases":         {bomb("x", "[%s]"), expands},
		"merge keys":      {bomb("{a: 1}", "{<<: [%s]}"), expands},
		"aliased text":    {bomb(strings.Repeat("x", 100_000), "[%s]"), expands},
		"defaults":        {"defaults: {subjects: [" + numbered("s%d,", 900) + "]}\ngroups:\n" + numbered("  g%d:\n", 900), expands},
		"subjects":        {"groups: {g: {subjects: [" + numbered("s%d,", 1001) + "]}}", "more than 1000 subjects"},
		"fallbacks":       {"name: " + strings.Repeat("${WEIR_TEST_UNSET:-", 40) + strings.Repeat("}", 40), "nested more than 32 deep"},
		"problems":        {numbered("k%d: 1\n", 1100), "stopped after 1000 problems"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := parse("weir.yaml", c.text)
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestUnreadableFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "weir.yaml")
	_, err := Load(path)
	require.ErrorContains(t, err, path+": cannot read the file: ")

	save(t, path, strings.Repeat("#", maxFileSize+1))
	_, err = Load(path)
	require.ErrorContains(t, err, "larger than the limit of 2.0 MiB; share settings")

	_, err = parse("weir.yaml", "name: shop\n# caf\xe9\ngroups: {}\n")
	require.ErrorContains(t, err, "weir.yaml:2: the file is not UTF-8")
}

func FuzzParse(f *testing.F) {
	paths, err := filepath.Glob(samples + "*/*.yaml")
	require.NoError(f, err)
	for _, path := range append(paths, samples+"full.yaml") {
		f.Add(read(f, path))
	}
	f.Fuzz(func(t *testing.T, text string) {
		l := newLoader("weir.yaml", testCatalog())
		l.readFile = func(string) ([]byte, error) { return []byte("text"), nil }
		p, err := l.load([]byte(text))
		if err != nil {
			require.NotEmpty(t, err.Error())
			return
		}
		for _, g := range p.Groups {
			require.NotEmpty(t, g.Routes)
			require.NotEmpty(t, g.Stream)
			require.Positive(t, g.Concurrency)
		}
	})
}

func manyGroups(n, concurrency int) string {
	var text strings.Builder
	text.WriteString("name: shop\ndefaults: {stream: ORDERS, handler: invoice, options: {timeout: 5s}, retry: {max_attempts: 4}}\n")
	text.WriteString("circuit_breakers: {payments: {}}\ngroups:\n")
	for i := range n {
		fmt.Fprintf(&text, `  group-%d:
    subjects: [orders.%[1]d.>]
    options: {ledger: ledger-%[1]d, headers: {X-Tenant: t%[1]d}}
    concurrency: %d
    circuit_breaker: payments
    rate_limit: {token_bucket: {permits_per_second: 100}}
    on_error: [{when: [http_410], action: discard}]
`, i, concurrency)
	}
	return text.String()
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n, "groups"), func(b *testing.B) {
			text := manyGroups(n, 8)
			b.ReportAllocs()
			for b.Loop() {
				mustParse(b, text)
			}
		})
	}
}

func BenchmarkChanges(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n, "groups"), func(b *testing.B) {
			old, next := mustParse(b, manyGroups(n, 8)), mustParse(b, manyGroups(n, 9))
			for b.Loop() {
				changed, err := Changes(old, next)
				require.NoError(b, err)
				require.Len(b, changed, n)
			}
		})
	}
}
