package runtime_test

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/weirtest"
)

type heldKey struct {
	Key   string
	Since time.Time
}

// awaitHeld waits until exactly these keys are on hold.
func awaitHeld(w *weirtest.World, r *weirtest.Replica, keys ...string) (held []heldKey) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		held = weirtest.Get[struct {
			Keys []heldKey `json:"held_keys"`
		}](t, r, "/api/v1/held-keys?group=g").Keys
		assert.True(t, slices.EqualFunc(held, keys, func(h heldKey, key string) bool { return h.Key == key }), held)
	})
	return held
}

func TestHeldKeyWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	publishKeys(w, 3, 30)
	var mended atomic.Bool
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Body == "3" && !mended.Load() || c.Body == "4" {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	w.Group("order_by: subject:2")
	r := w.Start()
	r.AwaitState("g", "idle", "2 keys are on hold")
	assert.Equal(t, 10+1+1, w.Service.Count(weirtest.OK))

	r.Stop()
	r = w.Start()
	r.AwaitState("g", "idle", "2 keys are on hold")
	assert.Equal(t, 2, w.Service.Count(weirtest.Failed), "a takeover doesn't run a held message again")

	mended.Store(true)
	r.Post("/api/v1/held-keys/retry", `{"group": "g", "key": "0"}`)
	r.Post("/api/v1/held-keys/skip", `{"group": "g", "key": "1"}`)
	w.AwaitDrained("g")
	assert.Len(t, w.Service.Handled(), 29)
	if letters := r.Letters("g"); assert.Len(t, letters, 1) {
		assert.EqualValues(t, 5, letters[0].Sequence)
	}
}

func TestHeldKeyHoldsUpNoOtherKeysReplay(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadRequest)
	w.Group("order_by: subject", "on_error: [{when: [permanent], action: dead_letter}]")
	r := w.Start()
	for _, subject := range []string{"jobs.a", "jobs.b"} {
		w.Publish(subject, 0, 100)
		w.AwaitDrained("g")
	}
	w.Group("order_by: subject")
	r.Post("/api/v1/reload", "{}")
	w.Service.Answer(failing(http.StatusBadRequest, "jobs.a"))
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	awaitCalls(w, 100, weirtest.OK)
}

func TestSkipWaitsForRoomAmongTheDeadLetters(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.bad", 0, 1)
	w.Service.Status(http.StatusBadRequest)
	w.Group("order_by: subject:2")
	r := w.Start()
	awaitHeld(w, r, "bad")

	resizeDeadLetters(w, 10)
	r.Post("/api/v1/held-keys/skip", `{"group": "g", "key": "bad"}`)
	r.AwaitState("g", "error", "a dead letter can't be stored")
	resizeDeadLetters(w, -1)
	w.AwaitDrained("g")
	if letters := r.Letters("g"); assert.Len(t, letters, 1) {
		assert.Equal(t, "http_400", letters[0].Class)
	}
}

func TestHoldsAndSkipsOutlastARestartBeforeTheirAck(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	publishKeys(w, 2, 4)
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Body == "0" || c.Body == "1" {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	w.Group("order_by: subject:2", "ack: cumulative")
	r := w.Start()
	before := awaitHeld(w, r, "0", "1")
	r.Post("/api/v1/held-keys/skip", `{"group": "g", "key": "1"}`)
	awaitCalls(w, 1, weirtest.OK)
	r.Stop()

	r = w.Start()
	awaitCalls(w, 2, weirtest.OK)
	assert.WithinDuration(t, before[0].Since, awaitHeld(w, r, "0")[0].Since, 0)
	assert.Equal(t, 2, w.Service.Count(weirtest.Failed))
	assert.Len(t, r.Letters("g"), 1)
}

func TestRetryOfAnExpiredMessageOutlastsARestart(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.old", 0, 1)
	gated(w)
	w.Configure("shutdown_timeout: 100ms\ngroups:\n" + weirtest.GroupYAML("g", "order_by: subject:2", "max_age: 1ms"))
	r := w.Start()
	awaitHeld(w, r, "old")
	r.Post("/api/v1/held-keys/retry", `{"group": "g", "key": "old"}`)
	awaitCalls(w, 1)
	r.Stop()

	w.Service.Status(http.StatusOK)
	w.Start()
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 1)
}

func TestReloadedRuleEndsAHold(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.bad", 0, 1)
	w.Service.Status(http.StatusBadRequest)
	w.Group("order_by: subject:2")
	r := w.Start()
	awaitHeld(w, r, "bad")

	w.Group("order_by: subject:2", "on_error: [{when: [permanent], action: dead_letter}]")
	w.AwaitDrained("g")
	assert.Len(t, r.Letters("g"), 1)
}
