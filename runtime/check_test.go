package runtime_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// runWeir runs a command to its end, and returns all that it printed.
func runWeir(t *testing.T, args ...string) (output string, exitCode int) {
	t.Helper()
	out, err := weirtest.Command(t, args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(out), exit.ExitCode()
	}
	require.NoError(t, err)
	return string(out), 0
}

func TestCheckReportsEveryMistakeAtItsLine(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Configure(`groups:
  a: {stream: JOBS, handler: webhok}
  b: {stream: JOBS, handler: webhook, options: {url: "ftp://x"}}
  c: {stream: JOBS, handler: drop, circuit_breaker: paymnts}
  d: {stream: "${WEIR_TEST_UNSET}", handler: drop}
circuit_breakers: {payments: {}}
`)
	out, code := runWeir(t, "check", "--config", w.File)
	assert.Equal(t, 1, code)
	lines := strings.Split(strings.TrimSpace(out), "\n")
	require.Len(t, lines, 4, out)
	for i, want := range []string{
		`:5: groups.a.handler: .*did you mean "webhook"`,
		`:6: groups.b.options.url: .*http`,
		`:7: groups.c.circuit_breaker: .*did you mean "payments"`,
		`:8: groups.d.stream: .*WEIR_TEST_UNSET`,
	} {
		assert.Regexp(t, `weir\.yaml`+want, lines[i])
	}

	run, code := runWeir(t, "run", "--config", w.File)
	assert.Equal(t, 1, code)
	assert.Equal(t, out, run)
}

func TestCheckWarnsAndNeedsNoServer(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	w.Server.Stop()

	out, code := runWeir(t, "check", "--config", w.File)
	assert.Zero(t, code)
	assert.Contains(t, out, "warning: "+w.File+":5: groups.g: it retries without a circuit breaker")
	assert.Contains(t, out, w.File+": ok")

	out, code = runWeir(t, "check", "--live", "--config", w.File)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, w.Server.Addr())
}

func TestCheckLiveComparesWithTheServerAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	_, err := w.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "BRIEF", MaxAge: time.Minute})
	require.NoError(t, err)
	_, err = w.JS.CreateConsumer(t.Context(), weirtest.Stream, jetstream.ConsumerConfig{Durable: "adopted", AckWait: time.Minute})
	require.NoError(t, err)
	before := w.Durable("adopted").Config
	w.Configure(`defaults: {handler: drop}
groups:
  lost: {stream: NOWHERE}
  astray: {stream: JOBS, subjects: [orders.placed]}
  adopted: {stream: JOBS, adopt: true, ack_wait: 5s}
  patient: {stream: BRIEF, retry: {delays: [1h]}}
`)
	out, code := runWeir(t, "check", "--live", "--config", w.File)
	assert.Equal(t, 1, code)
	for _, want := range []string{
		`error: groups.lost: stream: NOWHERE does not exist`,
		`error: groups.astray: subjects: .*orders.placed`,
		`note: groups.adopted: ack_wait: .* from 1m0s to 5s`,
		`warning: groups.patient: retry: .* longer than the 1m0s`,
	} {
		assert.Regexp(t, want, out)
	}

	assert.Equal(t, before, w.Durable("adopted").Config)
	account, err := w.JS.AccountInfo(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, account.Streams)
	assert.Equal(t, 1, account.Consumers)
}

func TestSchemaHandlersAndVersionDescribeThisBinary(t *testing.T) {
	t.Parallel()
	out, code := runWeir(t, "schema")
	require.Zero(t, code)
	var schema struct{ Properties map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(out), &schema))
	assert.Contains(t, schema.Properties, "groups")

	out, code = runWeir(t, "handlers")
	require.Zero(t, code)
	for _, want := range []string{"drop: ", "log: ", "publish: ", "request: ", "webhook: ", "weirtest$", ` +method .* Default: POST\.`} {
		assert.Regexp(t, "(?m)^"+want, out)
	}

	out, code = runWeir(t, "handlers", "webhok")
	assert.NotZero(t, code)
	assert.Contains(t, out, `"webhok"`)

	out, code = runWeir(t, "version")
	assert.Zero(t, code)
	assert.Regexp(t, `^weir \S+ go\S+ \w+/\w+\n$`, out)
}

func TestSaveDuringStartUpIsLoaded(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group(weirtest.Plugin(func(*handlers.Env) (handlers.Handler, error) {
		w.Group()
		return handlers.Func(func(context.Context, *handlers.Message) error { return nil }), nil
	}))
	r := w.Start()
	w.Await("the file is reloaded", func() bool { return r.Metric(`weir_config_reloads_total{result="success"}`) == 1 })
}

func TestCheckWarnsOfFilesThatCannotBeRead(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "weir.yaml")
	check := func(nats string) string {
		require.NoError(t, os.WriteFile(file, []byte(`name: test
nats: `+nats+`
admin: {tls: {cert: weir.yaml, key: admin.key}}
groups:
  g:
    stream: JOBS
    circuit_breaker: {}
    handler: webhook
    options: {url: "https://127.0.0.1", tls: {ca: ca.pem}, sign: {secret_file: "secrets/{{ header.Tenant }}"}}
`), 0o600))
		out, code := runWeir(t, "check", "--config", file)
		assert.Zero(t, code, out)
		return out
	}
	out := check("{credentials: weir.creds}")
	assert.Contains(t, out, "warning: "+file+`:2: nats.credentials: cannot read "weir.creds"`)
	assert.Contains(t, out, `:3: admin.tls.key: cannot read "admin.key"`)
	assert.Contains(t, out, `:9: groups.g.options.tls.ca: cannot read "ca.pem"`)
	assert.Equal(t, 3, strings.Count(out, "warning:"), out)
	assert.NotContains(t, check("{embedded: {dir: data}}"), "nats.embedded")
}
