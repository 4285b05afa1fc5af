package config

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// loaderWith sees the variable V, and the file v, holding value. EMPTY is set too.
func loaderWith(value string) *loader {
	l := newLoader("weir.yaml", testCatalog())
	l.lookupEnv = func(name string) (string, bool) {
		text, ok := map[string]string{"V": value, "EMPTY": ""}[name]
		return text, ok
	}
	l.readFile = func(path string) ([]byte, error) {
		if filepath.Base(path) != "v" {
			return nil, fs.ErrNotExist
		}
		return []byte(value + "\r\n"), nil
	}
	return l
}

func TestExpand(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"$V and $$ and {V}":    "$V and $$ and {V}",
		"a${V}b${V}":           "avbv",
		"${EMPTY}":             "",
		"${V:-${UNSET}}":       "v",
		"${EMPTY:-x}":          "x",
		"${UNSET:-a:-b}":       "a:-b",
		`${UNSET:-{"a": {}}}!`: `{"a": {}}!`,
		"${UNSET:-${V}}":       "v",
		"${file:v}":            "v",
		"${file:dir/${V}}":     "v",
		"$${V} ${V} $${":       "${V} v ${",
	} {
		got, err := loaderWith("v").expand(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.text, text)
	}
}

func TestVariablesFillNumbersAndDurations(t *testing.T) {
	t.Parallel()
	p, err := loaderWith("7").load([]byte(`
name: shop
groups:
  orders: # ${UNSET} in a comment is only a comment
    stream: ORDERS
    handler: invoice
    options: {ledger: a, headers: {"${UNSET}": "${V}"}}
    concurrency: ${V}
    timeout: ${file:v}s`))
	require.NoError(t, err)
	g := p.Groups[0]
	assert.Equal(t, 7, g.Concurrency)
	assert.Equal(t, 7*time.Second, g.Timeout)
	assert.Equal(t, map[string]string{"${UNSET}": "7"}, g.Routes[0].Handler.Options.(invoiceOptions).Headers)
}

func TestValueFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path, token := filepath.Join(dir, "weir.yaml"), filepath.Join(dir, "token")
	save(t, path, minimal+"nats: {token: '${file:token}'}")

	_, err := Load(path)
	require.ErrorContains(t, err, `nats.token: cannot read "token"`)
	assert.Equal(t, []string{path, token}, Sources(path), "a missing file is watched for")

	save(t, token, strings.Repeat("x", maxValueFileSize+1))
	_, err = Load(path)
	require.ErrorContains(t, err, "larger than the limit of 1.0 MiB")

	save(t, token, secret+"\n")
	p, err := Load(path)
	require.NoError(t, err)
	assert.Equal(t, secret, p.NATS.Token.Reveal())
	assert.Equal(t, []string{path, token}, Sources(path))
}

func TestAnEmptyValueFileIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"Bearer ${file:v}", "${file:v}"} {
		_, err := loaderWith("").expand(text)
		assert.ErrorContains(t, err, `"v" is empty`)
	}
}

func FuzzExpand(f *testing.F) {
	for _, text := range []string{"", "${V}", "$${V}", "$$${V}", "${", "${}", "${A:-${B:-}}", "${file:}", "${file:${V}}", "}${V:-{}"} {
		f.Add(text, "${V}")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		l := loaderWith(value)
		escaped := strings.ReplaceAll(text, "${", "$${")
		got, err := l.expand(escaped + " ${V}")
		require.NoError(t, err)
		require.Equal(t, text+" "+value, got.text, "any text can be escaped, and a value is never expanded again")

		if got, err = l.expand(text); err == nil && !strings.Contains(text, "${") {
			require.Equal(t, text, got.text)
		}
	})
}

func FuzzAValueStaysAValue(f *testing.F) {
	for _, value := range []string{"a: b", "x\ngroups: {}", "[1]", "*a", "&a", "null", "~", "# c", `"'`, "}", "${V}", "!!binary", "007", " x ", "\xff"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		p, err := loaderWith(value).load([]byte(minimal + "nats:\n  token: ${V}\n"))
		require.NoError(t, err)
		require.Equal(t, value, p.NATS.Token.Reveal())
	})
}
