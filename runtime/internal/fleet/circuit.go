package fleet

import (
	"slices"
	"time"

	"github.com/weir/weir/resilience"
)

const maxTimeline = 20

// Transition is an entry of a circuit's timeline.
type Transition struct {
	At    time.Time        `json:"at"`
	State resilience.State `json:"state"`
}

// circuitRecord is what the replicas share about one circuit.
type circuitRecord struct {
	Breaker     string             `json:"breaker"`
	Key         string             `json:"key,omitzero"`
	KeyBy       string             `json:"key_by,omitzero"` // the breaker's, when the circuit last stopped a message or counted a failure
	Circuit     resilience.Breaker `json:"circuit"`
	LastFailure failureNote        `json:"last_failure,omitzero"`
	LastSetback time.Time          `json:"last_setback,omitzero"` // the last call that did not succeed, counted or not
	LastSuccess time.Time          `json:"last_success,omitzero"`
	Timeline    []Transition       `json:"timeline,omitempty"` // never changed in place
	History     history            `json:"history,omitempty"`
}

// failureNote describes the last failure.
type failureNote struct {
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
	Message string    `json:"message"`
	OtherAt time.Time `json:"other_at,omitzero"` // when a different message last failed
}

func (n failureNote) merge(other failureNote) failureNote {
	if other.At.After(n.At) {
		n, other = other, n
	}
	n.OtherAt = latest(n.OtherAt, other.OtherAt)
	if n.Message != other.Message {
		n.OtherAt = latest(n.OtherAt, other.At)
	}
	return n
}

func (r *circuitRecord) noteFailure(result Result, now time.Time) {
	note := failureNote{At: now, Error: clip(result.Error, maxTextLength), Message: clip(result.Message, maxKeyLength)}
	r.LastFailure = note.merge(r.LastFailure)
}

// noteState adds the circuit's state to the timeline, if it is new.
func (r *circuitRecord) noteState(now time.Time) {
	last := resilience.Closed
	if n := len(r.Timeline); n > 0 {
		last = r.Timeline[n-1].State
	}
	if last != r.Circuit.State {
		kept := r.Timeline[max(0, len(r.Timeline)-maxTimeline+1):]
		r.Timeline = append(slices.Clip(kept), Transition{At: now, State: r.Circuit.State})
	}
}

// obey carries out an operator's action.
func (r *circuitRecord) obey(what, keyBy string, now time.Time) {
	switch what {
	case ActionProbe:
		r.Circuit.ProbeNow(now)
	case ActionOpen:
		if r.Circuit.State == resilience.Closed {
			r.KeyBy = keyBy
		}
		r.Circuit.HoldOpen(now)
	case ActionClose:
		r.Circuit.Close(now)
	}
	r.noteState(now)
}

// circuit is this replica's view of one circuit: the stored record, and on top of it what has yet to be stored.
// Its breaker's lock guards it.
type circuit struct {
	circuitRecord
	settings resilience.BreakerSettings

	rev  uint64 // of the stored record that the view includes; 0 if none is known
	base int64  // that record's epoch

	unsent        bool      // this replica has counted failures that it has yet to store
	sharedSuccess time.Time // the last success that the others know of, or soon will
	announced     resilience.State
	waiters       waiters
}

// rebase takes in a stored record.
func (c *circuit) rebase(stored circuitRecord, rev uint64) {
	if ahead := c.Circuit.Rebase(stored.Circuit, c.base); !ahead {
		c.Timeline, c.KeyBy = stored.Timeline, stored.KeyBy
	}
	c.rev, c.base = rev, stored.Circuit.Epoch
	c.LastFailure = stored.LastFailure.merge(c.LastFailure)
	c.LastSetback = latest(c.LastSetback, stored.LastSetback)
	c.LastSuccess = latest(c.LastSuccess, stored.LastSuccess)
	c.sharedSuccess = latest(c.sharedSuccess, stored.LastSuccess)
	c.History = c.History.merge(stored.History)
}

// draft returns the view as a record to store.
func (c *circuit) draft() circuitRecord {
	r := c.circuitRecord
	r.Circuit = c.Circuit.Clone()
	return r
}

func circuitKey(breaker, key string) string { return circuitPrefix + Token(breaker) + "." + Token(key) }
