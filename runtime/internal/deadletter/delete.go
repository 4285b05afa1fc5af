package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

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
				_, err := s.request(ctx, "MSG.DELETE", fmt.Appendf(nil, `{"seq":%d,"no_erase":true}`, seqs[i]))
				switch {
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

func isGone(err error) bool {
	const sequenceNotFound, deleteFailed = 10043, 10057
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (api.ErrorCode == sequenceNotFound || api.ErrorCode == deleteFailed && api.Description == "no message found")
}

// purgeThrough deletes the messages under a subject filter up to and including a sequence, in one request.
func (s *Store) purgeThrough(ctx context.Context, subject string, seq uint64) (uint64, error) {
	body, err := json.Marshal(jetstream.StreamPurgeRequest{Subject: subject, Sequence: seq + 1})
	if err != nil {
		return 0, err
	}
	purged, err := s.request(ctx, "PURGE", body)
	if err != nil {
		return 0, fmt.Errorf("purge dead letters: %w", err)
	}
	return purged, nil
}

// request calls the stream's API directly, because the client's Purge drops the count, and its DeleteMsg the error code.
func (s *Store) request(ctx context.Context, verb string, body []byte) (purged uint64, err error) {
	opts := s.js.Options()
	prefix := strings.TrimSuffix(cmp.Or(opts.APIPrefix, jetstream.DefaultAPIPrefix), ".")
	if opts.Domain != "" {
		prefix = "$JS." + opts.Domain + ".API"
	}
	return ask(ctx, s, func(ctx context.Context, stream jetstream.Stream) (uint64, error) {
		msg, err := s.conn.RequestWithContext(ctx, prefix+".STREAM."+verb+"."+stream.CachedInfo().Config.Name, body)
		if err != nil {
			return 0, err
		}
		var answer struct {
			Error  *jetstream.APIError `json:"error"`
			Purged uint64              `json:"purged"`
		}
		if err := json.Unmarshal(msg.Data, &answer); err != nil {
			return 0, err
		}
		if answer.Error != nil {
			return 0, answer.Error
		}
		return answer.Purged, nil
	})
}
