package handlers

import (
	"context"
	"errors"
)

// ErrNotRun is given to [Message.Fail] for a message of a batch that didn't get its turn. It runs again at once, and
// spends no attempt. When that is said of every message in a call, the first has failed.
var ErrNotRun = errors.New("the batch ended before this message had its turn")

// Turns is for a handler that works through a batch in several requests, one after another, as [Func] does.
// Use a new one for each batch.
type Turns struct{ begun, over bool }

// Take returns what request does, or [ErrNotRun] in place of a failure that would not be its own: once ctx has ended,
// once an earlier request was throttled or fatal, or when ctx cuts it short after earlier ones used part of the time.
func (t *Turns) Take(ctx context.Context, request func() error) error {
	if t.over || ctx.Err() != nil {
		return ErrNotRun
	}
	first := !t.begun
	t.begun = true
	err := request()
	t.over = errors.Is(err, classThrottled) || errors.Is(err, classFatal)
	if err != nil && !first && ctx.Err() != nil {
		return ErrNotRun
	}
	return err
}
