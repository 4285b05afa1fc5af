// Package deadletter keeps the messages that a group gave up on, and lets an operator list, export, purge and replay
// them. Letters live in one JetStream stream; replay jobs and the record of purges live in the fleet's store.
package deadletter

import (
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
)

// The errors that a caller can act on. Their text, as returned, is fit to show to an operator.
var (
	ErrInvalid    = errors.New("invalid request")
	ErrNotFound   = errors.New("not found")
	ErrBusy       = errors.New("too many unfinished replays")
	ErrFull       = errors.New("no room for dead letters")
	ErrUnreadable = errors.New("unreadable")
)

// Letter is a message that its group gave up on, with the reason.
type Letter struct {
	ID      string    // the letter's own; set on reading
	DeadAt  time.Time // when the stream stored it; set on reading
	Resumed bool      // set by Feed: the letter may have been offered before, here or by a replica that died

	MessageID string
	Group     string
	Stream    string
	Subject   string
	Sequence  uint64 // in Stream
	Header    nats.Header
	Data      []byte
	Key       string
	Published time.Time

	Class        string   // the one that is shown and counted
	Classes      []string // every class of the last failure
	Error        string
	Attempts     int
	FirstFailure time.Time
	Replays      int  // how often it has been replayed and has failed again
	Edited       bool // an operator changed Header or Data
}

// Entry is a letter without its headers and payload. In a list, a long Subject, Error or Key is cut short.
type Entry struct {
	ID           string    `json:"id,omitempty"`
	MessageID    string    `json:"message_id"`
	Group        string    `json:"group,omitempty"`
	Stream       string    `json:"stream"`
	Subject      string    `json:"subject"`
	Sequence     uint64    `json:"sequence"`
	Class        string    `json:"class"`
	Classes      []string  `json:"classes,omitempty"`
	Error        string    `json:"error"`
	Key          string    `json:"key,omitempty"`
	Attempts     int       `json:"attempts"`
	Replays      int       `json:"replays"`
	Edited       bool      `json:"edited,omitempty"`
	Size         int       `json:"size"` // of the payload, in bytes
	Published    time.Time `json:"published_at,omitzero"`
	FirstFailure time.Time `json:"first_failure_at,omitzero"`
	DeadAt       time.Time `json:"dead_at,omitzero"`
	Problem      string    `json:"problem,omitempty"` // why the letter cannot be read, if so
}

// Entry returns all that is known of the letter but its headers and payload.
func (l *Letter) Entry() Entry {
	return Entry{
		ID: l.ID, MessageID: l.MessageID, Group: l.Group, Stream: l.Stream, Subject: l.Subject, Sequence: l.Sequence,
		Class: l.Class, Classes: l.Classes, Error: l.Error, Key: l.Key, Attempts: l.Attempts, Replays: l.Replays,
		Edited: l.Edited, Size: len(l.Data), Published: l.Published, FirstFailure: l.FirstFailure, DeadAt: l.DeadAt,
	}
}

func (e *Entry) letter() *Letter {
	return &Letter{
		ID: e.ID, MessageID: e.MessageID, Group: e.Group, Stream: e.Stream, Subject: e.Subject, Sequence: e.Sequence,
		Class: e.Class, Classes: e.Classes, Error: e.Error, Key: e.Key, Attempts: e.Attempts, Replays: e.Replays,
		Edited: e.Edited, Published: e.Published, FirstFailure: e.FirstFailure, DeadAt: e.DeadAt,
	}
}

// MarshalJSON writes the whole letter: its Entry, "headers", and the payload in base64 as "data". JSON strings cannot
// hold what is not UTF-8, so such a subject, key or set of headers is given a second time, in base64.
func (l *Letter) MarshalJSON() ([]byte, error) {
	out := struct {
		Entry
		Header     nats.Header `json:"headers"`
		Data       []byte      `json:"data"`
		RawSubject []byte      `json:"subject_base64,omitempty"`
		RawKey     []byte      `json:"key_base64,omitempty"`
		RawHeader  [][2][]byte `json:"headers_base64,omitempty"` // name and value
	}{Entry: l.Entry(), Header: l.Header, Data: l.Data}

	if l.Header == nil {
		out.Header = nats.Header{}
	}
	if l.Data == nil {
		out.Data = []byte{}
	}
	if !utf8.ValidString(l.Subject) {
		out.RawSubject = []byte(l.Subject)
	}
	if !utf8.ValidString(l.Key) {
		out.RawKey = []byte(l.Key)
	}
	valid := true
	for name, value := range headerLines(l.Header) {
		valid = valid && utf8.ValidString(name) && utf8.ValidString(value)
	}
	if !valid {
		for name, value := range headerLines(l.Header) {
			out.RawHeader = append(out.RawHeader, [2][]byte{[]byte(name), []byte(value)})
		}
	}
	return json.Marshal(out)
}
