package runtime_test

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestMain(m *testing.M) { weirtest.Main(m) }

// The middleware "fragile" kills its process at the payload "bomb".
func init() {
	handlers.RegisterMiddleware("fragile", func(_ context.Context, _ struct{}, _ *handlers.Env, next handlers.Handler) (handlers.Handler, error) {
		return handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
			if string(batch[0].Data) == "bomb" {
				os.Exit(3)
			}
			return next.Handle(ctx, batch)
		}), nil
	})
}

// assertHandledOnce checks that the payloads 0 to n-1, and no others, each succeeded exactly once.
func assertHandledOnce(t *testing.T, w *weirtest.World, n int) {
	t.Helper()
	handled := w.Service.Handled()
	var wrong []string
	for i := range n {
		if times := handled[strconv.Itoa(i)]; times != 1 {
			wrong = append(wrong, strconv.Itoa(i)+" x"+strconv.Itoa(times))
		}
	}
	assert.Empty(t, wrong[:min(len(wrong), 20)], "%d messages were not handled exactly once", len(wrong))
	assert.Len(t, handled, n)
}

// failing answers status to calls for the given subjects, and 200 to the rest.
func failing(status int, subjects ...string) func(weirtest.Call) int {
	return func(c weirtest.Call) int {
		if slices.Contains(subjects, c.Subject) {
			return status
		}
		return http.StatusOK
	}
}

// gated answers 200 once open has been called, or the caller has hung up.
func gated(w *weirtest.World) (open func()) {
	gate := make(chan struct{})
	w.Service.Answer(func(c weirtest.Call) int {
		select {
		case <-gate:
			return http.StatusOK
		case <-c.Gone:
			return http.StatusRequestTimeout
		}
	})
	return func() { close(gate) }
}

func awaitCalls(w *weirtest.World, n int, filters ...func(weirtest.Call) bool) {
	w.T.Helper()
	w.Await("the service has had "+strconv.Itoa(n)+" calls", func() bool { return w.Service.Count(filters...) >= n })
}

func cancelReplay(w *weirtest.World, r *weirtest.Replica) {
	job := weirtest.Get[struct{ Replays []struct{ ID string } }](w.T, r, "/api/v1/replays").Replays[0]
	r.Post("/api/v1/replays/"+job.ID+"/cancel", "{}")
}

// mostAtOnce is the largest number of calls that the service was answering at one time.
func mostAtOnce(calls []weirtest.Call) (most int) {
	for _, c := range calls {
		n := 0
		for _, other := range calls {
			if !other.Began.After(c.Began) && (other.Ended.IsZero() || other.Ended.After(c.Began)) {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}
