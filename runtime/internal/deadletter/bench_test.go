package deadletter

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
)

var (
	benchLetters = flag.Int("letters", 20_000, "how many dead letters BenchmarkQuery and BenchmarkReplay store")
	benchGroups  = flag.Int("groups", 200, "how many groups BenchmarkQuery spreads them over")
)

// typical has a payload of 128 bytes, and one of 3 classes and 3 kinds of error.
func typical(group string, n int) *Letter {
	l := letter(group, n)
	l.Data = make([]byte, 128)
	l.Class = []string{"http_503", "timeout", "network"}[n/7%3]
	l.Classes = []string{l.Class}
	l.Error = fmt.Sprintf([]string{"order %d: service unavailable", "no answer for order %d", "order %d is locked"}[n/23%3], n)
	return l
}

func BenchmarkPut(b *testing.B) {
	for _, size := range []int{128, 1 << 20} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			r, data := start(b), make([]byte, size)
			b.SetBytes(int64(size))
			b.ResetTimer()
			r.fill(b.N, func(n int) *Letter {
				l := typical("orders", n)
				l.Data = data
				return l
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "letters/s")
		})
	}
}

// BenchmarkQuery times each call on a server that has just restarted ("cold-ms"), and then again and again.
func BenchmarkQuery(b *testing.B) {
	server := natstest.Start(b)
	r, began, n := join(b, server), time.Now(), *benchLetters
	r.fill(n, func(i int) *Letter { return typical(fmt.Sprint("group", i%*benchGroups), i) })
	recently := time.Now().Add(-time.Since(began) / 10)
	halfway := began.Add(time.Since(began) / 2)

	list := func(q Query) func() error {
		return func() error { _, err := r.List(b.Context(), q); return err }
	}
	summary := func(f Filter) func() error {
		return func() error { _, err := r.Summary(b.Context(), f); return err }
	}
	for _, c := range []struct {
		name string
		call func() error
	}{
		{"Counts", func() error { _, err := r.Counts(b.Context()); return err }},
		{"Summary/all", summary(Filter{})},
		{"Summary/group", summary(Filter{Group: "group7"})},
		{"Summary/subject", summary(Filter{Subject: "orders.>"})},
		{"List/all", list(Query{})},
		{"List/group", list(Query{Filter: Filter{Group: "group7"}})},
		{"List/class", list(Query{Filter: Filter{Class: "timeout"}})},
		{"List/group+class", list(Query{Filter: Filter{Group: "group7", Class: "timeout"}})},
		{"List/deep", list(Query{Filter: Filter{Group: "group7"}, Cursor: fmt.Sprint(n / 2)})},
		{"List/recent", list(Query{Filter: Filter{Since: recently}})},
		{"List/halfway", list(Query{Filter: Filter{Until: halfway}})},
		{"List/subject", list(Query{Filter: Filter{Subject: "refunds.>"}})},
		{"List/group+error", list(Query{Filter: Filter{Group: "group7", Error: "locked"}})},
		{"List/deep+error", list(Query{Filter: Filter{Error: "locked"}, Cursor: fmt.Sprint(n / 2)})},
	} {
		b.Run(c.name, func(b *testing.B) {
			server.Restart()
			require.Eventually(b, func() bool { _, err := r.Counts(b.Context()); return err == nil }, patience, 10*time.Millisecond)
			cold := time.Now()
			require.NoError(b, c.call())
			took := time.Since(cold)
			for b.Loop() {
				require.NoError(b, c.call())
			}
			b.ReportMetric(float64(took.Milliseconds()), "cold-ms")
		})
	}
}

// BenchmarkReplay times a job from the request to its end, when every letter has been deleted.
func BenchmarkReplay(b *testing.B) {
	r, n := start(b), *benchLetters
	r.drain("orders", func(*Letter) {})
	for round := 0; b.Loop(); round++ {
		b.StopTimer()
		r.fill(n, func(i int) *Letter { return typical("orders", round*n+i) })
		b.StartTimer()
		for job := r.replay(Filter{Group: "orders"}); !job.Finished(); {
			before := job.Done
			job = r.await(job, func(j Job) bool { return j.Finished() || j.Done > before })
		}
	}
	b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "letters/s")
	require.Zero(b, r.state().Msgs)
}
