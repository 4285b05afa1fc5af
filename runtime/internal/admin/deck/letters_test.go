//go:build browser

package deck_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// refusing starts a replica whose group makes a dead letter of every message: class http_410 on jobs.gone, else http_422.
func refusing(w *weirtest.World, settings ...string) *weirtest.Replica {
	w.Group(settings...)
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Subject == "jobs.gone" {
			return http.StatusGone
		}
		return http.StatusUnprocessableEntity
	})
	return w.Start()
}

func TestALetterIsEditedAndReplayed(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w, "handler: webhook", "options: {url: SERVICE, forward_headers: [Tenant]}")
	w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Header: nats.Header{"Tenant": {"acme"}}, Data: []byte(`{"id":9007199254740993,"cents":0}`)})
	b := open(w, r, "dead-letters")
	b.click("tbody", "jobs.a")
	b.see("main", "http_422", "Tenant", "acme")
	b.see(".payload", "{\n  \"id\": 9007199254740993,\n  \"cents\": 0\n}")
	b.click(".segments", "Text")
	b.see(".payload", `{"id":9007199254740993,"cents":0}`)
	b.click(".segments", "Hex")
	b.see(".payload", "000000  7b 22 69 64")

	w.Service.Status(http.StatusOK)
	b.click("main", "Edit and replay")
	b.fill("[name=payload]", `{"cents":`)
	b.see("dialog", "This is no longer JSON")
	b.press(` 5, "to": "Zoë, [b]" }`)
	b.fill("[name=headers]", "no colon")
	b.see("dialog", "Line 1 is not")
	b.seeCount("dialog [type=submit][aria-disabled]", 1)
	b.fill("[name=headers]", "Tenant: globex")
	b.confirm("Replay edited", "cents was missing")

	b.see(".jobs", "one edited letter", "Done", "1 of 1", "cents was missing")
	b.seeCount(".letters", 0)
	calls := w.Service.Calls(weirtest.OK)
	require.Len(t, calls, 1)
	assert.Equal(t, `{"cents":5,"to":"Zoë, [b]"}`, calls[0].Body)
	assert.Equal(t, "globex", calls[0].Header.Get("Tenant"))
}

func TestAnEditKeepsTheBytesThatItDoesNotTouch(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w)
	w.PublishMsgs(&nats.Msg{Subject: "jobs.binary", Data: []byte{0, 0xff, 0x80}}, &nats.Msg{Subject: "jobs.lines", Data: []byte("\ufeffa\r\nb")})
	w.AwaitDrained("g")
	w.Service.Status(http.StatusOK)
	b := open(w, r, "dead-letters")
	for subject, more := range map[string]string{"jobs.binary": " 0a", "jobs.lines": "c"} {
		b.click(".letters", subject)
		b.click("main", "Edit and replay")
		b.seeCount("[name=payload]:focus", 1)
		eval[int](t, b, `() => document.activeElement.selectionStart = 99`)
		b.press(more)
		b.confirm("Replay edited", "one more")
	}
	w.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, map[string]int{"\x00\xff\x80\n": 1, "\ufeffa\r\nbc": 1}, w.Service.Handled())
	})
}

func TestABulkPurgeDeletesWhatItCounted(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w)
	w.Publish("jobs.gone", 0, 60)
	w.Publish("jobs.a", 0, 5)
	b := open(w, r, "dead-letters")
	b.see(".tallies", "http_410\n60", "http_422\n5")
	b.seeCount(".letters tbody tr", 50)
	b.click(".bulk", "Purge")
	b.see("#toasts", "first set a filter or select letters")

	b.click(".tallies", "http_410")
	b.see(".bulk", "60 letters")
	b.click(".bulk", "Purge")
	b.see("dialog", "60 letters", "class http_410", "cannot be undone")
	w.Publish("jobs.gone", 60, 1)
	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 66)
	b.confirm("Purge 60 letters", "cancelled orders")
	b.see("#toasts", "Purged 60 letters.")
	assert.Len(t, r.Letters("g"), 6, "the letter that came after the count stays")

	b.click(".bulk", "Clear filters")
	b.seeCount(".letters tbody tr", 6)
	b.click(".letters tbody", "Select letter")
	b.click(".bulk", "Purge")
	b.confirm("Purge 1 letter", "that one too")
	b.see(".bulk", "5 letters")

	b.click("main", "Past replays")
	b.see("main", "class http_410", "cancelled orders", "1 chosen letter")
}

func TestABulkReplayShowsItsProgress(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w)
	w.Publish("jobs.a", 0, 30)
	w.AwaitDrained("g")
	w.Service.Status(http.StatusOK)
	r.Post("/api/v1/groups/g/pause", "{}")

	b := open(w, r, "dead-letters")
	b.click(".bulk", "Replay all")
	b.confirm("Replay 30 letters", "mended")
	b.see(".jobs", "0 of 30", "Waiting: paused by local")
	r.Post("/api/v1/groups/g/resume", "{}")
	b.see(".jobs", "Done", "30 of 30")
	b.see("main", "No dead letters")
	assert.Len(t, w.Service.Handled(), 30)
}

func TestAnExportSavesTheMatchingLetters(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	r := refusing(w, "concurrency: 1")
	w.Publish("jobs.a", 0, 2)
	w.Publish("jobs.gone", 7, 3)
	w.AwaitDrained("g")
	folder := t.TempDir()
	b := open(w, r, "dead-letters")
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
	require.NoError(t, err)

	b.fill("[name=subject]", "*.gone")
	b.see(".bulk", "3 letters")
	b.click(".bulk", "Export")
	b.see("dialog", "3 letters", "subject *.gone")
	b.click("dialog footer", "Export")
	b.see("#toasts", "Exported 3 letters.")
	w.Eventually(func(t *assert.CollectT) {
		text, err := os.ReadFile(filepath.Join(folder, "dead-letters.jsonl"))
		require.NoError(t, err)
		var payloads []string
		for line := range strings.Lines(string(text)) {
			var l api.Letter
			require.NoError(t, json.Unmarshal([]byte(line), &l))
			payloads = append(payloads, string(l.Data))
		}
		assert.ElementsMatch(t, []string{"7", "8", "9"}, payloads)
	})
}
