package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/group"
)

var (
	messagesDesc = groupDesc("messages_total", "What became of messages on this replica.", "outcome")
	stateDesc    = groupDesc("state", "1 for the state that the group is in on this replica.", "state")
	inFlightDesc = groupDesc("in_flight", "Messages in handlers on this replica.")
	backlogDesc  = groupDesc("backlog", "Messages of the durable that are not settled yet; the same on every replica.")
	oldestDesc   = groupDesc("oldest_pending_age_seconds", "Age of the oldest message in the backlog.")
	lettersDesc  = groupDesc("dead_letters", "Dead letters in store; the same on every replica.")
	runnableDesc = groupDesc("runnable_backlog", "The part of the backlog that more replicas would help with.")
)

func groupDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("weir_consumer_"+name, help, append([]string{"group"}, labels...), nil)
}

type groupCollector struct {
	groups  func() []*group.Group
	letters *deadletter.Store

	mu     sync.Mutex
	counts map[string]uint64 // dead letters by group, as last read
}

func (c *groupCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{messagesDesc, stateDesc, inFlightDesc, backlogDesc, oldestDesc, lettersDesc, runnableDesc} {
		descs <- d
	}
}

func (c *groupCollector) Collect(metrics chan<- prometheus.Metric) {
	letters := c.countLetters()
	for _, g := range c.groups() {
		st := g.Status()
		gauge := func(d *prometheus.Desc, value float64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{st.Name}, labels...)...)
		}
		outcome := func(name string, n uint64) {
			metrics <- prometheus.MustNewConstMetric(messagesDesc, prometheus.CounterValue, float64(n), st.Name, name)
		}

		outcome("ack", st.Counts.Ack)
		outcome("retry", st.Counts.Retry)
		outcome("deferred", st.Counts.Deferred)
		outcome("dead_letter", st.Counts.DeadLetter)
		outcome("discard", st.Counts.Discard)
		for _, state := range group.States {
			value := 0.0
			if state == st.State {
				value = 1
			}
			gauge(stateDesc, value, string(state))
		}
		gauge(inFlightDesc, float64(st.InFlight))
		gauge(backlogDesc, float64(st.Backlog))
		gauge(runnableDesc, float64(st.Runnable))
		age := 0.0
		if !st.Oldest.IsZero() {
			age = max(0, time.Since(st.Oldest).Seconds())
		}
		gauge(oldestDesc, age)
		if letters != nil {
			gauge(lettersDesc, float64(letters[st.Name]))
		}
	}
}

// countLetters asks the broker. While that fails, the last answer stands, and before any there is none.
func (c *groupCollector) countLetters() map[string]uint64 {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	counts, err := c.letters.Counts(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.counts = counts
	}
	return c.counts
}
