package deadletter

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/jserr"
)

const (
	putTimeout = time.Minute // far below orphanAge, so that the sweep leaves a Put's parts alone
	headerRoom = 384         // for the headers of a stored message, the label's value aside
	maxName    = 255         // of a group or class
	maxClasses = 2048        // a subject must fit the server's control line of 4 KiB
)

// Put stores a letter, and returns nil only once the dead-letter stream has confirmed all of it. The same message
// put twice with the same Replays, within the stream's duplicate window, is one letter. Put is safe for concurrent use.
func (s *Store) Put(ctx context.Context, l *Letter) error {
	if err := s.put(ctx, l); err != nil {
		return fmt.Errorf("store dead letter: %w", err)
	}
	return nil
}

func (s *Store) put(ctx context.Context, l *Letter) error {
	if l.Group == "" || len(l.Group) > maxName || len(classListOf(l)) > maxClasses {
		return fmt.Errorf("%w: a letter needs a group of 1 to %d bytes, and classes of at most %d in all", ErrInvalid, maxName, maxClasses)
	}
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()

	sh, err := s.shelve(ctx, l)
	if err != nil {
		return err
	}
	ack, err := s.write(ctx, l, sh, true)
	if err != nil || !ack.Duplicate {
		return err
	}

	// The server remembers an ID, not a letter: the first may have been purged since, or never have found room.
	first, err := s.letterAt(ctx, ack.Sequence)
	switch {
	case err == nil && identity(first) == identity(l):
		return nil
	case err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrUnreadable):
		return err
	}
	_, err = s.write(ctx, l, sh, false)
	return err
}

// identity is equal for two letters of one failure. It covers the content, which an edit changes.
func identity(l *Letter) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %q %d %d %t", l.Group, l.MessageID, l.Stream, l.Sequence, l.Replays, l.Edited)
	if l.Edited {
		for name, value := range headerLines(l.Header) {
			fmt.Fprintf(h, " %q %q", name, value)
		}
		h.Write(l.Data)
	}
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:16])
}

// write publishes the parts, if any, and then the message that makes them a letter.
func (s *Store) write(ctx context.Context, l *Letter, sh shelf, deduplicate bool) (*jetstream.PubAck, error) {
	stream, err := s.bind(ctx)
	if err != nil {
		return nil, err
	}
	cfg := &stream.CachedInfo().Config
	room := int(s.conn.MaxPayload())
	if cfg.MaxMsgSize > 0 {
		room = min(room, int(cfg.MaxMsgSize))
	}
	if room -= headerRoom; room < headerRoom {
		return nil, fmt.Errorf("max_payload, or max_msg_size of stream %s, is too small: raise it to 1 KiB or more", cfg.Name)
	}

	// JSON can make a text six times as long, and three texts share half the room.
	lb, body := encode(l, min(maxLabelText, room/36))
	text, err := lb.header()
	if err != nil {
		return nil, err
	}
	if len(body) > min(maxInline, room-len(text)) {
		for chunk := range slices.Chunk(body, room) {
			ack, err := s.publish(ctx, cfg.Name, &nats.Msg{Subject: s.layout.part(l.Group), Data: chunk})
			if err != nil {
				s.dropParts(ctx, lb.Parts)
				return nil, err
			}
			lb.Parts = append(lb.Parts, ack.Sequence)
		}
		body, sh.parts = nil, len(lb.Parts)
		if text, err = lb.header(); err != nil {
			return nil, err
		}
	}

	msg := &nats.Msg{Subject: s.layout.letter(sh), Header: nats.Header{labelHeader: {text}}, Data: body}
	if deduplicate {
		msg.Header.Set(jetstream.MsgIDHeader, identity(l))
	}
	ack, err := s.publish(ctx, cfg.Name, msg)
	// After any other error the letter may have been stored after all, and needs its parts.
	if errors.Is(err, ErrFull) || err == nil && ack.Duplicate {
		s.dropParts(ctx, lb.Parts)
	}
	return ack, err
}

func (s *Store) publish(ctx context.Context, stream string, msg *nats.Msg) (*jetstream.PubAck, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	ack, err := s.js.PublishMsg(ctx, msg, jetstream.WithExpectStream(stream))
	switch {
	case err == nil && ack.Stream == stream:
		return ack, nil
	case err == nil:
		s.unbind()
		return nil, fmt.Errorf("stream %q answered in place of %s: keep %s.> out of other streams", ack.Stream, stream, s.layout)
	case jserr.Full(err):
		return nil, fmt.Errorf("%w in stream %s: purge or replay some, or raise its max_bytes or the server's limits (%w)", ErrFull, stream, err)
	}
	s.unbind()
	if jserr.Denial(s.conn, string(s.layout)+".") != nil {
		return nil, fmt.Errorf("publish to stream %s was denied: allow this NATS user to publish to %s.> (%w)", stream, s.layout, err)
	}
	return nil, fmt.Errorf("publish to stream %s: %w", stream, err)
}

// dropParts removes the parts of a letter that was not stored. What it cannot remove is left to the sweep.
func (s *Store) dropParts(ctx context.Context, parts []uint64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second) // its end may be why
	defer cancel()
	if _, err := s.deleteAll(ctx, parts); err != nil {
		s.log.Debug("parts of an unstored dead letter are left to the sweep", "error", err)
	}
}
