package deadletter

import (
	"context"
	"sync"

	"github.com/weir/weir/runtime/internal/fleet"
)

// board is this process's view of every group's unfinished jobs, kept current by one watch.
type board struct {
	mu    sync.Mutex
	posts map[string]*post // by key
}

type post struct {
	jobs    []Job
	changed chan struct{} // closed when the post is replaced
}

func (s *Store) watchJobs(ctx context.Context) error {
	return s.fleet.Store().Watch(ctx, jobsPrefix+"*", func(e fleet.Entry) {
		jobs, err := decodeRoll[Job](e)
		if err != nil {
			s.log.Warn("a group's replays cannot run on this replica", "error", err)
		}
		s.board.set(e.Key, unfinished(jobs))
	}, func() {})
}

func (b *board) set(key string, jobs []Job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.posts[key]; old != nil {
		close(old.changed)
	}
	if len(jobs) == 0 {
		delete(b.posts, key)
		return
	}
	b.posts[key] = &post{jobs: jobs, changed: make(chan struct{})}
}

func (b *board) get(group string) *post {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := jobsKey(group)
	if b.posts[key] == nil {
		b.posts[key] = &post{changed: make(chan struct{})}
	}
	return b.posts[key]
}

// await blocks until the group has work, or has none, as asked. It returns false if ctx ends first.
func (b *board) await(ctx context.Context, group string, work bool) bool {
	for ctx.Err() == nil {
		p := b.get(group)
		if work == (len(p.jobs) > 0) {
			return true
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
		}
	}
	return false
}
