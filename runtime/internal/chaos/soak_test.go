//go:build chaos

package chaos

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var soakFor = flag.Duration("soak", 20*time.Minute, "how long to soak")

// A gauge is something that must not grow. Its median in the last quarter of a soak may be a fifth, plus slack, above
// that in the second.
type gauge struct {
	name    string
	slack   float64
	read    func() float64
	samples []float64
}

func TestSoak(t *testing.T) {
	a := newArena(t, *firstSeed, "")
	fleetSum := func(metric string, unit float64) func() float64 {
		return func() (sum float64) {
			for _, h := range a.hosts {
				value := h.Metric(metric)
				require.Positive(t, value, metric)
				sum += value / unit
			}
			return sum
		}
	}
	gauges := []*gauge{
		{name: "resident MiB", read: fleetSum("process_resident_memory_bytes", 1<<20)},
		{name: "heap objects", read: fleetSum("go_memstats_heap_objects", 1), slack: 20_000},
		{name: "goroutines", read: fleetSum("go_goroutines", 1)},
		{name: "KV KiB", slack: 8, read: func() float64 {
			bucket, err := a.JS.Stream(t.Context(), "KV_weir_test")
			require.NoError(t, err)
			return float64(bucket.CachedInfo().State.Bytes) / 1024
		}},
	}

	// The same three processes must last, so that whatever they leak adds up.
	mild := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return !slices.Contains([]string{"outage", "reload", "bad reload", "cut link", "leader step-down"}, f.name)
	})
	stop := a.publish()
	for end := time.Now().Add(*soakFor); time.Now().Before(end); {
		a.suffer(len(a.upsets)+1, mild)
		time.Sleep(5 * time.Second)
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
	stop()
	assert.Empty(t, strings.Join(a.check(), "\n"))

	for _, g := range gauges {
		var medians [4]float64
		for i, n := 0, len(g.samples); i < len(medians); i++ {
			quarter := slices.Sorted(slices.Values(g.samples[i*n/4 : (i+1)*n/4]))
			medians[i] = quarter[len(quarter)/2]
		}
		t.Logf("%-12s by quarter: %.0f", g.name, medians)
		assert.LessOrEqual(t, medians[3], 1.2*medians[1]+g.slack, g.name)
	}
}
