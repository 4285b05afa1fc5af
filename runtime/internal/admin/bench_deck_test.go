//go:build unix

package admin_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// BenchmarkOpenDeck asks what a page of the Deck does, as often, and reports the processor time of the replicas, the
// server and this client in percent of one core. A page's cost is its excess over "closed".
func BenchmarkOpenDeck(b *testing.B) {
	w, replicas := largeFleet(b)
	storeLetters(b, w, 0, *benchLetters/10, spread)
	spent := func() float64 {
		var own syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
		seconds := time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()
		for _, r := range replicas {
			seconds += r.Metric("process_cpu_seconds_total")
		}
		return seconds
	}
	for _, page := range [][]string{
		{"closed"},
		{"groups", "/groups", "/charts"},
		{"circuits", "/groups", "/circuits"},
		{"letters", "/groups", "/dead-letters", "/dead-letters/summary", "/replays"},
	} {
		b.Run(page[0], func(b *testing.B) {
			before := spent()
			for b.Loop() {
				for _, path := range page[1:] {
					weirtest.Get[struct{}](b, replicas[0], api.Prefix+path)
				}
				time.Sleep(2 * time.Second)
			}
			b.ReportMetric(100*(spent()-before)/b.Elapsed().Seconds(), "%core")
		})
	}
}
