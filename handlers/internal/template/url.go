package template

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	// inAuthority matches the start of a URL that has not yet reached its path.
	inAuthority = regexp.MustCompile(`^[^/?#]*://[^/?#]*$`)
	// afterHost matches one that ends in what may be a whole host.
	afterHost = regexp.MustCompile(`[A-Za-z0-9\]]$`)
	// beforeHost matches the rest of a URL from inside its user or password.
	beforeHost = regexp.MustCompile(`^[^/?#]*@`)

	hostPart = regexp.MustCompile(`^[A-Za-z0-9_.:\[\]-]+$`)
)

// URL parses a template for an http or https URL, and reports whether a message chooses any part of its host.
// A placeholder at the very start stands for a whole URL.
func URL(text string) (t *Template, chosenHost bool, err error) {
	if t, err = parse(text, escapeSegment); err != nil {
		return nil, false, err
	}
	for i, text := range t.texts {
		t.texts[i] = string(appendEncoded(nil, text))
	}
	var sofar string // with stand-ins
	for i := range t.holes {
		sofar += t.texts[i]
		standIn := "1"
		switch after := t.texts[i+1]; {
		case sofar == "":
			t.holes[i].escape, chosenHost, standIn = escapeWholeURL, true, "https://host/"
		case inAuthority.MatchString(sofar) && beforeHost.MatchString(strings.Join(t.texts[i+1:], standIn)):
			t.holes[i].escape = escapeUser
			if strings.Count(sofar, ":") > 1 { // the scheme's, and the password's
				t.holes[i].escape = escapeQuery
			}
		case inAuthority.MatchString(sofar):
			if afterHost.MatchString(sofar) && !strings.HasPrefix(after, ".") && !strings.HasPrefix(after, "-") {
				return nil, false, errors.New(`a placeholder right after the host could change the host; put "/" before it`)
			}
			t.holes[i].escape, chosenHost = escapeHost, true
		case strings.Contains(sofar, "#"):
			return nil, false, errors.New(`a placeholder after "#" would never be sent; write the "#" as %23`)
		case strings.Contains(sofar, "?"):
			t.holes[i].escape = escapeQuery
		}
		sofar += standIn
	}
	if _, err := ParseURL(sofar + t.texts[len(t.holes)]); err != nil {
		return nil, false, err
	}
	return t, chosenHost, nil
}

// ParseURL is url.Parse for a URL that net/http can send. Its errors quote nothing, since a URL may hold secrets.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || strings.Contains(u.RawQuery, " "):
		return nil, errors.New("is not a valid URL")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must start with http:// or https://")
	case u.Hostname() == "" || !hostPart.MatchString(u.Host):
		return nil, errors.New("has no valid host; write an international name in its xn-- form")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("has a port outside 1 to 65535")
	}
	return u, nil
}

// appendEncoded appends part of a URL, keeping its delimiters and escapes, and percent-encoding what a URL cannot hold.
// One such character in a path makes net/url encode the path afresh, which turns a value's %2F into "/".
// Control characters are left for ParseURL to refuse.
func appendEncoded(dst []byte, text string) []byte {
	for i, b := range []byte(text) {
		if b >= utf8.RuneSelf || strings.IndexByte(" \"<>\\^`{|}", b) >= 0 || b == '%' && !startsWithEscape(text[i:]) {
			dst = fmt.Appendf(dst, "%%%02X", b)
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}

func startsWithEscape(text string) bool {
	_, err := url.PathUnescape(text[:min(3, len(text))])
	return err == nil
}

func escapeWholeURL(dst []byte, v value) ([]byte, error) {
	_, err := ParseURL(v.text)
	return appendEncoded(dst, v.text), err
}

func escapeUser(dst []byte, v value) ([]byte, error) {
	if strings.Contains(v.text, ":") {
		return nil, errors.New(`holds ":", which would end the user's name in basic authentication`)
	}
	return escapeQuery(dst, v)
}

func escapeHost(dst []byte, v value) ([]byte, error) {
	if !hostPart.MatchString(v.text) {
		return nil, errors.New("cannot be part of a host name")
	}
	return append(dst, v.text...), nil
}

// escapeSegment refuses the values that no escaping keeps from naming another resource.
func escapeSegment(dst []byte, v value) ([]byte, error) {
	if v.text == "" || v.text == "." || v.text == ".." {
		return nil, errors.New(`is empty, "." or "..", which would change the URL's path`)
	}
	return escapeQuery(dst, v)
}

// escapeQuery writes a space as %20, which, unlike "+", means the same in every part of a URL.
func escapeQuery(dst []byte, v value) ([]byte, error) {
	return append(dst, strings.ReplaceAll(url.QueryEscape(v.text), "+", "%20")...), nil
}
