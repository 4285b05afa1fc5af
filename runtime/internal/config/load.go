package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/handlers"
)

// The limits on a file. docs/configuration.md states them.
const (
	maxFileSize      = 2 << 20
	maxValueFileSize = 1 << 20  // of a ${file:PATH}
	maxDepth         = 32       // of mappings, lists and merge keys; also of ${A:-${B}}
	maxValues        = 500_000  // once aliases and defaults are expanded
	maxText          = 32 << 20 // likewise, and variables
	maxMatchers      = 1000     // subjects in one list, or routes in one group
	maxProblems      = 1000
)

// Load reads and validates the file at path. It makes no connection. The error is a Problems.
func Load(path string) (*Plan, error) {
	data, err := readFile(path, maxFileSize)
	if err != nil {
		remedy := "check the path and the file's permissions"
		if errors.Is(err, errTooLarge) {
			remedy = "share settings through defaults, or split the groups between fleets"
		}
		return nil, Problems{{File: path, Message: "cannot read the file: " + err.Error(), Remedy: remedy}}
	}
	return Parse(path, data)
}

// Parse is Load for a file that has been read. Relative paths resolve against the folder of name.
func Parse(name string, data []byte) (*Plan, error) {
	return newLoader(name, registered()).load(data)
}

// Sources returns path and every ${file:PATH} that it names now, whether or not they are valid or even there.
func Sources(path string) []string {
	l := newLoader(path, catalog{})
	if data, err := readRegularFile(path, maxFileSize); err == nil {
		l.parse(data)
	}
	return l.sources()
}

// A catalog is what a file may name.
type catalog struct {
	handlers, middleware map[string]reflect.Type // the type of each plugin's options
	classes              []string
}

func registered() catalog {
	optionTypes := func(plugins []handlers.Plugin) map[string]reflect.Type {
		types := map[string]reflect.Type{}
		for _, p := range plugins {
			types[p.Name] = p.Options
		}
		return types
	}
	return catalog{optionTypes(handlers.Plugins()), optionTypes(handlers.Middlewares()), handlers.Classes()}
}

// names returns the values that a `oneof` tag allows, and a remedy for when none is near.
func (c catalog) names(oneOf string) (names []string, remedy string) {
	switch oneOf {
	case "handler":
		return slices.Sorted(maps.Keys(c.handlers)), "`weir handlers` lists this binary's handlers"
	case "middleware":
		return slices.Sorted(maps.Keys(c.middleware)), "import the package that registers this middleware"
	}
	return c.classes, "name an error class, such as timeout, permanent or http_503"
}

// A loader takes one file to its Plan.
type loader struct {
	report
	catalog
	expander

	path         string // absolute
	values, text int    // spent of maxValues and maxText
	overLimit    bool
	named        []namedFile
	partial      bool // decoding `defaults`, which a group may complete
}

func newLoader(name string, c catalog) *loader {
	path, err := filepath.Abs(name)
	if err != nil {
		path = name
	}
	return &loader{report: report{file: name}, catalog: c, expander: newExpander(filepath.Dir(path)), path: path}
}

func (l *loader) load(data []byte) (*Plan, error) {
	root := l.parse(data)
	if root == nil {
		return nil, l.sorted()
	}
	if root.kind == absent {
		l.add(root, "the file is empty; it needs a name and at least one group")
		return nil, l.sorted()
	}
	if l.applyDefaults(root); l.overLimit {
		return nil, l.sorted()
	}
	var spec fileSpec
	l.decode(root, reflect.ValueOf(&spec).Elem(), rules{})
	plan := l.plan(root, &spec)
	if len(l.problems) > 0 {
		return nil, l.sorted()
	}
	plan.Warnings, plan.files = l.warnings(root, plan), l.named
	plan.Revision = revision(plan)
	return plan, nil
}

func (l *loader) sources() []string {
	return append([]string{l.path}, slices.Sorted(maps.Keys(l.files))...)
}

// spend counts values and text against the limits, and reports whether they still hold.
func (l *loader) spend(n *node, values, text int) bool {
	l.values += values
	l.text += text
	if l.values > maxValues || l.text > maxText {
		l.giveUp(n, "the file expands to more than %s values or %s of text; use fewer or smaller aliases, defaults and variables",
			humanize.Comma(maxValues), humanize.IBytes(maxText))
	}
	return !l.overLimit
}

// giveUp reports the first limit that the file breaks.
func (l *loader) giveUp(n *node, format string, args ...any) {
	if !l.overLimit {
		l.add(&node{line: n.line}, format, args...)
		l.overLimit = true
	}
}

var errTooLarge = errors.New("it is larger than the limit")

// readFile reads at most limit bytes. Its errors leave the path out, because a variable may have supplied it.
func readFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w of %s", errTooLarge, humanize.IBytes(uint64(limit)))
	}
	return data, withoutPath(err)
}

// readRegularFile is readFile for callers that must not block on a pipe or drain it.
func readRegularFile(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return readFile(path, limit)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
