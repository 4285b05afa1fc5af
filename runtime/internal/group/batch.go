package group

import (
	"slices"
	"time"
)

// batchSize shrinks to what a call has time for, since a message that gets no turn has still spent its permit.
func (s *session) batchSize(l *lane) int {
	if l.fits > 0 {
		return min(l.fits, s.setup.Batch.Size)
	}
	return s.setup.Batch.Size
}

// noteEase lets a batch that has shrunk grow again, after a call with time to spare.
func (l *lane) noteEase(c *call, now time.Time) {
	if l.fits == len(c.items) && now.Sub(c.began) < c.setup.Timeout/3 {
		l.fits *= 2
	}
}

// batchIsFull reports whether waiting could not make l's next batch larger.
func (s *session) batchIsFull(l *lane) bool {
	short := s.batchSize(l) - l.queue.len
	if short > 0 && short <= s.count[following] { // of which only those behind a queued message can join
		for it := l.queue.front; it != nil && short > 0; it = it.links.next {
			for next := it.behind; next != nil && short > 0; next = next.behind {
				short--
			}
		}
	}
	return short <= 0 || s.waitingBytes() >= byteBudget
}

// gather fills c with l's next batch: messages for the same handler as the first, each key's in order.
func (s *session) gather(l *lane, c *call, now time.Time) verdict {
	head, size := l.queue.front, s.batchSize(l)
	if head.batchLimit > 0 {
		size = min(size, head.batchLimit)
	} else if due := head.lined.Add(s.setup.Batch.Wait); now.Before(due) && !s.batchIsFull(l) {
		return verdict{why: filling, whole: len(s.setup.keys) == 0, until: due}
	}

	fits := func(it *item) bool {
		return len(c.items) < size && it.route == head.route && !it.suspect() && !s.expired(it, now)
	}
	// The search for other routes' messages to pass over is bounded, so that a long lane stays cheap.
	for it, seen := head, 0; it != nil && len(c.items) < size && seen < 8*size; it, seen = it.links.next, seen+1 {
		if !fits(it) {
			continue
		}
		c.items = append(c.items, it)
		for next := it.behind; next != nil && fits(next) && s.canJoin(next, l); next = next.behind {
			c.items = append(c.items, next)
		}
	}
	return verdict{}
}

// canJoin reports whether a message that follows another of its key would go straight to l, were it first.
func (s *session) canJoin(it *item, l *lane) bool {
	blank := it.past == nil || (!it.past.loading && !it.past.Skipped && it.past.Count+it.past.Crashes == 0)
	return blank && !it.stray && !it.withdrawn() && s.setup.laneID(it.msg) == l.id
}

// split runs the messages of a batch again in two halves, to find the one that made the whole call fail for good.
func (s *session) split(c *call, now time.Time) {
	for _, it := range c.items {
		s.stepBack(it)
	}
	s.rerun(c.items, (len(c.items)+1)/2, now)
}

// rerun puts messages of a call that has ended first in their lane, for batches of up to limit that wait for no more.
func (s *session) rerun(items []*item, limit int, now time.Time) {
	for _, it := range slices.Backward(items) {
		if it.batchLimit = limit; it.stage == running {
			s.start(it, now)
		}
	}
}
