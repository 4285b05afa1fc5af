package telemetry

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/group"
)

// labelledKeys is how many of a breaker's keys get a label of their own: the first to change state.
// The others share name:*, whose state is open while any of them isn't closed.
const labelledKeys = 100

var circuitStateDesc = prometheus.NewDesc("weir_consumer_circuit_breaker_state", "0 closed, 1 open, 2 half-open.", []string{"circuit"}, nil)

type circuitCollector struct {
	fleet       *fleet.Fleet
	groups      func() []*group.Group
	transitions *prometheus.CounterVec

	mu     sync.Mutex
	labels map[string]map[string]string // by breaker, then key
	keyBy  map[string]config.KeyExpr    // of each breaker in force at the last scrape
}

func newCircuitCollector() *circuitCollector {
	return &circuitCollector{
		labels: map[string]map[string]string{},
		transitions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_consumer_circuit_breaker_state_transitions_total", Help: "Changes of state that this replica has seen.",
		}, []string{"circuit", "to"}),
	}
}

func (c *circuitCollector) transition(breaker, key string, to resilience.State) {
	c.transitions.WithLabelValues(c.label(breaker, key, true), to.String()).Inc()
}

// label returns a circuit's label. For a key that has none, it makes one if asked to, and else returns "".
// The fleet's keys are short and valid UTF-8, as a label must be.
func (c *circuitCollector) label(breaker, key string, assign bool) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.labels[breaker] == nil {
		c.labels[breaker] = map[string]string{}
	}
	keys := c.labels[breaker]
	switch label, known := keys[key]; {
	case key == "":
		return breaker
	case known || !assign:
		return label
	case len(keys) >= labelledKeys:
		return breaker + ":*"
	}
	if keys[key] = breaker + ":" + key; key == "*" {
		keys[key] = breaker + `:"*"`
	}
	return keys[key]
}

func (c *circuitCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- circuitStateDesc
	c.transitions.Describe(descs)
}

func (c *circuitCollector) Collect(metrics chan<- prometheus.Metric) {
	c.prune()
	states := c.labelled()
	for _, circuit := range c.fleet.Circuits() {
		label := c.label(circuit.Breaker, circuit.MessageKey, circuit.State != resilience.Closed)
		switch label {
		case "":
		case circuit.Breaker + ":*":
			states[label] = resilience.Open
		default:
			states[label] = circuit.State
		}
	}
	for label, state := range states {
		metrics <- prometheus.MustNewConstMetric(circuitStateDesc, prometheus.GaugeValue, float64(state), label)
		// A counter that first appears at 1 has no increase to alert on.
		for _, to := range []resilience.State{resilience.Closed, resilience.Open, resilience.HalfOpen} {
			c.transitions.WithLabelValues(label, to.String())
		}
	}
	c.transitions.Collect(metrics)
}

// prune drops the series of breakers that a reload has removed, and those of keys whose key_by it has changed.
func (c *circuitCollector) prune() {
	inForce := map[string]config.KeyExpr{}
	for _, g := range c.groups() {
		if b := g.Config().Breaker; b != nil {
			inForce[b.Name] = b.KeyBy
		}
	}
	drop := func(label string) { c.transitions.DeletePartialMatch(prometheus.Labels{"circuit": label}) }

	c.mu.Lock()
	defer c.mu.Unlock()
	for breaker, keys := range c.labels {
		keyBy, kept := inForce[breaker]
		if was := c.keyBy[breaker]; len(keys) > 0 && (!keyBy.IsSet() || was.IsSet() && was != keyBy) {
			for _, label := range keys {
				drop(label)
			}
			drop(breaker + ":*")
			clear(keys)
		}
		if !kept {
			drop(breaker)
			delete(c.labels, breaker)
		}
	}
	c.keyBy = inForce
}

// labelled returns every key that has a label as closed, since the fleet forgets a key that has recovered.
func (c *circuitCollector) labelled() map[string]resilience.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	states := map[string]resilience.State{}
	for breaker, keys := range c.labels {
		if len(keys) >= labelledKeys {
			states[breaker+":*"] = resilience.Closed
		}
		for _, label := range keys {
			states[label] = resilience.Closed
		}
	}
	return states
}
