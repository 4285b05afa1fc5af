package admin_test

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestBadRequestsNameTheCause(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group(fragile)
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.a", 0, 1)
	c := clientOf(t, w.Start())
	id := awaitLetters(w, c, "g", 1)[0].ID
	payload := func(n int) string { return `{"data": "` + base64.StdEncoding.EncodeToString(make([]byte, n)) + `"}` }

	for _, bad := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"GET /nothing", "", 404, `no route "/api/v1/nothing"`},
		{"GET /groups/nope", "", 404, `group "nope" not found`},
		{"POST /groups/nope/pause", "", 404, `group "nope" not found`},
		{"GET /groups/g/pause", "", 405, "takes POST, not GET"},
		{"DELETE /dead-letters", "", 405, "takes GET, not DELETE"},
		{"POST /groups/g/pause", "{", 400, "unexpected EOF"},
		{"POST /groups/g/pause", "[]", 400, "must be a JSON object"},
		{"POST /groups/g/pause", "{} {}", 400, "something follows"},
		{"POST /groups/g/pause", `{"reson": "x"}`, 400, `unknown field "reson"`},
		{"POST /groups/g/pause", `{"reason": 1}`, 400, `field "reason" needs a JSON string, not a JSON number`},
		{"POST /groups/g/pause", `{"reason": ` + strings.Repeat("[", 20_000), 400, "max depth"},
		{"POST /groups/g/pause", `{"reason": "` + strings.Repeat("é", 501) + `"}`, 400, "longer than 500"},
		{"POST /groups/g/pause", "{" + strings.Repeat(" ", 256<<10) + "}", 413, "larger than 262144 bytes"},
		{"GET /circuits?state=ajar", "", 400, `not "ajar"`},
		{"GET /circuits?limit=0", "", 400, "from 1 to 1000"},
		{"GET /circuits?cursor=x", "", 400, "cursor"},
		{"GET /circuits?search=%zz", "", 400, "malformed"},
		{"GET /circuits/nope", "", 404, `circuit "nope" not found`},
		{"POST /circuits/g:a/b/probe", "", 404, "%2F"},
		{"POST /circuits/g/close", `{"reason": " "}`, 400, "retry storm"},
		{"GET /held-keys?cursor=x", "", 400, "cursor"},
		{"POST /held-keys/skip", `{"group": "g"}`, 400, `"key" or "sequence"`},
		{"POST /held-keys/retry", `{"group": "g", "key": "k"}`, 404, `held key "k" not found`},
		{"GET /dead-letters?grup=g", "", 400, `unknown query parameter "grup"`},
		{"GET /dead-letters?group=g&group=h", "", 400, "given 2 times"},
		{"GET /dead-letters?limit=501", "", 400, "from 1 to 500"},
		{"GET /dead-letters?since=yesterday", "", 400, "since is a time"},
		{"GET /dead-letters/export?subject=a..b", "", 400, `subject "a..b"`},
		{"GET /dead-letters/99-a", "", 404, "not found"},
		{"POST /dead-letters/99-a/replay", "", 404, "not found"},
		{"POST /dead-letters/" + id + "/replay", `{"data": "not base64"}`, 400, "base64"},
		{"POST /dead-letters/" + id + "/replay", `{"headers": {"A": ["b\r\nC: d"]}}`, 400, "line break"},
		{"POST /dead-letters/" + id + "/replay", payload(1<<20 + 1), 400, "max_payload"},
		{"POST /dead-letters/replay", `{"until": "soon"}`, 400, `not "soon"`},
		{"POST /dead-letters/replay", `{"ids": []}`, 400, "ids is empty"},
		{"POST /dead-letters/replay", `{"ids": [1]}`, 400, `field "ids" needs a JSON string, not a JSON number`},
		{"POST /dead-letters/replay", `{"ids": "1-a"}`, 400, `field "ids" needs a JSON array, not a JSON string`},
		{"POST /dead-letters/purge", `{"group": "g", "dry_run": "true"}`, 400, `field "dry_run" needs a JSON bool, not a JSON string`},
		{"POST /dead-letters/purge", `{"before": "2026-01-02T15:04:05Z"}`, 400, "takes reason, ids, group, class, pattern, subject, error, since, until, dry_run"},
		{"POST /dead-letters/purge", "", 400, "needs ids or a filter"},
		{"POST /dead-letters/purge", `{"reason": "all of them"}`, 400, "needs ids or a filter"},
		{"POST /dead-letters/purge", `{"group": "", "ids": null, "dry_run": true}`, 400, "needs ids or a filter"},
		{"POST /dead-letters/purge", `{"ids": [], "group": "g"}`, 400, "ids is empty"},
		{"POST /dead-letters/purge?dry_run=true", `{"group": "g"}`, 400, `unknown query parameter "dry_run"`},
		{"POST /dead-letters/purge", `{"group": "g", "dryrun": true}`, 400, `unknown field "dryrun"`},
		{"POST /replays/x/cancel", "", 404, `replay "x" not found`},
	} {
		t.Run(bad.request, func(t *testing.T) {
			method, path, _ := strings.Cut(bad.request, " ")
			assertRefused(t, client{t: t, addr: c.addr}.do(method, api.Prefix+path, bad.body), bad.status, bad.cause)
		})
	}
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, c.do(http.MethodGet, "/any", "", "Filler", strings.Repeat("x", 80<<10)).status)
	assert.Equal(t, id, awaitLetters(w, c, "g", 1)[0].ID, "a refused request changed the letters")
	assert.Empty(t, get[api.GroupDetail](c, "/groups/g").History)
}

