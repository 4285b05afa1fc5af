package fleet

import "slices"

// permitQueue shares scarce permits among the waiters of one process. As permits appear they are dealt out evenly,
// to those who have waited longest first. A waiter that leaves its share unused for the queue's patience loses it.
type permitQueue struct {
	places   []permitPlace
	patience int64
	before   permitPlace // the last taker's place, as it was
}

type permitPlace struct {
	waiter Waiter
	wants  int
	share  int   // permits set aside
	until  int64 // when the share lapses
}

// take returns how many of the usable permits w gets, at most n. If none, w keeps or takes a place.
func (q *permitQueue) take(w Waiter, n, waiting, usable int, now int64) int {
	q.before.share = 0
	if len(q.places) == 0 && usable > 0 {
		return min(n, usable)
	}
	q.places = slices.DeleteFunc(q.places, func(p permitPlace) bool { return p.share > 0 && p.until <= now && p.waiter != w })
	i := q.index(w)
	if i < 0 {
		i = len(q.places)
		q.places = append(q.places, permitPlace{waiter: w})
	}
	p := &q.places[i]
	p.wants = max(n, waiting)

	free := q.deal(usable, now, w)
	got := min(n, usable, p.share+free)
	if got == 0 {
		p.share = 0 // its permits have lapsed or been handed back: it is owed new ones
		return 0
	}
	q.before = *p
	p.share, p.until = p.share-got, now+q.patience
	if p.share <= 0 || len(q.places) == 1 {
		q.places = slices.Delete(q.places, i, i+1)
	}
	return got
}

// deal gives those without a share an even one of the permits that are nobody's, and returns how many are left.
func (q *permitQueue) deal(usable int, now int64, taker Waiter) (free int) {
	free = usable
	without := 0
	for _, p := range q.places {
		if free -= p.share; p.share == 0 {
			without++
		}
	}
	for i := 0; i < len(q.places) && free > 0; i++ {
		if p := &q.places[i]; p.share == 0 {
			p.share, p.until = min(p.wants, (free+without-1)/without), now+q.patience
			free, without = free-p.share, without-1
			if p.waiter != taker {
				p.wake()
			}
		}
	}
	return max(free, 0)
}

// refund undoes the last take. The taker gets its share back, but no more time to use it: enough to wait for another
// limit's claim, and not enough to hold up the others while that limit is spent.
func (q *permitQueue) refund(n int) {
	if q.before.share > 0 && n > 0 {
		i := q.index(q.before.waiter)
		if i < 0 {
			i, q.places = 0, slices.Insert(q.places, 0, permitPlace{waiter: q.before.waiter, wants: q.before.wants})
		}
		q.places[i].share, q.places[i].until = min(q.places[i].share+n, q.before.share), q.before.until
	}
	for _, p := range q.places {
		if p.share == 0 && q.before.share < n {
			p.wake()
		}
	}
}

// reserved returns how many permits are set aside, and when the first share lapses.
func (q *permitQueue) reserved(now int64) (n int, lapses int64) {
	lapses = endOfTime
	for _, p := range q.places {
		if p.share > 0 && p.until > now {
			n, lapses = n+p.share, min(lapses, p.until)
		}
	}
	return n, lapses
}

// wakeAll wakes the waiters, who keep their places.
func (q *permitQueue) wakeAll() {
	for _, p := range q.places {
		p.wake()
	}
}

// tidy lets go of the last taker, which may keep much memory alive, once nobody is waiting.
func (q *permitQueue) tidy() {
	if len(q.places) == 0 {
		q.places, q.before = nil, permitPlace{}
	}
}

func (q *permitQueue) index(w Waiter) int {
	return slices.IndexFunc(q.places, func(p permitPlace) bool { return p.waiter == w })
}

func (p permitPlace) wake() {
	if p.waiter != nil {
		p.waiter.Wake()
	}
}
