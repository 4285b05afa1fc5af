package deadletter

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// seek returns the first sequence stored at or after t, and how many messages under a subject filter follow from it on.
// last is the stream's last sequence.
func (s *Store) seek(ctx context.Context, subject string, t time.Time, last uint64) (seq, pending uint64, err error) {
	seq, pending, err = s.startOf(ctx, jetstream.ConsumerConfig{
		FilterSubject: subject, DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &t,
	})
	if err != nil {
		return 0, 0, err
	}
	if first, err := s.message(ctx, seq, anySubject); first == nil || !first.Time.Before(t) {
		return seq, pending, err
	}

	// When the rest of the block that holds t is deleted, a 2.10 server answers with the start of the stream.
	for end := last + 1; seq < end; {
		middle := seq + (end-seq)/2
		switch m, err := s.message(ctx, middle, anySubject); {
		case err != nil:
			return 0, 0, err
		case m != nil && m.Time.Before(t):
			seq = m.Sequence + 1
		default:
			end = middle
		}
	}
	return s.startOf(ctx, jetstream.ConsumerConfig{
		FilterSubject: subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: seq,
	})
}

// startOf returns the sequence at which a reader would start, and how many messages it would have.
func (s *Store) startOf(ctx context.Context, cfg jetstream.ConsumerConfig) (seq, pending uint64, err error) {
	reader, err := s.openReader(ctx, cfg)
	if err != nil {
		return 0, 0, err
	}
	defer s.closeReader(ctx, reader)
	return reader.CachedInfo().Delivered.Stream + 1, reader.CachedInfo().NumPending, nil
}
