package runtime_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// restrictedFile writes a file that logs in as weir, with more keys for the nats section after the password.
func restrictedFile(t *testing.T, natsKeys, yaml string) string {
	file := filepath.Join(t.TempDir(), "weir.yaml")
	head := "name: test\nadmin: {listen: '127.0.0.1:0'}\nnats: {url: NATS_URL, user: weir, password: pw" + natsKeys + "}\n"
	require.NoError(t, os.WriteFile(file, []byte(head+yaml), 0o600))
	return file
}

// useRestricted points a restrictedFile at a server and the world's service, and has the world's replicas run it.
func useRestricted(w *weirtest.World, file string, server *natstest.Server) {
	text, err := os.ReadFile(file)
	require.NoError(w.T, err)
	filled := strings.NewReplacer("NATS_URL", server.URL(), "http://service", w.Service.URL).Replace(string(text))
	require.NoError(w.T, os.WriteFile(w.File, []byte(filled), 0o600))
}

func printedPermissions(t *testing.T, file string, flags ...string) (stdout, stderr string) {
	var warnings strings.Builder
	cmd := weirtest.Command(t, append([]string{"permissions", "--config", file}, flags...)...)
	cmd.Stderr = &warnings
	out, err := cmd.Output()
	require.NoError(t, err, warnings.String())
	return string(out), warnings.String()
}

func publishPermissions(t *testing.T, file string) (subjects []string, stderr string) {
	out, stderr := printedPermissions(t, file, "--json")
	var p struct{ Publish struct{ Allow []string } }
	require.NoError(t, json.Unmarshal([]byte(out), &p))
	return p.Publish.Allow, stderr
}

// restrictedUser is a server's configuration in which weir has these permissions, and the test all.
func restrictedUser(permissions string) string {
	return "no_auth_user: test\nauthorization {users: [{user: test, password: pw}, {user: weir, password: pw, " + permissions + "}]}\n"
}

const everyFeature = `
streams: {ARCHIVE: {subjects: [archive.>]}}
defaults: {stream: JOBS}
groups:
  guarded:
    subjects: [jobs.guarded.*]
    handler: webhook
    options: {url: "http://service"}
    retry: {max_attempts: 1000, delays: [20ms]}
    circuit_breaker: {failure_threshold: 3, pause_duration: 200ms, delay: 50ms}
    rate_limit: {token_bucket: {permits_per_second: 500}}
  ordered:
    subjects: [jobs.ordered.a, jobs.ordered.b]
    order_by: subject
    handler: request
    options: {subject: "stock.{{ subject.3 }}"}
  archive:
    handler: publish
    options: {subject: "archive.{{ subject }}"}
`

func TestThePrintedPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	t.Run("on one server", func(t *testing.T) {
		t.Parallel()
		file := restrictedFile(t, "", everyFeature)
		permissions, _ := printedPermissions(t, file)
		w := weirtest.NewOn(t, natstest.StartWith(t, restrictedUser(permissions)))
		useRestricted(w, file, w.Server)
		useEveryFeature(t, w)
	})
	t.Run("inside a domain, with an inbox prefix and direct gets, from JSON", func(t *testing.T) {
		t.Parallel()
		file := restrictedFile(t, ", domain: hub, inbox_prefix: _WEIR", everyFeature)
		permissions, _ := printedPermissions(t, file, "--json")
		assert.NotContains(t, permissions, "_INBOX")
		w := weirtest.NewOn(t, natstest.StartWith(t, "jetstream {domain: hub}\n"+restrictedUser("permissions: "+permissions)))
		_, err := w.JS.UpdateStream(t.Context(), jetstream.StreamConfig{Name: weirtest.Stream, Subjects: []string{"jobs.>"}, AllowDirect: true})
		require.NoError(t, err)
		useRestricted(w, file, w.Server)
		useEveryFeature(t, w)
	})
	t.Run("from outside the domain", func(t *testing.T) {
		t.Parallel()
		file, leafs := restrictedFile(t, ", domain: hub", everyFeature), natstest.FreeAddr(t)
		permissions, _ := printedPermissions(t, file)
		w := weirtest.NewOn(t, natstest.StartWith(t, fmt.Sprintf("jetstream {domain: hub}\nleafnodes {listen: %q}", leafs)))
		leaf := fmt.Sprintf("jetstream {domain: edge}\nleafnodes {remotes: [{url: 'nats://%s'}]}\n", leafs)
		useRestricted(w, file, natstest.StartWith(t, leaf+restrictedUser(permissions)))
		useEveryFeature(t, w)
	})
}

