package deck_test

import (
	"io/fs"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/admin/deck"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestMain(m *testing.M) { weirtest.Main(m) }

func get(url string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	deck.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
	return w
}

var reference = regexp.MustCompile(`(?m)(?:href|src)="([^"]+)"|^import .* from '([^']+)';$`)

// crawl returns the text of every file that the page leads to, by path.
func crawl(t *testing.T) map[string]string {
	types := map[string]string{"": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	files := map[string]string{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if _, seen := files[name]; seen {
			continue
		}
		w := get(name)
		require.Equal(t, http.StatusOK, w.Code, name)
		kind, _, err := mime.ParseMediaType(w.Header().Get("Content-Type"))
		require.NoError(t, err, name)
		assert.Equal(t, types[path.Ext(name)], kind, name)

		files[name] = w.Body.String()
		for _, m := range reference.FindAllStringSubmatch(files[name], -1) {
			queue = append(queue, path.Join(path.Dir(name), m[1]+m[2]))
		}
	}
	return files
}

func TestThePageLeadsToEveryFileAndNoOther(t *testing.T) {
	served := crawl(t)
	served["/index.html"] = served["/"]
	require.NoError(t, fs.WalkDir(os.DirFS("static"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			assert.NotEmpty(t, served["/"+name], "nothing refers to %s", name)
		}
		return err
	}))
}

func TestNoFileMakesMarkupOfAStringOrNamesAnotherSite(t *testing.T) {
	markup := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|setHTML|DOMParser|document\.write|\beval\(|new Function`)
	site := regexp.MustCompile(`\w+://[^'"\s]+`)
	for name, text := range crawl(t) {
		assert.Empty(t, markup.FindString(text), name)
		for _, url := range site.FindAllString(text, -1) {
			assert.Equal(t, "http://www.w3.org/2000/svg", url, "%s may name only that namespace", name)
		}
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, url := range []string{"/lib", "/lib/", "/missing.js", "/deck.go", "/../deck.go", "/static/main.js"} {
		assert.Equal(t, http.StatusNotFound, get(url).Code, url)
	}
}

func TestAReplicaServesThePageWithoutAToken(t *testing.T) {
	w := weirtest.New(t)
	w.Admin = tokens
	w.Group()
	status, page := w.Start().Do(http.MethodGet, "/", "")
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, get("/").Body.String(), page)
}

const (
	operatorToken = "operator-0123456789abcdef"
	viewerToken   = "viewer-0123456789abcdef"
	tokens        = ", tokens: [{name: oncall, role: operator, token: " + operatorToken + "}, {name: support, role: viewer, token: " + viewerToken + "}]"
)
