package config

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	_ "github.com/weir/weir/handlers/drop"
	_ "github.com/weir/weir/handlers/log"
	_ "github.com/weir/weir/handlers/publish"
	_ "github.com/weir/weir/handlers/request"
	_ "github.com/weir/weir/handlers/webhook"
)

const (
	repository = "../../../"
	samples    = repository + "testdata/config/"

	// secret is the password in every sample. No message may hold it.
	secret = "hunter22"
)

var update = flag.Bool("update", false, "rewrite the expected messages, the schema and the reference tables")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type invoiceOptions struct {
	Ledger  string `required:"true" doc:"The ledger to charge."`
	Timeout time.Duration
	Retries int `default:"3" max:"9"`
	Key     handlers.Secret
	Headers map[string]string
}

func (o invoiceOptions) Validate() error {
	if o.Ledger == "panic" {
		panic("no such ledger")
	}
	var errs []error
	if name, ok := strings.CutPrefix(o.Ledger, "/"); ok {
		errs = append(errs, handlers.OptionError{Key: "ledger", Err: fmt.Errorf("%s is a path, and %q is no ledger; give a name", o.Ledger, name)})
	}
	for name, value := range o.Headers {
		if value == "" {
			errs = append(errs, handlers.OptionError{Key: "headers." + name, Err: errors.New("is empty;\ngive it a value")})
		}
	}
	return errors.Join(errs...)
}

type auditOptions struct {
	Sample float64 `default:"1"`
}

// testCatalog keeps these tests' plugins out of the registry, from which the published schema is made.
func testCatalog() catalog {
	return catalog{
		handlers:   map[string]reflect.Type{"invoice": reflect.TypeFor[invoiceOptions](), "drop": reflect.TypeFor[struct{}]()},
		middleware: map[string]reflect.Type{"audit": reflect.TypeFor[auditOptions]()},
		classes:    handlers.Classes(),
	}
}

func parse(name, text string) (*Plan, error) {
	return newLoader(name, testCatalog()).load([]byte(text))
}

func mustParse(t testing.TB, text string) *Plan {
	t.Helper()
	plan, err := parse("weir.yaml", text)
	require.NoError(t, err)
	return plan
}

// mustGroup loads a file of one group, with these defaults and these settings of its own.
func mustGroup(t testing.TB, defaults, settings string) *Group {
	t.Helper()
	return mustParse(t, fmt.Sprintf(`
x-base: &base {stream: ORDERS, handler: drop}
name: shop
defaults: {<<: *base, %s}
groups: {orders: {%s}}`, defaults, settings)).Groups[0]
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func save(t testing.TB, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

// requireFile holds a file to its expected text, or rewrites it under -update.
func requireFile(t *testing.T, path, text string) {
	t.Helper()
	if *update {
		save(t, path, text)
	}
	require.Equal(t, read(t, path), text, "%s is out of date; run: go test ./runtime/internal/config -update", path)
}

// decodeOptions decodes and validates a plugin's options from YAML text, as Load does for the `options` key.
// It returns a value of the plugin's options type. The error is a Problems.
func decodeOptions(p handlers.Plugin, text string) (any, error) {
	l := newLoader("options", registered())
	var options any
	if root := l.parse([]byte(text)); root != nil {
		options = l.plugin(p.Name, p.Options, root).Options
	}
	if len(l.problems) > 0 {
		return nil, l.sorted()
	}
	return options, nil
}
