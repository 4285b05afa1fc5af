package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/handlers"
)

// Input is a message that templates read. One Input checks the payload once for all of them.
type Input struct {
	Message *handlers.Message

	checked, isJSON bool
}

// IsJSON reports whether the payload is valid JSON.
func (in *Input) IsJSON() bool {
	if !in.checked {
		in.checked, in.isJSON = true, json.Valid(in.Message.Data)
	}
	return in.isJSON
}

// value is what a field holds.
type value struct {
	text string
	json string // empty if the value is only text
}

// damaged reports whether decoding a JSON string put U+FFFD in place of half a surrogate pair.
func (v value) damaged() bool {
	if len(v.json) <= len(v.text) {
		return false
	}
	n := strings.Count(v.text, "\ufffd")
	return n > 0 && n > strings.Count(v.json, "\ufffd")+strings.Count(strings.ToLower(v.json), `\ufffd`)
}

// field is the inside of a placeholder.
type field struct {
	name     string
	read     func(*Input) (value, error)
	fallback *value
	asJSON   bool // it lands as a JSON value, so null is a value and not a missing one
}

var (
	errMissing = errors.New("is missing from the message")
	errNotJSON = handlers.NewClass("decode").Wrap(errors.New("is missing: the payload is not JSON"))
)

func (f field) value(in *Input) (value, error) {
	v, err := f.read(in)
	if err == nil && v.json == "null" && (f.fallback != nil || !f.asJSON) {
		err = errMissing
	}
	if f.fallback != nil && errors.Is(err, errMissing) {
		return *f.fallback, nil
	}
	if !f.asJSON && v.damaged() {
		err = errors.New("holds half of a surrogate pair, which is not text")
	}
	return v, err
}

func parseField(name, fallback string) (f field, err error) {
	f.name = name
	if fallback != "" {
		text, err := strconv.Unquote(fallback)
		if err != nil {
			return f, errors.New("the default is not a valid quoted string")
		}
		f.fallback = &value{text: text}
	}
	f.read, err = reader(name)
	return f, err
}

var plainFields = map[string]func(*handlers.Message) value{
	"id":       func(m *handlers.Message) value { return value{text: m.ID} },
	"key":      func(m *handlers.Message) value { return value{text: m.Key} },
	"subject":  func(m *handlers.Message) value { return value{text: m.Subject} },
	"time":     func(m *handlers.Message) value { return value{text: m.Time.UTC().Format(time.RFC3339Nano)} },
	"attempt":  func(m *handlers.Message) value { return number(strconv.Itoa(m.Attempt)) },
	"sequence": func(m *handlers.Message) value { return number(strconv.FormatUint(m.Sequence, 10)) },
}

func number(digits string) value { return value{text: digits, json: digits} }

func reader(name string) (func(*Input) (value, error), error) {
	if read, ok := plainFields[name]; ok {
		return func(in *Input) (value, error) { return read(in.Message), nil }, nil
	}
	if text, err := strconv.Unquote(name); err == nil {
		return func(*Input) (value, error) { return value{text: text}, nil }, nil
	}
	switch root, rest, _ := strings.Cut(name, "."); {
	case name == "body":
		return wholeBody, nil
	case root == "body":
		path, err := ParsePath(rest)
		return path.read, err
	case root == "header" && rest != "":
		return header(rest), nil
	case root == "subject":
		n, err := strconv.Atoi(rest)
		if err != nil || n < 1 {
			return nil, errors.New("a subject's tokens are numbered from 1, as in subject.2")
		}
		return token(n), nil
	}
	return nil, errors.New("unknown field; use body, body.FIELD, header.NAME, subject, subject.N, id, key, attempt, sequence or time")
}

func wholeBody(in *Input) (value, error) {
	v := value{text: string(in.Message.Data)}
	if in.IsJSON() {
		v.json = v.text
	}
	return v, nil
}

func header(name string) func(*Input) (value, error) {
	return func(in *Input) (value, error) {
		if values := in.Message.HeaderValues(name); len(values) > 0 {
			return value{text: values[0]}, nil
		}
		return value{}, errMissing
	}
}

func token(n int) func(*Input) (value, error) {
	return func(in *Input) (value, error) {
		if tokens := strings.Split(in.Message.Subject, "."); n <= len(tokens) {
			return value{text: tokens[n-1]}, nil
		}
		return value{}, errMissing
	}
}

// Path leads to a value inside a JSON document.
type Path struct{ query string }

var (
	pathStep  = regexp.MustCompile(quoted + `|[^."\[\]]+`)
	validPath = regexp.MustCompile(fmt.Sprintf(`^(?:%[1]s)(?:\.(?:%[1]s))*$`, pathStep))
)

// ParsePath reads object keys and array indexes joined by dots, as in items.0.sku. An unusual key goes in double quotes.
func ParsePath(text string) (Path, error) {
	if !validPath.MatchString(text) {
		return Path{}, errors.New(`not a path; join keys and indexes with dots, as in items.0."unit.price"`)
	}
	steps := pathStep.FindAllString(text, -1)
	for i, step := range steps {
		if key, err := strconv.Unquote(step); err == nil {
			step = key
		}
		steps[i] = gjson.Escape(step)
	}
	return Path{strings.Join(steps, ".")}, nil
}

// Find returns the value in a valid JSON document: a string's contents, or anything else as it is written.
func (p Path) Find(document []byte) (text string, found bool) {
	v, found := p.find(document)
	return v.text, found
}

func (p Path) find(document []byte) (value, bool) {
	result := gjson.GetBytes(document, p.query)
	if result.Type == gjson.String {
		return value{text: result.Str, json: result.Raw}, true
	}
	return value{text: result.Raw, json: result.Raw}, result.Exists()
}

func (p Path) read(in *Input) (value, error) {
	if !in.IsJSON() {
		return value{}, errNotJSON
	}
	if v, found := p.find(in.Message.Data); found {
		return v, nil
	}
	return value{}, errMissing
}
