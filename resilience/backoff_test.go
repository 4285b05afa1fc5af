package resilience_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/resilience"
)

func TestBackoffDelay(t *testing.T) {
	t.Parallel()
	plain := resilience.Backoff{Initial: time.Second, Max: time.Minute, Multiplier: 2}
	jittered := plain
	jittered.Jitter = 0.2
	listed := jittered
	listed.Delays = []time.Duration{5 * time.Second, 2 * time.Minute}

	for name, c := range map[string]struct {
		backoff resilience.Backoff
		attempt int
		random  float64
		want    time.Duration
	}{
		"first":                     {plain, 1, 0.9, time.Second},
		"grows":                     {plain, 4, 0.9, 8 * time.Second},
		"stops at the maximum":      {plain, math.MaxInt, 0, time.Minute},
		"before the first":          {plain, 0, 0, time.Second},
		"least jitter":              {jittered, 1, 0, 800 * time.Millisecond},
		"middle jitter":             {jittered, 1, 0.5, time.Second},
		"spread below the maximum":  {jittered, 50, 0.75, 57 * time.Second},
		"listed":                    {listed, 1, 0.9, 5 * time.Second},
		"the last listed repeats":   {listed, 9, 0.9, 2 * time.Minute},
		"no multiplier is constant": {resilience.Backoff{Initial: time.Second}, 9, 0, time.Second},
		"zero":                      {resilience.Backoff{Multiplier: 2}, 5000, 0, 0},
	} {
		assert.Equal(t, c.want, c.backoff.Delay(c.attempt, c.random), name)
	}
	unbounded := resilience.Backoff{Initial: time.Second, Multiplier: 10, Jitter: 1}
	assert.Positive(t, unbounded.Delay(5000, 0.99), "must not overflow")
}
