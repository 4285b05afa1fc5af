package ops

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/group"
)

// sampleLag is how long after a step's end every replica is taken to have sampled it.
const sampleLag = 500 * time.Millisecond

// Charts returns the recent throughput and failures of one group, or with an empty name of all, summed over the
// replicas that are running now.
func (o *Ops) Charts(ctx context.Context, name string) api.Charts {
	charts := o.charts.get(ctx, o.gatherCharts)
	charts.View = view(charts.Partial)
	if name != "" {
		charts.Groups = slices.DeleteFunc(slices.Clone(charts.Groups), func(c api.Chart) bool { return c.Name != name })
	}
	return charts
}

func (o *Ops) gatherCharts(ctx context.Context) api.Charts {
	last := stepBefore(time.Now().Add(-sampleLag))
	answers, partial := o.askCharts.gather(ctx, last)
	sums := map[string]api.Chart{}
	for _, a := range answers {
		for _, c := range a.value {
			if _, ok := sums[c.Name]; !ok {
				sums[c.Name] = newChart(c.Name)
			}
			addSeries(sums[c.Name].Throughput, c.Throughput)
			addSeries(sums[c.Name].Failures, c.Failures)
		}
	}
	charts := api.Charts{View: view(partial), End: endOf(last), StepSeconds: int(step.Seconds()), Points: points, Groups: []api.Chart{}}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		charts.Groups = append(charts.Groups, sums[name])
	}
	return charts
}

func addSeries(sum, series []float64) {
	for i := range min(len(sum), len(series)) {
		sum[i] = rounded(sum[i] + series[i])
	}
}

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }

func (o *Ops) ownCharts(_ context.Context, last int64) []api.Chart { return o.sampler.charts(last) }

func (o *Ops) sampleCharts(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(endOf(stepBefore(time.Now()) + 1))):
			o.sample(time.Now())
		}
	}
}

func (o *Ops) sample(now time.Time) {
	groups := o.opts.Groups()
	statuses := make(map[*group.Group]group.Status, len(groups))
	for _, g := range groups {
		statuses[g] = g.Status()
	}
	o.sampler.record(now, statuses)
}
