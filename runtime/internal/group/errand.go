package group

import (
	"context"
	"sync"
	"time"
)

const (
	maxErrands    = 256
	errandTimeout = 10 * time.Second
)

// errands run a session's I/O away from its mutex and its workers, in order of asking, on a bounded number of goroutines.
type errands struct {
	ctx     context.Context
	cancel  context.CancelFunc
	runners sync.WaitGroup

	mu     sync.Mutex
	queue  []func(context.Context)
	active int
}

func (e *errands) init() { e.ctx, e.cancel = context.WithCancel(context.Background()) }

// do has f called soon. It doesn't block.
func (e *errands) do(f func(context.Context)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return
	}
	e.queue = append(e.queue, f)
	if e.active < maxErrands {
		e.active++
		e.runners.Go(e.run)
	}
}

func (e *errands) run() {
	for f := e.next(); f != nil; f = e.next() {
		ctx, cancel := context.WithTimeout(e.ctx, errandTimeout)
		f(ctx)
		cancel()
	}
}

func (e *errands) next() func(context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.queue) == 0 {
		e.active--
		return nil
	}
	f := e.queue[0]
	e.queue[0], e.queue = nil, e.queue[1:]
	return f
}

// stop cancels the errands and waits for them.
func (e *errands) stop() {
	e.mu.Lock()
	e.cancel()
	e.mu.Unlock()
	e.runners.Wait()
}

// write keeps a message in the recording stage while io runs as an errand, and then calls done with its result under
// the session's mutex, unless the message has been let go meanwhile.
func (s *session) write(it *item, io func(context.Context) error, done func(err error, now time.Time)) {
	s.move(it, recording)
	s.errands.do(func(ctx context.Context) {
		err := io(ctx)
		s.locked(func(now time.Time) {
			if it.stage == recording {
				done(err, now)
			}
		})
	})
}
