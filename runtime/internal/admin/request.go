package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/ops"
)

// maxBody is the most that a request may carry, apart from an edited payload.
const maxBody = 256 << 10

// A request has been admitted to its route.
type request struct {
	ctx    context.Context
	http   *http.Request
	w      http.ResponseWriter
	caller caller
	query  url.Values // without empty values
}

// A body is what a POST carries: api.Request, or a type that embeds it.
type body interface{ Why() string }

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

// parseQuery refuses a parameter that the route would ignore, such as a misspelt filter or a dry_run in the URL.
func parseQuery(r *http.Request, known []string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query string is malformed: %w", err)
	}
	for name, values := range query {
		switch {
		case !slices.Contains(known, name):
			return nil, badRequest("unknown query parameter %.60q; this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case len(values) > 1 && name != "id":
			return nil, badRequest("query parameter %q is given %d times", name, len(values))
		}
		if query[name] = slices.DeleteFunc(values, func(v string) bool { return v == "" }); len(query[name]) == 0 {
			delete(query, name)
		}
	}
	return query, nil
}

func (r *request) paging(most int) (ops.Paging, error) {
	p := ops.Paging{Cursor: r.query.Get("cursor")}
	if text := r.query.Get("limit"); text != "" {
		var err error
		if p.Limit, err = strconv.Atoi(text); err != nil || p.Limit < 1 || p.Limit > most {
			return p, badRequest("limit is a number from 1 to %d, not %.40q", most, text)
		}
	}
	return p, nil
}

func (r *request) filter() (deadletter.Filter, error) {
	q := r.query
	f := deadletter.Filter{
		IDs: q["id"], Group: q.Get("group"), Class: q.Get("class"), Pattern: q.Get("pattern"), Subject: q.Get("subject"), Error: q.Get("error"),
	}
	for name, t := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		if q.Has(name) && t.UnmarshalText([]byte(q.Get(name))) != nil {
			return f, badRequest("%s is a time such as 2026-01-02T15:04:05Z, not %.60q", name, q.Get(name))
		}
	}
	return f, nil
}

// decode reads a body of at most limit bytes, strictly. An empty one is an empty object.
func decode[B body](r *request, limit int64) (b B, err error) {
	if isForm(r.http) {
		return b, refuse(http.StatusUnsupportedMediaType, "a form is refused; send Content-Type: application/json")
	}
	text, err := io.ReadAll(http.MaxBytesReader(r.w, r.http.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return b, refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", limit)
	}
	switch text = bytes.TrimSpace(text); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return b, refuse(http.StatusRequestTimeout, "the body did not arrive within %s", readTimeout)
	case err != nil:
		return b, badRequest("read the body: %w", err)
	case len(text) == 0:
		return b, nil
	case text[0] != '{':
		return b, badRequest("the body must be a JSON object")
	}

	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&b); {
	case err != nil:
		return b, badRequest("bad JSON body: %s", explainJSON[B](err))
	case decoder.InputOffset() < int64(len(text)):
		return b, badRequest("bad JSON body: something follows the object")
	case utf8.RuneCountInString(b.Why()) > api.MaxReason:
		return b, badRequest("reason is longer than %d characters", api.MaxReason)
	}
	return b, nil
}

// show serves a GET of what a path parameter names.
func show[T any](param string, get func(context.Context, string) (T, error)) func(*request) (any, error) {
	return func(r *request) (any, error) { return get(r.ctx, r.http.PathValue(param)) }
}

// act serves an action, with a reason, on what a path parameter names.
func act[T any](param string, do func(context.Context, string, ops.Actor) (T, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		b, err := decode[api.Request](r, maxBody)
		if err != nil {
			return nil, err
		}
		return do(r.ctx, r.http.PathValue(param), ops.Actor{Who: r.caller.name, Reason: b.Reason})
	}
}

// submit serves an action that its body describes.
func submit[B body, T any](do func(ctx context.Context, body B, who string) (T, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		b, err := decode[B](r, maxBody)
		if err != nil {
			return nil, err
		}
		return do(r.ctx, b, r.caller.name)
	}
}
