package deadletter

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/jserr"
)

// deleteWorkers bounds a process's deletions in flight, over all groups: they share the server's queue of API requests.
const deleteWorkers = 64

// place is where a letter lies in the stream.
type place struct {
	seq   uint64
	parts []uint64
}

func (r *record) place() place { return place{r.seq, r.Parts} }

// remove deletes letters, and returns how many were there. Parts go last: a failure leaves orphans, which the sweep
// finds, and never a letter without its parts.
func (s *Store) remove(ctx context.Context, letters []place) (uint64, error) {
	var seqs, parts []uint64
	for _, l := range letters {
		seqs, parts = append(seqs, l.seq), append(parts, l.parts...)
	}
	removed, err := s.deleteAll(ctx, seqs)
	if err == nil {
		_, err = s.deleteAll(ctx, parts)
	}
	return removed, err
}

// deleteAll deletes messages, many at a time, and returns how many were there.
func (s *Store) deleteAll(ctx context.Context, seqs []uint64) (uint64, error) {
	var next, deleted atomic.Uint64
	workers, ctx := errgroup.WithContext(ctx)
	for range min(len(seqs), deleteWorkers) {
		workers.Go(func() error {
			for i := next.Add(1) - 1; i < uint64(len(seqs)); i = next.Add(1) - 1 {
				switch err := s.deleteOne(ctx, seqs[i]); {
				case err == nil:
					deleted.Add(1)
				case !isGone(err):
					return fmt.Errorf("delete dead letters: %w", err)
				}
			}
			return nil
		})
	}
	err := workers.Wait()
	return deleted.Load(), err
}

func (s *Store) deleteOne(ctx context.Context, seq uint64) error {
	if err := s.deleting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.deleting.Release(1)
	_, err := s.request(ctx, "MSG.DELETE", apiRequest{Seq: seq, NoErase: true})
	return err
}

func isGone(err error) bool {
	refused := jserr.Refusal(err)
	return refused.ErrorCode == jserr.SequenceNotFound || refused.ErrorCode == jserr.DeleteFailed && refused.Description == "no message found"
}

// purgeThrough deletes the messages under a subject filter up to and including a sequence, in one request.
func (s *Store) purgeThrough(ctx context.Context, subject string, seq uint64) (uint64, error) {
	answer, err := s.request(ctx, "PURGE", apiRequest{Filter: subject, Seq: seq + 1})
	if err != nil {
		return 0, fmt.Errorf("purge dead letters: %w", err)
	}
	return answer.Purged, nil
}