// useEveryFeature takes two replicas through all that talks to NATS, and fails if either is denied anything.
func useEveryFeature(t *testing.T, w *weirtest.World) {
	_, err := w.NATS.Subscribe("stock.*", func(m *nats.Msg) { assert.NoError(t, m.Respond(nil)) })
	require.NoError(t, err)
	w.Service.Status(http.StatusInternalServerError)
	a, b := w.Start(), w.Start()

	w.Publish("jobs.ordered.a", 100, 5)
	w.Publish("jobs.guarded.good", 0, 10)
	b.AwaitState("guarded", "circuit_open", "")
	w.Await("the oldest message has been read", func() bool {
		return a.Metric(`weir_consumer_oldest_pending_age_seconds{group="guarded"}`) > 0
	})
	w.Service.Answer(failing(http.StatusBadRequest, "jobs.guarded.bad", "jobs.guarded.worse"))
	w.AwaitDrained("guarded")

	a.Post("/api/v1/groups/guarded/pause", `{"reason": "test"}`)
	b.AwaitState("guarded", "paused", "")
	b.Post("/api/v1/groups/guarded/resume", `{"reason": "test"}`)

	w.Publish("jobs.guarded.bad", 10, 2)
	w.Publish("jobs.guarded.worse", 12, 2)
	w.Await("all four are dead letters", func() bool { return len(a.Letters("guarded")) == 4 })
	w.AwaitDrained("guarded")
	w.Service.Status(http.StatusOK)
	a.Post("/api/v1/dead-letters/replay", `{"group": "guarded", "subject": "jobs.guarded.bad", "reason": "test"}`)
	w.Await("the replayed letters are gone", func() bool { return len(b.Letters("guarded")) == 2 })
	b.Post("/api/v1/dead-letters/purge", `{"group": "guarded", "reason": "test"}`)
	assert.Empty(t, a.Letters("guarded"))
	assert.Len(t, w.Service.Handled(), 12)

	a.Stop()
	w.Publish("jobs.ordered.b", 105, 5)
	w.AwaitDrained("ordered")
	w.AwaitDrained("archive")
	assert.Empty(t, append(b.Letters("ordered"), b.Letters("archive")...))
	out, err := weirtest.Command(t, "check", "--live", "--config", w.File).CombinedOutput()
	require.NoError(t, err, "%s", out)
	b.Stop()
	assert.NotContains(t, a.Log()+b.Log(), "may not")
}

func TestWithoutCreationNoneIsPermitted(t *testing.T) {
	t.Parallel()
	const group = "groups: {g: {stream: JOBS, handler: webhook, options: {url: 'http://service'}, circuit_breaker: {}, create: false}}\n"
	file := restrictedFile(t, "", "storage: {create: false}\n"+group)
	subjects, _ := publishPermissions(t, file)
	for _, subject := range subjects {
		assert.NotRegexp(t, `STREAM\.(CREATE|UPDATE|DELETE)|(CREATE|DELETE|PURGE)\.JOBS`, subject)
	}

	permissions, _ := printedPermissions(t, file)
	w := weirtest.NewOn(t, natstest.StartWith(t, restrictedUser(permissions)))
	_, err := w.JS.CreateConsumer(t.Context(), weirtest.Stream, jetstream.ConsumerConfig{Durable: "g"})
	require.NoError(t, err)
	_, err = w.JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "weir_test"})
	require.NoError(t, err)
	_, err = w.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "weir_test_dead_letters", Subjects: []string{"$WEIR.test.>"}})
	require.NoError(t, err)
	useRestricted(w, file, w.Server)

	w.Service.Answer(failing(http.StatusBadRequest, "jobs.bad"))
	r := w.Start()
	w.Publish("jobs.good", 0, 3)
	w.Publish("jobs.bad", 3, 1)
	w.Await("the bad one is a dead letter", func() bool { return len(r.Letters("g")) == 1 })
	w.AwaitDrained("g")
	r.Stop()
	assertHandledOnce(t, w, 3)
	assert.NotContains(t, r.Log(), "may not")
}

