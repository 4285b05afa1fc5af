package group

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/policy"
)

// A stage is where a message is in its life on this replica.
type stage uint8

const (
	gone       stage = iota // not held: new, settled or handed back
	unverified              // came while the session was in doubt of its durable
	following               // behind an earlier message of its order_by key
	loading                 // its record is being read
	queued                  // in a lane, for a worker and the policies
	sleeping                // waiting out a delay here
	running                 // in a handler
	recording               // its record or dead letter is being written
	onHold                  // waiting for an operator
	finished                // waiting for a cumulative ack
	stages
)

// overhead is charged to the byte budget for each message, on top of its payload, subject and headers.
const overhead = 512

// An item is a message that the session holds. All of it is guarded by the session's mutex, except that msg's
// contents, seq and published never change.
type item struct {
	msg        *nats.Msg
	seq        uint64
	published  int64  // Unix nanoseconds
	reply      string // the newest delivery's ack subject
	deliveries uint64
	size       int
	route      int
	batchLimit int // set when it runs again at once: its batch was split, or ended before its turn
	stage      stage
	blank      bool // known never to have run before this delivery
	stray      bool // outside the group's subjects

	extended time.Time // when its ack deadline last started
	since    time.Time // when it was queued
	lined    time.Time // when it began to wait for a batch, which may have been behind its key

	lane     *lane
	links    links[item]
	orderKey string
	behind   *item // the next message of its order_by key

	alarm *time.Timer // ends its sleep
	past  *past       // nil on a first delivery that hasn't failed
	guest *guest      // set on a replayed dead letter
}

// past is what has happened to a message before.
type past struct {
	fleet.Attempts
	loading  bool
	stored   bool // KV may hold a record, to be removed when the message is settled
	unsaved  bool // KV is behind this copy
	unproven bool // came back for no known reason, so its next call is marked in KV first
	suspect  bool // a process died while running it
	heldFor  *policy.Failure
}

// failure is the last that spent an attempt, or that an operator skipped.
func (p *past) failure() policy.Failure { return policy.Failure{Classes: p.Classes, Text: p.Error} }

var spareItems = sync.Pool{New: func() any { return new(item) }}

// recycle frees an item that was settled straight after its only call. Any other may still be known to an errand or a timer.
func (it *item) recycle() {
	if it.stage == gone && it.past == nil && it.blank && it.guest == nil {
		*it = item{}
		spareItems.Put(it)
	}
}

// history returns the item's past, which starts empty.
func (it *item) history() *past {
	if it.past == nil {
		it.past = &past{}
	}
	return it.past
}

// unread reports whether KV may know something of the item that this replica doesn't.
func (it *item) unread() bool { return it.past == nil && !it.blank }

func (it *item) suspect() bool { return it.past != nil && it.past.suspect }

// failures is how often the item has let a handler down.
func (it *item) failures() int {
	if it.past == nil {
		return 0
	}
	n := it.past.Count + it.past.Probes
	if it.past.suspect {
		n++
	}
	return n
}

func sizeOf(m *nats.Msg) int { return overhead + m.Size() }

// move changes an item's stage, and keeps the session's counts true.
func (s *session) move(it *item, to stage) {
	if it.stage == queued {
		s.dequeue(it)
	}
	s.count[it.stage]--
	s.bytes[it.stage] -= it.size
	it.stage = to
	s.count[to]++
	s.bytes[to] += it.size
}

// waitingBytes is the size of all that is held and not running.
func (s *session) waitingBytes() int {
	// What enters leaves the count of gone, which is therefore the negated total.
	return -s.bytes[gone] - s.bytes[running]
}

// holding is the number of items in the session.
func (s *session) holding() int { return -s.count[gone] }
