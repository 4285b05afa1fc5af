package admin_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime"
	"github.com/weir/weir/runtime/internal/admin"
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// eachRoute calls every route of the API, on the group and circuit "g".
func eachRoute(call func(method, path string)) {
	names := strings.NewReplacer("{name}", "g", "{key}", "g", "{id}", "1-a")
	for route := range admin.Routes() {
		method, path, _ := strings.Cut(route, " ")
		call(method, names.Replace(path))
	}
}

func assertChecksAreOpen(t *testing.T, c client) {
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		assert.Equal(t, http.StatusOK, c.do(http.MethodGet, path, "").status, path)
	}
}

func TestTokensGuardEveryRoute(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Admin = tokens
	w.Configure("log: {level: debug}\ngroups:\n" + weirtest.GroupYAML("g", fragile))
	r := w.Start()
	nobody := clientOf(t, r)
	viewer, operator := nobody.as(viewerToken), nobody.as(operatorToken)

	assertChecksAreOpen(t, nobody)
	eachRoute(func(method, path string) {
		refusal := nobody.do(method, path+"?token="+operatorToken, "{}")
		assertRefused(t, refusal, http.StatusUnauthorized, "a token is needed")
		assert.Contains(t, refusal.header.Get("WWW-Authenticate"), "Bearer")
		wrong := nobody.as(operatorToken+"x").do(method, path, "{}")
		assertRefused(t, wrong, http.StatusUnauthorized, "not one of admin.tokens")
		assert.NotContains(t, refusal.text+wrong.text, "s3cret")

		if seen := viewer.do(method, path, `{"reason": "r"}`); method == http.MethodPost {
			assertRefused(t, seen, http.StatusForbidden, "needs the operator role")
		} else {
			assert.Contains(t, []int{http.StatusOK, http.StatusNotFound}, seen.status, path)
		}
	})
	for _, header := range []string{"Bearer", "Bearer ", "Basic " + operatorToken, operatorToken} {
		assert.Equal(t, http.StatusUnauthorized, nobody.do(http.MethodGet, api.Prefix+"/groups", "", "Authorization", header).status, header)
	}
	assert.Empty(t, get[api.GroupDetail](viewer, "/groups/g").History, "a refused action was taken")

	assert.Equal(t, "guest", get[api.Identity](viewer, "/whoami").Name)
	assert.True(t, post[api.GroupDetail](operator, "/groups/g/pause", "{}").Paused)
	assert.Equal(t, http.StatusOK, operator.do(http.MethodGet, api.Prefix+"/groups", "", "Host", "weir.example").status, "behind a proxy")
	assert.Contains(t, r.Log(), "oncall")
	assert.NotContains(t, r.Log(), "s3cret")
}

func TestARotatedTokenNeedsNoRestart(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	secret := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(secret, []byte("old-s3cret\n"), 0o600))
	w.Admin = `, tokens: [{name: oncall, role: operator, token: "${file:` + secret + `}"}]`
	w.Group()
	r := w.Start()
	c := clientOf(t, r)
	get[api.Identity](c.as("old-s3cret"), "/whoami")

	require.NoError(t, os.WriteFile(secret, []byte("new-s3cret\n"), 0o600))
	w.Eventually(func(t *assert.CollectT) { get[api.Identity](c.in(t).as("new-s3cret"), "/whoami") })
	assertRefused(t, c.as("old-s3cret").do(http.MethodGet, api.Prefix+"/whoami", ""), http.StatusUnauthorized, "not one of")
	w.Await("the reload is logged", func() bool { return strings.Contains(r.Log(), "admin.tokens") })
	assert.NotContains(t, r.Log(), "s3cret")
}

func TestWithoutTokensOnlyTheListenersOwnPagesMayCall(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group(fragile)
	c := clientOf(t, w.Start())

	for _, foreign := range [][3]string{
		{"Host", "rebound.example", "is foreign"},
		{"Host", "localhost.example", "is foreign"},
		{"Origin", "https://other.example", "is foreign"},
		{"Origin", "http://127.0.0.1:1", "is foreign"},
		{"Origin", "null", "is foreign"},
		{"Sec-Fetch-Site", "cross-site", "another site"},
	} {
		eachRoute(func(method, path string) {
			assertRefused(t, c.do(method, path, `{"reason": "r"}`, foreign[:2]...), http.StatusForbidden, foreign[2])
		})
	}
	assertRefused(t, c.do(http.MethodGet, "/", "", "Host", "rebound.example"), http.StatusForbidden, "is foreign")
	assert.Empty(t, get[api.GroupDetail](c, "/groups/g").History, "a refused action was taken")

	const pause = api.Prefix + "/groups/g/pause"
	form := []string{"Content-Type", "application/x-www-form-urlencoded"}
	assertRefused(t, c.do(http.MethodPost, pause, "{}", append(form, "Referer", "http://"+c.addr)...), http.StatusUnsupportedMediaType, "a form")
	for _, own := range [][]string{form, {"Origin", "http://" + c.addr}, {"Host", "localhost:9"}, {"Host", "[::1]:9"}} {
		answer := c.do(http.MethodPost, pause, "{}", own...)
		assert.Equal(t, http.StatusOK, answer.status, own)
		assert.Equal(t, "nosniff", answer.header.Get("X-Content-Type-Options"))
		assert.Contains(t, answer.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	}
}

func TestWithoutTokensAWiderListenerServesOnlyChecks(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group(fragile)
	require.NoError(t, os.WriteFile(w.File, bytes.Replace(must(os.ReadFile(w.File)), []byte(`"127.0.0.1:0"`), []byte(`":0"`), 1), 0o600))

	ready := make(chan string, 1)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(ready)
		assert.NoError(t, runtime.Run(t.Context(), w.File, runtime.LogTo(io.Discard), runtime.OnReady(func(a runtime.Addresses) { ready <- a.Admin })))
	})
	t.Cleanup(running.Wait)
	_, port, err := net.SplitHostPort(<-ready)
	require.NoError(t, err)

	c := client{t: t, addr: "127.0.0.1:" + port}
	assertChecksAreOpen(t, c)
	assertRefused(t, c.do(http.MethodGet, "/", ""), http.StatusForbidden, "add a token")
	eachRoute(func(method, path string) {
		assertRefused(t, c.do(method, path, "{}"), http.StatusForbidden, "add a token")
	})
}

func TestSlowRequestsOfOneKindKeepNoOtherOut(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	c := clientOf(t, w.Start())

	const places = 16
	for range places {
		conn, err := net.Dial("tcp", c.addr)
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s/reload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n", api.Prefix)
		_, err = conn.Read(make([]byte, 1)) // the server asks for the body, so the request has its place
		require.NoError(t, err)
	}
	refusal := c.do(http.MethodPost, api.Prefix+"/reload", "{}")
	assertRefused(t, refusal, http.StatusTooManyRequests, "under way already")
	assert.NotEmpty(t, refusal.header.Get("Retry-After"))
	assert.True(t, post[api.GroupDetail](c, "/groups/g/pause", "{}").Paused)
}
