package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/runtime/internal/await"
)

// ErrNewerVersion means that a newer Weir wrote a record. This one neither reads nor overwrites it.
var ErrNewerVersion = errors.New("written by a newer version of Weir: upgrade this replica")

var (
	errMalformed = errors.New("not a record of Weir's")
	errUnchanged = errors.New("nothing to write") // returned by the change function of update
)

const (
	recordVersion = 1
	recordStart   = `{"v":1`
	maxSwaps      = 32
)

// encode marshals a struct as a record, which starts with its version.
func encode(record any) ([]byte, error) {
	fields, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", record, err)
	}
	if len(fields) == len("{}") {
		return []byte(recordStart + "}"), nil
	}
	return append([]byte(recordStart+","), fields[1:]...), nil
}

// decode is the inverse of encode. It fails with ErrNewerVersion or errMalformed.
func decode[T any](e Entry) (T, error) {
	var record, zero T
	if !bytes.HasPrefix(e.Value, []byte(recordStart+",")) {
		var header struct{ V int }
		if err := json.Unmarshal(e.Value, &header); err != nil || header.V < recordVersion {
			return zero, fmt.Errorf("read %s: %w", e.Key, errMalformed)
		}
		if header.V > recordVersion {
			return zero, fmt.Errorf("read %s: version %d, %w", e.Key, header.V, ErrNewerVersion)
		}
	}
	if err := json.Unmarshal(e.Value, &record); err != nil {
		return zero, fmt.Errorf("read %s: %w: %w", e.Key, errMalformed, err)
	}
	return record, nil
}

// load reads a record and its revision. A missing record is the zero value at revision 0, and a malformed one is
// the zero value at its own revision, so that the next write mends it.
func load[T any](ctx context.Context, s Store, key string) (record T, rev uint64, err error) {
	e, err := s.Get(ctx, key)
	if err == nil {
		record, err = decode[T](e)
	}
	if errors.Is(err, ErrNotFound) || errors.Is(err, errMalformed) {
		err = nil
	}
	return record, e.Revision, err
}

// update loads a record, lets change edit it, and writes it back, starting over if another writer came between.
// It returns the record as stored. If change returns errUnchanged, nothing is written and update succeeds; any other
// error of its ends the update. Under endless contention the error is ErrConflict.
func update[T any](ctx context.Context, s Store, key string, change func(record *T, rev uint64) error) (T, uint64, error) {
	for swaps := 1; ; swaps++ {
		record, rev, err := load[T](ctx, s, key)
		if err != nil {
			return record, 0, err
		}
		if err := change(&record, rev); errors.Is(err, errUnchanged) {
			return record, rev, nil
		} else if err != nil {
			return record, 0, err
		}
		value, err := encode(record)
		if err != nil {
			return record, 0, err
		}
		rev, err = s.Swap(ctx, key, value, rev)
		if !errors.Is(err, ErrConflict) || swaps == maxSwaps {
			return record, rev, err
		}
		if !await.Sleep(ctx, rand.N(time.Duration(swaps)*time.Millisecond)) {
			return record, 0, ctx.Err()
		}
	}
}
