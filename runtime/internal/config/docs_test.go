package config

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestPublishedSchemaIsCurrent(t *testing.T) {
	t.Parallel()
	data, err := Schema()
	require.NoError(t, err)
	requireFile(t, repository+"docs/weir.schema.json", string(data))
}

func compileSchema(t *testing.T, c catalog) *jsonschema.Schema {
	t.Helper()
	data, err := schemaFor(c)
	require.NoError(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("weir.schema.json", document))
	compiled, err := compiler.Compile("weir.schema.json")
	require.NoError(t, err)
	return compiled
}

// asJSON returns a YAML document as an editor gives it to a schema, with its references unexpanded.
func asJSON(t *testing.T, text string) any {
	t.Helper()
	l := newLoader("weir.yaml", catalog{})
	l.readFile = func(string) ([]byte, error) { return nil, nil }
	root := l.parse([]byte(text))
	require.NotNil(t, root, l.sorted())
	root.walk(func(n *node) {
		if n.written != nil {
			n.text = n.written.Value
		}
	})
	return untyped(root)
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	t.Parallel()
	c := testCatalog()
	c.handlers["everything"] = reflect.TypeFor[everything]()
	compiled := compileSchema(t, c)
	for _, pattern := range []string{"full.yaml", "same/*", "warnings/*.yaml"} {
		eachSample(t, pattern, func(t *testing.T, path string) { assert.NoError(t, compiled.Validate(asJSON(t, read(t, path)))) })
	}
	for _, settings := range []string{
		"concurency: 1", "concurrency: 0", "concurrency: many", "timeout: 5", "timeout: '5'", "ack: all", "handler: invoce", "adopt: 2",
		"handler: invoice, options: {leger: a}", "handler: everything, options: {tree: {children: [{nme: a}]}}",
		"routes: [{subject: a}]", "middleware: [audti]", "middleware: [{name: audit, options: {sample: x}}]",
		"on_error: [{when: [timout], action: retry}]", "circuit_breaker: {scope: all}", "rate_limit: [{fixed_window: {permits: 1}}]",
	} {
		text := "name: shop\ndefaults: {stream: ORDERS, handler: drop}\ngroups: {orders: {" + settings + "}}"
		assert.Error(t, compiled.Validate(asJSON(t, text)), settings)
		_, err := newLoader("weir.yaml", c).load([]byte(text))
		assert.Error(t, err, settings)
	}
}

// The reference has a table for each of these. Between them they hold every key, once.
var referenceTables = map[string]reflect.Type{
	"file":    reflect.TypeFor[fileSpec](),
	"group":   reflect.TypeFor[groupSpec](),
	"retry":   reflect.TypeFor[retrySpec](),
	"breaker": reflect.TypeFor[breakerSpec](),
	"limit":   reflect.TypeFor[limitSpec](),
}

func TestReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	const path = repository + "docs/configuration.md"
	text := read(t, path)
	for name, typ := range referenceTables {
		elsewhere := append(slices.Collect(maps.Values(referenceTables)),
			reflect.TypeFor[breakerRef](), reflect.TypeFor[limitRef](), reflect.TypeFor[thresholdSpec](), reflect.TypeFor[rateSpec]())
		table := "| Key | Type | Default | Meaning |\n|---|---|---|---|\n"
		for _, key := range keysBelow("", typ, slices.DeleteFunc(elsewhere, func(other reflect.Type) bool { return other == typ })) {
			assert.NotEmpty(t, key.Doc, key.Path)
			fallback := ""
			if key.Required {
				fallback = "required"
			} else if key.Default != "" {
				fallback = "`" + key.Default + "`"
			}
			table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", key.Path, key.Type, fallback, key.Doc)
		}
		start := "<!-- keys: " + name + " -->\n"
		before, rest, found := strings.Cut(text, start)
		require.True(t, found, start)
		_, after, _ := strings.Cut(rest, "<!-- end -->")
		text = before + start + table + "<!-- end -->" + after
	}
	requireFile(t, path, text)
}

var yamlBlock = regexp.MustCompile("(?ms)^( *)```ya?ml\\b([^\n]*)\n(.*?)^ *```")

