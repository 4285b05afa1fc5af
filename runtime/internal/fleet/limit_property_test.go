package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// modelReplica is an allowance whose syncs the test takes step by step.
type modelReplica struct {
	*allowance
	name     string
	requests uint64
	step     int // 0 idle, 1 has made its request, 2 has read the record, 3 has written it
	request  limitRequest
	grant    limitGrant
	record   limitRecord
	read     int // the revision
}

// limitModel is any interleaving of replicas, failures and clock steps around one record.
type limitModel struct {
	*rapid.T
	rates    []resilience.Rate // of two revisions; replicas on the second grant nothing that counts
	now      int64
	stored   []byte
	revision int
	replicas []*modelReplica
	started  int
	spends   []resilience.Spend
}

func drawRate(t *rapid.T) resilience.Rate {
	permits := rapid.SampledFrom([]int{1, 2, 3, 10, 40}).Draw(t, "capacity")
	period := rapid.SampledFrom([]time.Duration{7, 40, 200, 300, 1000, 6000}).Draw(t, "period") * time.Millisecond
	return rapid.SampledFrom([]resilience.Rate{
		tokenBucket(float64(permits)/period.Seconds(), permits), fixedWindow(permits, period), slidingWindow(permits, period),
	}).Draw(t, "rate")
}

func (m *limitModel) start() *modelReplica {
	m.started++
	return &modelReplica{allowance: newAllowance("", m.rates[0], config.Fleet), name: fmt.Sprint(m.started)}
}

func (m *limitModel) take(r *modelReplica) {
	n := rapid.IntRange(1, 50).Draw(m.T, "n")
	got, _ := r.take(n, n, m.now, nil)
	if got > 0 && rapid.IntRange(0, 5).Draw(m.T, "refund") == 5 {
		back := rapid.IntRange(1, got).Draw(m.T, "back")
		r.refund(back)
		got -= back
	}
	if got > 0 && r.rate == m.rates[0] {
		m.spends = append(m.spends, resilience.Spend{N: got, At: m.now})
	}
}

func (m *limitModel) advance(r *modelReplica) {
	switch r.step++; r.step {
	case 1:
		r.requests++
		r.request = r.allowance.request(r.name, r.requests, m.now, false)
	case 2:
		r.record, _ = decode[limitRecord](Entry{Value: m.stored})
		r.read, r.grant = m.revision, r.record.serve(&r.request, &r.known, m.now)
	case 3:
		if r.read != m.revision {
			r.step = 1
			return
		}
		var err error
		m.stored, err = encode(r.record)
		require.NoError(m, err)
		m.revision++
	default:
		r.step = 0
		r.granted(&r.request, &r.grant, r.record, m.now)
	}
}

func (m *limitModel) act() {
	i := rapid.IntRange(0, len(m.replicas)-1).Draw(m.T, "replica")
	r := m.replicas[i]
	switch rapid.SampledFrom([]string{
		"take", "sync", "tick", "step", "drain", "take", "sync", "tick", "step", "fail", "leap", "die", "reload", "purge",
	}).Draw(m.T, "action") {
	case "take":
		m.take(r)
	case "drain":
		for _, r := range m.replicas {
			m.take(r)
		}
	case "step":
		m.advance(r)
	case "sync":
		for m.advance(r); r.step != 0; {
			m.advance(r)
		}
	case "fail": // before or after the write
		if r.step > 0 {
			r.step = 0
			r.failed(m.now)
		}
	case "tick":
		m.now += rapid.Int64Range(0, 64).Draw(m.T, "64ths") * int64(min(m.rates[0].Period(), time.Second)) / 64
	case "leap":
		m.now += rapid.Int64Range(0, 1500).Draw(m.T, "ms") * int64(time.Millisecond)
	case "die":
		m.replicas[i] = m.start()
	case "reload":
		r.change(rapid.SampledFrom(m.rates).Draw(m.T, "revision"), config.Fleet)
	case "purge":
		if record, _ := decode[limitRecord](Entry{Value: m.stored}); record.rested() <= m.now {
			m.stored = nil
			m.revision++
		}
	}
}

func TestLimitNeverOverGrants(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &limitModel{T: t, rates: []resilience.Rate{drawRate(t)}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()}
		if rapid.Bool().Draw(t, "rollout") {
			m.rates = append(m.rates, drawRate(t))
		}
		for range rapid.IntRange(1, 5).Draw(t, "replicas") {
			m.replicas = append(m.replicas, m.start())
		}
		for range 500 {
			m.act()
		}
		require.Empty(t, overGrant(m.rates[0], m.spends))
	})
}
