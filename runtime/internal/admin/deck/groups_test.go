//go:build browser

package deck_test

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestAGroupIsPausedAndResumed(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	other := w.Start()
	b := open(w, w.Start(), "groups")
	b.click("tbody", "Pause")
	b.confirm("Pause", "stocktaking")
	b.see("tbody", "Paused", "paused by local: stocktaking")
	other.AwaitState("g", "paused", "stocktaking")

	w.Publish("jobs.a", 0, 3)
	b.click("tbody", "g")
	b.see(".stats", "Backlog\n3")
	assert.Zero(t, w.Service.Count())
	b.click("main", "Resume")
	b.confirm("Resume", "counted")
	w.AwaitDrained("g")
	b.see("main", "Resumed", "counted", "stocktaking")
}

func TestHeldKeysAreRetriedAndSkipped(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("order_by: subject")
	w.Service.Status(http.StatusUnprocessableEntity)
	w.Publish("jobs.a", 0, 2)
	w.Publish("jobs.b", 2, 2)
	r := w.Start()
	b := open(w, r, "groups")
	b.see("tbody", "Keys held", "2 keys are on hold")
	b.click("tbody", "Held keys")
	b.see("tbody", "jobs.a", "jobs.b", "http_422")

	w.Service.Status(http.StatusOK)
	b.click("tbody", "Retry")
	b.see("dialog", "Retry message 1 of jobs.a?")
	b.confirm("Retry", "mended")
	b.seeCount("tbody tr", 1)
	b.click("tbody", "Skip")
	b.see("dialog", "Skip message 3 of jobs.b?", "becomes a dead letter")
	b.confirm("Skip", "hopeless")
	b.see("main", "No keys are held")

	w.AwaitDrained("g")
	assert.Equal(t, map[string]int{"0": 1, "1": 1, "3": 1}, w.Service.Handled())
	assert.Len(t, r.Letters("g"), 1)
}

func TestTheFleetShowsAReloadThatFailed(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	w.Start()
	r := w.Start()
	fleet := weirtest.Get[api.Fleet](t, r, "/api/v1/fleet")
	b := open(w, r, "fleet")
	b.see("main", "2 replicas", fleet.Replica, fleet.Revision)

	w.Group("concurency: 2")
	r.Signal(syscall.SIGHUP)
	b.see("main", "last reload failed", "concurency")
}
