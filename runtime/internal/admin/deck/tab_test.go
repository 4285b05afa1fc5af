//go:build browser

package deck_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	cdpruntime "github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

// A tab is a headless Chromium of its own, used as an operator would use it. Its test fails if the page logs an error,
// asks for anything from another origin, or puts a token in a URL.
type tab struct {
	t      testing.TB
	w      *weirtest.World
	ctx    context.Context
	origin string

	mu       sync.Mutex
	requests []string // "METHOD URL"
	errors   []string
	expected []string // parts of errors that the test brings about
}

func newTab(w *weirtest.World, addr string) *tab {
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("WEIR_TEST_CHROMIUM"), "chromium"))
	require.NoError(w.T, err, "install Chromium, or name it in WEIR_TEST_CHROMIUM")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.WindowSize(1360, 900),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root with it
		chromedp.WSURLReadTimeout(weirtest.Patience))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &tab{t: w.T, w: w, ctx: ctx, origin: "http://" + addr + "/"}
	w.T.Cleanup(func() {
		assert.NoError(w.T, chromedp.Cancel(ctx))
		closeTab()
		closeBrowser()
		b.audit()
	})
	require.NoError(w.T, chromedp.Listen(ctx, b.record))
	return b
}

// open starts a tab on a page of a replica's Deck.
func open(w *weirtest.World, r *weirtest.Replica, page string) *tab {
	b := newTab(w, r.Addr)
	b.visit(page)
	return b
}

func (b *tab) record(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.Method+" "+e.Request.URL)
	case *cdpruntime.EventExceptionThrown:
		b.errors = append(b.errors, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *cdpruntime.EventConsoleAPICalled:
		b.errors = append(b.errors, fmt.Sprint("console.", e.Type))
	case *cdplog.EventEntryAdded:
		if level := string(e.Entry.Level); level == "error" || level == "warning" {
			b.errors = append(b.errors, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (b *tab) audit() {
	for _, request := range b.asked("") {
		_, url, _ := strings.Cut(request, " ")
		assert.True(b.t, strings.HasPrefix(url, b.origin) || strings.HasPrefix(url, "data:"), "an outside request: %s", url)
		assert.NotContains(b.t, url, operatorToken)
		assert.NotContains(b.t, url, viewerToken)
	}
	for _, text := range b.errors {
		assert.True(b.t, slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(text, part) }), "the console says: %s", text)
	}
}

// expectErrors allows console errors that hold any of these texts. Chromium logs every request that fails.
func (b *tab) expectErrors(parts ...string) { b.expected = append(b.expected, parts...) }

// asked returns the requests so far that hold a text.
func (b *tab) asked(part string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.requests), func(request string) bool { return !strings.Contains(request, part) })
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, weirtest.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func call[P, R any](b *tab, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	result, err := chromedp.Call(b.ctx, command, params)
	require.NoError(b.t, err)
	return result
}

// eval calls a JavaScript function in the page.
func eval[T any](t require.TestingT, b *tab, function string, args ...string) T {
	list, err := json.Marshal(append([]string{}, args...))
	require.NoError(t, err)
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, list)))
	require.NoError(t, err)
	return result
}

// visit loads a page afresh, as a pasted link would.
func (b *tab) visit(page string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.origin+"#/"+page))
}

func (b *tab) text(t require.TestingT, selector string) string {
	return eval[string](t, b, `(s) => [...document.querySelectorAll(s)].map((e) => e.innerText).join('\n')`, selector)
}

func (b *tab) count(t require.TestingT, selector string) int {
	return eval[int](t, b, `(s) => document.querySelectorAll(s).length`, selector)
}

// see waits until the elements that a selector picks show all of the texts.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	b.w.Eventually(func(t *assert.CollectT) {
		shown := b.text(t, selector)
		for _, text := range texts {
			assert.Contains(t, shown, text, "in %s", selector)
		}
	})
}

// seeCount waits until a selector picks n elements.
func (b *tab) seeCount(selector string, n int) {
	b.t.Helper()
	b.w.Eventually(func(t *assert.CollectT) { assert.Equal(t, n, b.count(t, selector), selector) })
}

// click waits for a control within scope that has the label, and that nothing covers, and clicks it with the mouse.
func (b *tab) click(scope, label string) {
	b.t.Helper()
	var at []float64
	b.w.Eventually(func(t *assert.CollectT) {
		at = eval[[]float64](t, b, `(scope, label) => {
			const control = [...document.querySelectorAll(scope + ' :is(a, button, input)')]
				.find((e) => (e.ariaLabel || e.innerText || e.title).trim().startsWith(label));
			if (!control) return [];
			control.scrollIntoView({block: 'center'});
			const {x, y, width, height} = control.getClientRects()[0];
			const at = [x + width / 2, y + height / 2];
			return control.contains(document.elementFromPoint(...at)) ? at : [];
		}`, scope, label)
		assert.NotEmpty(t, at, "no %q in %s:\n%s", label, scope, b.text(t, scope))
	})
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.seeCount(selector, 1)
	eval[bool](b.t, b, `(s) => { const field = document.querySelector(s); field.focus(); field.select(); return true }`, selector)
	b.press(text)
}

func (b *tab) press(keys string) { b.do(chromedp.KeyEvent(keys)) }

// confirm gives the open dialog a reason, presses its button, and waits for it to close.
func (b *tab) confirm(label, reason string) {
	b.t.Helper()
	b.fill("dialog [name=reason]", reason)
	b.seeCount("dialog [type=submit]:not([aria-disabled])", 1)
	b.click("dialog footer", label)
	b.seeCount("dialog[open]", 0)
}

// awaitUpdate waits until the page has drawn an answer that it had not yet asked for.
func (b *tab) awaitUpdate() {
	b.t.Helper()
	before := len(b.asked("/api/v1/groups"))
	b.w.Await("the page polls twice", func() bool { return len(b.asked("/api/v1/groups")) >= before+2 })
}
