package fleet

import (
	"context"
	"strings"
	"time"
)

const maxThrottle = time.Hour

type throttleRecord struct {
	Group  string    `json:"group"`
	Key    string    `json:"key,omitzero"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason,omitzero"`
}

// throttle is the longest wait that this replica knows for a key.
type throttle struct {
	throttleRecord
	rev uint64
}

// Throttle holds a key, or with "" the whole group, until the given time and for an hour at most: here at once, and
// on the other replicas a write later. It never shortens a throttle. It never blocks.
func (c *Controls) Throttle(key string, until time.Time, reason string) {
	key, now := shortKey(key), time.Now()
	if limit := now.Add(maxThrottle); until.After(limit) {
		until = limit
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !until.After(now) || c.throttles[key] == nil && key != "" && len(c.throttles) >= maxKeys {
		return
	}
	t, at := c.throttle(key), atOnce
	if end := c.end(t.throttleRecord); !until.After(end) {
		return
	} else if end.After(now) {
		at = soon // the others are already waiting
	}
	t.Since, t.Until = latest(now.Round(0), c.record.ResumedAt.Add(time.Nanosecond)), until.Round(0)
	t.Reason = clip(reason, maxTextLength)
	c.f.outbox.post(throttleParcel{c, t.Key}, at)
}

// throttle returns a key's throttle, making one that has ended if need be.
func (c *Controls) throttle(key string) *throttle {
	t := c.throttles[key]
	if t == nil {
		t = &throttle{throttleRecord: throttleRecord{Group: c.group, Key: strings.Clone(key)}}
		c.throttles[t.Key] = t
		c.changed()
	}
	return t
}

// end returns when a throttle ends, which for one that an operator has ended is long ago.
func (c *Controls) end(r throttleRecord) time.Time {
	if r.Since.After(c.record.ResumedAt) {
		return r.Until
	}
	return time.Time{}
}

func (c *Controls) seeThrottle(stored throttleRecord, rev uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.throttle(stored.Key)
	t.rev = max(t.rev, rev)
	if !c.end(t.throttleRecord).After(c.end(stored)) {
		t.throttleRecord = stored
	}
}

func (c *Controls) sweep(s *sweeper) {
	for key, t := range c.throttles {
		spent := c.end(t.throttleRecord)
		if spent.IsZero() {
			spent = c.record.ResumedAt
		}
		if s.forget(spent, c.f.kv, func() string { return c.throttleKey(key) }, t.rev) {
			delete(c.throttles, key)
		}
	}
	c.changed()
}

func (c *Controls) throttleKey(key string) string {
	return throttlePrefix + Token(c.group) + "." + Token(key)
}

type throttleParcel struct {
	c   *Controls
	key string
}

func (p throttleParcel) send(ctx context.Context) error {
	c := p.c
	stored, rev, err := update(ctx, c.f.kv, c.throttleKey(p.key), func(r *throttleRecord, _ uint64) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		t := c.throttles[p.key]
		if t == nil || !c.end(t.throttleRecord).After(latest(c.end(*r), time.Now())) {
			return errUnchanged
		}
		*r = t.throttleRecord
		return nil
	})
	if err == nil && stored.Key == p.key && rev != 0 {
		c.seeThrottle(stored, rev)
	}
	return err
}