func TestADeniedSubjectIsNamedInTheStatus(t *testing.T) {
	t.Parallel()
	file := restrictedFile(t, "", "defaults: {stream: JOBS, handler: drop}\ngroups: {g: {}, other: {}}\n")
	subjects, _ := publishPermissions(t, file)
	for _, denied := range []string{"$JS.API.CONSUMER.CREATE.JOBS.g", "$JS.API.CONSUMER.MSG.NEXT.JOBS.g", "$JS.ACK.JOBS.g.>"} {
		t.Run(denied, func(t *testing.T) {
			t.Parallel()
			allowed := slices.DeleteFunc(slices.Clone(subjects), func(s string) bool { return s == denied })
			permissions := "permissions: {publish: ['" + strings.Join(allowed, "', '") + "']}"
			w := weirtest.NewOn(t, natstest.StartWith(t, restrictedUser(permissions)))
			useRestricted(w, file, w.Server)
			w.Publish("jobs.a", 0, 1)

			r := w.Start()
			r.AwaitState("g", "error", denied)
			w.AwaitDrained("other")
			r.AwaitState("other", "idle", "no messages")
			r.AwaitState("g", "error", denied)
		})
	}
}

func TestAHandlersDeniedSubjectIsNamedInTheStatus(t *testing.T) {
	t.Parallel()
	file := restrictedFile(t, "", `
defaults: {stream: JOBS, timeout: 1h, circuit_breaker: {}}
groups:
  publish: {handler: publish, options: {subject: out.publish}}
  request: {handler: request, options: {subject: out.request}}
  unguarded: {handler: publish, options: {subject: out.unguarded}, circuit_breaker: null, retry: {delays: [1h]}}
`)
	w := weirtest.NewOn(t, natstest.StartWith(t, restrictedUser("permissions: {publish: {deny: ['out.*']}}")))
	useRestricted(w, file, w.Server)
	w.Publish("jobs.a", 0, 1)

	r := w.Start()
	for _, group := range []string{"publish", "request"} {
		r.AwaitState(group, "circuit_open", "out."+group+": the NATS user may not publish")
	}
	r.AwaitState("unguarded", "idle", "out.unguarded: the NATS user may not publish")
}

func TestPermissionsFollowSubjectTemplates(t *testing.T) {
	t.Parallel()
	subjects, warnings := publishPermissions(t, restrictedFile(t, "", `
defaults: {stream: JOBS, handler: request}
groups:
  fixed: {options: {subject: fixed.one}}
  token: {options: {subject: 'token.v{{ header.Version | default "1.}}" }}.{{ body.a.b }}.get'}}
  known: {subjects: [jobs.a.*, jobs.b], options: {subject: "known.{{ subject }}.get"}}
  unknown: {options: {subject: "unknown.{{ subject }}.get"}}
  routed: {routes: [{subject: jobs.c, handler: publish, options: {subject: "routed.{{subject}}"}}], options: {subject: fixed.one}}
`))
	assert.Equal(t,
		[]string{"fixed.one", "known.jobs.a.*.get", "known.jobs.b.get", "routed.jobs.c", "token.*.*.get", "unknown.>"},
		slices.DeleteFunc(subjects, func(s string) bool { return s[0] == '$' }))
	assert.Empty(t, warnings)

	_, warnings = publishPermissions(t, restrictedFile(t, "", `groups: {wide: {stream: JOBS, handler: request, options: {subject: "{{ header.To }}.get"}}}`))
	assert.Contains(t, warnings, "group wide")
}
