package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

// The errors of a Store that say nothing about its health.
var (
	ErrNotFound = errors.New("key not found")
	ErrConflict = errors.New("key was changed by another writer")
)

// Store keeps small values under KV keys: tokens joined by dots. A pattern may use the wildcards * and >.
// Its methods are safe for concurrent use, and all but Watch give up by themselves within seconds.
type Store interface {
	// Get returns the latest value, never a stale one, or ErrNotFound.
	Get(ctx context.Context, key string) (Entry, error)
	// Put writes a value whatever is there.
	Put(ctx context.Context, key string, value []byte) (rev uint64, err error)
	// Swap writes a value if the key is at rev, or with rev 0 if it has no value. Otherwise it returns ErrConflict.
	Swap(ctx context.Context, key string, value []byte, rev uint64) (uint64, error)
	// Delete removes a key that is at rev, or returns ErrConflict. With rev 0 it removes whatever is there.
	// Watchers are told, and in KV a tombstone stays behind.
	Delete(ctx context.Context, key string, rev uint64) error
	// Purge removes a key's value or tombstone unless it is newer than rev. It leaves nothing, and tells no watcher.
	Purge(ctx context.Context, key string, rev uint64) error
	// Watch calls each with the current values, then synced once, then each with every change, until ctx ends; it
	// then returns nil. It outlives reconnects and the loss of the bucket, after which it repeats the current
	// values and reports the keys that have gone as deleted. Changes in quick succession may arrive as the last one.
	Watch(ctx context.Context, pattern string, each func(Entry), synced func()) error
	// List returns the current values, sorted by key.
	List(ctx context.Context, pattern string) ([]Entry, error)
}

// Entry is a key's value at one revision. Revisions start again in a bucket that was made anew.
type Entry struct {
	Key      string
	Value    []byte
	Revision uint64
	Deleted  bool
}

// Token turns any text into one short token of a key, a different one for each text. Plain names stay readable.
func Token(text string) string {
	if text != "" && len(text) <= 64 && !strings.ContainsFunc(text, unsafeInKey) {
		return text
	}
	return "=" + digest(text)
}

func unsafeInKey(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func compareKeys(a, b Entry) int { return strings.Compare(a.Key, b.Key) }
