// Package template fills {{ placeholders }} with parts of a message. Where each one lands is known when the template
// is parsed, so each gets the escaping of its own place and no value can change the structure around it.
package template

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/weir/weir/handlers"
)

// maxRendered bounds a result, since a template can repeat a large payload.
const maxRendered = 64 << 20

// Template is parsed text. It is safe for concurrent use.
type Template struct {
	texts []string // before each hole, and after the last
	holes []hole
}

type hole struct {
	field
	escape escaper
}

// An escaper appends a value in the form that its place needs, or says why it cannot go there.
type escaper func(dst []byte, v value) ([]byte, error)

const quoted = `"(?:[^"\\]|\\.)*"`

var placeholder = regexp.MustCompile(`^\{\{\s*((?:` + quoted + `|[^\s"{}|])+)\s*(?:\|\s*default\s+(` + quoted + `)\s*)?\}\}`)

// parse splits text at its placeholders, and gives every one the same escaper.
// Its errors quote nothing, since what looks like a placeholder may be part of a secret.
func parse(text string, escape escaper) (*Template, error) {
	t := &Template{}
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			t.texts = append(t.texts, text)
			return t, nil
		}
		match := placeholder.FindStringSubmatch(text[start:])
		if match == nil {
			return nil, fmt.Errorf(`placeholder %d doesn't parse; write {{ body.field }} or {{ header.Name | default "text" }}`, len(t.holes)+1)
		}
		f, err := parseField(match[1], match[2])
		if err != nil {
			return nil, fmt.Errorf("placeholder %d: %w", len(t.holes)+1, err)
		}
		t.texts, t.holes = append(t.texts, text[:start]), append(t.holes, hole{f, escape})
		text = text[start+len(match[0]):]
	}
}

// Constant returns the template's text, and whether it has no placeholder.
func (t *Template) Constant() (string, bool) { return t.texts[0], len(t.holes) == 0 }

// sample returns the text with a stand-in for each placeholder, for checking the rest.
func (t *Template) sample(standIn string) string { return strings.Join(t.texts, standIn) }

// Render fills the template. An error is permanent, and names the field but not its value.
func (t *Template) Render(in *Input) (string, error) {
	if text, ok := t.Constant(); ok {
		return text, nil
	}
	text, err := t.Append(nil, in)
	return string(text), err
}

// Append is Render onto the end of dst.
func (t *Template) Append(dst []byte, in *Input) ([]byte, error) {
	limit := len(dst) + maxRendered
	for i, h := range t.holes {
		v, err := h.value(in)
		if err == nil {
			dst, err = h.escape(append(dst, t.texts[i]...), v)
		}
		if err == nil && len(dst) > limit {
			err = errors.New("makes the result larger than 64 MiB")
		}
		if err != nil {
			return nil, handlers.Permanent(fmt.Errorf("%s %w", h.name, err))
		}
	}
	return append(dst, t.texts[len(t.holes)]...), nil
}
