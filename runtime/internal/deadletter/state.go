package deadletter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/fleet"
)

const (
	maxReason = 1024
	keptIDs   = 10 // of the filter of a purge or a finished job
)

// Actor is who asked for an action, and why.
type Actor struct{ Who, Reason string }

func (a Actor) clipped() Actor { return Actor{clip(a.Who, maxName), clip(a.Reason, maxReason)} }

// abridged is the filter as history keeps it.
func (f Filter) abridged() Filter {
	f.IDs = f.IDs[:min(len(f.IDs), keptIDs)]
	return f
}

// roll is a value in the fleet's store: a group's jobs, or the purges, oldest first. Its key is never deleted, and a
// change to any item is one compare-and-set.
type roll[T any] struct {
	V     int `json:"v"`
	Items []T `json:"items"`
}

func decodeRoll[T any](e fleet.Entry) ([]T, error) {
	if e.Deleted || len(e.Value) == 0 {
		return nil, nil
	}
	var r roll[T]
	err := json.Unmarshal(e.Value, &r)
	switch {
	case r.V > version:
		return nil, fmt.Errorf("record %s is %w: %s", e.Key, ErrUnreadable, newerVersion(r.V))
	case err != nil || r.V != version:
		return nil, fmt.Errorf("record %s is %w: it is damaged; delete that key from the state bucket", e.Key, ErrUnreadable)
	}
	return r.Items, nil
}

func readRoll[T any](ctx context.Context, s *Store, key string) (items []T, revision uint64, err error) {
	e, err := s.fleet.Store().Get(ctx, key)
	if errors.Is(err, fleet.ErrNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	items, err = decodeRoll[T](e)
	return items, e.Revision, err
}

// updateRoll replaces a roll's items with what change makes of them, calling it again if another writer was first.
func updateRoll[T any](ctx context.Context, s *Store, key string, change func([]T) ([]T, error)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		items, revision, err := readRoll[T](ctx, s, key)
		if err != nil {
			return err
		}
		if items, err = change(items); err != nil {
			return err
		}
		value, err := json.Marshal(roll[T]{V: version, Items: items})
		if err != nil {
			return err
		}
		_, err = s.fleet.Store().Swap(ctx, key, value, revision)
		if !errors.Is(err, fleet.ErrConflict) || !await.Sleep(ctx, rand.N(10*time.Millisecond)) {
			return err
		}
	}
}

// rollRoom is how many bytes a roll may take.
func (s *Store) rollRoom() int { return min(512<<10, int(s.conn.MaxPayload())-headerRoom) }

func jsonSize[T any](items []T) int {
	value, _ := json.Marshal(items) // what cannot be encoded fails when it is written
	return len(value)
}
