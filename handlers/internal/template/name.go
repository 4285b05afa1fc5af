package template

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var errControl = errors.New("holds a line break or another control character, which a header cannot carry")

// Header parses a template for the value of an HTTP or NATS header. Headers have no escaping,
// so a value that would break one is refused.
func Header(text string) (*Template, error) {
	t, err := parse(text, func(dst []byte, v value) ([]byte, error) {
		if !httpguts.ValidHeaderFieldValue(v.text) {
			return nil, errControl
		}
		return append(dst, v.text...), nil
	})
	if err == nil && !httpguts.ValidHeaderFieldValue(t.sample("x")) {
		return nil, errControl
	}
	return t, err
}

var fileName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,127}$`)

// File parses a template for a file's path. A value is refused unless it is a plain name, which stays in its folder.
func File(text string) (*Template, error) {
	return parse(text, func(dst []byte, v value) ([]byte, error) {
		if !fileName.MatchString(v.text) {
			return nil, errors.New("is not a plain file name of up to 128 letters, digits and _ . @ -")
		}
		return append(dst, v.text...), nil
	})
}

// Subject parses a template for a NATS subject. A value is percent-encoded so that it stays inside its token;
// only {{ subject }} keeps its dots.
func Subject(text string) (*Template, error) {
	t, err := parse(text, percentEncode(".*>$%"))
	if err != nil {
		return nil, err
	}
	for i, h := range t.holes {
		if h.name == "subject" {
			t.holes[i].escape = percentEncode("*>")
		}
	}
	for token := range strings.SplitSeq(t.sample("x"), ".") {
		if token == "" || token == "*" || token == ">" || strings.ContainsFunc(token, isBlank) {
			return nil, errors.New("is not a subject to publish to: it needs tokens joined by dots, without spaces or wildcards")
		}
	}
	return t, nil
}

func isBlank(r rune) bool { return r <= ' ' || r == 0x7f }

func percentEncode(special string) escaper {
	return func(dst []byte, v value) ([]byte, error) {
		if v.text == "" {
			return nil, errors.New("is empty, which a subject's token cannot be")
		}
		for _, b := range []byte(v.text) {
			if isBlank(rune(b)) || strings.IndexByte(special, b) >= 0 {
				dst = fmt.Appendf(dst, "%%%02X", b)
			} else {
				dst = append(dst, b)
			}
		}
		return dst, nil
	}
}
