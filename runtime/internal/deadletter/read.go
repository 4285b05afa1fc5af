package deadletter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/await"
)

// errStop, from a callback, ends a read early. The read returns it.
var errStop = errors.New("enough")

const anySubject = ">"

// depth is how much of each letter a read fetches.
type depth bool

const (
	labelsOnly depth = false
	withBodies depth = true
)

// each calls visit with the selection's letters between two sequences, oldest first.
func (s *Store) each(ctx context.Context, sel *selection, from, to uint64, d depth, visit func(*record) error) error {
	from, to = max(from, sel.from), min(to, sel.to)
	sift := func(r *record) error {
		if ok, err := s.matches(ctx, sel.Filter, r); !ok {
			return err
		}
		return visit(r)
	}
	if sel.IDs == nil {
		subject := s.layout.letters(sel.shelf)
		if sel.unfiltered {
			subject = anySubject
		}
		return s.scan(ctx, subject, from, to, d, func(m *jetstream.RawStreamMsg) error {
			if _, isPart := s.layout.partOf(m.Subject); isPart {
				return nil
			}
			return sift(s.layout.record(m))
		})
	}
	for _, seq := range slices.Sorted(maps.Keys(sel.ids)) {
		if seq < from || seq > to {
			continue
		}
		r, err := s.recordAt(ctx, seq, "")
		if r != nil && slices.Contains(sel.ids[seq], r.ID) {
			err = sift(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// all calls visit with all of the selection's letters, oldest first.
func (s *Store) all(ctx context.Context, sel *selection, d depth, visit func(*record) error) error {
	return s.each(ctx, sel, sel.from, sel.to, d, visit)
}

// scan calls visit with the messages under a subject filter between two sequences, oldest first.
//
// A reader can end early: it may expire under a slow visit, lose messages to a reconnect, or sit on a replica that
// lags. So only the stream says when the scan is over, and until then a new reader takes up where the last one ended.
func (s *Store) scan(ctx context.Context, subject string, from, to uint64, d depth, visit func(*jetstream.RawStreamMsg) error) error {
	const patience = 5
	for stalls := 0; from <= to; {
		next, err := s.message(ctx, from, subject)
		if next == nil || next.Sequence > to {
			return err
		}
		if from, err = s.scanOnce(ctx, subject, next.Sequence, to, d, visit); err != nil {
			return err
		}
		if from > next.Sequence {
			stalls = 0
			continue
		}
		if stalls++; stalls == patience {
			return fmt.Errorf("read dead letters: the server holds sequence %d but does not deliver it", from)
		}
		await.Sleep(ctx, time.Duration(stalls)*50*time.Millisecond)
	}
	return nil
}

// scanOnce reads what one reader delivers without a gap, and returns the sequence to go on from.
func (s *Store) scanOnce(ctx context.Context, subject string, from, to uint64, d depth, visit func(*jetstream.RawStreamMsg) error) (uint64, error) {
	reader, err := s.openReader(ctx, jetstream.ConsumerConfig{
		FilterSubject: subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, HeadersOnly: d == labelsOnly,
	})
	if err != nil {
		return from, err
	}
	defer s.closeReader(ctx, reader)

	// With bodies, fetches start small: a replay into a busy group holds what it has fetched for long.
	size, maxSize := uint64(1024), uint64(1024)
	if d == withBodies {
		size, maxSize = 16, 256
	}
	for delivered := uint64(0); from <= to; size = min(2*size, maxSize) {
		want := min(size, to-from+1)
		batch, err := reader.FetchNoWait(int(want))
		if err != nil {
			return from, fmt.Errorf("read dead letters: %w", err)
		}
		for msg := range batch.Messages() {
			meta, err := msg.Metadata()
			switch delivered++; {
			case ctx.Err() != nil:
				return from, ctx.Err()
			case err != nil || meta.Sequence.Consumer != delivered || meta.Sequence.Stream < from:
				return from, nil
			case meta.Sequence.Stream > to:
				return to + 1, nil
			}
			if err := visit(&jetstream.RawStreamMsg{
				Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Time: meta.Timestamp, Header: msg.Headers(), Data: msg.Data(),
			}); err != nil {
				return from, err
			}
			from, want = meta.Sequence.Stream+1, want-1
		}
		if want > 0 {
			break
		}
	}
	return from, nil
}

// openReader creates a short-lived consumer. The server removes one that its process leaves behind.
func (s *Store) openReader(ctx context.Context, cfg jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	cfg.AckPolicy, cfg.MemoryStorage, cfg.Replicas, cfg.InactiveThreshold = jetstream.AckNonePolicy, true, 1, 30*time.Second
	reader, err := ask(ctx, s, func(ctx context.Context, stream jetstream.Stream) (jetstream.Consumer, error) {
		return stream.CreateConsumer(ctx, cfg)
	})
	if err != nil {
		return nil, fmt.Errorf("create a consumer to read dead letters: %w", err)
	}
	return reader, nil
}

func (s *Store) closeReader(ctx context.Context, reader jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	info := reader.CachedInfo()
	if err := s.js.DeleteConsumer(ctx, info.Stream, info.Name); err != nil {
		s.log.Debug("a dead-letter reader is left to expire", "error", err)
	}
}
