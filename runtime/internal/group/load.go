package group

import "slices"

// A keyLoad counts one key's calls, for max_in_flight_per_key and ramp_up. Where policies have different key_by,
// several lanes share it.
type keyLoad struct {
	key     string
	calls   int
	waiting []*brake // for one of them to end
}

// keyIsBusy reports whether l's key has as many calls as it may. If so, the end of the next lifts l's brake.
func (s *session) keyIsBusy(l *lane, allowed int) bool {
	load := s.loads[l.throttleKey]
	if load == nil || load.calls < allowed {
		return false
	}
	if !slices.Contains(load.waiting, &l.brake) {
		load.waiting = append(load.waiting, &l.brake)
	}
	return true
}

func (s *session) countIn(c *call) {
	key := c.lane.throttleKey
	if key == "" {
		return
	}
	if c.load = s.loads[key]; c.load == nil {
		c.load = &keyLoad{key: key}
		s.loads[key] = c.load
	}
	c.load.calls++
}

func (s *session) countOut(c *call) {
	if s.whole.why == busy {
		s.lift(&s.whole)
	}
	load := c.load
	if load == nil {
		return
	}
	for _, b := range load.waiting {
		if b.why == busy {
			s.lift(b)
		}
	}
	load.waiting = load.waiting[:0]
	if load.calls--; load.calls == 0 && len(s.loads) > spareLanes {
		delete(s.loads, load.key)
	}
}
