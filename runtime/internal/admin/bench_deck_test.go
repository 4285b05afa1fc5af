//go:build unix

package admin_test

import (
	"slices"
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
	type poll struct {
		path  string
		every int // rounds of 2 s
	}
	frame := []poll{{"/groups", 1}, {"/circuits?limit=1", 5}, {"/whoami", 5}}
	for _, page := range []struct {
		name  string
		polls []poll
	}{
		{"closed", nil},
		{"groups", slices.Concat(frame, []poll{{"/charts", 2}})},
		{"circuits", slices.Concat(frame, []poll{{"/circuits?limit=50", 1}})},
		{"letters", slices.Concat(frame, []poll{{"/dead-letters", 1}, {"/dead-letters/summary", 1}, {"/replays", 1}})},
	} {
		b.Run(page.name, func(b *testing.B) {
			before := spent()
			for round := 0; b.Loop(); round++ {
				for _, p := range page.polls {
					if round%p.every == 0 {
						weirtest.Get[struct{}](b, replicas[0], api.Prefix+p.path)
					}
				}
				time.Sleep(2 * time.Second)
			}
			b.ReportMetric(100*(spent()-before)/b.Elapsed().Seconds(), "%core")
		})
	}
}
