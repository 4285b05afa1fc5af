package admin_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/weirtest"
)

const (
	operatorToken = "operator-s3cret"
	viewerToken   = "viewer-s3cret"
	tokens        = ", tokens: [{name: oncall, role: operator, token: " + operatorToken + "}, {name: guest, role: viewer, token: " + viewerToken + "}]"

	// The settings of a group whose circuit opens at its first failure, and stays so.
	fragile = "circuit_breaker: {failure_threshold: 1, pause_duration: 1h, delay: 200ms}"
	hasty   = "retry: {initial_delay: 10ms}"
)

func TestMain(m *testing.M) {
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", openapi3filter.PlainBodyDecoder)
	weirtest.Main(m)
}

var (
	spec   = sync.OnceValue(func() *openapi3.T { return must(openapi3.NewLoader().LoadFromFile("../../../docs/openapi.yaml")) })
	router = sync.OnceValue(func() routers.Router { return must(gorillamux.NewRouter(spec())) })
	web    = &http.Client{Timeout: weirtest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A client calls one replica, and holds every answer, and every request that succeeds, to the OpenAPI file.
type client struct {
	t           require.TestingT
	addr, token string
	succeeded   map[string]bool // operations, if set
}

type reply struct {
	status int
	header http.Header
	text   string
}

func clientOf(t testing.TB, r *weirtest.Replica) client {
	return client{t: t, addr: r.Addr, token: r.Token}
}

// in is for calls that may fail an attempt of Eventually, and not the test.
func (c client) in(t *assert.CollectT) client { c.t = t; return c }

func (c client) as(token string) client { c.token = token; return c }

// do sends a request, with headers' names and values given in turn.
func (c client) do(method, path, body string, headers ...string) reply {
	build := func() *http.Request {
		req := must(http.NewRequest(method, "http://"+c.addr+path, strings.NewReader(body)))
		req.Header.Set("Content-Type", "application/json")
		return req
	}
	req := build()
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := web.Do(req)
	require.NoError(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(c.t, err)
	answer := reply{resp.StatusCode, resp.Header, string(text)}
	c.validate(build(), answer)
	return answer
}

func (c client) validate(req *http.Request, answer reply) {
	route, params, err := router().FindRoute(req)
	if err != nil {
		assert.GreaterOrEqual(c.t, answer.status, http.StatusBadRequest, "%s %s is served, but not described", req.Method, req.URL.Path)
		return
	}
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true, SkipSettingDefaults: true}
	in := &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route, Options: options}
	if answer.status == http.StatusOK {
		assert.NoError(c.t, openapi3filter.ValidateRequest(req.Context(), in))
		if c.succeeded != nil {
			c.succeeded[route.Method+" "+route.Path] = true
		}
	}
	out := &openapi3filter.ResponseValidationInput{RequestValidationInput: in, Status: answer.status, Header: answer.header, Options: options}
	assert.NoError(c.t, openapi3filter.ValidateResponse(req.Context(), out.SetBodyBytes([]byte(answer.text))))
}

func decoded[T any](c client, r reply) (v T) {
	require.Equal(c.t, http.StatusOK, r.status, r.text)
	require.NoError(c.t, json.Unmarshal([]byte(r.text), &v))
	return v
}

func get[T any](c client, path string) T {
	return decoded[T](c, c.do(http.MethodGet, api.Prefix+path, ""))
}

func post[T any](c client, path, body string) T {
	return decoded[T](c, c.do(http.MethodPost, api.Prefix+path, body))
}

// assertRefused checks that a reply is a JSON error that names its cause.
func assertRefused(t assert.TestingT, r reply, status int, cause string) {
	var e api.Error
	assert.Equal(t, status, r.status, r.text)
	assert.Equal(t, "application/json", r.header.Get("Content-Type"))
	assert.NoError(t, json.Unmarshal([]byte(r.text), &e), r.text)
	assert.Contains(t, e.Message, cause)
}

func circuitPath(key string) string { return "/circuits/" + url.PathEscape(key) }

func awaitCircuit(w *weirtest.World, c client, key, state string) (circuit api.CircuitDetail) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		circuit = get[api.CircuitDetail](c.in(t), circuitPath(key))
		assert.Equal(t, state, circuit.State)
	})
	return circuit
}

// awaitLetters waits until a group has n letters, and returns the newest.
func awaitLetters(w *weirtest.World, c client, group string, n int) (letters []deadletter.Entry) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		page := get[deadletter.Page](c.in(t), "/dead-letters?group="+group)
		letters = page.Letters
		assert.EqualValues(t, n, page.Total)
		assert.Len(t, letters, min(n, deadletter.DefaultLimit))
	})
	return letters
}

func awaitJob(w *weirtest.World, c client, id string) (job deadletter.Job) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		job = get[deadletter.Job](c.in(t), "/replays/"+id)
		assert.Equal(t, deadletter.JobDone, job.State)
	})
	return job
}

func replay(w *weirtest.World, c client, filter string) deadletter.Job {
	w.T.Helper()
	jobs := post[api.BulkResult](c, "/dead-letters/replay", filter).Jobs
	require.Len(w.T, jobs, 1)
	return awaitJob(w, c, jobs[0].ID)
}

// awaitFleet waits until each replica has answers from all, and no more.
func awaitFleet(w *weirtest.World, clients ...client) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		for _, c := range clients {
			f := get[api.Fleet](c.in(t), "/fleet")
			assert.Len(t, f.Replicas, len(clients))
			assert.Empty(t, f.Partial)
		}
	})
}
