package group

import "time"

// batchIsFull reports whether waiting could not make l's next batch larger.
func (s *session) batchIsFull(l *lane) bool {
	short := s.setup.Batch.Size - l.queue.len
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
	head, size := l.queue.front, s.setup.Batch.Size
	if head.batchLimit > 0 {
		size = min(size, head.batchLimit)
	} else if due := head.since.Add(s.setup.Batch.Wait); now.Before(due) && !s.batchIsFull(l) {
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
	blank := it.past == nil || (!it.past.loading && it.past.Count+it.past.Crashes == 0)
	return blank && !it.stray && s.setup.laneID(it.msg) == l.id
}

// split runs the messages of a batch again in two halves, to find the one that made the whole call fail for good.
func (s *session) split(c *call, now time.Time) {
	half := (len(c.items) + 1) / 2
	for _, it := range c.items {
		it.batchLimit = half
		s.stepBack(it)
	}
	for i := len(c.items) - 1; i >= 0; i-- {
		if it := c.items[i]; it.stage == running {
			s.start(it, now)
		}
	}
}
