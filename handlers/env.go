package handlers

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
)

// Env is what the runtime lends to one handler or middleware, from its constructor until after its last message.
type Env struct {
	Group  string
	Logger *slog.Logger // names the group; its ...Context methods add the trace id

	// NATS and JetStream belong to the runtime: don't close them. The server may be down while a constructor runs.
	NATS      *nats.Conn
	JetStream jetstream.JetStream

	// Metrics serves what is registered on /metrics, with the label "group", until the Env closes.
	// Registering a name again, as a constructor does on every reload, is no error: the newest collector
	// is the one shown. See [Metric] for counts that carry on instead.
	Metrics prometheus.Registerer

	Stream      string        // the group's source
	Subjects    []string      // the group's subjects; empty for the whole stream
	Concurrency int           // the most calls that run at once
	BatchSize   int           // 1 without `batch`
	RetryDelay  time.Duration // the group's retry.initial_delay

	mu      sync.Mutex
	closers []func() error
}

// OnClose arranges for release to run after the handler's last message, or when the configuration that it was
// built for is abandoned, its own constructor's failure included. At exit it has what is left of shutdown_timeout,
// and at least 3 s.
func (e *Env) OnClose(release func() error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closers = append(e.closers, release)
}

// Close runs each function given to OnClose once, last first, whatever the others return. The runtime calls it.
func (e *Env) Close() error {
	e.mu.Lock()
	closers := e.closers
	e.closers = nil
	e.mu.Unlock()

	if metrics, ok := e.Metrics.(*registerer); ok {
		metrics.close() // first, because collectors may read from the resources
	}
	var errs []error
	for _, release := range slices.Backward(closers) {
		errs = append(errs, func() (err error) {
			defer Recover(&err)
			return release()
		}())
	}
	return errors.Join(errs...)
}

// complete makes the fields' promises true of an Env that was filled in with plain parts, or not at all.
func (e *Env) complete() {
	if e.Logger == nil {
		e.Logger = slog.Default()
	}
	if e.Metrics == nil {
		e.Metrics = prometheus.NewRegistry()
	}
	if _, scoped := e.Metrics.(*registerer); !scoped {
		e.Metrics = &registerer{registry: e.Metrics, group: e.Group}
	}
}
