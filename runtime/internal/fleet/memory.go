package fleet

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/config"
)

// memoryStore is the Store of process scope. It never fails, and only Watch blocks.
type memoryStore struct {
	mu      sync.Mutex
	rev     uint64
	entries map[string]Entry
	watches map[*memoryWatch]struct{}
}

type memoryWatch struct {
	pattern string
	changes []Entry
	changed await.Signal
}

func newMemoryStore() *memoryStore {
	return &memoryStore{entries: map[string]Entry{}, watches: map[*memoryWatch]struct{}{}}
}

func (m *memoryStore) Get(_ context.Context, key string) (Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e, ok := m.entries[key]
	if !ok {
		return Entry{}, ErrNotFound
	}
	return e, nil
}

func (m *memoryStore) Put(_ context.Context, key string, value []byte) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.write(Entry{Key: key, Value: bytes.Clone(value)}), nil
}

func (m *memoryStore) Swap(_ context.Context, key string, value []byte, rev uint64) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries[key].Revision != rev {
		return 0, ErrConflict
	}
	return m.write(Entry{Key: key, Value: bytes.Clone(value)}), nil
}

func (m *memoryStore) Delete(_ context.Context, key string, rev uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if rev != 0 && m.entries[key].Revision != rev {
		return ErrConflict
	}
	m.write(Entry{Key: key, Deleted: true})
	return nil
}

func (m *memoryStore) Purge(_ context.Context, key string, rev uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries[key].Revision <= rev {
		delete(m.entries, key)
	}
	return nil
}

func (m *memoryStore) List(_ context.Context, pattern string) ([]Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.matching(pattern), nil
}

func (m *memoryStore) Watch(ctx context.Context, pattern string, each func(Entry), synced func()) error {
	w := &memoryWatch{pattern: pattern, changed: await.NewSignal()}
	m.mu.Lock()
	m.watches[w] = struct{}{}
	entries := m.matching(pattern)
	m.mu.Unlock()

	for _, e := range entries {
		each(e)
	}
	synced()
	for {
		select {
		case <-ctx.Done():
			m.mu.Lock()
			delete(m.watches, w)
			m.mu.Unlock()
			return nil
		case <-w.changed:
		}
		m.mu.Lock()
		entries, w.changes = w.changes, nil
		m.mu.Unlock()
		for _, e := range entries {
			each(e)
		}
	}
}

func (m *memoryStore) write(e Entry) uint64 {
	m.rev++
	e.Revision = m.rev
	if e.Deleted {
		delete(m.entries, e.Key)
	} else {
		m.entries[e.Key] = e
	}
	for w := range m.watches {
		if config.SubjectCovers(w.pattern, e.Key) {
			w.changes = append(w.changes, e)
			w.changed.Raise()
		}
	}
	return e.Revision
}

func (m *memoryStore) matching(pattern string) (entries []Entry) {
	for key, e := range m.entries {
		if config.SubjectCovers(pattern, key) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, compareKeys)
	return entries
}
