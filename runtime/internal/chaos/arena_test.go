//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

const (
	replicas    = 3
	keys        = 20
	publishGap  = 20 * time.Millisecond
	ackWait     = 2 * time.Second
	maxAttempts = 3

	// The limited group. Its limit is above the rate of publishing, and binds after each fault.
	permitsPerSecond = 150
	burst            = 10
	limitedWorkers   = 2
)

// Every group reads the whole stream, and calls the service on a path of its own name.
var groups = []string{"plain", "limited", "ordered", "cumulative"}

// An arena is a cluster, a fleet, a dependency and a steady publisher.
type arena struct {
	*weirtest.World
	rand     *rand.Rand
	servers  []*natstest.Server
	hosts    []*host
	service  *service
	settings string // more for every group

	published atomic.Int64 // payloads 0 to published-1 are stored, in order
	upsets    []span
	resumes   []time.Duration // after each heal
}

// A host runs one replica at a time, behind links of its own to each server.
type host struct {
	*weirtest.Replica
	world    weirtest.World
	links    []*natstest.Proxy
	revision int
}

type span struct{ from, to time.Time }

func newArena(t *testing.T, seed uint64, settings string) *arena {
	servers := natstest.StartCluster(t, 3)
	a := &arena{World: weirtest.NewOn(t, servers...), rand: rand.New(rand.NewPCG(seed, 0)), servers: servers, settings: settings}
	a.service = newService(a.Service)
	for range replicas {
		h := &host{world: *a.World}
		var urls []string
		for _, s := range servers {
			h.links = append(h.links, natstest.NewProxy(t, s.Addr()))
			urls = append(urls, h.links[len(h.links)-1].URL())
		}
		h.world.URL, h.world.File = strings.Join(urls, ","), filepath.Join(t.TempDir(), "weir.yaml")
		a.configure(h, 0)
		h.start()
		a.hosts = append(a.hosts, h)
	}
	return a
}

func (h *host) start() { h.Replica = h.world.Spawn() }

// configure saves one of two revisions, which differ in all that a rollout usually changes.
func (a *arena) configure(h *host, revision int) {
	h.revision = revision
	group := func(name string, settings ...string) string {
		options := fmt.Sprintf("options: {url: SERVICE/%s, headers: {Revision: r%d}}", name, revision)
		return weirtest.GroupYAML(name, append(settings, "handler: webhook", options)...)
	}
	h.world.Configure(fmt.Sprintf(`
circuit_breakers:
  service: {failure_threshold: %d, sampling_window: 1s, pause_duration: 500ms, delay: 200ms}
defaults:
  ack_wait: %s
  concurrency: %d
  timeout: %ds
  retry: {max_attempts: %d, delays: [50ms, 1600ms]}
  %s
groups:
`, 5+revision, ackWait, 8+4*revision, 10+revision, maxAttempts, a.settings) +
		group("plain", "circuit_breaker: service") +
		group("limited", "concurrency: "+strconv.Itoa(limitedWorkers),
			fmt.Sprintf("rate_limit: {token_bucket: {permits_per_second: %d, burst_size: %d}}", permitsPerSecond, burst)) +
		group("ordered", "circuit_breaker: service", "order_by: subject",
			"on_error: [{when: [permanent], action: dead_letter}, {when: [http_5xx, timeout, network], action: retry, then: dead_letter}, "+
				"{when: [crash], action: dead_letter}]") +
		group("cumulative", "circuit_breaker: service", "ack: cumulative"))
}

// publish stores one message after another, each until it is confirmed, and returns what stops it.
func (a *arena) publish() (stop func()) {
	var stopped atomic.Bool
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for n := 0; !stopped.Load(); n++ {
			for !a.store(n) && a.T.Context().Err() == nil {
				time.Sleep(publishGap)
			}
			a.published.Add(1)
			time.Sleep(publishGap)
		}
	})
	stop = func() { stopped.Store(true); publisher.Wait() }
	a.T.Cleanup(stop)
	return stop
}

func (a *arena) store(n int) bool {
	ctx, cancel := context.WithTimeout(a.T.Context(), 500*time.Millisecond)
	defer cancel()
	payload := strconv.Itoa(n)
	_, err := a.JS.Publish(ctx, "jobs."+strconv.Itoa(n%keys), []byte(payload), jetstream.WithMsgID(payload))
	return err == nil
}

// streams are those that Weir can't work without.
var streams = []string{weirtest.Stream, "KV_weir_test", "weir_test_dead_letters"}

// awaitLeaders waits until every stream and durable answers. The elections before that are the servers' own time.
func (a *arena) awaitLeaders() {
	a.Await("the cluster has its leaders", func() bool {
		ctx, cancel := context.WithTimeout(a.T.Context(), 250*time.Millisecond)
		defer cancel()
		for _, name := range streams {
			if s, err := a.JS.Stream(ctx, name); err != nil || s.CachedInfo().Cluster.Leader == "" {
				return false
			}
		}
		for _, name := range groups {
			if c, err := a.JS.Consumer(ctx, weirtest.Stream, name); err != nil || c.CachedInfo().Cluster.Leader == "" {
				return false
			}
		}
		return true
	})
}

// awaitWork waits until every group has handled a message published from now on, and returns how long the last took
// and which it was.
func (a *arena) awaitWork() (took time.Duration, last string) {
	began, next := time.Now(), a.published.Load()
	for _, g := range groups {
		if a.service.newest(g) < next {
			last = g
		}
		a.Await("group "+g+" works again", func() bool { return a.service.newest(g) >= next })
	}
	return time.Since(began), last
}