func TestAnyKeyFitsInAURL(t *testing.T) {
	t.Parallel()
	keys := []string{"a/b", "../..", "/", "a//b/", "x/probe", "a.b.*", "two words", "<img src=x onerror=alert(1)>", "größe-日本", "50%2F?a=b#c", "a:b+c"}
	w := weirtest.New(t)
	w.Group("circuit_breaker: {key_by: 'header:Tenant', failure_threshold: 1, pause_duration: 1h}", "retry: {initial_delay: 1h, max_delay: 1h}")
	w.Service.Status(http.StatusBadGateway)
	for _, key := range keys {
		w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Header: nats.Header{"Tenant": {key}}})
	}
	c := clientOf(t, w.Start())

	w.Eventually(func(t *assert.CollectT) {
		var paged []string
		for cursor, more := "", true; more; more = cursor != "" {
			page := get[api.Circuits](c.in(t), "/circuits?state=open&limit=2&cursor="+cursor)
			for _, circuit := range page.Circuits {
				paged = append(paged, circuit.MessageKey)
			}
			cursor = page.Next
		}
		assert.ElementsMatch(t, keys, paged)
	})
	for _, key := range keys {
		found := get[api.Circuits](c, "/circuits?search="+url.QueryEscape("G:"+key)).Circuits
		require.NotEmpty(t, found, key)
		assert.Equal(t, "g:"+key, found[0].Key)
		assert.Equal(t, api.Open, get[api.CircuitDetail](c, circuitPath("g:"+key)).State, key)
		closed := post[api.CircuitDetail](c, circuitPath("g:"+key)+"/close", `{"reason": "fixed"}`)
		assert.Equal(t, [2]string{key, api.Closed}, [2]string{closed.MessageKey, closed.State})
	}
}

func TestAReloadSaysWhatChangedOrWhatIsWrong(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	a, b := clientOf(t, w.Start()), clientOf(t, aside(w).Start())
	before := get[api.Fleet](a, "/fleet")

	w.Group("concurency: 3")
	refusal := a.do(http.MethodPost, api.Prefix+"/reload", "{}")
	assertRefused(t, refusal, http.StatusUnprocessableEntity, `did you mean "concurrency"`)
	assert.Contains(t, refusal.text, `"line":7`)
	assert.Equal(t, before.Revision, get[api.Fleet](a, "/fleet").Revision)
	reloadErrors := func(t *assert.CollectT) map[string]string {
		errs := map[string]string{}
		for _, r := range get[api.Fleet](b.in(t), "/fleet").Replicas {
			errs[r.Replica] = r.ReloadError
		}
		return errs
	}
	w.Eventually(func(t *assert.CollectT) { assert.Contains(t, reloadErrors(t)[before.Replica], "concurency") })

	w.Group("concurrency: 3")
	assert.NotEqual(t, before.Revision, post[api.Reloaded](a, "/reload", "{}").Revision)
	w.Eventually(func(t *assert.CollectT) { assert.Empty(t, reloadErrors(t)[before.Replica]) })
}
