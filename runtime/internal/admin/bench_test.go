package admin_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/weirtest"
)

var (
	benchGroups   = flag.Int("groups", 20, "how many groups the large fleet runs")
	benchCircuits = flag.Int("circuits", 500, "how many of its circuits are open")
	benchLetters  = flag.Int("letters", 20_000, "how many dead letters BenchmarkViews stores; it first looks at a tenth of them")
	benchReplayed = flag.Int("replayed", 20_000, "how many dead letters BenchmarkReplay replays")
)

func init() {
	handlers.Register("down", func(context.Context, struct{}, *handlers.Env) (handlers.Handler, error) {
		return handlers.Func(func(context.Context, *handlers.Message) error { return errors.New("connection refused") }), nil
	})
}

// storeLetters stores letters from to before end as a group would, with 128 bytes, and one of 3 classes and 3 errors.
func storeLetters(b *testing.B, w *weirtest.World, from, end int, groupOf func(int) string) {
	prefix := broker.DeadLetterPrefix("test")
	stream := must(w.JS.Stream(b.Context(), must(w.JS.StreamNameBySubject(b.Context(), prefix+".dead.>"))))
	store := deadletter.New(deadletter.Options{
		Prefix: prefix, Conn: w.NATS, JS: w.JS, Log: slog.New(slog.DiscardHandler),
		Stream: func(context.Context) (jetstream.Stream, error) { return stream, nil },
	})
	const writers = 64
	var g errgroup.Group
	for writer := range writers {
		g.Go(func() (err error) {
			for i := from + writer; i < end && err == nil; i += writers {
				err = store.Put(b.Context(), &deadletter.Letter{
					MessageID: fmt.Sprint("m-", i), Group: groupOf(i), Stream: weirtest.Stream, Sequence: uint64(i + 1),
					Subject: "jobs." + groupOf(i), Data: make([]byte, 128), Published: time.Now(), Attempts: 10,
					Class: []string{"http_503", "timeout", "network"}[i/7%3],
					Error: fmt.Sprintf([]string{"order %d: unavailable", "no answer for order %d", "order %d is locked"}[i/23%3], i),
				})
			}
			return err
		})
	}
	require.NoError(b, g.Wait())
}

// largeFleet starts two replicas with the groups and open circuits that the flags ask for.
func largeFleet(b *testing.B) (*weirtest.World, []*weirtest.Replica) {
	w := weirtest.New(b)
	var file strings.Builder
	file.WriteString("groups:\n" + weirtest.GroupYAML("tenants", "subjects: [jobs.tenant.*]", "handler: down",
		"circuit_breaker: {key_by: 'subject:3', failure_threshold: 1, pause_duration: 1h}", "retry: {initial_delay: 1h, max_delay: 1h}"))
	for i := 1; i < *benchGroups; i++ {
		file.WriteString(weirtest.GroupYAML(fmt.Sprint("g", i), fmt.Sprintf("subjects: [jobs.g%d]", i), "handler: drop"))
	}
	w.Configure(file.String())
	r, other := w.Spawn(), w.Spawn()
	awaitFleet(w, clientOf(b, r), clientOf(b, other))

	msgs := make([]*nats.Msg, *benchCircuits)
	for i := range msgs {
		msgs[i] = &nats.Msg{Subject: fmt.Sprint("jobs.tenant.", i)}
	}
	w.PublishMsgs(msgs...)
	require.Eventually(b, func() bool {
		return weirtest.Get[api.Circuits](b, r, api.Prefix+"/circuits?limit=1").Counts.Open == len(msgs)
	}, 5*time.Minute, 500*time.Millisecond)
	return w, []*weirtest.Replica{r, other}
}

// spread deals letters out to the large fleet's groups.
func spread(i int) string { return fmt.Sprint("g", 1+i%(*benchGroups-1)) }

// BenchmarkViews times each list and page, over HTTP. Some views are kept for up to a second, so max-ms, which includes
// the first call, says more than the mean. heap-MB is the heap in use of the replica that answers, in its own process.
func BenchmarkViews(b *testing.B) {
	w, replicas := largeFleet(b)
	r, stored := replicas[0], 0
	for _, n := range []int{*benchLetters / 10, *benchLetters} {
		began := time.Now()
		storeLetters(b, w, stored, n, spread)
		stored = n
		halfway := began.Add(time.Since(began) / 2).UTC().Format(time.RFC3339Nano)
		newest := r.Letters("g1")[0].ID

		for _, view := range [][2]string{
			{"groups", "/groups"}, {"group", "/groups/g1"}, {"charts", "/charts"}, {"fleet", "/fleet"}, {"held-keys", "/held-keys"},
			{"circuits", "/circuits"}, {"circuits-1000", "/circuits?limit=1000"}, {"circuits-search", "/circuits?state=open&search=99"},
			{"circuit", "/circuits/tenants:7"},
			{"letters", "/dead-letters"}, {"letters-500", "/dead-letters?limit=500"}, {"letters-group", "/dead-letters?group=g1"},
			{"letters-class", "/dead-letters?class=timeout"}, {"letters-group-class", "/dead-letters?group=g1&class=timeout"},
			{"letters-deep", fmt.Sprint("/dead-letters?group=g2&cursor=", n/2)}, {"letters-until", "/dead-letters?until=" + halfway},
			{"letters-group-since", "/dead-letters?group=g4&since=" + halfway},
			{"letters-subject", "/dead-letters?subject=jobs.none"}, {"letters-error", "/dead-letters?group=g3&error=locked"},
			{"letter", "/dead-letters/" + newest},
			{"summary", "/dead-letters/summary"}, {"summary-group", "/dead-letters/summary?group=g1"},
			{"summary-since", "/dead-letters/summary?since=" + halfway},
			{"replays", "/replays"}, {"purges", "/purges"},
		} {
			b.Run(fmt.Sprintf("letters=%d/%s", n, view[0]), func(b *testing.B) {
				var slowest time.Duration
				for b.Loop() {
					began := time.Now()
					status, answer := r.Do(http.MethodGet, api.Prefix+view[1], "")
					slowest = max(slowest, time.Since(began))
					require.Equal(b, http.StatusOK, status, answer)
					require.NotContains(b, answer, `"partial"`)
				}
				b.ReportMetric(slowest.Seconds()*1000, "max-ms")
				b.ReportMetric(r.Metric("go_memstats_heap_inuse_bytes")/1e6, "heap-MB")
			})
		}
	}
}

// BenchmarkReplay times a replay into a group that drops its messages, from the request until every letter is deleted.
func BenchmarkReplay(b *testing.B) {
	w, n := weirtest.New(b), *benchReplayed
	w.Group("handler: drop")
	r := w.Spawn()
	c, rounds := clientOf(b, r), 0
	for ; b.Loop(); rounds++ {
		b.StopTimer()
		storeLetters(b, w, rounds*n, (rounds+1)*n, func(int) string { return "g" })
		b.StartTimer()
		job := post[api.BulkResult](c, "/dead-letters/replay", `{"group": "g"}`).Jobs[0]
		require.Eventually(b, func() bool { return get[deadletter.Job](c, "/replays/"+job.ID).Finished() }, time.Hour, 100*time.Millisecond)
	}
	b.ReportMetric(float64(rounds*n)/b.Elapsed().Seconds(), "letters/s")
	b.ReportMetric(r.Metric("go_memstats_heap_inuse_bytes")/1e6, "heap-MB")
	require.Equal(b, rounds*n, r.Outcomes("g", "ack"))
	require.Empty(b, r.Letters("g"))
}
