package fleet

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The prefixes of the keys that every replica watches.
const (
	watchedKeys    = "fleet.>"
	circuitPrefix  = "fleet.circuit."
	controlPrefix  = "fleet.control."
	throttlePrefix = "fleet.throttle."
	memberPrefix   = "fleet.member."
	rolePrefix     = "fleet.role."
)

// blindAfter is how long reading must keep failing to count: replicas that start together race to make the bucket.
const blindAfter = 2 * time.Second

// follower keeps a copy of some of the watched records.
type follower interface {
	// reread forgets revisions, but not values: the bucket is about to be read in full, and may be a new one.
	reread()
	// see takes in a record, if it is one of the follower's.
	see(Entry) error
	// refill writes back what the full read did not bring, and should have.
	refill()
}

// mirror is the one watch that feeds every follower.
type mirror struct {
	f         *Fleet
	followers []follower
	synced    chan struct{}
	markSync  func()
	blind     atomic.Pointer[error] // why the watch cannot run
}

func newMirror(f *Fleet, followers ...follower) *mirror {
	synced := make(chan struct{})
	return &mirror{f: f, followers: followers, synced: synced, markSync: sync.OnceFunc(func() { close(synced) })}
}

func (m *mirror) run(ctx context.Context) {
	var failingSince time.Time
	for {
		began, current := time.Now(), false
		reread := sync.OnceFunc(func() { m.each(follower.reread) })
		err := m.f.kv.follow(ctx, watchedKeys, func(e Entry) {
			reread()
			if !e.Deleted {
				m.see(e)
			} else if current {
				m.f.kv.rewatch() // Weir leaves no tombstones here: someone is editing the bucket
			}
		}, func() {
			reread()
			m.each(follower.refill)
			current = true
			m.blind.Store(nil)
			m.markSync()
		})

		switch {
		case ctx.Err() != nil:
			return
		case current || errors.Is(err, errOutdated) || !m.f.kv.conn.IsConnected() || errors.Is(err, errDisconnected):
			failingSince = time.Time{}
		case failingSince.IsZero():
			failingSince = began
		}
		if !failingSince.IsZero() && time.Since(failingSince) >= blindAfter {
			why := m.f.kv.explain(err)
			if m.blind.Swap(&why) == nil {
				m.f.log.Warn("cannot watch shared state: this replica does not hear of the others' circuits and pauses", "error", why)
			}
			m.markSync()
		}
		if !pauseAfter(ctx, err) {
			return
		}
	}
}

// current reports whether the followers have been told everything, as far as can be known.
func (m *mirror) current() bool {
	select {
	case <-m.synced:
		return m.blind.Load() == nil
	default:
		return false
	}
}

func (m *mirror) each(do func(follower)) {
	for _, f := range m.followers {
		do(f)
	}
}

func (m *mirror) see(e Entry) {
	for _, f := range m.followers {
		if err := f.see(e); err != nil {
			m.f.warn("ignoring a record in the state bucket", "error", err)
		}
	}
}

// route decodes an entry and passes it on, if its key has the prefix.
func route[T any](e Entry, prefix string, to func(record T, rev uint64)) error {
	if !strings.HasPrefix(e.Key, prefix) {
		return nil
	}
	record, err := decode[T](e)
	if err == nil {
		to(record, e.Revision)
	}
	return err
}
