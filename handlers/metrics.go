package handlers

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Metric registers a counter, gauge, histogram or vector of them, and returns the one to use: c the first time,
// and after that the one that the group already has. Counts so carry on through a reload, and the group's routes
// add to the same series. Like MustRegister it panics on an invalid metric, which fails the constructor.
//
// Give a collector that reads from one of the handler's resources, such as a GaugeFunc, to env.Metrics instead,
// so that the new handler's replaces the old one's.
func Metric[C prometheus.Collector](env *Env, c C) C {
	env.complete()
	err := env.Metrics.(*registerer).add(c, func(newest prometheus.Collector) prometheus.Collector {
		if existing, ok := newest.(C); ok {
			c = existing
		}
		return c
	})
	if err != nil {
		panic(err)
	}
	return c
}

// registerer is one Env's view of the process's registry.
type registerer struct {
	registry prometheus.Registerer
	group    string

	mu     sync.Mutex
	claims []*claim
}

// slot stands in the registry for all the live collectors that describe the same metrics.
type slot struct {
	registry prometheus.Registerer
	descs    []*prometheus.Desc

	mu     sync.Mutex
	claims []*claim // oldest first; once empty, the slot has left the registry for good
}

// claim is one registration.
type claim struct {
	slot      *slot
	collector prometheus.Collector
}

func (r *registerer) Register(c prometheus.Collector) error {
	return r.add(c, func(prometheus.Collector) prometheus.Collector { return c })
}

func (r *registerer) MustRegister(cs ...prometheus.Collector) {
	for _, c := range cs {
		if err := r.Register(c); err != nil {
			panic(err)
		}
	}
}

func (r *registerer) Unregister(c prometheus.Collector) bool {
	descs := describe(c)
	return r.release(func(held *claim) bool {
		return slices.EqualFunc(held.slot.descs, descs, func(a, b *prometheus.Desc) bool { return a.String() == b.String() })
	})
}

func (r *registerer) close() { r.release(func(*claim) bool { return true }) }

// add registers c, or, if its metrics are there already, whatever choose makes of the newest collector of them.
func (r *registerer) add(c prometheus.Collector, choose func(newest prometheus.Collector) prometheus.Collector) error {
	fresh := &slot{descs: describe(c)}
	if len(fresh.descs) == 0 {
		return fmt.Errorf("register %T: it describes no metric, so it could not be replaced on a reload", c)
	}
	fresh.registry = r.labelled(fresh)
	held := &claim{fresh, c}
	fresh.claims = []*claim{held}

	for {
		err := fresh.registry.Register(fresh)
		if err == nil {
			break
		}
		var taken prometheus.AlreadyRegisteredError
		errors.As(err, &taken)
		existing, ok := taken.ExistingCollector.(*slot)
		if !ok {
			return err
		}
		if joined := existing.join(choose); joined != nil {
			held = joined
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims = append(r.claims, held)
	return nil
}

// labelled returns the registry that adds the group's label to c, unless c has that label itself.
func (r *registerer) labelled(c prometheus.Collector) prometheus.Registerer {
	label := prometheus.Labels{"group": r.group}
	if prometheus.WrapRegistererWith(label, prometheus.NewRegistry()).Register(c) != nil {
		return r.registry
	}
	return prometheus.WrapRegistererWith(label, r.registry)
}

func (r *registerer) release(match func(*claim) bool) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims = slices.DeleteFunc(r.claims, func(held *claim) bool {
		if !match(held) {
			return false
		}
		held.slot.leave(held)
		found = true
		return true
	})
	return found
}

// join returns nil if the slot's last claim has just left.
func (s *slot) join(choose func(newest prometheus.Collector) prometheus.Collector) *claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.claims) == 0 {
		return nil
	}
	held := &claim{s, choose(s.claims[len(s.claims)-1].collector)}
	s.claims = append(s.claims, held)
	return held
}

func (s *slot) leave(held *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims = slices.DeleteFunc(s.claims, func(c *claim) bool { return c == held })
	if len(s.claims) == 0 {
		s.registry.Unregister(s)
	}
}

func (s *slot) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range s.descs {
		ch <- desc
	}
}

// Collect sends each series once, from the newest collector that has it. It holds the lock throughout, and sends only
// readings, so that nothing is collected from a resource whose Env has closed.
func (s *slot) Collect(ch chan<- prometheus.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := make(map[string]bool)
	for _, held := range slices.Backward(s.claims) {
		readings, err := read(held.collector)
		if err != nil {
			ch <- prometheus.NewInvalidMetric(s.descs[0], err)
		}
		for _, r := range readings {
			if series := fmt.Sprint(r.desc, r.sample.GetLabel()); !sent[series] {
				sent[series] = true
				ch <- r
			}
		}
	}
}

// A reading is a metric's value at one moment.
type reading struct {
	desc   *prometheus.Desc
	sample *dto.Metric
}

// read runs all of a plugin's code for one scrape. The registry would run it on goroutines that recover no panic.
func read(c prometheus.Collector) (readings []reading, err error) {
	defer Recover(&err)
	for _, metric := range drain(c.Collect) {
		r := reading{metric.Desc(), &dto.Metric{}}
		if failed := metric.Write(r.sample); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		readings = append(readings, r)
	}
	return readings, err
}

func (r reading) Desc() *prometheus.Desc { return r.desc }

func (r reading) Write(out *dto.Metric) error {
	s := r.sample
	out.Label, out.TimestampMs = s.Label, s.TimestampMs
	out.Counter, out.Gauge, out.Histogram, out.Summary, out.Untyped = s.Counter, s.Gauge, s.Histogram, s.Summary, s.Untyped
	return nil
}

func describe(c prometheus.Collector) []*prometheus.Desc { return drain(c.Describe) }

// drain returns all that send sends. send runs on the caller's goroutine, where a panic can be recovered.
func drain[T any](send func(chan<- T)) []T {
	ch, result := make(chan T), make(chan []T, 1)
	go func() {
		var all []T
		for item := range ch {
			all = append(all, item)
		}
		result <- all
	}()
	func() {
		defer close(ch)
		send(ch)
	}()
	return <-result
}
