package cli_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestMisuseExitsWith2BeforeAnyRequest(t *testing.T) {
	t.Parallel()
	service := weirtest.NewService(t)
	sh := shellAt(t, service.URL)
	for line, cause := range map[string]string{
		"statsu":                           `unknown command "statsu" (did you mean "status"?)`,
		"dlq lst":                          `unknown command "lst" (did you mean "list"?); see weir dlq --help`,
		"check shop.yaml":                  "name the file with --config; see weir check --help",
		"run shop.yaml":                    "name the file with --config",
		"permissions shop.yaml":            "name the file with --config",
		"pause":                            "missing GROUP",
		"pause g s3cret":                   "too many arguments",
		"status -token=s3cret":             "unknown shorthand flag",
		"status --addr http://me:s3cret@h": "without a user",
		"status --ca /no/such.pem":         "--ca",
		"circuit close g --yes":            "needs a --reason",
		"held skip g":                      "missing KEY or --sequence",
		"dlq purge --yes":                  "needs ids or a filter",
		"dlq purge --yes --class=a -g=a --group=b": "only once",
		"dlq purge --yes --class=a --group=":       "it is empty",
		"dlq replay":                               "or --all",
		"dlq list --since yesterday":               "such as 90m",
	} {
		r := sh.exits(2, strings.Fields(line)...)
		assert.Contains(t, r.err, cause)
		assert.NotContains(t, r.err, "s3cret")
		assert.Empty(t, r.out)
	}
	assert.Zero(t, service.Count())
}

func TestWhatIsNotAReplicaExitsWith5(t *testing.T) {
	t.Parallel()
	assert.Contains(t, shellAt(t, natstest.FreeAddr(t)).exits(5, "status").err, "WEIR_ADDR")

	service := weirtest.NewService(t)
	service.Answer(func(c weirtest.Call) int {
		c.Reply.Set("Location", "/elsewhere")
		return http.StatusTemporaryRedirect
	})
	assert.Contains(t, shellAt(t, service.URL).exits(5, "status", "--token", "s3cret").err, "not as Weir's admin API")
	assert.Equal(t, 1, service.Count(), "the token followed a redirect")
}

func TestStatusPauseAndResume(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	sh := shellAt(t, r.Addr)
	assert.Regexp(t, `^GROUP +STATE .*REASON\ng +idle .*\n$`, sh.ok("status", "--check"))

	watch := sh.start("status", "--watch", "--interval", "100ms")
	watch.await("idle")
	assert.Equal(t, "Group g is paused on every replica.\n", sh.ok("pause", "g", "--reason", "migration"))
	watch.await("paused by local: migration")
	assert.Contains(t, sh.exits(7, "status", "--check").err, "group g is in trouble")
	assert.Regexp(t, `local +pause +idle +migration`, sh.ok("status", "g"))

	assert.False(t, asJSON[api.GroupDetail](sh, "resume", "g").Paused)
	assert.Contains(t, sh.exits(3, "pause", "..").err, `group ".." not found`)
	assert.Equal(t, "g\n:4\n", sh.ok("__complete", "pause", ""))

	r.Stop()
	watch.await("Lost contact")
	require.NoError(t, watch.cmd.Process.Signal(os.Interrupt))
	watch.exits(0)
}

func TestCircuitCommands(t *testing.T) {
	t.Parallel()
	const key = "g:eu/west 1"
	w := weirtest.New(t)
	w.Group("circuit_breaker: {key_by: 'header:Zone', failure_threshold: 1, pause_duration: 1h}", "retry: {initial_delay: 1h, max_delay: 1h}")
	w.Service.Status(http.StatusBadGateway)
	for _, zone := range []string{"eu/west 1", "$(reboot)"} {
		w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Header: nats.Header{"Zone": {zone}}})
	}
	r := w.Start()
	sh := shellAt(t, r.Addr)
	awaitTotal(w, r, "/circuits?state=open", 2)
	w.Await("the backlog is known", func() bool { return r.Metric(`weir_consumer_backlog{group="g"}`) == 2 })

	assert.Regexp(t, key+` +open +1 .* in (59m|1h).* HTTP 502`, sh.ok("circuit", "list", "--search", "west"))
	assert.Contains(t, sh.ok("circuit", "list", "--state", "open", "--limit", "1"), "Showing 1 of 2")
	assert.Equal(t, key+"\n:4\n", sh.ok("__complete", "circuit", "probe", "g:"))

	declined := sh.typing("n\n").exits(6, "circuit", "close", key, "--reason", "declined")
	for _, shown := range []string{"HTTP 502", "2 messages of g", api.CloseAdvice, "[y/N]"} {
		assert.Contains(t, declined.err, shown)
	}
	assert.Contains(t, sh.ok("circuit", "probe", key), "half_open")
	assert.True(t, asJSON[api.CircuitDetail](sh, "circuit", "open", key).HeldOpen)
	assert.Equal(t, "Circuit "+key+" is closed.\n", sh.typing("y\n").ok("circuit", "close", key, "--reason", "fixed"))

	shown := sh.ok("circuit", "show", key)
	assert.Regexp(t, `local +close +open +fixed\n.* open +half_open\n.* probe +open\n$`, shown)
	assert.Contains(t, sh.exits(0, "circuit", "close", "g:$(reboot)", "-r", "fixed", "--yes").err, api.CloseAdvice)
}

