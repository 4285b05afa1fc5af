package fleet

import (
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// maxLimitKeys bounds the keys of one limit in memory. A key leaves by itself once its permits have all come back.
//
// Past the bound, a fleet-wide limit makes room by dropping a key that is at rest or has no permits left, whose record
// stays in KV. A process-wide limit has nowhere else to keep a record, so a new key waits for room. Neither grants a
// permit too many.
const maxLimitKeys = 1 << 17

// Limiter is one rate limit, for all of its keys. It is safe for concurrent use.
//
// Each key has a record in the Store of the limit's scope. Replicas claim permits from it in the background, and Take
// hands out only what this one has claimed. A claim counts against the limit from when it is made until its permits
// are reported spent, are handed back, or lapse, so the limit holds for the times at which permits are used.
type Limiter struct {
	set  *limiters
	name string

	mu         sync.Mutex
	scope      config.Scope
	rate       resilience.Rate
	overrides  map[string]resilience.Rate // by short key
	keys       map[string]*allowance      // by short key
	maxKeys    int
	recent     *allowance // saves a limit without key_by the look-up
	forebears  []forebear // never changed in place
	overdue    []*allowance
	syncers    int
	requests   uint64 // numbers this replica's requests
	complained time.Time
	closed     bool

	syncing sync.WaitGroup
}

// Take grants up to n permits for use now; waiting is how many messages want one. It never blocks.
//
// If it grants none, w is woken when that may have changed, and retryAt is the best guess at the next permit. No wake
// marks that time: the caller sets a timer. retryAt is zero while a claim is under way or the store is out of reach.
func (l *Limiter) Take(key string, n, waiting int, now time.Time, w Waiter) (got int, retryAt time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n <= 0 || l.closed {
		return 0, time.Time{}
	}
	a, at := l.find(key), now.UnixNano()
	if a == nil {
		if a = l.add(key, at); a == nil {
			return 0, now.Add(time.Second)
		}
	}
	got, retry := a.take(n, waiting, at, w)
	if a.due != a.armed {
		l.schedule(a, at)
	}
	if retry > at {
		retryAt = now.Add(time.Duration(retry - at))
	}
	return got, retryAt
}

// Refund gives back n permits that Take has just granted and that were not used. It never blocks.
func (l *Limiter) Refund(key string, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.find(key); a != nil && n > 0 {
		a.refund(n)
	}
}

// Rate returns the limit that applies to a key.
func (l *Limiter) Rate(key string) resilience.Rate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rateOf(shortKey(key))
}

func (l *Limiter) rateOf(key string) resilience.Rate {
	if rate, ok := l.overrides[key]; ok {
		return rate
	}
	return l.rate
}

func (l *Limiter) find(key string) *allowance {
	if l.recent == nil || l.recent.key != key {
		l.recent = l.keys[shortKey(key)]
	}
	return l.recent
}

// add returns nil if there is no room for another key.
func (l *Limiter) add(key string, now int64) *allowance {
	if len(l.keys) >= l.maxKeys && !l.evict(now) {
		l.complain("a rate limit has too many keys: new ones wait", "keys", len(l.keys))
		return nil
	}
	key = strings.Clone(shortKey(key))
	a := newAllowance(key, l.rateOf(key), l.scope)
	l.keys[key] = a
	return a
}

// evict drops one of a few keys drawn at random, if its record is in KV and nobody counts on being woken by it.
func (l *Limiter) evict(now int64) bool {
	draws := 16
	for _, a := range l.keys {
		if l.scope == config.Fleet && !a.busy && (a.resting() || a.exhausted(now)) {
			l.remove(a)
			return true
		}
		if draws--; draws == 0 {
			break
		}
	}
	return false
}

func (l *Limiter) remove(a *allowance) {
	a.disarm()
	delete(l.keys, a.key)
	l.recent = nil
}

func (l *Limiter) configure(c *config.Limit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scope, l.rate = c.Scope, withMargin(c.Rate)
	l.overrides = make(map[string]resilience.Rate, len(c.Overrides))
	for key, rate := range c.Overrides {
		l.overrides[shortKey(key)] = withMargin(rate)
	}

	now := time.Now().UnixNano()
	later := now // keys at rest are brought up to date a thousand a second, so as not to hold up the others
	for key, a := range l.keys {
		rate := l.rateOf(key)
		if l.closed || rate == a.rate && l.scope == a.scope {
			continue
		}
		if a.resting() {
			a.due = later
			later += int64(time.Millisecond)
		} else {
			a.due = now
		}
		a.change(rate, l.scope)
		l.schedule(a, now)
	}
}

// withMargin stretches a sliding window by half a percent. Its permits come back exactly a window after they were
// taken, so without that, any call that starts a moment after its permit would be one too many for the dependency.
func withMargin(rate resilience.Rate) resilience.Rate {
	if rate.Algorithm == resilience.SlidingWindow {
		rate.Window += min(rate.Window/200, 100*time.Millisecond)
	}
	return rate
}

// complain logs at most once a minute.
func (l *Limiter) complain(message string, args ...any) {
	if time.Since(l.complained) >= time.Minute {
		l.complained = time.Now()
		l.syncing.Go(func() { l.set.fleet.log.With("limit", l.name).Warn(message, args...) })
	}
}
