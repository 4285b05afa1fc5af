package fleet

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/await"
)

const (
	// ledgerPipeline is how many of the ledgers' background writes are on the wire at once.
	ledgerPipeline = 128
	// maxForgets bounds the removals that wait for KV. Past it, records are left to Sweep.
	maxForgets = 1 << 17
)

// ledgers are a fleet's Ledgers, and the removals that they have asked for.
type ledgers struct {
	fleet   *Fleet
	pending await.Signal

	mu      sync.Mutex
	byGroup map[string]*Ledger
	// forgets holds nil for a removal that waits, and for one on the wire a channel that is closed after it.
	forgets map[ledgerEntry]chan struct{}
}

type ledgerEntry struct {
	ledger *Ledger
	seq    uint64
}

func newLedgers(f *Fleet) *ledgers {
	return &ledgers{fleet: f, pending: await.NewSignal(), byGroup: map[string]*Ledger{}, forgets: map[ledgerEntry]chan struct{}{}}
}

func (ls *ledgers) get(group, source string) *Ledger {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	start := ledgerPrefix + Token(group) + "."
	prefix := start + Token(source) + "."
	if l := ls.byGroup[group]; l == nil || l.prefix != prefix {
		ls.byGroup[group] = &Ledger{ledgers: ls, group: start, prefix: prefix, revisions: map[uint64]uint64{}}
	}
	return ls.byGroup[group]
}

func (ls *ledgers) forget(l *Ledger, seq uint64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if _, asked := ls.forgets[ledgerEntry{l, seq}]; !asked && len(ls.forgets) < maxForgets {
		ls.forgets[ledgerEntry{l, seq}] = nil
		ls.pending.Raise()
	}
}

func (ls *ledgers) forgetting(l *Ledger, seq uint64) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	_, asked := ls.forgets[ledgerEntry{l, seq}]
	return asked
}

// unforget keeps a removal from overtaking the Save of a message that has come back: it cancels one that waits, and
// waits out one that is on the wire.
func (ls *ledgers) unforget(ctx context.Context, l *Ledger, seq uint64) error {
	for {
		ls.mu.Lock()
		done := ls.forgets[ledgerEntry{l, seq}]
		if done == nil {
			delete(ls.forgets, ledgerEntry{l, seq})
		}
		ls.mu.Unlock()
		if done == nil {
			return nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// run removes forgotten records until ctx ends, and then those that are left.
func (ls *ledgers) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ls.pending:
			if err := ls.removeAll(ctx); err != nil && await.Sleep(ctx, retryInterval) {
				ls.pending.Raise()
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrites)
	defer cancel()
	if err := ls.removeAll(ctx); err != nil {
		ls.fleet.log.Debug("some attempt records are left for a sweep", "error", err)
	}
}

// removeAll stops at the first failure, and leaves the rest waiting.
func (ls *ledgers) removeAll(ctx context.Context) error {
	ls.mu.Lock()
	entries := make([]ledgerEntry, 0, len(ls.forgets))
	for e := range ls.forgets {
		entries = append(entries, e)
	}
	ls.mu.Unlock()
	return pipelined(entries, func(e ledgerEntry) error { return ls.remove(ctx, e) })
}

func (ls *ledgers) remove(ctx context.Context, e ledgerEntry) error {
	ls.mu.Lock()
	if _, asked := ls.forgets[e]; !asked {
		ls.mu.Unlock()
		return nil
	}
	done := make(chan struct{})
	defer close(done)
	ls.forgets[e] = done
	ls.mu.Unlock()

	err := ls.fleet.kv.Delete(ctx, e.ledger.key(e.seq), 0)

	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.forgets[e] = nil; err == nil {
		delete(ls.forgets, e)
	}
	return err
}

// pipelined calls write for many items at once, and starts no more after one has failed.
func pipelined[T any](items []T, write func(T) error) error {
	writes, failed := errgroup.WithContext(context.Background())
	writes.SetLimit(ledgerPipeline)
	for _, item := range items {
		if failed.Err() != nil {
			break
		}
		writes.Go(func() error { return write(item) })
	}
	return writes.Wait()
}