func TestHeldKeyCommands(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("order_by: subject:2")
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.a", 0, 1)
	w.Publish("jobs.b", 1, 1)
	r := w.Start()
	sh := shellAt(t, r.Addr)
	awaitTotal(w, r, "/held-keys", 2)
	w.Service.Status(http.StatusOK)

	assert.Regexp(t, `\ng +a +1 .*http_400.*\ng +b +2 `, sh.ok("held", "list"))
	assert.Equal(t, "a\nb\n:4\n", sh.ok("__complete", "held", "skip", "g", ""))
	assert.Contains(t, sh.ok("held", "retry", "g", "a"), "runs again")
	assert.Equal(t, "b", asJSON[api.HeldKey](sh, "held", "skip", "g", "--sequence", "2").Key)
	w.AwaitDrained("g")
	assert.Equal(t, map[string]int{"0": 1}, w.Service.Handled())
	assert.Equal(t, "jobs.b", r.Letters("g")[0].Subject)
	sh.exits(3, "held", "retry", "g", "a")
}

func TestReloadAndFleet(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	sh := shellAt(t, w.Start().Addr)

	w.Group("concurency: 3", "timeout: 5")
	assert.Regexp(t, `weir.yaml:7: .*"concurrency".*\n.*weir.yaml:8: `, sh.exits(1, "reload").err)
	assert.Regexp(t, `(?s)its last reload failed.*weir.yaml:7: `, sh.ok("fleet"))

	w.Group("concurrency: 3")
	out := sh.ok("reload")
	assert.Contains(t, out, "Revision "+asJSON[api.Fleet](sh, "fleet").Revision+" is in force")
}

func TestControlCharactersStayInert(t *testing.T) {
	t.Parallel()
	const hostile = "x\x1b[2J\a\x7f\u009b\u202ey"
	w := weirtest.New(t)
	failing := func(wrap func(error) error) string {
		return weirtest.Func(func(context.Context, *handlers.Message) error { return wrap(errors.New(hostile + "\r\nforged")) })
	}
	w.Configure("groups:\n" + weirtest.GroupYAML("dead", failing(handlers.Permanent)) +
		weirtest.GroupYAML("held", failing(handlers.Permanent), "order_by: header:Key") +
		weirtest.GroupYAML("open", failing(handlers.Fatal), "circuit_breaker: {key_by: 'header:Key', pause_duration: 1h}"))
	w.PublishMsgs(&nats.Msg{Subject: "jobs." + hostile, Header: nats.Header{"Key": {hostile}}, Data: []byte(hostile)})
	r := w.Start()
	for _, list := range []string{"/dead-letters", "/held-keys", "/circuits?state=open"} {
		awaitTotal(w, r, list, 1)
	}
	sh, id := shellAt(t, r.Addr), r.Letters("dead")[0].ID
	sh.ok("pause", "dead", "--reason", hostile)

	for _, run := range []result{
		sh.exits(7, "status", "--check"), sh.exits(0, "status", "dead"), sh.exits(0, "held", "list"),
		sh.exits(0, "circuit", "list"), sh.exits(0, "circuit", "show", "open:"+hostile), sh.exits(6, "circuit", "close", "open:"+hostile, "-r", "r"),
		sh.exits(0, "dlq", "list"), sh.exits(0, "dlq", "show", id), sh.exits(0, "dlq", "list", "--json"), sh.exits(0, "dlq", "export"),
	} {
		text := run.out + run.err
		assert.Contains(t, text, `\u202ey`)
		assert.NotContains(t, text, "\nforged")
		assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), "%q", text)
	}
	assert.Equal(t, "jobs."+hostile, asJSON[api.Letter](sh, "dlq", "show", id).Subject, "JSON keeps the value")
	assert.Equal(t, hostile, sh.ok("dlq", "show", id, "--raw"))
}
