package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

const mixKeys, mixMessages = 20, 1000

// fickle is a batch handler that fails in every way, and checks the order of what it accepts.
type fickle struct {
	t       *testing.T
	ordered bool

	mu   sync.Mutex
	rand *rand.Rand
	done [mixMessages]bool
}

func poisoned(n int) bool { return n%211 == 7 }

func (f *fickle) Handle(_ context.Context, batch []*handlers.Message) error {
	time.Sleep(10 * time.Millisecond)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rand.IntN(8) == 0 {
		return errors.New("down")
	}
	for _, m := range batch {
		if n, _ := strconv.Atoi(string(m.Data)); poisoned(n) {
			return handlers.Permanent(errors.New("poisoned"))
		}
	}
	for m := range handlers.Runnable(batch) {
		n, _ := strconv.Atoi(string(m.Data))
		if f.rand.IntN(40) == 0 {
			m.Fail(errors.New("just this one"))
			continue
		}
		if ahead := n - mixKeys; f.ordered && ahead >= 0 {
			assert.True(f.t, f.done[ahead] || poisoned(ahead), "%d ran before %d", n, ahead)
		}
		f.done[n] = true
	}
	return nil
}

func TestBatchesProbesLimitsReloadsAndPausesTogether(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"ack: explicit", "ack: cumulative", "order_by: subject", "order_by: subject\n    ack: cumulative"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			publishKeys(w, mixKeys, mixMessages)
			f := &fickle{t: t, ordered: strings.Contains(mode, "order_by"), rand: rand.New(rand.NewPCG(1, 1))}
			handler, draw := weirtest.Handler(f), rand.New(rand.NewPCG(2, 2))
			keyBy := func() string { return []string{"", ", key_by: subject"}[draw.IntN(2)] }
			configure := func() {
				w.Group(handler, mode, "ack_wait: 2s", fmt.Sprint("concurrency: ", 1+draw.IntN(6)),
					fmt.Sprintf("batch: {size: %d, wait: 10ms}", 2+draw.IntN(12)),
					"retry: {max_attempts: 500, delays: [20ms]}", "on_error: [{when: [permanent], action: dead_letter}]",
					"circuit_breaker: {failure_threshold: 3, pause_duration: 100ms, delay: 50ms, half_open_probes: 2"+keyBy()+"}",
					"rate_limit: {token_bucket: {permits_per_second: 2000, burst_size: 50}"+keyBy()+"}")
			}
			configure()
			leaving, staying := w.Start(), w.Start()
			for i := range 20 {
				configure()
				staying.Post("/api/v1/reload", "{}")
				switch {
				case i < 10:
					leaving.Post("/api/v1/reload", "{}")
				case i == 10:
					leaving.Stop()
				}
				if i%7 == 3 {
					staying.Post("/api/v1/groups/g/pause", "{}")
					staying.Post("/api/v1/groups/g/resume", "{}")
				}
				time.Sleep(50 * time.Millisecond) // lets each revision do some work
			}

			w.AwaitDrained("g")
			assert.Len(t, staying.Letters("g"), 5)
			f.mu.Lock()
			defer f.mu.Unlock()
			for n, done := range f.done {
				assert.NotEqual(t, poisoned(n), done, "message %d", n)
			}
		})
	}
}
