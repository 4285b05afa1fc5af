package deadletter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
)

const maxHeaderBytes = 64 << 10

// Replay asks for the letters that match now to be run again, and returns a job for each group that has any.
// It copies nothing, so it needs no room in the stream. A group that cannot be given its job does not keep the others
// from theirs: with an error, Replay also returns the jobs that it made.
func (s *Store) Replay(ctx context.Context, f Filter, by Actor) ([]Job, error) {
	sel, err := s.resolve(ctx, f, exactly)
	if err != nil {
		return nil, err
	}
	totals, ids := sumBy(sel.shelves, shelfGroup), map[string][]string{}
	if !sel.countedByShelf() {
		clear(totals)
		if err := s.all(ctx, sel, labelsOnly, func(r *record) error {
			if totals[r.Group]++; f.IDs != nil {
				ids[r.Group] = append(ids[r.Group], r.ID)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}

	jobs := []Job{}
	var refused error
	for _, group := range slices.Sorted(maps.Keys(totals)) {
		f.Group, f.IDs = group, ids[group]
		job := newJob(f, sel, totals[group], by)
		switch err := s.addJob(ctx, job); {
		case err == nil:
			jobs = append(jobs, job)
		case errors.Is(err, ErrBusy) || errors.Is(err, ErrUnreadable):
			refused = errors.Join(refused, err)
		default:
			return jobs, err
		}
	}
	return jobs, refused
}

func newJob(f Filter, sel *selection, total uint64, by Actor) Job {
	by = by.clipped()
	return Job{
		ID: newID(), Group: f.Group, Filter: f, Through: sel.to, AskedAt: sel.at,
		Who: by.Who, Reason: by.Reason, State: JobQueued, Total: total,
	}
}

// Edit replaces parts of a letter. A nil field keeps that part.
type Edit struct {
	Data   *[]byte
	Header *nats.Header
}

// EditAndReplay replaces a letter with an edited copy, which has a new ID, and replays that. The original is deleted
// last, once the copy and its job are stored.
func (s *Store) EditAndReplay(ctx context.Context, id string, e Edit, by Actor) (Job, error) {
	if err := e.validate(s.conn.MaxPayload()); err != nil {
		return Job{}, err
	}
	original, err := s.find(ctx, id)
	if err != nil {
		return Job{}, err
	}
	l, err := s.load(ctx, original)
	if err != nil {
		return Job{}, err
	}
	if l.Edited = true; e.Data != nil {
		l.Data = *e.Data
	}
	if e.Header != nil {
		l.Header = *e.Header
	}

	// From here on, a caller that hangs up must not leave the work half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putTimeout)
	defer cancel()
	edited, err := s.putCopy(ctx, l, original.shelf)
	if err != nil {
		return Job{}, fmt.Errorf("store the edited letter: %w", err)
	}
	job := newJob(Filter{Group: l.Group, IDs: []string{edited.ID}}, &selection{to: edited.seq, at: edited.DeadAt}, 1, by)
	job.EditOf = id
	if err := s.addJob(ctx, job); err != nil {
		_, undoErr := s.remove(ctx, []place{edited.place()})
		return Job{}, errors.Join(err, undoErr)
	}
	if _, err := s.remove(ctx, []place{original.place()}); err != nil {
		return job, fmt.Errorf("the edited letter is being replayed, but its original %s remains and should be purged: %w", id, err)
	}
	return job, nil
}

// putCopy stores a letter even if it equals one that is there: an edit that changes nothing must not find its original.
func (s *Store) putCopy(ctx context.Context, l *Letter, sh shelf) (*record, error) {
	sh.parts = 0
	ack, err := s.write(ctx, l, sh, false)
	if err != nil {
		return nil, err
	}
	r, err := s.recordAt(ctx, ack.Sequence, "")
	if r == nil && err == nil {
		err = errors.New("it was removed at once")
	}
	return r, err
}

func (e Edit) validate(maxPayload int64) error {
	switch {
	case e.Data == nil && e.Header == nil:
		return fmt.Errorf("%w: an edit needs a payload or headers", ErrInvalid)
	case e.Data != nil && int64(len(*e.Data)) > maxPayload:
		return fmt.Errorf("%w: the payload has %d bytes, and the server's max_payload is %d", ErrInvalid, len(*e.Data), maxPayload)
	case e.Header == nil:
		return nil
	}
	size := 0
	for name, value := range headerLines(*e.Header) {
		if name == "" || strings.ContainsAny(name, ": \t\r\n") || strings.ContainsAny(value, "\r\n") {
			return fmt.Errorf("%w: header %q: a name has no colon or space, and a value no line break", ErrInvalid, clip(name, 64))
		}
		size += len(name) + len(": \r\n") + len(value)
	}
	if size > maxHeaderBytes {
		return fmt.Errorf("%w: the headers have %d bytes, and at most %d are allowed", ErrInvalid, size, maxHeaderBytes)
	}
	return nil
}
