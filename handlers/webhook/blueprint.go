package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/template"
)

// maxHead bounds the URL and headers that a message can fill. Servers hang up on much more, which would look like an outage.
const maxHead = 32 << 10

// blueprint turns a message into the parts of a request that the options describe.
type blueprint struct {
	method     string
	url        *template.Template
	fixedURL   *url.URL // nil if it has placeholders
	chosenHost bool     // by the message

	fixed     http.Header
	templated []headerTemplate
	forward   []string // canonical

	body        *template.Template // nil: the payload
	contentType string             // of body
	secretFile  *template.Template
}

type headerTemplate struct {
	name  string
	value *template.Template
}

// target is where a message goes, and with what credentials. Messages with equal targets can share a request.
type target struct {
	url        *url.URL
	header     http.Header
	secretFile string
}

func newBlueprint(o Options, p *problems) blueprint {
	b := blueprint{method: cmp.Or(o.Method, http.MethodPost), fixed: http.Header{"User-Agent": {"weir"}}}
	var err error
	if b.url, b.chosenHost, err = template.URL(o.URL); err != nil {
		p.add("url", err)
	} else if text, ok := b.url.Constant(); ok {
		b.fixedURL, err = template.ParseURL(text)
		p.add("url", err)
	}

	b.contentType = "application/json"
	seen := make(map[string]bool)
	for _, name := range slices.Sorted(maps.Keys(o.Headers)) {
		canonical, value := http.CanonicalHeaderKey(name), o.Headers[name].Reveal()
		if seen[canonical] {
			p.add("headers."+name, errors.New("is set twice, in different letter cases"))
		}
		seen[canonical] = true
		if canonical == "Content-Type" {
			b.contentType = value
		}
		p.add("headers."+name, b.addHeader(canonical, value))
	}
	for i, name := range o.ForwardHeaders {
		p.add(fmt.Sprintf("forward_headers[%d]", i), checkHeaderName(name))
		// A payload takes its own Content-Type along anyway, and a body template must not be given another.
		if name = http.CanonicalHeaderKey(name); !seen[name] && name != "Content-Type" {
			b.forward = append(b.forward, name)
		}
	}

	if o.Body != "" {
		b.body, err = template.Body(o.Body, b.contentType)
		p.add("body", err)
	}
	if o.Sign != nil && o.Sign.SecretFile != "" {
		b.secretFile, err = template.File(o.Sign.SecretFile)
		p.add("sign.secret_file", err)
	}
	return b
}

func (b *blueprint) addHeader(name, text string) error {
	value, err := template.Header(text)
	if err != nil {
		return err
	}
	_, constant := value.Constant()
	if constant {
		b.fixed[name] = []string{text}
	} else {
		b.templated = append(b.templated, headerTemplate{name, value})
	}
	if name == "Host" && constant && httpguts.ValidHostHeader(text) {
		return nil
	}
	return checkHeaderName(name)
}

func checkHeaderName(name string) error {
	switch http.CanonicalHeaderKey(name) {
	case "Connection", "Content-Length", "Expect", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return fmt.Errorf("%s belongs to the HTTP connection; remove it", name)
	case "Host":
		return errors.New("the Host header can only be a fixed host name under headers")
	}
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%q is not a valid HTTP header name", name)
	}
	return nil
}

// bodiless reports whether requests have no body, and so no room for more than one message.
func (b *blueprint) bodiless() bool { return b.method == http.MethodGet && b.body == nil }

// oneTarget reports whether every message has the same target.
func (b *blueprint) oneTarget() bool {
	return b.fixedURL != nil && len(b.templated) == 0 && len(b.forward) == 0 && b.secretFile == nil
}

// target fails only with a permanent error.
func (b *blueprint) target(in *template.Input) (t target, err error) {
	t = target{url: b.fixedURL, header: make(http.Header, 8)}
	size := 0
	if t.url == nil {
		text, err := b.url.Render(in)
		if err != nil {
			return t, fmt.Errorf("url: %w", err)
		}
		if t.url, err = template.ParseURL(text); err != nil {
			return t, handlers.Permanent(fmt.Errorf("the url made from this message %w", err))
		}
		size += len(text)
	}

	maps.Copy(t.header, b.fixed)
	for _, h := range b.templated {
		value, err := h.value.Render(in)
		if err != nil {
			return t, fmt.Errorf("headers.%s: %w", h.name, err)
		}
		t.header[h.name] = []string{value}
		size += len(h.name) + len(value)
	}
	for _, name := range b.forward {
		values := in.Message.HeaderValues(name)
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return t, handlers.Permanent(fmt.Errorf("forward %s: it holds a control character, which HTTP cannot carry", name))
			}
			size += len(name) + len(value)
		}
		if len(values) > 0 {
			t.header[name] = values
		}
	}
	if size > maxHead {
		return t, handlers.Permanent(fmt.Errorf("the url and headers made from this message take %d bytes; the limit is %d", size, maxHead))
	}

	if b.secretFile != nil {
		if t.secretFile, err = b.secretFile.Render(in); err != nil {
			return t, fmt.Errorf("sign.secret_file: %w", err)
		}
	}
	return t, nil
}

// content returns the rendered body, or else the payload. It fails only with a permanent error.
func (b *blueprint) content(in *template.Input) ([]byte, error) {
	if b.body == nil {
		return in.Message.Data, nil
	}
	body, err := b.body.Append(nil, in)
	if err != nil {
		return nil, fmt.Errorf("body: %w", err)
	}
	return body, nil
}
