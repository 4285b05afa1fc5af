package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// forebear is a limit that a reload has replaced with one of another name. What it spent counts against its heir.
type forebear struct {
	name  string
	scope config.Scope
	until time.Time // when all its permits have come back
}

// bequest returns l, whose last settings were c, and its own forebears.
func (l *Limiter) bequest(c *config.Limit) []forebear {
	period := c.Rate.Period()
	for _, rate := range c.Overrides {
		period = max(period, rate.Period())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return append(slices.Clip(l.forebears), forebear{c.Name, c.Scope, time.Now().Add(period).Add(time.Duration(claimLife))})
}

// succeed has each key take over what the forebears spent, before it is granted anything more.
func (l *Limiter) succeed(forebears []forebear) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, byName := time.Now(), map[string]forebear{}
	for _, f := range slices.Concat(l.forebears, forebears) {
		if f.name != l.name && f.until.After(now) && f.until.After(byName[f.name].until) {
			byName[f.name] = f
		}
	}
	l.forebears = slices.Collect(maps.Values(byName))
	for _, a := range l.keys { // it has been in use before
		a.inherited = false
		a.change(a.rate, a.scope)
	}
}

// inherit makes r count at least what each forebear's record of the key counts.
func (ls *limiters) inherit(r *limitRecord, forebears []forebear, key string, rate resilience.Rate) error {
	for _, f := range forebears {
		if time.Now().After(f.until) {
			continue
		}
		old, _, err := load[limitRecord](ls.life, ls.store(f.scope), limitKey(f.name, key))
		if err != nil {
			return err
		}
		now := time.Now()
		meter := r.obey(rate, now.UnixNano())
		for _, m := range old.Meters {
			if !m.Rate.Valid() {
				continue
			}
			for _, c := range old.Claims { // nobody knows yet what became of these
				m.Spend(c.Held, now)
			}
			meter.Absorb(&m.Limiter, now)
		}
	}
	return nil
}
