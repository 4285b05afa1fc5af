package fleet

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

const (
	ledgerPrefix = "attempt."

	maxStoredClasses = 16
	maxStoredError   = 2048 // bytes
	// maxRevisionHints bounds a ledger's memory. Past it, a Save costs a read as well as a write.
	maxRevisionHints = 1 << 16
)

// Attempts is what is known of a message that has failed, or may have crashed a process.
type Attempts struct {
	Count     int    `json:"count,omitempty"` // failed runs that count toward max_attempts
	Probes    int    `json:"probes,omitempty"`
	Throttles int    `json:"throttles,omitempty"`
	Crashes   int    `json:"crashes,omitempty"`
	Delivery  uint64 `json:"delivery,omitempty"` // the delivery count when this was written

	Classes      []string  `json:"classes,omitempty"`
	Error        string    `json:"error,omitempty"`
	FirstFailure time.Time `json:"first_failure,omitzero"`
	LastFailure  time.Time `json:"last_failure,omitzero"`
	NotBefore    time.Time `json:"not_before,omitzero"`

	HeldAt   time.Time `json:"held_at,omitzero"`   // since when it waits for an operator
	Pardoned bool      `json:"pardoned,omitempty"` // an operator wants it run, whatever its age
	Skipped  bool      `json:"skipped,omitempty"`  // an operator wants it a dead letter

	Outlier   bool   `json:"outlier,omitempty"`    // it has failed twice alike, with many others succeeding between
	RunningOn string `json:"running_on,omitempty"` // the crash marker: the replica that is running it
	Alone     bool   `json:"alone,omitempty"`      // nothing else is running there
}

// Ledger keeps the Attempts of one group's messages in KV, by stream sequence. It is safe for concurrent use.
type Ledger struct {
	ledgers *ledgers
	group   string // what the keys of all the group's sources start with
	prefix  string // and those of this source

	mu        sync.Mutex
	revisions map[uint64]uint64 // by sequence, as last seen; only a hint
	swept     sweepMark
}

func (l *Ledger) key(seq uint64) string { return l.prefix + strconv.FormatUint(seq, 10) }

// Load returns a message's latest record. It fails at once while the fleet has Trouble, and with ErrNewerVersion for
// a record that it cannot read. A damaged record counts as none.
func (l *Ledger) Load(ctx context.Context, seq uint64) (a Attempts, found bool, err error) {
	if l.ledgers.forgetting(l, seq) {
		return Attempts{}, false, nil
	}
	var e Entry
	if err = l.ledgers.fleet.Trouble(); err == nil {
		e, err = l.ledgers.fleet.kv.Get(ctx, l.key(seq))
	}
	if err == nil {
		a, err = decode[Attempts](e)
	}
	switch {
	case errors.Is(err, ErrNotFound), errors.Is(err, errMalformed):
		return Attempts{}, false, nil
	case err != nil:
		return Attempts{}, false, fmt.Errorf("load the attempts of message %d: %w", seq, err)
	}
	l.hint(seq, e.Revision)
	return a, true, nil
}

// Save replaces a message's record, unless that is of a newer version. It returns once the record is stored, and
// fails at once while the fleet has Trouble. A long Error is cut short.
func (l *Ledger) Save(ctx context.Context, seq uint64, a Attempts) error {
	a.Error, a.Classes = clip(a.Error, maxStoredError), a.Classes[:min(len(a.Classes), maxStoredClasses)]
	if err := l.save(ctx, seq, a); err != nil {
		return fmt.Errorf("save the attempts of message %d: %w", seq, err)
	}
	return nil
}

func (l *Ledger) save(ctx context.Context, seq uint64, a Attempts) error {
	value, err := encode(a)
	if err != nil {
		return err
	}
	if err := l.ledgers.fleet.Trouble(); err != nil {
		return err
	}
	if err := l.ledgers.unforget(ctx, l, seq); err != nil {
		return err
	}
	l.mu.Lock()
	rev := l.revisions[seq]
	l.mu.Unlock()

	store := l.ledgers.fleet.kv
	rev, err = store.Swap(ctx, l.key(seq), value, rev)
	if errors.Is(err, ErrConflict) {
		_, rev, err = update(ctx, store, l.key(seq), func(stored *Attempts, _ uint64) error {
			*stored = a
			return nil
		})
	}
	if err == nil {
		l.hint(seq, rev)
	}
	return err
}

func (l *Ledger) hint(seq, rev uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.revisions) >= maxRevisionHints {
		clear(l.revisions)
	}
	l.revisions[seq] = rev
}

// Forget removes a message's record in the background, by the time the fleet's Run returns. It never blocks.
func (l *Ledger) Forget(seq uint64) {
	l.mu.Lock()
	delete(l.revisions, seq)
	l.mu.Unlock()
	l.ledgers.forget(l, seq)
}
