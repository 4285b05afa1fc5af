package config

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"reflect"
	"testing"
	"text/template"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
)

type common struct{ Region string }

type tree struct {
	Name     string `default:"leaf"`
	Children []tree
}

type everything struct {
	common
	Inline     struct{ Zone string } `yaml:",inline"`
	Renamed    string                `yaml:"other,omitempty"`
	Ignored    func()                `yaml:"-"`
	APIKey     handlers.Secret
	BackupURLs []string
	Small      uint8
	Ratio      *float32
	Unset      *int
	Size       int64           `unit:"bytes"`
	Waits      []time.Duration `default:"1s,2s"`
	Statuses   map[int]string  `oneof:"class"`
	Network    netip.Prefix
	Since      time.Time
	Tree       *tree
	Extra      any
	Stream     chan int
	private    int
}

func decodeAs[T any](text string) (T, error) {
	options, err := decodeOptions(handlers.Plugin{Name: "test", Options: reflect.TypeFor[T]()}, text)
	value, _ := options.(T)
	return value, err
}

func TestOptionsOfEveryShape(t *testing.T) {
	t.Parallel()
	got, err := decodeAs[everything](`
region: 007
zone: no
other: 1.10
api_key: s3cret
backup_urls: https://example.com
small: "255"
ratio: .5
size: 1.5 KiB
statuses: {404: permanent}
network: 10.0.0.0/8
since: 2026-01-31T09:00:00Z
tree: {children: [{name: a}, {}]}
extra: {n: 1, list: [true, 1.5, ~, "2", 2026-01-31], variable: "${WEIR_TEST_UNSET:-3}"}`)
	require.NoError(t, err)
	assert.Equal(t, everything{
		common: common{"007"}, Inline: struct{ Zone string }{"no"}, Renamed: "1.10", APIKey: "s3cret",
		BackupURLs: []string{"https://example.com"}, Small: 255, Ratio: new(float32(0.5)), Size: 1536,
		Waits: []time.Duration{time.Second, 2 * time.Second}, Statuses: map[int]string{404: "permanent"},
		Network: netip.MustParsePrefix("10.0.0.0/8"), Since: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC),
		Tree:    &tree{Name: "leaf", Children: []tree{{Name: "a"}, {Name: "leaf"}}},
		Extra:   map[string]any{"n": 1, "list": []any{true, 1.5, nil, "2", "2026-01-31"}, "variable": "3"},
		private: 0,
	}, got)
}

func TestOptionsNeedNotBeAStruct(t *testing.T) {
	t.Parallel()
	_, err := decodeAs[struct{}]("")
	require.NoError(t, err)

	pointer, err := decodeAs[*tree]("")
	require.NoError(t, err)
	assert.Equal(t, &tree{Name: "leaf"}, pointer)

	untyped, err := decodeAs[map[string]any]("A.b: {c: 1}")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"A.b": map[string]any{"c": 1}}, untyped)
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"small: 256":                            `options:1: small: "256" is too large; use a smaller number`,
		"private: 1":                            "options:1: private: unknown key; check its indentation, or look it up in `weir schema`",
		"statuses: {teapot: fatal}":             `options:1: statuses.teapot: "teapot" is not a whole number; write digits only`,
		"statuses: {404: fatl}":                 `options:1: statuses.404: unknown name "fatl"; did you mean "fatal"?`,
		"statuses: {404: fatal, 0404: fatal}":   `options:1: statuses.0404: duplicate key, spelled another way; keep one of them`,
		"tree:\n  children:\n  - nme: a":        `options:3: tree.children[0].nme: unknown key; did you mean "name"?`,
		"stream: 1":                             `options:1: stream: the plugin declares this as chan int, which no file can fill; change the type in its options`,
		"network: ${WEIR_TEST_UNSET:-hunter22}": `options:1: network: netip.ParsePrefix((hidden)): no '/'`,
	} {
		_, err := decodeAs[everything](text)
		assert.EqualError(t, err, want)
	}
}

// compiled is never deeply equal to another, because it holds functions.
type compiled struct{ template *template.Template }

func (c *compiled) UnmarshalText(text []byte) (err error) {
	c.template, err = template.New("").Funcs(template.FuncMap{"now": time.Now}).Parse(string(text))
	return err
}

func TestOptionsAreComparedByWhatWasWritten(t *testing.T) {
	t.Parallel()
	plugin := func(text string) Plugin {
		l := newLoader("options", catalog{})
		p := l.plugin("test", reflect.TypeFor[struct {
			Body  compiled
			Extra any
			Codes map[int]*compiled
		}](), l.parse([]byte(text)))
		require.Empty(t, l.problems)
		return p
	}
	different := []string{
		"", "body: a", "body: b", "extra: 1", "extra: '1'", "extra: .nan", "extra: [1]", "extra: [2]", "extra: {a: 1}", "extra: {b: 1}",
		"extra: {a: ~}", "extra: {b: ~}", "codes: {1: a}", "codes: {1: b}", "codes: {2: a}",
	}
	for i, a := range different {
		for j, b := range different {
			assert.Equal(t, i == j, plugin(a).equal(plugin(b)), "%q and %q", a, b)
		}
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []Key{
		{Path: "ledger", Type: "text", Doc: "The ledger to charge.", Required: true},
		{Path: "timeout", Type: "duration"},
		{Path: "retries", Type: "integer, at most 9", Default: "3"},
		{Path: "key", Type: "secret"},
		{Path: "headers", Type: "map of text"},
	}, Keys(reflect.TypeFor[invoiceOptions]()))
	assert.Equal(t, []Key{
		{Path: "roots", Type: "list of settings"},
		{Path: "roots[].name", Type: "text", Default: "leaf"},
		{Path: "roots[].children", Type: "list of settings"},
	}, Keys(reflect.TypeFor[struct{ Roots []tree }]()))
}

func TestTypesThatOnlyLookLikeSettingsOrListsAreRefused(t *testing.T) {
	t.Parallel()
	type options struct {
		Plain   url.URL
		Pointer *url.URL
		Bytes   []byte
		Raw     json.RawMessage
	}
	for _, key := range Keys(reflect.TypeFor[options]()) {
		assert.Equal(t, "unsupported", key.Type, key.Path)
		_, err := decodeAs[options](key.Path + ": 12")
		assert.ErrorContains(t, err, "which no file can fill")
	}
}

func TestWhatFollowsAnUnquotedCommaIsNotShown(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"{ledger: a, key: abc,hunter22}",
		"{ ledger: a, key: abc, hunter22 }",
		"{key: abc,def,hunter22, ledger: a}",
		"{ledger: a, key: abc,hunter22:x}",
		"{ledger: a, headers: {Authorization: abc,hunter22}}",
	} {
		_, err := decodeAs[invoiceOptions](text)
		require.ErrorContains(t, err, "quote a value that holds a comma", text)
		assert.NotContains(t, err.Error(), secret)
	}
	_, err := decodeAs[invoiceOptions]("{ledger: a, key: , headers: {A: b, C: null}}")
	assert.NoError(t, err)
}
