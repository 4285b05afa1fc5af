package admin

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/config"
)

// A route is one operation of the API. A GET needs the viewer role, and a POST the operator role.
type route struct {
	method string
	path   string   // below api.Prefix
	query  []string // the parameters that it takes
	pace   pace
	serve  func(*request) (any, error)
}

// A pace is how long a kind of request may take, and how many may be under way.
type pace struct {
	timeout time.Duration
	atOnce  int
}

// Actions have places of their own, so that no crowd of viewers keeps an operator out.
var (
	view   = pace{timeout: 15 * time.Second, atOnce: 128}
	action = pace{timeout: 30 * time.Second, atOnce: 64}
	bulk   = pace{timeout: 10 * time.Minute, atOnce: 16}
	export = pace{timeout: 6 * time.Hour, atOnce: 4}
)

func (s *Server) routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	o := s.opts.Ops
	filter := []string{"id", "group", "class", "pattern", "subject", "error", "since", "until"}
	paged := func(names ...string) []string { return append([]string{"limit", "cursor"}, names...) }
	return []route{
		{get, "/whoami", nil, view, s.whoami},
		{get, "/fleet", nil, view, s.fleet},
		{post, "/reload", nil, bulk, s.reload},

		{get, "/groups", nil, view, s.groups},
		{get, "/groups/{name}", nil, view, show("name", o.Group)},
		{post, "/groups/{name}/pause", nil, action, act("name", o.Pause)},
		{post, "/groups/{name}/resume", nil, action, act("name", o.Resume)},
		{get, "/charts", []string{"group"}, view, s.charts},

		{get, "/held-keys", paged("group"), view, s.heldKeys},
		{post, "/held-keys/retry", nil, action, submit(o.RetryKey)},
		{post, "/held-keys/skip", nil, action, submit(o.SkipKey)},

		{get, "/circuits", paged("search", "state"), view, s.circuits},
		{get, "/circuits/{key}", nil, view, show("key", o.Circuit)},
		{post, "/circuits/{key}/probe", nil, action, act("key", o.Probe)},
		{post, "/circuits/{key}/open", nil, action, act("key", o.HoldOpen)},
		{post, "/circuits/{key}/close", nil, action, act("key", o.ForceClose)},

		{get, "/dead-letters", paged(filter...), view, s.letters},
		{get, "/dead-letters/summary", filter, view, s.summary},
		{get, "/dead-letters/export", filter, export, s.export},
		{post, "/dead-letters/replay", nil, bulk, submit(o.Replay)},
		{post, "/dead-letters/purge", nil, bulk, submit(o.Purge)},
		{get, "/dead-letters/{id}", nil, view, show("id", o.Letters().Get)},
		{post, "/dead-letters/{id}/replay", nil, bulk, s.replayOne},
		{get, "/replays", []string{"group"}, view, s.replays},
		{get, "/replays/{id}", nil, view, show("id", o.Letters().Job)},
		{post, "/replays/{id}/cancel", nil, action, act("id", o.CancelReplay)},
		{get, "/purges", nil, view, s.purges},
	}
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/healthz", readOnly(func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok") }))
	mux.Handle("/readyz", readOnly(s.ready))
	mux.Handle("/metrics", readOnly(s.opts.Metrics.ServeHTTP))
	mux.HandleFunc("/", s.deck)
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		_, err := s.admit(r)
		if err == nil {
			err = noRoute(r)
		}
		writeError(w, err)
	})
	places := map[pace]chan struct{}{}
	for _, route := range s.routes() {
		if places[route.pace] == nil {
			places[route.pace] = make(chan struct{}, route.pace.atOnce)
		}
		mux.HandleFunc(api.Prefix+route.path, func(w http.ResponseWriter, r *http.Request) {
			switch answer, err := s.call(route, places[route.pace], w, r); {
			case err != nil:
				writeError(w, err)
			case answer != nil:
				writeJSON(w, http.StatusOK, answer)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		harden(w.Header())
		mux.ServeHTTP(w, r)
	})
}

// call checks a request, and has its route serve it. A nil answer has been written already.
func (s *Server) call(route route, places chan struct{}, w http.ResponseWriter, r *http.Request) (answer any, err error) {
	who, err := s.admit(r)
	if err != nil {
		return nil, err
	}
	if err := requireMethod(w, r, route.method); err != nil {
		return nil, err
	}
	if route.method == http.MethodPost && who.role != config.Operator {
		return nil, refuse(http.StatusForbidden, "token %q has the %s role, and this needs the operator role", who.name, who.role)
	}
	query, err := parseQuery(r, route.query)
	if err != nil {
		return nil, err
	}
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	default:
		w.Header().Set("Retry-After", "1")
		return nil, refuse(http.StatusTooManyRequests, "%d requests of this kind are under way already; try again", cap(places))
	}

	ctx, cancel := context.WithTimeout(r.Context(), route.pace.timeout)
	defer cancel()
	defer allowWriting(w) // the time to write starts when the work ends
	return route.serve(&request{ctx: ctx, http: r, w: w, caller: who, query: query})
}

func allowWriting(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // if it fails, so does the write
}

func requireMethod(w http.ResponseWriter, r *http.Request, method string) error {
	if r.Method == method || r.Method == http.MethodHead && method == http.MethodGet {
		return nil
	}
	w.Header().Set("Allow", method)
	return refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", method, r.Method)
}

func noRoute(r *http.Request) error {
	hint := ""
	if strings.HasPrefix(r.URL.Path, api.Prefix+"/circuits/") {
		hint = "; a slash in a key is written %2F"
	}
	return refuse(http.StatusNotFound, "no route %.200q%s", r.URL.Path, hint)
}

func readOnly(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := requireMethod(w, r, http.MethodGet); err != nil {
			writeError(w, err)
			return
		}
		serve(w, r)
	}
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if ok, why := s.opts.Ready(); !ok {
		writeText(w, http.StatusServiceUnavailable, "not ready: "+why)
		return
	}
	writeText(w, http.StatusOK, "ready")
}

// deck serves the Deck's files. They hold no data, and the sign-in is among them, so they need no token.
func (s *Server) deck(w http.ResponseWriter, r *http.Request) {
	var err error
	if len(s.opts.Config().Tokens) == 0 {
		err = s.admitLocal(r)
	}
	if err == nil && s.opts.Deck == nil {
		err = noRoute(r)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	readOnly(s.opts.Deck.ServeHTTP)(w, r)
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text+"\n") // the caller has gone
}
