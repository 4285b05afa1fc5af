package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestListShowAndExport(t *testing.T) {
	t.Parallel()
	const n = deadletter.MaxLimit + 10
	_, _, sh := withLetters(t, n)

	assert.Contains(t, sh.ok("dlq", "list", "--limit", "2", "--since", "1d"), fmt.Sprint("Showing 2 of ", n))
	assert.Equal(t, "No dead letters.\n", sh.ok("dlq", "list", "--until", "2020-01-02"))
	assert.Regexp(t, fmt.Sprint(`By class\n`, n, ` +http_400\n`), sh.ok("dlq", "summary"))
	page := asJSON[deadletter.Page](sh, "dlq", "list", "--limit", "1000", "--subject", "jobs.*")
	require.Len(t, page.Letters, n, "the list follows the cursor")
	assert.Equal(t, []any{uint64(n), true, ""}, []any{page.Total, page.Exact, page.Next})
	assert.Regexp(t, `(?s)Subject: +jobs.a\n.*Payload \(JSON, \d B\)\n  \d+\n$`, sh.ok("dlq", "show", page.Letters[0].ID))

	file := filepath.Join(t.TempDir(), "letters.jsonl")
	assert.Equal(t, fmt.Sprintf("Exported %d dead letters.\n", n), sh.exits(0, "dlq", "export", "-g", "g", "-o", file).err)
	assert.Contains(t, sh.exits(1, "dlq", "export", "-g", "other", "-o", file).err, "exists")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	payloads := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		var l api.Letter
		require.NoError(t, json.Unmarshal([]byte(line), &l))
		payloads[string(l.Data)] = true
	}
	assert.Len(t, payloads, n)
}

func TestABrokenExportFails(t *testing.T) {
	t.Parallel()
	const whole = `{"id":"1-a"}` + "\n"
	for ending, code := range map[string]int{`{"error":"a letter is damaged"}` + "\n": 1, `{"id":"2-`: 5} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, whole+ending) }))
		defer server.Close()
		r := shellAt(t, server.URL).exits(code, "dlq", "export")
		assert.Equal(t, whole, r.out)
		assert.Contains(t, r.err, "incomplete, after 1 letter")
	}
}

func TestPurgeAsksAndSparesWhatComesMeanwhile(t *testing.T) {
	t.Parallel()
	w, r, sh := withLetters(t, 4)
	assert.Equal(t, "4 dead letters would be purged.\n", sh.ok("dlq", "purge", "-g", "g", "--dry-run"))
	assert.Contains(t, sh.exits(6, "dlq", "purge", "-g", "g").err, "--yes")
	assert.Equal(t, "0 dead letters purged.\n", sh.ok("dlq", "purge", "-g", "other"))
	id := r.Letters("g")[0].ID
	assert.Equal(t, api.BulkResult{Count: 1}, asJSON[api.BulkResult](sh, "dlq", "purge", id, "--yes"))
	sh.exits(3, "dlq", "purge", id, "--yes")

	purge := sh.start("dlq", "purge", "-g", "g", "--reason", "test data")
	purge.await("Delete 3 dead letters (group=g) for good? [y/N] ")
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.late", 0, 1)
	awaitTotal(w, r, "/dead-letters", 4)
	fmt.Fprintln(purge.stdin, "yes")
	assert.Equal(t, "3 dead letters purged.\n", purge.exits(0))
	assert.Equal(t, "jobs.late", r.Letters("g")[0].Subject)
	assert.Regexp(t, `local +3 +group=g .* test data\n`, sh.ok("dlq", "purges"))
}

func TestReplayWaitsAndSaysWhatFailedAgain(t *testing.T) {
	t.Parallel()
	w, r, sh := withLetters(t, 5)
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Body == "0" {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	replayed := sh.exits(0, "dlq", "replay", "--class", "permanent")
	assert.Equal(t, "5 dead letters replayed.\n", replayed.out)
	assert.Contains(t, replayed.err, "failed again or for the first time: 1 dead letter")
	assert.Len(t, w.Service.Handled(), 4)

	edited := sh.typing("mended").exits(0, "dlq", "edit", r.Letters("g")[0].ID, "--payload", "-", "-H", "Content-Type: text/csv")
	assert.Equal(t, result{out: "1 dead letter replayed.\n"}, edited)
	last := w.Service.Calls()[w.Service.Count()-1]
	assert.Equal(t, [2]string{"mended", "text/csv"}, [2]string{last.Body, last.Header.Get("Content-Type")})
	assert.Empty(t, r.Letters("g"))
}

func TestAStalledReplaySaysWhyAndOutlivesTheCommand(t *testing.T) {
	t.Parallel()
	w, r, sh := withLetters(t, 3)
	r.Post("/api/v1/groups/g/pause", `{"reason": "migration"}`)

	interrupted := sh.start("dlq", "replay", "--all")
	cancelled := sh.start("dlq", "replay", "-g", "g", "--reason", "doomed")
	for _, s := range []session{interrupted, cancelled} {
		s.await("Waiting for group g (paused): paused by local: migration")
	}
	require.NoError(t, interrupted.cmd.Process.Signal(os.Interrupt))
	assert.Contains(t, interrupted.exits(130), "the replay goes on")

	for _, job := range asJSON[api.Replays](sh, "dlq", "replays").Replays {
		if job.Reason == "doomed" {
			assert.Regexp(t, job.ID+` +g +cancelled +0 of 3`, sh.ok("dlq", "cancel", job.ID))
		}
	}
	assert.Contains(t, cancelled.exits(1), "was cancelled by local")

	r.Post("/api/v1/groups/g/resume", "")
	awaitTotal(w, r, "/dead-letters", 0)
	assert.Len(t, w.Service.Handled(), 3)
}
