package resilience

import (
	"cmp"
	"slices"
)

// The two windows are one log. They differ in how finely it is kept, and in when an entry expires.

// expiry returns the time from which s no longer counts.
func (l *Limiter) expiry(s Spend) int64 {
	window := min(int64(l.Rate.Window), int64(century))
	if l.Rate.Algorithm == FixedWindow {
		return s.At - s.At%window + window
	}
	return s.At + window
}

// horizon returns the start of the log's newest part. The log no longer knows what was free before that.
func (l *Limiter) horizon() int64 {
	if len(l.Spends) == 0 {
		return 0
	}
	newest := l.Spends[len(l.Spends)-1].At
	return newest - newest%int64(l.Rate.Resolution())
}

func (l *Limiter) windowAvailable(now int64) int {
	if now < l.horizon() {
		return 0
	}
	free := l.Rate.Permits
	for _, s := range slices.Backward(l.Spends) {
		if free <= 0 || l.expiry(s) <= now {
			break
		}
		free -= s.N
	}
	return max(free, 0)
}

func (l *Limiter) windowWhen(n int) int64 {
	free := l.Rate.Permits
	for _, s := range slices.Backward(l.Spends) {
		if free -= s.N; free < n {
			return l.expiry(s)
		}
	}
	return l.horizon()
}

func (l *Limiter) windowSpend(n int, at int64) {
	part := int64(l.Rate.Resolution())
	i, found := slices.BinarySearchFunc(l.Spends, at/part, func(s Spend, target int64) int {
		return cmp.Compare(s.At/part, target)
	})
	if found {
		l.Spends[i] = Spend{N: l.Spends[i].N + n, At: max(l.Spends[i].At, at)}
	} else {
		l.Spends = slices.Insert(l.Spends, i, Spend{N: n, At: at})
	}

	newest := l.Spends[len(l.Spends)-1].At
	live := slices.IndexFunc(l.Spends, func(s Spend) bool { return l.expiry(s) > newest })
	l.Spends = slices.Delete(l.Spends, 0, max(live, 0))
}

// windowAbsorb raises the log until, from every time on, it counts at least as many permits as other does.
func (l *Limiter) windowAbsorb(other []Spend) {
	logs := [2][]Spend{l.Spends, other}
	l.Spends = nil
	var sums [2]int
	for counted := 0; len(logs[0])+len(logs[1]) > 0; {
		side := 0 // the log with the newest entry
		if len(logs[0]) == 0 || len(logs[1]) > 0 && logs[1][len(logs[1])-1].At > logs[0][len(logs[0])-1].At {
			side = 1
		}
		rest := len(logs[side]) - 1
		s := logs[side][rest]
		logs[side] = logs[side][:rest]

		if sums[side] += s.N; sums[side] > counted {
			l.windowSpend(sums[side]-counted, s.At)
			counted = sums[side]
		}
	}
}
