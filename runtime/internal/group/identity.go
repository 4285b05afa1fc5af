package group

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/runtime/internal/broker"
)

// sourceOf starts the ID of each message that a group reads from one incarnation of a stream.
func sourceOf(group string, d *broker.Durable) string {
	origin := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", group, d.Stream, d.StreamCreated.UnixNano()))
	return fmt.Sprintf("%x", origin[:10])
}

// idBlock is the size of the allocations that a worker cuts IDs from. One that is kept keeps no more than this alive.
const idBlock = 512

// id returns a message's ID, as a piece of block.
func (s *session) id(it *item, block *strings.Builder) string {
	if it.guest != nil {
		return it.guest.letter.MessageID
	}
	var buf [48]byte
	id := strconv.AppendUint(append(append(buf[:0], s.source...), '-'), it.seq, 10)
	if block.Cap()-block.Len() < len(id) {
		block.Reset()
		block.Grow(idBlock)
	}
	block.Write(id)
	return block.String()[block.Len()-len(id):]
}

// sequence is the message's place in the source stream.
func (it *item) sequence() uint64 {
	if it.guest != nil {
		return it.guest.letter.Sequence
	}
	return it.seq
}

// describe names a message for an operator.
func (s *session) describe(it *item) string {
	return s.setup.Stream + " #" + strconv.FormatUint(it.sequence(), 10)
}
