package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nuid"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/fleet"
)

const (
	journalPrefix  = "actions."
	journalVersion = 1
	keptActions    = 50 // in each book
)

// A journal durably records the actions on held keys. Each is a key of its own in the fleet's store,
// actions.<group>.<id>, so writers never contend.
type journal struct {
	fleet *fleet.Fleet
	log   *slog.Logger

	mu    sync.Mutex
	books map[book][]entry // newest first
}

// A book holds the actions on one group's keys.
type book string

func bookOf(group string) book { return book(fleet.Token(group)) }

type entry struct {
	Version int `json:"v"`
	api.Action
	key string
}

func newJournal(f *fleet.Fleet, log *slog.Logger) *journal {
	return &journal{fleet: f, log: log, books: map[book][]entry{}}
}

func (j *journal) run(ctx context.Context) error {
	return j.fleet.Store().Watch(ctx, journalPrefix+"*.*", func(stored fleet.Entry) {
		if stored.Deleted {
			return
		}
		e, err := decodeEntry(stored)
		if err != nil {
			j.log.Warn("an operator's action is left out of the history", "error", err)
			return
		}
		j.add(e)
	}, func() {})
}

func decodeEntry(stored fleet.Entry) (entry, error) {
	e := entry{key: stored.Key}
	err := json.Unmarshal(stored.Value, &e)
	if e.Version > journalVersion {
		err = fleet.ErrNewerVersion
	}
	if err != nil {
		return entry{}, fmt.Errorf("read %s: %w", stored.Key, err)
	}
	return e, nil
}

// record stores an action, and drops the oldest of a full book.
func (j *journal) record(ctx context.Context, b book, a api.Action) error {
	e := entry{Version: journalVersion, Action: a, key: journalPrefix + string(b) + "." + nuid.Next()}
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	rev, err := j.fleet.Store().Put(ctx, e.key, value)
	if err != nil {
		return fmt.Errorf("nothing was done, because the action could not be recorded: %w", err)
	}
	j.add(e)
	for _, old := range j.surplus(b) {
		if err := j.fleet.Store().Purge(ctx, old.key, rev); err != nil {
			j.log.Debug("an old action is left in the state bucket", "error", err)
		}
	}
	return nil
}

func (j *journal) add(e entry) {
	b := book(e.key[len(journalPrefix):strings.LastIndexByte(e.key, '.')])
	j.mu.Lock()
	defer j.mu.Unlock()
	if i, known := slices.BinarySearchFunc(j.books[b], e, func(a, b entry) int {
		if a.At.Equal(b.At) {
			return strings.Compare(a.key, b.key)
		}
		return b.At.Compare(a.At)
	}); !known {
		entries := slices.Insert(j.books[b], i, e)
		j.books[b] = entries[:min(len(entries), 2*keptActions)] // purges are silent, so each reader sets its own bound
	}
}

// surplus removes and returns the entries beyond those that a book keeps.
func (j *journal) surplus(b book) []entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	kept := min(len(j.books[b]), keptActions)
	surplus := slices.Clone(j.books[b][kept:])
	j.books[b] = j.books[b][:kept]
	return surplus
}

// read returns a book's actions, newest first.
func (j *journal) read(b book) []api.Action {
	j.mu.Lock()
	defer j.mu.Unlock()
	actions := make([]api.Action, min(len(j.books[b]), keptActions))
	for i := range actions {
		actions[i] = j.books[b][i].Action
	}
	return actions
}