// The words after ```yaml say what a block is:
//
//	(none)           a whole file, or some of its top-level keys
//	group            one group's settings
//	options=HANDLER  a handler's options
//	other            not Weir's
//
// plugins=a,b and classes=c,d declare names that are not built in.
func TestEveryExampleLoads(t *testing.T) {
	t.Parallel()
	compiled := compileSchema(t, registered())
	pages, err := filepath.Glob(repository + "README.md")
	require.NoError(t, err)
	require.NoError(t, filepath.WalkDir(repository+"docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	}))
	for _, page := range pages {
		text := read(t, page)
		for _, at := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
			t.Run(fmt.Sprintf("%s:%d", strings.TrimPrefix(page, repository), 1+strings.Count(text[:at[0]], "\n")), func(t *testing.T) {
				checkExample(t, compiled, strings.Fields(text[at[4]:at[5]]), text[at[6]:at[7]])
			})
		}
	}

	examples, err := filepath.Glob(repository + "config.example.yaml")
	require.NoError(t, err)
	for _, path := range examples {
		_, err := Load(path)
		require.NoError(t, err)
		assert.NoError(t, compiled.Validate(asJSON(t, read(t, path))))
		assert.Contains(t, read(t, path), "$schema=docs/weir.schema.json")
	}
}

func checkExample(t *testing.T, compiled *jsonschema.Schema, words []string, text string) {
	if slices.Contains(words, "other") {
		_, err := readDocuments([]byte(text))
		require.NoError(t, err)
		return
	}
	example, ok := asJSON(t, text).(map[string]any)
	require.True(t, ok, "an example is a mapping")
	var unexpanded yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(text), &unexpanded))
	require.NoError(t, unexpanded.Decode(new(any)), "no key is repeated")

	c := registered()
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "group":
			example = fileAround(example)
		case "options":
			example = fileAround(map[string]any{"handler": value, "options": example})
		case "plugins":
			for _, name := range splitList(value) {
				c.handlers[name], c.middleware[name] = reflect.TypeFor[any](), reflect.TypeFor[any]()
			}
			compiled = compileSchema(t, c)
		case "classes":
			c.classes = append(c.classes, splitList(value)...)
			compiled = compileSchema(t, c)
		default:
			require.FailNow(t, "unknown word after ```yaml", word)
		}
	}
	supply(example, "name", "example")
	supply(example, "groups", map[string]any{"example": map[string]any{"stream": "EXAMPLE", "handler": "drop"}})
	require.NoError(t, compiled.Validate(example))

	data, err := yaml.Marshal(example)
	require.NoError(t, err)
	l := newLoader("example", c)
	l.readFile = func(path string) ([]byte, error) { return []byte(placeholder(path)), nil }
	l.lookupEnv = unlessItHasAFallback(text)
	_, err = l.load(data)
	require.NoError(t, err, "in:\n%s", data)
}

// fileAround puts a group's settings in a file, with whatever they refer to.
func fileAround(group map[string]any) map[string]any {
	supply(group, "stream", "EXAMPLE")
	if group["routes"] == nil {
		supply(group, "handler", "drop")
	}
	breakers, limits := map[string]any{}, map[string]any{}
	if name, ok := group["circuit_breaker"].(string); ok {
		breakers[name] = map[string]any{"key_by": "subject"}
	}
	listed, _ := group["rate_limit"].([]any)
	for _, limit := range append(listed, group["rate_limit"]) {
		if name, ok := limit.(string); ok {
			limits[name] = map[string]any{"key_by": "subject", "token_bucket": map[string]any{}}
		}
	}
	return map[string]any{"circuit_breakers": breakers, "rate_limits": limits, "groups": map[string]any{"example": group}}
}

func supply(m map[string]any, key string, value any) {
	if _, ok := m[key]; !ok {
		m[key] = value
	}
}

// unlessItHasAFallback sets every variable that an example cannot do without.
func unlessItHasAFallback(example string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		if strings.Contains(example, "${"+name+":-") {
			return "", false
		}
		return placeholder(name), true
	}
}

// placeholder guesses from its name a value that suits a variable or a file. Each is different.
func placeholder(name string) string {
	switch upper := strings.ToUpper(name); {
	case upper == "NATS_URL":
		return "nats://127.0.0.1:4222"
	case strings.HasSuffix(upper, "URL"):
		return "https://example.com"
	}
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(name+strings.Repeat("x", 24)))
}
