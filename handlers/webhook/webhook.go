// Package webhook is the handler that sends each message to an HTTP service. [CheckStatus] gives other plugins
// its reading of HTTP statuses.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/template"
)

func init() {
	handlers.Register("webhook", New, handlers.Doc("Sends each message to an HTTP service."))
}

const (
	// maxDrain is how much of an unwanted response is read to keep its connection.
	maxDrain = 64 << 10
	// maxPassedOn bounds a header that is passed on without being asked for.
	maxPassedOn = 1 << 10
)

type webhook struct {
	blueprint
	signer   *signer // nil: off
	statuses statusMap
	expected expectations

	transport  *http.Transport
	retryDelay time.Duration
}

// New returns the handler.
func New(_ context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	w, err := compile(opts)
	if err != nil {
		return nil, err
	}
	w.retryDelay = env.RetryDelay
	if w.transport, err = newTransport(opts, w.chosenHost, env.Concurrency); err != nil {
		return nil, err
	}
	env.OnClose(func() error {
		w.transport.CloseIdleConnections()
		return nil
	})

	if env.BatchSize <= 1 || w.bodiless() {
		return handlers.Func(w.sendOne), nil
	}
	if !template.IsJSONType(w.contentType) {
		return nil, errors.New("a batch is sent as a JSON array; remove the Content-Type from headers, or batch from the group")
	}
	return handlers.Batch(w.sendBatch), nil
}

// call is one request, of a message or a batch.
type call struct {
	target
	body        []byte
	contentType string
	id, subject string
	attempt     int
	traced      *handlers.Message // whose trace context to pass on when tracing is off
}

func (w *webhook) sendOne(ctx context.Context, m *handlers.Message) (err error) {
	in := &template.Input{Message: m}
	c := call{contentType: w.contentType, id: m.ID, subject: m.Subject, attempt: m.Attempt, traced: m}
	if c.target, err = w.target(in); err != nil {
		return err
	}
	if c.body, err = w.content(in); err != nil {
		return err
	}
	if w.bodiless() {
		c.body, c.contentType = nil, ""
	} else if w.body == nil {
		if own := m.HeaderValues("Content-Type"); len(own) > 0 && canPassOn(own[0]) {
			c.contentType = own[0]
		}
	}
	return w.send(ctx, &c)
}

// send adds to c.header. Its errors show only the URL's scheme and host: any other part may be a secret.
func (w *webhook) send(ctx context.Context, c *call) error {
	if err := w.exchange(ctx, c); err != nil {
		return fmt.Errorf("%s %s://%s: %w", w.method, c.url.Scheme, c.url.Host, err)
	}
	return nil
}

func (w *webhook) exchange(ctx context.Context, c *call) error {
	c.addHeaders(ctx)
	if w.signer != nil {
		if err := w.signer.sign(c, time.Now()); err != nil {
			return err
		}
	}
	resp, err := w.transport.RoundTrip(newRequest(ctx, w.method, c)) // not a Client, so no redirect is followed
	if err != nil {
		return transportError(ctx, err)
	}
	defer resp.Body.Close()

	err = w.statuses.check(resp, w.retryDelay)
	if err == nil && len(w.expected) > 0 && succeeded(resp.StatusCode) {
		return w.expected.check(ctx, resp.Body)
	}
	if resp.Body != http.NoBody && resp.StatusCode != http.StatusSwitchingProtocols {
		_, _ = io.CopyN(io.Discard, resp.Body, maxDrain) // the status stands, whatever becomes of the body
	}
	return err
}

// addHeaders sets Weir's own headers, except those that the options have set.
func (c *call) addHeaders(ctx context.Context) {
	values := make([]string, 0, 6) // one allocation for all
	add := func(name, value string) {
		if _, set := c.header[name]; !set && value != "" {
			values = append(values, value)
			c.header[name] = values[len(values)-1 : len(values) : len(values)]
		}
	}
	subject := c.subject
	if !httpguts.ValidHeaderFieldValue(subject) {
		subject = url.PathEscape(subject)
	}
	add("Weir-Subject", subject)
	add("Weir-Attempt", strconv.Itoa(c.attempt))
	add("Idempotency-Key", c.id)
	add("Content-Type", c.contentType)

	if parent, state := handlers.TraceHeaders(ctx, c.traced); canPassOn(parent) {
		add("Traceparent", parent)
		if canPassOn(state) {
			add("Tracestate", state)
		}
	}
}

func canPassOn(value string) bool {
	return value != "" && len(value) <= maxPassedOn && httpguts.ValidHeaderFieldValue(value)
}
