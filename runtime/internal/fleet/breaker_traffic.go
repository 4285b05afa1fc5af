package fleet

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/weir/weir/resilience"
)

var trafficSeed = maphash.MakeSeed()

// traffic is what a breaker remembers of this replica's calls, also for keys that have no circuit.
type traffic struct {
	// successes is a cache, in which a key's last success lasts until another key needs its slot. Forgetting one
	// only lets a repeated failure count. It is made for the first key that succeeds without a circuit.
	successes *[4096]success
	calls     map[string]*resilience.Calls // only under failure_rate
	uncounted int                          // failures that found no room for a circuit
}

type success struct {
	hash uint64
	at   int64 // Unix nanoseconds
}

func (t *traffic) slot(key string) (slot *success, hash uint64) {
	hash = maphash.String(trafficSeed, key)
	return &t.successes[hash%uint64(len(t.successes))], hash
}

func (t *traffic) succeeded(key string, now time.Time) {
	if t.successes == nil {
		t.successes = new([4096]success)
	}
	slot, hash := t.slot(key)
	*slot = success{hash, now.UnixNano()}
}

func (t *traffic) lastSuccess(key string) time.Time {
	if t.successes != nil {
		if slot, hash := t.slot(key); slot.hash == hash {
			return time.Unix(0, slot.at)
		}
	}
	return time.Time{}
}

func (t *traffic) count(key string, s resilience.BreakerSettings, failed bool, now time.Time) {
	calls := t.calls[key]
	if calls == nil {
		// Failing keys have room of their own, so that healthy ones cannot crowd them out.
		if len(t.calls) >= maxKeys && !failed || len(t.calls) >= 2*maxKeys {
			return
		}
		calls = new(resilience.Calls)
		t.calls[strings.Clone(key)] = calls
	}
	calls.Add(s, failed, now)
}

func (t *traffic) failedShare(key string, s resilience.BreakerSettings, now time.Time) (share float64, total int) {
	if calls := t.calls[key]; calls != nil {
		return calls.FailedShare(s, now)
	}
	return 0, 0
}
