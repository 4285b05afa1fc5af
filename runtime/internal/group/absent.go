package group

import (
	"slices"
	"time"
)

const (
	// maxAbsent bounds the memory of deferred messages. The others come back at their time, whatever happens.
	maxAbsent = 1 << 16
	// A message that is due this soon may be on its way to another replica, where a second Nak would run it twice.
	nearlyDue = 2 * time.Second
	// probeCandidates is how many messages are called back for a probe.
	probeCandidates = 16
)

// absences remembers the messages that lanes have turned away for long. A second Nak replaces the delay of the first,
// so they can be called back when an operator or a reload frees their key early.
type absences struct {
	byLane map[*lane][]absentee
	total  int
}

type absentee struct {
	seq   uint64
	reply string
	due   time.Time
}

func (a *absences) add(l *lane, it *item, due time.Time) {
	if a.total < maxAbsent {
		a.set(l, append(a.byLane[l], absentee{it.seq, it.reply, due}))
	}
}

func (a *absences) set(l *lane, away []absentee) {
	if a.total += len(away) - len(a.byLane[l]); len(away) == 0 {
		delete(a.byLane, l)
		return
	}
	if a.byLane == nil {
		a.byLane = map[*lane][]absentee{}
	}
	a.byLane[l] = away
}

// callBack brings forward the deferred messages that no policy would stop now, or all of them.
func (s *session) callBack(all bool, now time.Time) {
	called, perSecond := 0, s.redeliveryBudget()
	for l, away := range s.absences.byLane {
		away = slices.DeleteFunc(away, func(m absentee) bool { return m.due.Sub(now) < nearlyDue })
		stay := len(away)
		switch why := s.setup.awaiting(l, now).why; {
		case all, why == none:
			stay = 0
		case why == probeDue:
			stay = max(0, stay-probeCandidates) // the last to leave have failed least
		}
		for _, m := range away[stay:] {
			if due := now.Add(time.Duration(called/perSecond) * time.Second); due.Before(m.due) && s.held[m.seq] == nil {
				s.settler.Delay(m.reply, due)
				called++
			}
		}
		s.absences.set(l, away[:stay])
	}
}
