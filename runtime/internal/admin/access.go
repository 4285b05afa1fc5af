package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/runtime/internal/config"
)

const closedToAll = "admin.listen is not a loopback address and admin.tokens is empty, so only /healthz, /readyz and " +
	"/metrics are served; add a token to use the Deck and the API"

// A caller is who has sent a request.
type caller struct {
	name     string
	role     config.Role
	hasToken bool
}

// admit says who is calling the API, or refuses them.
func (s *Server) admit(r *http.Request) (caller, error) {
	tokens := s.opts.Config().Tokens
	if len(tokens) == 0 {
		if err := s.admitLocal(r); err != nil {
			return caller{}, err
		}
		if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
			return caller{}, refuse(http.StatusForbidden, "another site may not call this API")
		}
		return caller{name: "local", role: config.Operator}, nil
	}

	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, refuse(http.StatusUnauthorized, "a token is needed: send one of admin.tokens as Authorization: Bearer")
	}
	// Digests have one length, and all are compared, so the time taken tells nothing of any token.
	var found *config.Token
	given := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	for i, t := range tokens {
		if want := sha256.Sum256([]byte(t.Token.Reveal())); subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
			found = &tokens[i]
		}
	}
	if found == nil {
		return caller{}, refuse(http.StatusUnauthorized, "the token is not one of admin.tokens")
	}
	return caller{name: found.Name, role: found.Role, hasToken: true}, nil
}

// admitLocal guards a listener without tokens. The Host check stops a page whose name was rebound to a loopback address.
func (s *Server) admitLocal(r *http.Request) error {
	if !s.loopback {
		return refuse(http.StatusForbidden, closedToAll)
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return refuse(http.StatusForbidden, "Host %.100q is foreign; without admin.tokens, use localhost or a loopback address", r.Host)
	}
	if origin := r.Header.Get("Origin"); origin != "" && !strings.EqualFold(origin, s.scheme+"://"+r.Host) {
		return refuse(http.StatusForbidden, "Origin %.100q is foreign; without admin.tokens, only the Deck's own pages may call", origin)
	}
	return nil
}

// isForm reports whether a browser has sent what an HTML form could. The same types from curl -d are let through.
func isForm(r *http.Request) bool {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	formType := kind == "application/x-www-form-urlencoded" || kind == "multipart/form-data" || kind == "text/plain"
	return formType && r.Header.Get("Origin")+r.Header.Get("Referer")+r.Header.Get("Sec-Fetch-Site") != ""
}

// harden sets the headers that keep a browser from running, framing, sniffing or storing what it is sent.
func harden(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "+
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}
