//go:build browser

package deck_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// The pause is so long that only an operator can end it.
const slowBreaker = "circuit_breaker: {failure_threshold: 2, pause_duration: 30m, delay: 200ms}"

// outage starts a replica whose circuit "g" is open, with seven messages behind it.
func outage(w *weirtest.World) *weirtest.Replica {
	w.Group(slowBreaker, "retry: {initial_delay: 100ms}")
	w.Service.Status(http.StatusBadGateway)
	w.Publish("jobs.a", 0, 7)
	r := w.Start()
	r.AwaitState("g", "circuit_open", "")
	return r
}

func TestAnOutageAppearsAndAProbeEndsIt(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Configure("groups:\n" + weirtest.GroupYAML("audit", "handler: drop") + weirtest.GroupYAML("orders", slowBreaker, "retry: {initial_delay: 100ms}"))
	w.Start()
	b := open(w, w.Start(), "groups")
	b.see("main", "No group is stuck.")
	b.see("tbody tr:first-child", "audit")

	w.Service.Status(http.StatusBadGateway)
	w.Publish("jobs.a", 0, 7)
	b.see("main", "1 of 2 groups needs attention.")
	b.see("tbody tr:first-child", "orders", "Circuit open", "circuit orders is open; next probe in")
	b.see("tbody tr:first-child [data-label=Backlog]", "7")
	b.seeCount("tbody tr:first-child [data-label=Failures] .spark.bad", 1)

	w.Service.Status(http.StatusOK)
	b.click("tbody", "Probe now")
	b.see("main", "No group is stuck.")
	w.AwaitDrained("orders")

	b.click("nav", "Circuits")
	b.see("h1", "Circuits")
	b.click("tbody", "orders")
	b.see(".title", "Closed")
	b.see(".scroller", "Open", "Half-open", "Closed")
	b.see("main", "Probed", "local", "502")
}

func TestForceCloseShowsTheRiskAndNeedsAReason(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := outage(w)
	b := open(w, r, "circuits/g")
	b.see(".stats", "Backlog\n7")
	b.click("main", "Force close")
	b.see("dialog", "This releases 7 messages of g", "502", api.CloseAdvice)

	b.fill("dialog [name=reason]", "  ")
	b.click("dialog footer", "Force close")
	b.awaitUpdate()
	assert.Empty(t, b.asked("POST "))

	w.Service.Status(http.StatusOK)
	b.confirm("Force close", "the proxy is mended")
	b.see(".title", "Closed")
	b.see("main", "Forced closed", "the proxy is mended")
	w.AwaitDrained("g")
}

func TestAProbeAsksBeforeItEndsAHold(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group(slowBreaker)
	b := open(w, w.Start(), "circuits/g")
	b.click("main", "Hold open")
	b.confirm("Hold open", "migration")
	b.see("main", "Held open", "until an operator asks")

	w.Publish("jobs.a", 0, 1)
	b.click("main", "Probe now")
	b.see("dialog", "Held open by local", "migration")
	assert.Zero(t, w.Service.Count())
	b.confirm("Probe now", "it is over")
	b.see(".title", "Closed")
}

func TestTheCountdownGoesByTheServersClock(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	b := newTab(w, outage(w).Addr)
	call(b, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: `{ const now = Date.now; Date.now = () => now() + 5 * 3600e3 }`,
	})
	b.visit("circuits")
	const cell = "[data-label='Next probe']"
	b.see(cell, "in 2", " min")
	first := b.text(t, cell)
	w.Eventually(func(t *assert.CollectT) { assert.NotEqual(t, first, b.text(t, cell)) })
}

func TestCircuitsArePagedSearchedAndFiltered(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Configure("groups:\n" + weirtest.GroupYAML("calm", "handler: drop", "circuit_breaker: {}") +
		weirtest.GroupYAML("hooks", `circuit_breaker: {failure_threshold: 1, pause_duration: 30m, key_by: "subject:2"}`))
	w.Service.Status(http.StatusBadGateway)
	for i := range 60 {
		w.Publish(fmt.Sprintf("jobs.tenant/%02d", i), i, 1)
	}
	b := open(w, w.Start(), "groups")
	b.see("tbody tr:first-child .actions", "Circuits") // and not "Probe now", which is for one circuit
	b.click("nav", "Circuits")
	b.see("h1", "Circuits")
	b.see(".segments", "Open\n60", "Closed\n1")
	b.seeCount("tbody tr", 50)
	b.click(".pager", "Next")
	b.seeCount("tbody tr", 11)

	b.click(".segments", "Closed")
	b.seeCount("tbody tr", 1)
	b.see("tbody", "calm")

	b.click(".segments", "Open")
	b.see(".pager", "50 of 60")
	b.press("/")
	b.fill("[name=search]:focus", "TENANT/4")
	b.seeCount("tbody tr", 10)
	link := eval[string](t, b, `() => location.hash`)
	b.visit(strings.TrimPrefix(link, "#/"))
	b.seeCount("tbody tr", 10)
	assert.Equal(t, "TENANT/4", eval[string](t, b, `() => document.querySelector('[name=search]').value`))

	b.click("tbody", "hooks:tenant/42")
	b.see(".title", "hooks:tenant/42", "Open")
}
