package fleet

import (
	"slices"
	"time"
)

const maxHistory = 50

// The values of Action.What.
const (
	ActionProbe  = "probe"
	ActionOpen   = "open"
	ActionClose  = "close"
	ActionPause  = "pause"
	ActionResume = "resume"
)

// Action is something that an operator did. The caller gives Who and Reason, and the fleet fills in the rest.
// A history holds the last 50, oldest first.
type Action struct {
	At     time.Time `json:"at"`
	Who    string    `json:"who"`
	What   string    `json:"what"`
	Reason string    `json:"reason"`
	Before string    `json:"before"` // the state that was acted on
}

// history is never changed in place, so that it can be handed out. No two of its actions have the same time.
type history []Action

func (h history) last() Action {
	if len(h) == 0 {
		return Action{}
	}
	return h[len(h)-1]
}

// with returns the history after one more action.
func (h history) with(by Action, what, before string, now time.Time) history {
	return h.merge(history{{
		At:  latest(now.Round(0), h.last().At.Add(time.Nanosecond)),
		Who: clip(by.Who, maxKeyLength), What: what, Reason: clip(by.Reason, maxTextLength), Before: before,
	}})
}

func (h history) merge(other history) history {
	if len(other) == 0 {
		return h
	}
	all := slices.Concat(h, other)
	slices.SortFunc(all, func(a, b Action) int { return a.At.Compare(b.At) })
	all = slices.CompactFunc(all, func(a, b Action) bool { return a.At.Equal(b.At) })
	return slices.Clip(all[max(0, len(all)-maxHistory):])
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
