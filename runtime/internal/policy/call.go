package policy

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/handlers"
)

var (
	timedOut = handlers.NewClass(Timeout)
	panicked = handlers.NewClass(Panic)
)

// Call runs one attempt, with a context that ends at the deadline or when Call returns. It waits for the handler
// however long that takes: nil is a success even when late, and a late error also has the class timeout.
//
// The result applies to every message that has no error of its own in Message.Err. In a batch of one, the result
// says all.
//
// A panic is returned as an error. Nothing can stop runtime.Goexit, so Call then fails every message with the
// class panic and never returns: the caller learns of it in a deferred function.
func Call(ctx context.Context, h handlers.Handler, batch []*handlers.Message, deadline time.Time) error {
	attempt := &attemptContext{parent: ctx, deadline: deadline}
	returned := false
	defer func() {
		attempt.end()
		if !returned {
			failExited(batch)
		}
	}()
	err := handle(attempt, h, batch)
	returned = true

	if len(batch) == 1 && batch[0].Err() != nil {
		if err == nil {
			err = batch[0].Err()
		}
		batch[0].Fail(nil)
	}
	if (err != nil || len(batch) > 1) && !time.Now().Before(deadline) {
		return markLate(err, batch)
	}
	return err
}

func handle(ctx context.Context, h handlers.Handler, batch []*handlers.Message) (err error) {
	defer handlers.Recover(&err)
	return h.Handle(ctx, batch)
}

func markLate(err error, batch []*handlers.Message) error {
	for _, m := range batch {
		// A bad message may have been failed long before the deadline: a rule about timeouts must not catch it.
		if m.Err() != nil && !Classify(m.Err()).AtFault() {
			m.Fail(timedOut.Wrap(m.Err()))
		}
	}
	return timedOut.Wrap(err)
}

func failExited(batch []*handlers.Message) {
	err := panicked.Wrap(&handlers.PanicError{Value: "the handler called runtime.Goexit", Stack: debug.Stack()})
	for _, m := range batch {
		m.Fail(err)
	}
}

// attemptContext is context.WithDeadline, put off until someone waits on it or it has ended. That spares a quick
// handler a timer, and the lock on the parent that all workers share.
type attemptContext struct {
	parent   context.Context
	deadline time.Time

	once   sync.Once
	armed  atomic.Bool // inner and cancel are set
	ended  atomic.Bool
	inner  context.Context
	cancel context.CancelFunc
}

func (c *attemptContext) arm() context.Context {
	c.once.Do(func() {
		c.inner, c.cancel = context.WithDeadline(c.parent, c.deadline)
		c.armed.Store(true)
		if c.ended.Load() { // end may have looked before armed was set
			c.cancel()
		}
	})
	return c.inner
}

func (c *attemptContext) end() {
	c.ended.Store(true)
	if c.armed.Load() {
		c.cancel()
	}
}

func (c *attemptContext) Deadline() (time.Time, bool) {
	if earlier, ok := c.parent.Deadline(); ok && earlier.Before(c.deadline) {
		return earlier, true
	}
	return c.deadline, true
}

func (c *attemptContext) Done() <-chan struct{} { return c.arm().Done() }

func (c *attemptContext) Err() error {
	if !c.ended.Load() && c.parent.Err() == nil && time.Now().Before(c.deadline) {
		return nil
	}
	return c.arm().Err()
}

// Value asks the inner context once there is one, which lets derived contexts attach to it without a goroutine.
func (c *attemptContext) Value(key any) any {
	if c.armed.Load() {
		return c.inner.Value(key)
	}
	return c.parent.Value(key)
}
