package handlers_test

import (
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
)

// gather returns each counter's and gauge's value by name and labels.
func gather(registry *prometheus.Registry) map[string]float64 {
	values := make(map[string]float64)
	for _, family := range registry.MustGather() {
		for _, metric := range family.GetMetric() {
			series := family.GetName()
			for _, label := range metric.GetLabel() {
				series += " " + label.GetName() + "=" + label.GetValue()
			}
			values[series] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return values
}

func start(t *testing.T, registry *prometheus.Registry, group string, constructor func(*handlers.Env)) *handlers.Env {
	t.Helper()
	env := &handlers.Env{Group: group, Metrics: registry}
	require.NoError(t, construct(t, env, scripted{constructor}))
	return env
}

func countCall(env *handlers.Env) {
	handlers.Metric(env, prometheus.NewCounterVec(prometheus.CounterOpts{Name: "calls"}, []string{"kind"})).WithLabelValues("x").Inc()
}

func TestCountsCarryOnThroughReloadsAndEndWithTheGroup(t *testing.T) {
	registry := prometheus.NewRegistry()
	old, other := start(t, registry, "a", countCall), start(t, registry, "b", countCall)
	next := start(t, registry, "a", countCall)
	require.NoError(t, old.Close())
	assert.Equal(t, map[string]float64{"calls group=a kind=x": 2, "calls group=b kind=x": 1}, gather(registry))

	require.NoError(t, next.Close())
	require.NoError(t, other.Close())
	assert.Empty(t, gather(registry))
}

func TestTheNewestCollectorIsShownUntilItsReloadIsAbandoned(t *testing.T) {
	registry := prometheus.NewRegistry()
	pool := func(size float64) func(*handlers.Env) {
		return func(env *handlers.Env) {
			env.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "pool"}, func() float64 { return size }))
		}
	}
	start(t, registry, "a", pool(1))
	abandoned := start(t, registry, "a", pool(2))
	assert.Equal(t, map[string]float64{"pool group=a": 2}, gather(registry))
	require.NoError(t, abandoned.Close())
	assert.Equal(t, map[string]float64{"pool group=a": 1}, gather(registry))
}

func TestAPluginMaySetTheGroupLabelItself(t *testing.T) {
	registry := prometheus.NewRegistry()
	labelled := func(env *handlers.Env) {
		calls := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "calls"}, []string{"group"})
		env.Metrics.MustRegister(calls)
		calls.WithLabelValues(env.Group).Inc()
	}
	start(t, registry, "a", labelled)
	b := start(t, registry, "b", labelled)
	assert.Equal(t, map[string]float64{"calls group=a": 1, "calls group=b": 1}, gather(registry))

	assert.True(t, b.Metrics.Unregister(prometheus.NewCounterVec(prometheus.CounterOpts{Name: "calls"}, []string{"group"})))
	assert.Equal(t, map[string]float64{"calls group=a": 1}, gather(registry))
}

func TestAClashWithAnotherMetricFailsTheConstructor(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "calls"}))
	assert.ErrorContains(t, construct(t, &handlers.Env{Metrics: registry}, scripted{countCall}), "different label names")
}

func TestMetricsComeAndGoUnderScrapes(t *testing.T) {
	registry := prometheus.NewRegistry()
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for range 50 {
				env := &handlers.Env{Group: "a", Metrics: registry}
				countCall(env)
				assert.Positive(t, gather(registry)["calls group=a kind=x"])
				assert.NoError(t, env.Close())
			}
		})
	}
	workers.Wait()
	assert.Empty(t, gather(registry))
}

// broken is a collector that panics when it is collected, or already when it is described if it has no desc.
type broken struct{ desc *prometheus.Desc }

func (broken) Collect(chan<- prometheus.Metric) { panic("no pool") }

func (b broken) Describe(ch chan<- *prometheus.Desc) {
	if b.desc == nil {
		panic("no name")
	}
	ch <- b.desc
}

func TestACollectorsPanicCostsOnlyItsOwnMetrics(t *testing.T) {
	registry := prometheus.NewRegistry()
	start(t, registry, "a", func(env *handlers.Env) {
		countCall(env)
		env.Metrics.MustRegister(
			prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "size"}, func() float64 { panic("no size") }),
			broken{prometheus.NewDesc("pool", "", nil, nil)})
	})
	families, err := registry.Gather()
	assert.ErrorContains(t, err, "no size")
	assert.ErrorContains(t, err, "no pool")
	require.Len(t, families, 1)
	assert.Equal(t, "calls", families[0].GetName())

	undescribed := func(env *handlers.Env) { env.Metrics.MustRegister(broken{}) }
	assert.ErrorContains(t, construct(t, &handlers.Env{Metrics: registry}, scripted{undescribed}), "no name")
}

func TestAGaugeFuncIsReadOnceAScrape(t *testing.T) {
	registry, reads := prometheus.NewRegistry(), 0.0
	start(t, registry, "a", func(env *handlers.Env) {
		env.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "reads"}, func() float64 { reads++; return reads }))
	})
	assert.Equal(t, map[string]float64{"reads group=a": 1}, gather(registry))
}
