package template

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var (
	// inAuthority matches the start of a URL that has not yet reached its path.
	inAuthority = regexp.MustCompile(`^[^/?#]*://[^/?#]*$`)
	// afterHost matches one that ends in what may be a whole host.
	afterHost = regexp.MustCompile(`[A-Za-z0-9\]]$`)

	hostPart = regexp.MustCompile(`^[A-Za-z0-9_.:\[\]-]+$`)
)

// URL parses a template for an http or https URL, and reports whether a message chooses any part of its host.
// A placeholder at the very start stands for a whole URL.
func URL(text string) (t *Template, chosenHost bool, err error) {
	if t, err = parse(text, escapeSegment); err != nil {
		return nil, false, err
	}
	var sofar string // with stand-ins
	for i := range t.holes {
		sofar += t.texts[i]
		standIn := "1"
		switch after := t.texts[i+1]; {
		case sofar == "":
			t.holes[i].escape, chosenHost, standIn = escapeWholeURL, true, "https://host/"
		case inAuthority.MatchString(sofar):
			if afterHost.MatchString(sofar) && !strings.HasPrefix(after, ".") && !strings.HasPrefix(after, "-") {
				return nil, false, errors.New(`a placeholder right after the host could change the host; put "/" before it`)
			}
			t.holes[i].escape, chosenHost = escapeHost, true
		case strings.ContainsAny(sofar, "?#"):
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

func escapeWholeURL(dst []byte, v value) ([]byte, error) {
	_, err := ParseURL(v.text)
	return append(dst, v.text...), err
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
