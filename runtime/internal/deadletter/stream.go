package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const requestTimeout = 10 * time.Second

func (s *Store) bind(ctx context.Context) (jetstream.Stream, error) {
	if stream := s.stream.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	s.stream.Store(&stream)
	return stream, nil
}

func (s *Store) unbind() { s.stream.Store(nil) }

// ask makes one request of the stream, within requestTimeout. A stream that has gone is made anew.
func ask[T any](ctx context.Context, s *Store, request func(context.Context, jetstream.Stream) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for range 2 {
		var stream jetstream.Stream
		if stream, err = s.bind(ctx); err != nil {
			break
		}
		if answer, err = request(ctx, stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			break
		}
		s.unbind()
	}
	return answer, err
}

// census is the server's count of the messages under a subject filter, and the stream's state at that moment.
type census struct {
	*jetstream.StreamInfo
	shelves map[shelf]uint64
	letters uint64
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
			c.letters += n
		}
	}
	return c, nil
}

// message returns the stored message with a sequence, or nil if there is none.
func (s *Store) message(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	msg, err := ask(ctx, s, func(ctx context.Context, stream jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, seq, opts...)
	})
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, fmt.Errorf("read dead letters: %w", err)
	}
	return msg, nil
}

// recordAt returns the letter with a sequence, or nil if there is none.
func (s *Store) recordAt(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*record, error) {
	msg, err := s.message(ctx, seq, opts...)
	if msg == nil {
		return nil, err
	}
	if _, ok := s.layout.shelf(msg.Subject); !ok {
		return nil, nil
	}
	return s.layout.record(msg.Subject, msg.Sequence, msg.Time, msg.Header, msg.Data), nil
}

func (s *Store) letterAt(ctx context.Context, seq uint64) (*Letter, error) {
	r, err := s.recordAt(ctx, seq)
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
		part, err := s.message(ctx, seq)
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
	still, err := s.message(ctx, r.seq)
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
