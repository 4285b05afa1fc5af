package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
)

const (
	defaultAddr = "127.0.0.1:8080"

	// Both outlast the server's own limits, whose errors say more.
	answerTimeout = 40 * time.Second
	bulkTimeout   = 11 * time.Minute
	dialTimeout   = 10 * time.Second
)

// A remote is the replica that a command talks to, and the way in which it reports.
type remote struct {
	addr, token, ca string
	timeout         time.Duration
	json            bool

	cmd  *cobra.Command
	base string // a URL, to which the API's paths are added
	http *http.Client
}

// connect checks the flags and variables. It sends nothing.
func (r *remote) connect(cmd *cobra.Command) error {
	r.cmd = cmd
	r.token = strings.TrimSpace(cmp.Or(r.token, os.Getenv("WEIR_TOKEN")))
	if inert(r.token) != r.token {
		return misuse(cmd, "the token holds a control character")
	}

	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext}
	scheme := "http://"
	if ca := cmp.Or(r.ca, os.Getenv("WEIR_CA")); ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return fail(exitUsage, "--ca: %v", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return fail(exitUsage, "--ca: %s holds no PEM certificate", ca)
		}
		scheme, transport.TLSClientConfig = "https://", &tls.Config{RootCAs: roots}
	}
	// A redirect would take the token elsewhere.
	r.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	addr := cmp.Or(r.addr, os.Getenv("WEIR_ADDR"), defaultAddr)
	if !strings.Contains(addr, "://") {
		addr = scheme + addr
	}
	u, err := url.Parse(addr)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return misuse(cmd, "the address is host:port, or an http or https URL without a user or a query") // it may hold a secret
	}
	r.base = strings.TrimRight(u.String(), "/")
	return nil
}

// slowly allows the time that bulk work may take, unless --timeout is set.
func (r *remote) slowly() *remote {
	slow := *r
	slow.timeout = cmp.Or(r.timeout, bulkTimeout)
	return &slow
}

// path joins the segments of a route, each escaped.
func path(segments ...string) (p string) {
	for _, s := range segments {
		if s == "." || s == ".." {
			p += "/" + strings.Repeat("%2E", len(s))
		} else {
			p += "/" + url.PathEscape(s)
		}
	}
	return p
}

func get[T any](r *remote, path string, query url.Values) (answer T, err error) {
	err = r.exchange(http.MethodGet, path, query, nil, &answer)
	return answer, err
}

func post[T any](r *remote, path string, body any) (answer T, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	err = r.exchange(http.MethodPost, path, nil, text, &answer)
	return answer, err
}

func (r *remote) exchange(method, path string, query url.Values, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(r.cmd.Context(), cmp.Or(r.timeout, answerTimeout))
	defer cancel()
	stream, err := r.open(ctx, method, path, query, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	text, err := io.ReadAll(stream)
	if err != nil {
		return r.unreachable(method, err)
	}
	if json.Unmarshal(text, answer) != nil {
		return fail(exitUnavailable, "%s does not answer as Weir's admin API does", r.base)
	}
	return nil
}

// open sends a request, and returns the body of an answer that is a success.
func (r *remote) open(ctx context.Context, method, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.base+api.Prefix+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = query.Encode()
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	resp, err := r.http.Do(req)
	if err != nil {
		return nil, r.unreachable(method, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}

	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<20)) // the status alone will do
	var e api.Error
	switch {
	case json.Unmarshal(text, &e) == nil && e.Message != "":
		return nil, refused(resp.StatusCode, e)
	case bytes.Contains(text, []byte("HTTP request to an HTTPS server")):
		return nil, fail(exitUnavailable, "%s uses TLS: start --addr with https://, or give --ca", req.URL.Host)
	}
	return nil, fail(exitUnavailable, "%s answers %s, and not as Weir's admin API does", r.base, resp.Status)
}

func (r *remote) unreachable(method string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	advice := ""
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		advice = "; --addr or WEIR_ADDR names a replica's admin.listen"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		advice = "; --ca names the authority to trust"
	} else if method == http.MethodPost {
		advice = "; the action may have been taken"
	}
	if r.cmd.Context().Err() != nil {
		return fail(exitInterrupted, "interrupted%s", advice)
	}
	return fail(exitUnavailable, "no answer from %s: %v%s", r.base, err, advice)
}

// collect follows a list's cursor until it has limit items, asking for at most perPage at a time. It returns the
// first page, with the later pages' items added and the last one's cursor. parts points to those two in a page.
func collect[P, T any](r *remote, path string, query url.Values, limit, perPage int, parts func(*P) (*[]T, *string)) (all P, err error) {
	if limit < 1 {
		return all, misuse(r.cmd, "--limit is at least 1")
	}
	items, next := parts(&all)
	for first := true; first || *next != "" && len(*items) < limit; first = false {
		query.Set("limit", strconv.Itoa(min(limit-len(*items), perPage)))
		query.Set("cursor", *next)
		page, err := get[P](r, path, query)
		if err != nil {
			return all, err
		}
		if more, cursor := parts(&page); first {
			all = page
		} else {
			*items, *next = append(*items, *more...), *cursor
		}
	}
	return all, nil
}
