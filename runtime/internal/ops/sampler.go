package ops

import (
	"maps"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/group"
)

// A chart has a point for each of the last few steps. Steps are numbered from the Unix epoch, so that every
// replica's line up.
const (
	step   = 5 * time.Second
	points = 60
)

// stepBefore returns the number of the last step that has ended at t.
func stepBefore(t time.Time) int64 { return t.UnixNano() / int64(step) }

func endOf(n int64) time.Time { return time.Unix(0, n*int64(step)).UTC() }

// A sampler remembers what this replica's groups did in each step.
type sampler struct {
	mu      sync.Mutex
	sampled time.Time
	tracks  map[*group.Group]*track // a group that was removed and added again counts from zero
}

type track struct {
	name             string
	previous, latest sample
	steps            [points + 1]tally // a ring, with room for the step that has only just ended
}

type sample struct {
	at time.Time
	group.Counts
}

type tally struct {
	step          int64
	ack, failures uint64
}

func newSampler(now time.Time) *sampler {
	return &sampler{sampled: now, tracks: map[*group.Group]*track{}}
}

func (s *sampler) track(g *group.Group, name string) *track {
	t := s.tracks[g]
	if t == nil {
		t = &track{name: name, previous: sample{at: s.sampled}, latest: sample{at: s.sampled}}
		s.tracks[g] = t
	}
	return t
}

// record ends a step, and forgets the groups that have gone.
func (s *sampler) record(now time.Time, statuses map[*group.Group]group.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := stepBefore(now)
	for g, st := range statuses {
		t := s.track(g, st.Name)
		slot := &t.steps[n%int64(len(t.steps))]
		if slot.step != n {
			*slot = tally{step: n}
		}
		slot.ack += st.Counts.Ack - t.latest.Ack
		slot.failures += st.Counts.Failures - t.latest.Failures
		t.previous, t.latest = t.latest, sample{now, st.Counts}
	}
	maps.DeleteFunc(s.tracks, func(g *group.Group, _ *track) bool { return statuses[g].Name == "" })
	s.sampled = now
}

// baseline returns a group's counts of one or two steps ago.
func (s *sampler) baseline(g *group.Group) sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tracks[g]; t != nil {
		return t.previous
	}
	return sample{at: s.sampled}
}

// charts returns the charts, ending with step last, of the groups that did anything in them.
func (s *sampler) charts(last int64) []api.Chart {
	s.mu.Lock()
	defer s.mu.Unlock()
	var charts []api.Chart
	for _, t := range s.tracks {
		var c api.Chart
		for _, slot := range t.steps {
			i := slot.step - last + points - 1
			if i < 0 || i >= points || slot.ack+slot.failures == 0 {
				continue
			}
			if c.Name == "" {
				c = newChart(t.name)
			}
			c.Throughput[i], c.Failures[i] = float64(slot.ack)/step.Seconds(), float64(slot.failures)/step.Seconds()
		}
		if c.Name != "" {
			charts = append(charts, c)
		}
	}
	return charts
}

func newChart(name string) api.Chart {
	return api.Chart{Name: name, Throughput: make([]float64, points), Failures: make([]float64, points)}
}
