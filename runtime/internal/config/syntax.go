package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parse reads one YAML document into nodes. It returns nil if there is nothing fit to look at further.
func (l *loader) parse(data []byte) *node {
	root := &node{line: 1}
	if len(data) > maxFileSize {
		l.add(root, "the file is larger than the limit of %s; share settings through defaults", humanize.IBytes(maxFileSize))
		return nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		root.line += slices.IndexFunc(bytes.Split(data, []byte("\n")), func(line []byte) bool { return !utf8.Valid(line) })
		l.add(root, "the file is not UTF-8; save it in that encoding")
		return nil
	}
	data = jsonAsYAML(data)

	documents, err := readDocuments(data)
	switch {
	case err != nil:
		l.syntaxError(data, err)
		return nil
	case len(documents) > 1:
		l.add(&node{line: documents[1].Line}, "a second YAML document starts here; remove the --- and keep all settings in one")
		return nil
	case len(documents) == 1:
		l.resolve(root, documents[0].Content[0], 0)
	}
	if l.overLimit {
		return nil
	}
	return root
}

// readDocuments returns the first two documents that are not empty.
func readDocuments(data []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); len(documents) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, &document)
		}
	}
	return documents, nil
}

var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)

// jsonAsYAML spells out the two JSON escapes that the YAML parser refuses: \/ and surrogate pairs.
func jsonAsYAML(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var char string
		if (len(escape) > 2 || escape[1] == '/') && json.Unmarshal([]byte(`"`+string(escape)+`"`), &char) == nil {
			return []byte(char)
		}
		return escape
	})
}

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	noBreakSpace    = regexp.MustCompile(`(?m)^[ -]*([\w.-]+:)?\x{a0}`) // in the indentation, or after a key
)

// syntaxError reports err on the first line by which the parser meets it. The parser's own line is where the
// enclosing block began, which can be far above.
func (l *loader) syntaxError(data []byte, err error) {
	ends := []int{0}
	for line := range bytes.Lines(data) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	line := sort.Search(len(ends)-1, func(lines int) bool {
		_, sooner := readDocuments(data[:ends[lines]])
		return sooner != nil && sooner.Error() == err.Error()
	})
	at, text := &node{line: line}, string(data[ends[line-1]:ends[line]])
	problem := yamlErrorPrefix.ReplaceAllString(err.Error(), "")

	remedy := "check the indentation, quotes and brackets on this line and the one before"
	switch pasted := noBreakSpace.FindIndex(data[:ends[line]]); {
	case strings.Contains(problem, "exceeded max depth"):
		l.tooDeep(at)
		return
	case pasted != nil: // the parser may stumble only some lines later
		at.line = 1 + bytes.Count(data[:pasted[0]], []byte("\n"))
		problem, remedy = "this line has a no-break space, as text copied from a web page may", "replace it with an ordinary space"
	case strings.HasPrefix(problem, "unknown anchor"): // its name may be a password that starts with *
		problem, remedy = "this alias has no anchor", "define it above with &, or quote a value that starts with *"
	case strings.Contains(problem, "control characters"):
		remedy = "remove the invisible character on this line"
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		remedy = "indent with spaces, not tabs"
	case strings.Contains(problem, "expected ','") && strings.Contains(text, "${"):
		remedy = `inside {...} or [...], put quotes around "${VAR}"`
	}
	l.add(at, "invalid YAML: %s; %s", problem, remedy)
}
