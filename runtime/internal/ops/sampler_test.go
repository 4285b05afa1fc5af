package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/group"
)

func TestAChartShowsRatesUntilTheyAgeOut(t *testing.T) {
	const first = 1000
	s, g := newSampler(endOf(first-1)), &group.Group{}
	record := func(n int64, counts group.Counts) {
		s.record(endOf(n), map[*group.Group]group.Status{g: {Name: "g", Counts: counts}})
	}
	record(first, group.Counts{Ack: 50})
	record(first+1, group.Counts{Ack: 60, Failures: 5})
	record(first+2, group.Counts{Ack: 60, Failures: 5})

	charts := s.charts(first + 2)
	require.Len(t, charts, 1)
	assert.Equal(t, []float64{0, 10, 2, 0}, charts[0].Throughput[points-4:])
	assert.Equal(t, []float64{0, 0, 1, 0}, charts[0].Failures[points-4:])
	assert.Equal(t, 2.0, s.charts(first + points)[0].Throughput[0])
	assert.Empty(t, s.charts(first+points+1))
}
