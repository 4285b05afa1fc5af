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

// backward calls visit with the letters on a shelf between two sequences, newest first.
//
// A stream can only be asked for the next message, so this searches ever longer spans, each by halves: about two
// requests a letter, however the letters are spread, and the server reads little else from disk.
func (s *Store) backward(ctx context.Context, sh shelf, from, to uint64, visit func(*record) error) error {
	onShelf := s.layout.letters(sh)
	var search func(lo, hi uint64) error
	search = func(lo, hi uint64) error {
		if lo > hi {
			return nil
		}
		oldest, err := s.recordAt(ctx, lo, onShelf)
		if oldest == nil || oldest.seq > hi {
			return err
		}
		mid := oldest.seq + (hi-oldest.seq)/2
		if err := search(mid+1, hi); err != nil {
			return err
		}
		if err := search(oldest.seq+1, mid); err != nil {
			return err
		}
		return visit(oldest)
	}

	for span := uint64(64); from <= to; span *= 4 {
		lo := to - min(span-1, to-from)
		if err := search(lo, to); err != nil {
			return err
		}
		to = lo - 1
	}
	return nil
}

// newest returns the sequence of the selection's last letter up to a sequence, whether or not it matches; 0 if none.
func (s *Store) newest(ctx context.Context, sel *selection, to uint64) (seq uint64, err error) {
	err = s.backward(ctx, sel.shelf, sel.from, min(to, sel.to), func(r *record) error {
		if !sel.Until.IsZero() && !r.DeadAt.Before(sel.Until) {
			return nil
		}
		seq = r.seq
		return errStop
	})
	return seq, unlessStop(err)
}

// recent calls visit with the selection's letters up to a sequence, newest first, until s.scanTime is spent.
// It returns the sequence to go on from, or 0 if it has seen them all.
func (s *Store) recent(ctx context.Context, sel *selection, to uint64, visit func(*record)) (rest uint64, err error) {
	const minSpan, maxSpan = 2048, 32768
	span, start := uint64(minSpan), time.Now()
	for {
		from := sel.from
		if sel.IDs == nil {
			if to, err = s.newest(ctx, sel, to); to == 0 {
				return 0, err
			}
			if !sel.unfiltered && sel.deep(to) {
				sel.unfiltered, span = true, minSpan
			}
			from = to - min(span-1, to-sel.from)
		}
		var found []*record
		began := time.Now()
		if err := s.each(ctx, sel, from, to, labelsOnly, func(r *record) error {
			r.inline, found = nil, append(found, r)
			return nil
		}); err != nil {
			return 0, err
		}
		for _, r := range slices.Backward(found) {
			visit(r)
		}
		if to = from - 1; to < sel.from {
			return 0, nil
		}
		if time.Since(start) >= s.scanTime {
			return to, nil
		}
		if time.Since(began) < s.scanTime/8 {
			span = min(2*span, maxSpan)
		}
	}
}

func unlessStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}
