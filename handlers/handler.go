package handlers

import (
	"context"
	"encoding/json"
)

// Handler does a group's work. Most are made with [Func], [JSON], [Batch] or [JSONBatch].
type Handler interface {
	// Handle is called from up to Env.Concurrency goroutines at once. The batch is never empty, and holds one
	// message unless the group has `batch`. An error fails every message; nil acks all but those given to
	// [Message.Fail]. ctx ends at the group's timeout.
	Handle(ctx context.Context, batch []*Message) error
}

// Func handles one message at a time.
type Func func(ctx context.Context, m *Message) error

// Handle runs f on each message in turn. In a batch of several, an error or a panic fails only its own message,
// and those that don't get their turn run again, as [Turns] says.
func (f Func) Handle(ctx context.Context, batch []*Message) error {
	if len(batch) == 1 && batch[0].err == nil {
		return f(ctx, batch[0])
	}
	var turns Turns
	for m := range Runnable(batch) {
		if err := turns.Take(ctx, func() error { return f.isolate(ctx, m) }); err != nil {
			m.Fail(err)
		}
	}
	return nil
}

func (f Func) isolate(ctx context.Context, m *Message) (err error) {
	defer Recover(&err)
	return f(ctx, m)
}

// Batch handles a whole batch in one call.
type Batch func(ctx context.Context, batch []*Message) error

// Handle calls f.
func (f Batch) Handle(ctx context.Context, batch []*Message) error { return f(ctx, batch) }

// JSON is a [Func] whose payload is decoded by encoding/json. A payload that doesn't decode fails with the class
// decode, and f is not called.
func JSON[T any](f func(ctx context.Context, m Msg[T]) error) Handler {
	return Func(func(ctx context.Context, m *Message) error {
		var body T
		if err := json.Unmarshal(m.Data, &body); err != nil {
			return Undecodable(err)
		}
		return f(ctx, Msg[T]{m, body})
	})
}

// JSONBatch is a [Batch] whose payloads are decoded by encoding/json. A payload that doesn't decode fails alone,
// with the class decode; f gets the rest that are [Runnable], and is not called if there are none.
func JSONBatch[T any](f func(ctx context.Context, batch []Msg[T]) error) Handler {
	return Batch(func(ctx context.Context, batch []*Message) error {
		decoded := make([]Msg[T], 0, len(batch))
		for m := range Runnable(batch) {
			last := len(decoded)
			decoded = append(decoded, Msg[T]{Message: m})
			if err := json.Unmarshal(m.Data, &decoded[last].Body); err != nil {
				m.Fail(Undecodable(err))
				decoded = decoded[:last]
			}
		}
		if len(decoded) == 0 {
			return nil
		}
		return f(ctx, decoded)
	})
}
