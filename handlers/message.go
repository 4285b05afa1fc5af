package handlers

import (
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Message is one message of a stream. A handler must not change its fields, payload or headers:
// the next attempt, and a dead letter, use the same ones.
type Message struct {
	// ID is the same on every redelivery, retry and replay, and differs between groups. It has no dots.
	// Use it as an idempotency key.
	ID      string
	Subject string
	Header  nats.Header // may be nil
	Data    []byte

	Attempt  int       // from 1
	Sequence uint64    // in the source stream
	Time     time.Time // when the source stream stored it

	Key     string // from the group's key_by or order_by; empty without either
	Ordered bool   // Key is the order_by key

	err error
}

// Fail fails this message alone: the rest of its batch succeeds if the handler returns nil.
// Fail(nil) clears the failure. Different messages may be failed from different goroutines.
func (m *Message) Fail(err error) { m.err = err }

// Err returns what was last passed to Fail.
func (m *Message) Err() error { return m.err }

// HeaderValues returns the values of a header, whatever its letter case. NATS, unlike HTTP, keeps the case
// that the publisher wrote, so m.Header.Values finds only an exact match. Of several other spellings it takes
// the least, so that every attempt sees the same.
func (m *Message) HeaderValues(name string) []string {
	if values, ok := m.Header[name]; ok {
		return values
	}
	spelling := ""
	for key := range m.Header {
		if strings.EqualFold(key, name) && (spelling == "" || key < spelling) {
			spelling = key
		}
	}
	if spelling == "" {
		return nil
	}
	return m.Header[spelling]
}

// Msg is a message with its decoded payload.
type Msg[T any] struct {
	*Message
	Body T
}

// Runnable yields the messages of a batch that should still run. It leaves out those that have failed and,
// in an ordered group, the later messages of their keys, which the runtime runs again in their turn.
// A message that is failed inside the loop holds back its key in the same way.
func Runnable(batch []*Message) iter.Seq[*Message] {
	return func(yield func(*Message) bool) {
		var stopped map[string]bool
		for _, m := range batch {
			if m.Ordered && stopped[m.Key] {
				continue
			}
			if m.err == nil && !yield(m) {
				return
			}
			if m.err != nil && m.Ordered {
				if stopped == nil {
					stopped = make(map[string]bool)
				}
				stopped[m.Key] = true
			}
		}
	}
}
