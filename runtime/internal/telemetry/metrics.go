package telemetry

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/group"
)

// Metrics are a process's Prometheus metrics. All but the histograms and events are read from the groups and the fleet
// when scraped, so they cost a message nothing.
type Metrics struct {
	Registry *prometheus.Registry

	handlerSeconds *prometheus.HistogramVec
	limitSeconds   *prometheus.HistogramVec
	reloads        *prometheus.CounterVec
	circuits       *circuitCollector
}

// NewMetrics returns metrics on a registry of their own.
func NewMetrics() *Metrics {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	histogram := func(name, help string) *prometheus.HistogramVec {
		return promauto.With(r).NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300},
		}, []string{"group"})
	}
	m := &Metrics{
		Registry:       r,
		handlerSeconds: histogram("weir_consumer_handler_duration_seconds", "How long calls of the handler took."),
		limitSeconds:   histogram("weir_consumer_rate_limit_wait_duration_seconds", "How long messages waited for a permit."),
		reloads: promauto.With(r).NewCounterVec(prometheus.CounterOpts{
			Name: "weir_config_reloads_total", Help: "Reloads of the configuration.",
		}, []string{"result"}),
		circuits: newCircuitCollector(),
	}
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	return m
}

// Observe names what is read at each scrape. It is called once.
func (m *Metrics) Observe(groups func() []*group.Group, f *fleet.Fleet, letters *deadletter.Store) {
	m.circuits.fleet, m.circuits.groups = f, groups
	m.Registry.MustRegister(m.circuits, &groupCollector{groups: groups, letters: letters})
}

// Handler serves the metrics. A plugin's broken collector costs only its own, and is logged.
func (m *Metrics) Handler(log *slog.Logger) http.Handler {
	return promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: scrapeLog{log}, MaxRequestsInFlight: 8,
	})
}

// scrapeLog gives every failed scrape the same message, which is what a bounded logger goes by.
type scrapeLog struct{ log *slog.Logger }

func (l scrapeLog) Println(v ...any) {
	l.log.Warn("a scrape of /metrics was incomplete", "error", fmt.Sprint(v...))
}

// AddGroup returns a group's histograms.
func (m *Metrics) AddGroup(name string) (handlerSeconds, limitWaitSeconds prometheus.Observer) {
	return m.handlerSeconds.WithLabelValues(name), m.limitSeconds.WithLabelValues(name)
}

// RemoveGroup drops a group's histograms.
func (m *Metrics) RemoveGroup(name string) {
	m.handlerSeconds.DeleteLabelValues(name)
	m.limitSeconds.DeleteLabelValues(name)
}

// Reloaded counts a reload.
func (m *Metrics) Reloaded(succeeded bool) {
	result := "failure"
	if succeeded {
		result = "success"
	}
	m.reloads.WithLabelValues(result).Inc()
}

// Transition counts a circuit's change of state.
func (m *Metrics) Transition(breaker, key string, to resilience.State) {
	m.circuits.transition(breaker, key, to)
}
