//go:build browser

package deck_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestLostContactIsSaidAndMended(t *testing.T) {
	t.Parallel()
	for name, breakLink := range map[string]func(*natstest.Proxy){"cut": (*natstest.Proxy).Cut, "silent": (*natstest.Proxy).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			link := natstest.NewProxy(t, outage(w).Addr)
			b := newTab(w, link.Addr())
			b.expectErrors("net::ERR_")
			b.visit("groups")
			b.see(".bar", "Live")

			breakLink(link)
			b.see(".top", "Lost contact with Weir", "No contact")
			b.see("tbody", "Circuit open")
			b.click("tbody", "Probe now")
			b.see("#toasts", "off until contact returns")

			link.Heal()
			b.see(".bar", "Live")
			assert.Zero(t, b.count(t, ".lost"))
			assert.Empty(t, b.asked("POST "))
		})
	}
}

func TestLostNATSIsNotLostContact(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	link := natstest.NewProxy(t, strings.TrimPrefix(w.URL, "nats://"))
	w.URL = link.URL()
	w.Group()
	b := open(w, w.Start(), "groups")
	b.expectErrors("503")
	b.see("tbody", "Idle")

	link.Cut()
	b.see("main", "Disconnected", "may not be the whole picture", "cannot be counted now")
	b.click("nav", "Dead letters")
	b.see("main", "could not be loaded", "onnected to NATS")
	b.see(".bar", "Live")
	link.Heal()
	b.see("main", "No dead letters")
}

func TestAnUpdateKeepsTheOperatorsPlace(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	groups := "groups:\n"
	for name := 'a'; name <= 'z'; name++ {
		groups += weirtest.GroupYAML("group-"+string(name), "handler: drop")
	}
	w.Configure(groups)
	r := w.Start()
	b := open(w, r, "groups")
	b.seeCount("tbody tr", 26)

	// The row in use is the one that moves.
	const place = `() => [document.activeElement.innerText, getSelection(), scrollY].join()`
	eval[bool](t, b, `() => {
		const link = document.querySelector('tbody tr:last-child a');
		link.focus();
		getSelection().selectAllChildren(link);
		scrollTo(0, 200);
		return true;
	}`)
	r.Post("/api/v1/groups/group-z/pause", "{}")
	b.see("tbody tr:first-child", "group-z")
	assert.Equal(t, "group-z,group-z,200", eval[string](t, b, place))

	b.click("tbody", "Resume")
	b.fill("dialog [name=reason]", "half a ")
	r.Post("/api/v1/groups/group-b/pause", "{}")
	b.see("tbody tr:first-child", "group-b")
	b.press("thought" + kb.Enter)
	b.visit("groups/group-z")
	b.see("main", "Resumed", "half a thought")
}

func TestChosenLettersStayInSight(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w)
	w.Publish("jobs.first", 0, 1)
	b := open(w, r, "dead-letters")
	b.see("tbody", "jobs.first")
	b.press("jx")
	b.see(".bulk", "1 selected")
	w.Publish("jobs.later", 1, 60)
	b.see(".tallies", "61")
	b.see("tbody tr:has(:checked)", "jobs.first")
	b.click(".bulk", "Clear")
	b.seeCount("tbody tr", 50)
}

func TestAHiddenTabAsksForNothing(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	b := open(w, r, "groups")
	b.see("tbody", "Idle")
	window := call(b, browser.GetWindowForTarget, browser.GetWindowForTargetParams{}).WindowID
	setWindow := func(state browser.WindowState, visibility string) {
		call(b, browser.SetWindowBounds, browser.SetWindowBoundsParams{WindowID: window, Bounds: &browser.Bounds{WindowState: state}})
		w.Eventually(func(t *assert.CollectT) {
			assert.Equal(t, visibility, eval[string](t, b, `() => document.visibilityState`))
		})
	}

	setWindow("minimized", "hidden")
	before := len(b.asked("/api/v1/groups"))
	r.Post("/api/v1/groups/g/pause", "{}")
	// One round may have been under way.
	assert.Never(t, func() bool { return len(b.asked("/api/v1/groups")) > before+1 }, 7*time.Second, 100*time.Millisecond)
	setWindow("normal", "visible")
	b.see("tbody", "Paused")
}

func TestTheKeyboardIsEnough(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	b := open(w, outage(w), "groups")
	b.see("h1", "Groups")
	b.press("?")
	b.see("dialog", "Go to a page")
	b.press(kb.Escape)
	b.seeCount("dialog[open]", 0)

	b.press("2")
	b.see(".circuits", "Open")
	b.press("j" + kb.Enter)
	b.see("main", "Timeline")
	w.Service.Status(http.StatusOK)
	b.press(kb.Tab + kb.Tab)
	b.see(":focus", "Probe now")
	b.press(kb.Enter)
	b.see(".title", "Closed")
}

func TestTheChosenThemeLasts(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	b := open(w, w.Start(), "groups")
	const background = `() => getComputedStyle(document.documentElement).backgroundColor`
	first := eval[string](t, b, background)
	b.click(".bar", "Switch between light and dark")
	b.visit("fleet")
	b.see("h1", "Fleet")
	assert.NotEqual(t, first, eval[string](t, b, background))
}

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w, slowBreaker)
	long := strings.Repeat("long", 100)
	w.PublishMsgs(&nats.Msg{Subject: "jobs." + long, Header: nats.Header{long: {long}}, Data: []byte(long)})
	w.AwaitDrained("g")
	r.Post("/api/v1/circuits/g/open", `{"reason": "`+long+`"}`)
	r.Post("/api/v1/groups/g/pause", `{"reason": "`+long+`"}`)

	b := newTab(w, r.Addr)
	b.do(chromedp.EmulateViewport(360, 740))
	for _, page := range []string{
		"groups", "groups/g", "circuits", "circuits/g", "dead-letters", "dead-letters/" + r.Letters("g")[0].ID, "dead-letter-history", "held-keys", "fleet",
	} {
		b.visit(page)
		b.seeCount("h1", 1)
		assert.Empty(t, eval[[]string](t, b, `() => [...document.querySelectorAll('#app *')]
			.filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.tagName + '.' + e.className)`), page)
	}
}
