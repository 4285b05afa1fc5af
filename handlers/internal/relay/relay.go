// Package relay makes a new NATS message out of a consumed one and guards its sending, for the handlers that send over NATS.
package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/template"
)

// maxSubject keeps well under the server's max_control_line, past which it drops the whole connection.
const maxSubject = 2 << 10

var (
	// Network is the class of a send while NATS is unreachable.
	Network = handlers.NewClass("network")
	// NoResponders is the class of a subject that nothing listens on.
	NoResponders = handlers.NewClass("no_responders")

	// errDisconnected fails a send at once, where nats.go would keep it until the timeout.
	errDisconnected = Network.Wrap(errors.New("not connected to NATS"))
)

// Relay holds the compiled subject and headers of outgoing messages.
type Relay struct {
	subject *template.Template
	headers map[string]*template.Template
}

// New compiles the options `subject` and `headers`. Its errors are handlers.OptionErrors.
func New(subject string, headers map[string]handlers.Secret) (*Relay, error) {
	var errs []error
	note := func(key string, err error) {
		if err != nil {
			errs = append(errs, handlers.OptionError{Key: key, Err: err})
		}
	}
	r := &Relay{headers: make(map[string]*template.Template, len(headers))}
	var err error
	r.subject, err = template.Subject(subject)
	note("subject", err)
	if strings.ReplaceAll(subject, " ", "") == "{{subject}}" {
		note("subject", errors.New("would send each message back to its own group; add a prefix, as in out.{{ subject }}"))
	}
	if len(subject) > maxSubject {
		note("subject", fmt.Errorf("is longer than %d bytes", maxSubject))
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if r.headers[name], err = template.Header(headers[name].Reveal()); !httpguts.ValidHeaderFieldName(name) {
			err = errors.New("is not a valid header name")
		}
		note("headers."+name, err)
	}
	return r, errors.Join(errs...)
}

// message returns m's payload and headers on the new subject, with the attempt's trace context and the configured
// headers. It leaves out the Nats- headers, which a server would obey: a copied Nats-Msg-Id stores nothing,
// and a copied Nats-Rollup empties a stream. It fails only with a permanent error.
func (r *Relay) message(ctx context.Context, m *handlers.Message) (*nats.Msg, error) {
	in := &template.Input{Message: m}
	subject, err := r.subject.Render(in)
	if err != nil {
		return nil, fmt.Errorf("subject: %w", err)
	}
	if len(subject) > maxSubject {
		return nil, handlers.Permanent(fmt.Errorf("the subject made from this message is longer than %d bytes", maxSubject))
	}
	if written, _ := r.subject.Constant(); written == "" && (subject[0] == '$' || strings.HasPrefix(subject, "_INBOX")) {
		return nil, handlers.Permanent(errors.New("the subject made from this message is one of the system's, starting with $ or _INBOX"))
	}

	out := &nats.Msg{Subject: subject, Data: m.Data, Header: make(nats.Header, len(m.Header)+4)}
	for name, values := range m.Header {
		if len(name) < 5 || !strings.EqualFold(name[:5], "Nats-") {
			out.Header[name] = values
		}
	}
	parent, state := handlers.TraceHeaders(ctx, m)
	Set(out.Header, handlers.TraceParentHeader, parent)
	Set(out.Header, handlers.TraceStateHeader, state)
	for name, header := range r.headers {
		value, err := header.Render(in)
		if err != nil {
			return nil, fmt.Errorf("headers.%s: %w", name, err)
		}
		Set(out.Header, name, value)
	}
	return out, nil
}

// Set replaces a header in whatever letter case it has. An empty value removes it.
func Set(header nats.Header, name, value string) {
	maps.DeleteFunc(header, func(key string, _ []string) bool { return strings.EqualFold(key, name) })
	if value != "" {
		header[name] = []string{value}
	}
}

// Classify gives a class to an error from sending.
func Classify(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrBadHeaderMsg), errors.Is(err, nats.ErrBadSubject):
		return handlers.Permanent(err)
	case errors.Is(err, nats.ErrNoResponders):
		return NoResponders.Wrap(err)
	case ctx.Err() != nil:
		return err
	}
	return Network.Wrap(err)
}
