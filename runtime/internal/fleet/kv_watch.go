package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	watchSilence = 1200 * time.Millisecond // after this long without news, a watch asks whether it has missed any
	watchGrace   = 300 * time.Millisecond  // and what it has missed gets this long to arrive
	listTimeout  = 15 * time.Second
)

var (
	errOutdated = errors.New("the watch was interrupted")
	errStalled  = errors.New("the watch has stalled")
)

// rewatch makes every watch start over, because it may have missed something.
func (s *kvStore) rewatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.outdate)
	s.outdate = make(chan struct{})
}

func (s *kvStore) Watch(ctx context.Context, pattern string, each func(Entry), synced func()) error {
	present, first := map[string]bool{}, true
	for {
		missing := maps.Clone(present)
		err := s.follow(ctx, pattern, func(e Entry) {
			delete(missing, e.Key)
			if !e.Deleted {
				present[e.Key] = true
				each(e)
			} else if present[e.Key] {
				delete(present, e.Key)
				each(e)
			}
		}, func() {
			for key := range missing {
				delete(present, key)
				each(Entry{Key: key, Deleted: true})
			}
			if first {
				first = false
				synced()
			}
		})
		if errors.Is(err, jetstream.ErrInvalidKey) {
			return fmt.Errorf("watch %q: %w", pattern, err)
		}
		if !pauseAfter(ctx, err) {
			return nil
		}
	}
}

func (s *kvStore) List(ctx context.Context, pattern string) ([]Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	for {
		entries, complete := map[string]Entry{}, false
		err := s.follow(ctx, pattern, func(e Entry) {
			if entries[e.Key] = e; e.Deleted {
				delete(entries, e.Key)
			}
		}, func() {
			complete = true
			cancel()
		})
		if complete {
			return slices.SortedFunc(maps.Values(entries), compareKeys), nil
		}
		if !errors.Is(err, errOutdated) {
			return nil, fmt.Errorf("list %s: %w", pattern, s.explain(err))
		}
	}
}

// pauseAfter waits before the next try of a watch that ended with err, and reports false once ctx has ended.
func pauseAfter(ctx context.Context, err error) bool {
	if errors.Is(err, errOutdated) || errors.Is(err, errStalled) {
		return ctx.Err() == nil
	}
	return await.Sleep(ctx, retryInterval)
}

// follow passes on the current values and tombstones, calls synced, and then passes on changes. It returns when ctx
// ends or it can no longer be sure of seeing everything.
func (s *kvStore) follow(ctx context.Context, pattern string, each func(Entry), synced func()) error {
	s.mu.Lock()
	outdated := s.outdate
	s.mu.Unlock()

	updates, stop, err := s.subscribe(ctx, pattern)
	if err != nil {
		return err
	}
	defer stop()

	var (
		seen    uint64 // the newest revision passed on
		behind  bool   // the server has a newer one
		reading = true
		silence = time.NewTimer(watchSilence)
	)
	defer silence.Stop()
	for {
		var caughtUp bool
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-outdated:
			return errOutdated
		case e, open := <-updates:
			if !open {
				return errDisconnected
			}
			// nats.go marks the end of the current values by counting them, which is too early if one is
			// replaced meanwhile. Its mark is believed only when there are none.
			if caughtUp = seen == 0; e != nil {
				seen, behind, caughtUp = e.Revision(), false, e.Delta() == 0
				each(Entry{Key: e.Key(), Value: e.Value(), Revision: seen, Deleted: e.Operation() != jetstream.KeyValuePut})
				silence.Reset(watchSilence)
			}
		case <-silence.C:
			if behind && len(updates) == 0 {
				return errStalled
			}
			newest, err := s.newest(ctx, pattern)
			if err != nil {
				return err
			}
			silence.Reset(watchSilence)
			if behind, caughtUp = newest > seen, newest <= seen; behind {
				silence.Reset(watchGrace)
			}
		}
		if reading && caughtUp {
			reading = false
			synced()
		}
	}
}

func (s *kvStore) subscribe(ctx context.Context, pattern string) (updates <-chan jetstream.KeyValueEntry, stop func(), err error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	err = s.try(ctx, func(ctx context.Context, b *bucket) error {
		defer context.AfterFunc(ctx, cancel)() // a watcher has one context for both its start and its life
		watcher, err := b.Watch(life, pattern)
		if err == nil {
			updates = watcher.Updates()
		} else if ctx.Err() != nil {
			err = ctx.Err()
		}
		return err
	})
	if err != nil {
		cancel()
		return nil, nil, err
	}
	return updates, func() {
		cancel()
		// The subscription's goroutine ends only once it has handed over the update that it holds.
		timeout := time.After(requestTimeout)
		for open := true; open; {
			select {
			case _, open = <-updates:
			case <-timeout:
				return
			}
		}
	}, nil
}

func (s *kvStore) newest(ctx context.Context, pattern string) (rev uint64, err error) {
	err = s.try(ctx, func(ctx context.Context, b *bucket) error {
		e, err := b.last(ctx, pattern)
		if rev = e.Revision; errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	return rev, err
}
