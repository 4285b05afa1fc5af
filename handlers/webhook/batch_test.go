package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/webhook"
	"github.com/weir/weir/runtime/handlertest"
)

// picky refuses a request with a 0 in it, and is down for the path /down.
func picky(w http.ResponseWriter, r request) {
	if r.RequestURI == "/down" {
		w.WriteHeader(http.StatusBadGateway)
	} else if strings.Contains(r.body, "0") {
		w.WriteHeader(http.StatusBadRequest)
	}
}

// batchOf reads "subject=payload" pairs.
func batchOf(pairs string) (batch []handlers.Message) {
	for pair := range strings.FieldsSeq(pairs) {
		subject, data, _ := strings.Cut(pair, "=")
		batch = append(batch, handlers.Message{ID: pair, Subject: subject, Data: []byte(data)})
	}
	return batch
}

func (s *service) summary() (lines []string) {
	for _, r := range s.take() {
		lines = append(lines, r.RequestURI+r.body)
	}
	return lines
}

func TestABatchOfOneIsStillAnArray(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	s.handler(t, `{url: SERVICE, body: '{"id": {{ id }}, "data": {{ body }}}'}`, `batch: {size: 9}`).SendBatch(batchOf("a=1")...)
	assert.Equal(t, []string{`/[{"id": "a=1", "data": 1}]`}, s.summary())
}

func TestABatchsKeyFollowsItsMembers(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	h := s.handler(t, `url: SERVICE`, `batch: {size: 9}`)
	header := func(pairs, name string) string {
		h.SendBatch(batchOf(pairs)...)
		return s.take()[0].Header.Get(name)
	}
	key := header("a=1 a=2", "Idempotency-Key")
	assert.Equal(t, key, header("a=1 a=2", "Idempotency-Key"))
	assert.NotEqual(t, key, header("a=1 a=3", "Idempotency-Key"))
	assert.Equal(t, "a", header("a=1 a=2", "Weir-Subject"))
	assert.Empty(t, header("a=1 b=2 a=3", "Weir-Subject"))
}

func TestEachTargetGetsItsOwnMessagesAndFailures(t *testing.T) {
	t.Parallel()
	s := serve(t, picky)
	got := s.handler(t, `url: SERVICE/{{ subject }}`, `batch: {size: 9}`).SendBatch(batchOf("a=1 b=2 down=3 a=4 b=0 a=")...)
	assert.Equal(t, "[ack ack retry (http_502) in 1s ack dead_letter (http_400) dead_letter (decode)]", fmt.Sprint(got))
	assert.Equal(t, []string{"/a[1,4]", "/b[2,0]", "/b[2]", "/b[0]", "/down[3]"}, s.summary())
}

func TestOrderHoldsAcrossTargets(t *testing.T) {
	t.Parallel()
	s := serve(t, picky)
	h := s.handler(t, `url: SERVICE/{{ subject.2 }}`, "batch: {size: 9}\norder_by: subject:1")
	got := h.SendBatch(batchOf("k.a=1 k.b=2 k.a=3 k.down=4 k.a=5 j.a=6")...)
	assert.Equal(t, "[ack ack ack retry (http_502) in 1s rerun ack]", fmt.Sprint(got))
	assert.Equal(t, []string{"/a[1]", "/b[2]", "/a[3]", "/down[4]", "/a[6]"}, s.summary())
}

func TestMessagesWithoutATurnAreNotRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, batch, sent, want string }{
		{"throttled", "a=1 b=429 c=3 b=4", "[/a[1] /b[429,4]]", "[ok failed not_run failed]"},
		{"fatal", "a=401 b=2", "[/a[401]]", "[failed not_run]"},
		{"an ordinary failure", "a=502 b=2", "[/a[502] /b[2]]", "[failed ok]"},
		{"out of time in the first", "a=999 b=2", "[/a[999]]", "[failed not_run]"},
		{"out of time in a later one", "a=1 b=999 c=3", "[/a[1] /b[999]]", "[ok not_run not_run]"},
		{"out of time in the only one", "a=999 a=2", "[/a[999,2]]", "[failed failed]"},
		{"throttled in a half", "a=429 a=400 b=3", "[/a[429,400] /a[429]]", "[failed not_run not_run]"},
		{"out of time in the first half", "a=999 a=400 b=3", "[/a[999,400] /a[999]]", "[failed not_run not_run]"},
		{"refused as undecodable", "a=1 a=415 b=3", "[/a[1,415] /a[1] /a[415] /b[3]]", "[ok failed ok]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, expire := context.WithCancel(t.Context())
			defer expire()
			s := serve(t, func(w http.ResponseWriter, r request) {
				for _, status := range []int{400, 401, 415, 429, 502} {
					if strings.Contains(r.body, fmt.Sprint(status)) {
						w.WriteHeader(status)
						return
					}
				}
				if strings.Contains(r.body, "999") {
					expire()
					<-r.Context().Done()
				}
			})
			opts := webhook.Options{URL: s.URL + "/{{ subject }}", Statuses: map[string]string{"415": "decode"}}
			var got []string
			for _, err := range handle(ctx, t, opts, 9, batchOf(c.batch)...) {
				switch {
				case err == nil:
					got = append(got, "ok")
				case errors.Is(err, handlers.ErrNotRun):
					got = append(got, "not_run")
				default:
					got = append(got, "failed")
				}
			}
			assert.Equal(t, c.want, fmt.Sprint(got))
			assert.Equal(t, c.sent, fmt.Sprint(s.summary()))
		})
	}
}

func TestABatchOfGETsIsARequestEach(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	got := s.handler(t, `{url: "SERVICE/{{ subject }}", method: GET}`, `batch: {size: 9}`).SendBatch(batchOf("a=1 a=2 b=text")...)
	assert.Equal(t, "[ack ack ack]", fmt.Sprint(got))
	assert.Equal(t, []string{"/a", "/a", "/b"}, s.summary())
}

func TestABatchMustBeJSON(t *testing.T) {
	t.Parallel()
	_, err := handlertest.Open(t.Context(), "webhook", `{url: "http://example.com", headers: {Content-Type: text/csv}}`, handlertest.WithGroup(`batch: {size: 9}`))
	require.ErrorContains(t, err, "JSON array")
}
