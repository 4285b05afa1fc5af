package deadletter

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/jserr"
)

// census is the server's count of the messages under a subject filter, and the stream's state at that moment.
type census struct {
	*jetstream.StreamInfo
	shelves map[shelf]uint64
}

func (s *Store) census(ctx context.Context, subject string) (*census, error) {
	info, err := ask(ctx, s, func(ctx context.Context, stream jetstream.Stream) (*jetstream.StreamInfo, error) {
		return stream.Info(ctx, jetstream.WithSubjectFilter(subject))
	})
	if err != nil {
		return nil, fmt.Errorf("count dead letters: %w", err)
	}
	c := &census{StreamInfo: info, shelves: make(map[shelf]uint64, len(info.State.Subjects))}
	for subject, n := range info.State.Subjects {
		if sh, ok := s.layout.shelf(subject); ok {
			c.shelves[sh] += n
		}
	}
	return c, nil
}

// message returns the stored message with a sequence or, given a subject filter, the first under it from that sequence
// on. It returns nil if there is none.
func (s *Store) message(ctx context.Context, seq uint64, filter string) (*jetstream.RawStreamMsg, error) {
	answer, err := s.request(ctx, "MSG.GET", apiRequest{Seq: seq, NextBySubject: filter})
	if jserr.Refusal(err).ErrorCode == jetstream.JSErrCodeMessageNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read dead letters: %w", err)
	}
	m := answer.Message
	header, _ := nats.DecodeHeadersMsg(m.Header) // a part has none, and a letter without is found unreadable
	return &jetstream.RawStreamMsg{Subject: m.Subject, Sequence: m.Seq, Time: m.Time, Header: header, Data: m.Data}, nil
}

// recordAt is message for letters.
func (s *Store) recordAt(ctx context.Context, seq uint64, filter string) (*record, error) {
	msg, err := s.message(ctx, seq, filter)
	if msg == nil {
		return nil, err
	}
	if _, ok := s.layout.shelf(msg.Subject); !ok {
		return nil, nil
	}
	return s.layout.record(msg), nil
}

func (s *Store) letterAt(ctx context.Context, seq uint64) (*Letter, error) {
	r, err := s.recordAt(ctx, seq, "")
	if err != nil {
		return nil, err
	}
	if r == nil {
		return nil, ErrNotFound
	}
	return s.load(ctx, r)
}

// load returns the whole letter of a record that was read with its body.
func (s *Store) load(ctx context.Context, r *record) (*Letter, error) {
	if r.Problem != "" {
		return nil, r.unreadable(r.Problem)
	}
	body := r.inline
	for _, seq := range r.Parts {
		part, err := s.message(ctx, seq, "")
		if err != nil {
			return nil, err
		}
		if part == nil {
			return nil, s.missingPart(ctx, r)
		}
		body = append(body, part.Data...)
	}
	return r.decode(body)
}

// missingPart tells a letter that was deleted while it was being read from one that is damaged.
func (s *Store) missingPart(ctx context.Context, r *record) error {
	still, err := s.message(ctx, r.seq, "")
	switch {
	case err != nil:
		return err
	case still == nil:
		return noLetter(r.ID)
	}
	return r.unreadable("a part of it has been removed from the stream")
}

func noLetter(id string) error {
	return fmt.Errorf("dead letter %s %w: it may have been replayed or purged", id, ErrNotFound)
}
