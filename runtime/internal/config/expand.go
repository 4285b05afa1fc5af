package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
)

// An expander replaces ${VAR}, ${VAR:-fallback} and ${file:PATH} in values.
type expander struct {
	dir       string // for relative paths
	lookupEnv func(name string) (string, bool)
	readFile  func(path string) ([]byte, error)
	files     map[string]fileValue // each is read once, so that one load sees one version of it
}

type fileValue struct {
	text string
	err  error
}

func newExpander(dir string) expander {
	return expander{
		dir:       dir,
		lookupEnv: os.LookupEnv,
		readFile:  func(path string) ([]byte, error) { return readRegularFile(path, maxValueFileSize) },
		files:     map[string]fileValue{},
	}
}

// An expansion is a value with its references replaced.
type expansion struct {
	text     string
	inserted []string // what each reference gave
	fromFile bool
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// expand replaces the references in text. What they give is never expanded again.
// Its errors quote no text but names and paths as written, because a literal password may hold "${".
func (e *expander) expand(text string) (expansion, error) {
	if !strings.Contains(text, "${") {
		return expansion{text: text}, nil
	}
	var x expansion
	expanded, err := e.replace(&x, text, 0)
	x.text = expanded
	return x, err
}

func (e *expander) replace(x *expansion, text string, depth int) (string, error) {
	if depth > maxDepth {
		return "", fmt.Errorf("references are nested more than %d deep; use fewer fallbacks", maxDepth)
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if strings.HasSuffix(before, "$") { // $${ is a literal ${
			out.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			return "", errors.New("a ${ has no closing }; close it, or write $${ for a literal ${")
		}
		value, err := e.value(x, after[:end], depth)
		if err != nil {
			return "", err
		}
		if out.Len()+len(value) > maxText {
			return "", fmt.Errorf("the value expands to more than %s; use fewer references", humanize.IBytes(maxText))
		}
		out.WriteString(value)
		x.inserted = append(x.inserted, value)
		text = after[end+1:]
	}
}

// value returns what the text between ${ and } stands for.
func (e *expander) value(x *expansion, reference string, depth int) (string, error) {
	if written, ok := strings.CutPrefix(reference, "file:"); ok {
		path, err := e.replace(x, written, depth+1)
		if err != nil {
			return "", err
		}
		x.fromFile = true
		file := e.valueFile(strings.TrimSpace(path))
		if file.err != nil {
			return "", fmt.Errorf("cannot read %s: %w; check the path, which is relative to this file's folder", quote(written), file.err)
		}
		if strings.TrimSpace(file.text) == "" { // as it is while being rewritten
			return "", fmt.Errorf("the file %s is empty; fill it in, or remove the reference", quote(written))
		}
		return file.text, nil
	}

	name, fallback, hasFallback := strings.Cut(reference, ":-")
	if !variableName.MatchString(name) {
		return "", errors.New("not a reference; write ${VAR}, ${VAR:-fallback} or ${file:PATH}, or $${ for a literal ${")
	}
	value, set := e.lookupEnv(name)
	switch {
	case value == "" && hasFallback:
		return e.replace(x, fallback, depth+1)
	case !set:
		return "", fmt.Errorf("the variable %s is not set; set it, or write ${%[1]s:-fallback}", name)
	}
	return value, nil
}

func (e *expander) valueFile(path string) fileValue {
	path = e.absolute(path)
	file, ok := e.files[path]
	if !ok {
		data, err := e.readFile(path)
		file = fileValue{strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), err}
		e.files[path] = file
	}
	return file
}

func (e *expander) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.dir, path)
}

// closingBrace returns the index of the first } that closes no { in text, or -1.
func closingBrace(text string) int {
	open := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			open++
		case '}':
			if open--; open < 0 {
				return i
			}
		}
	}
	return -1
}
