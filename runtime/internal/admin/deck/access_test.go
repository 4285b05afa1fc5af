//go:build browser

package deck_test

import (
	"context"
	"errors"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestAViewerCannotActAndAnOperatorCan(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Admin = tokens
	w.Group(slowBreaker)
	r := w.Start()
	r.Token = operatorToken
	r.Post("/api/v1/circuits/g/open", "{}")
	b := open(w, r, "circuits/g")
	b.expectErrors("401")

	b.fill("[type=password]", "wrong"+kb.Enter)
	b.see("main", "does not accept that token")
	b.fill("[type=password]", viewerToken+kb.Enter)
	b.see("main", "Held open", "View only", "support")
	for _, label := range []string{"Probe now", "Force close"} {
		b.click("main", label)
		b.see("#toasts", "this token has the viewer role")
		b.click("#toasts", "Dismiss")
	}
	b.visit("groups/g")
	b.click("main", "Pause")
	b.see("#toasts", "this token has the viewer role")
	assert.Zero(t, b.count(t, "dialog[open]"))
	assert.Empty(t, b.asked("POST "))

	b.click(".bar", "Sign out")
	w.Await("the page is loaded again", func() bool { return len(b.asked("/main.js")) == 3 })
	b.do(chromedp.WaitVisible(chromedp.CSS("[type=password]")))
	b.fill("[type=password]", operatorToken+kb.Enter)
	b.click("main", "Pause")
	b.confirm("Pause", "now I may")
	b.see("main", "paused by oncall")

	w.Admin = ", tokens: [{name: support, role: viewer, token: " + viewerToken + "}]"
	w.Group(slowBreaker)
	b.see("main", "Sign in", "does not accept that token")
}

func TestMarkupShowsAsText(t *testing.T) {
	t.Parallel()
	markup := func(place string) string { return `<img/src=x/onerror=alert(1)><b>` + place + `</b>&amp;%2F?#"` }
	subject, key, header, payload, failure, reason := "jobs."+markup("subject"), markup("key"), markup("header"), markup("payload"), markup("error"), markup("reason")
	fail := func(wrap func(error) error) string {
		return weirtest.Func(func(context.Context, *handlers.Message) error { return wrap(errors.New(failure)) })
	}
	w := weirtest.New(t)
	w.Configure("groups:\n" + weirtest.GroupYAML("dies", fail(handlers.Permanent)) +
		weirtest.GroupYAML("holds", fail(handlers.Permanent), `order_by: "header:Key"`) +
		weirtest.GroupYAML("trips", fail(handlers.Fatal), `circuit_breaker: {pause_duration: 30m, key_by: "header:Key"}`))
	w.PublishMsgs(&nats.Msg{Subject: subject, Header: nats.Header{"Key": {key}, "Note": {header}}, Data: []byte(payload + "\x1b[2J\u202e")})

	b := open(w, w.Start(), "dead-letters")
	asText := func(selector string, texts ...string) {
		t.Helper()
		b.see(selector, texts...)
		assert.Zero(t, b.count(t, "b, img:not([src='icon.svg'])"))
	}
	asText("main", subject, failure)
	b.click("tbody", subject)
	asText("main", subject, failure, header, payload+`␛[2J\u202e`)

	b.click("nav", "Held keys")
	asText("tbody", key, subject, failure)
	b.click("tbody", "Retry")
	asText("dialog", key, failure)
	b.confirm("Retry", reason)
	b.visit("groups/holds")
	asText("main", key, reason)

	b.visit("circuits?search=" + url.QueryEscape(key))
	asText("tbody", key, failure)
	b.click("tbody", "trips:")
	asText("main", key, failure)
	b.click("main", "Hold open")
	b.confirm("Hold open", reason)
	asText("#toasts", key)
	b.click("main", "Force close")
	asText("dialog", key, failure)

	b.visit("dead-letters?class=" + url.QueryEscape(key))
	asText(".chip", key)
}
