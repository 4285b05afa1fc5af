package weirtest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var client = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Do sends a request to the admin listener. The status is 0 if there was no answer.
func (r *Replica) Do(method, path, body string) (status int, answer string) {
	req, err := http.NewRequest(method, "http://"+r.Addr+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	req.Header.Set("Content-Type", "application/json")
	if r.Token != "" {
		req.Header.Set("Authorization", "Bearer "+r.Token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(text)
}

// Ready reports whether /readyz passes.
func (r *Replica) Ready() bool {
	status, _ := r.Do(http.MethodGet, "/readyz", "")
	return status == http.StatusOK
}

// Get decodes the answer to a GET that must succeed.
func Get[T any](t require.TestingT, r *Replica, path string) (v T) {
	status, answer := r.Do(http.MethodGet, path, "")
	require.Equal(t, http.StatusOK, status, answer)
	require.NoError(t, json.Unmarshal([]byte(answer), &v))
	return v
}

// Post sends a POST that must succeed, and returns the answer.
func (r *Replica) Post(path, body string) string {
	r.w.T.Helper()
	status, answer := r.Do(http.MethodPost, path, body)
	require.Equal(r.w.T, 2, status/100, "POST %s: %d %s", path, status, answer)
	return answer
}

// Metric returns the value of a series, written as /metrics writes it, or -1 if there is none.
func (r *Replica) Metric(series string) float64 {
	_, text := r.Do(http.MethodGet, "/metrics", "")
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, series+" "); found {
			if v, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil {
				return v
			}
		}
	}
	return -1
}

// Outcomes is weir_consumer_messages_total for a group and an outcome.
func (r *Replica) Outcomes(group, outcome string) int {
	return int(r.Metric(`weir_consumer_messages_total{group="` + group + `",outcome="` + outcome + `"}`))
}

// AwaitState waits until the API shows a group in a state, with a reason that contains the given text.
func (r *Replica) AwaitState(group, state, reason string) {
	r.w.T.Helper()
	type entry struct{ Name, State, Reason string }
	r.w.Eventually(func(t *assert.CollectT) {
		for _, g := range Get[struct{ Groups []entry }](t, r, "/api/v1/groups").Groups {
			if g.Name == group {
				assert.Equal(t, state, g.State, g.Reason)
				assert.Contains(t, g.Reason, reason)
				return
			}
		}
		t.Errorf("no group %s", group)
	})
}

// Letter is a dead letter as the API lists it.
type Letter struct {
	ID, Subject, Class, Error string
	Sequence                  uint64
	Attempts, Size            int
}

// Letters lists a group's dead letters, newest first.
func (r *Replica) Letters(group string) (letters []Letter) {
	for cursor := ""; ; {
		page := Get[struct {
			Letters []Letter `json:"dead_letters"`
			Next    string
		}](r.w.T, r, "/api/v1/dead-letters?limit=500&group="+group+cursor)
		if letters = append(letters, page.Letters...); page.Next == "" {
			return letters
		}
		cursor = "&cursor=" + url.QueryEscape(page.Next)
	}
}
