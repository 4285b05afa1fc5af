package resilience

import (
	"slices"
	"time"
)

// Lease is a claim that lapses unless its holder renews it, so that a dead holder blocks nobody for long.
type Lease struct {
	Holder string    `json:"holder,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
}

// Live reports whether the lease has yet to lapse.
func (l Lease) Live(now time.Time) bool { return now.Before(l.Until) }

// Same reports whether l and other are one claim, however often either was renewed.
func (l Lease) Same(other Lease) bool { return l.Holder == other.Holder && l.Since.Equal(other.Since) }

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Success Outcome = iota
	Failure
	Neutral // says nothing about the dependency
)

// Probe is one place for a trial call. A probe that outlasts its epoch still fills its place, but its outcome no
// longer counts.
type Probe struct {
	Lease
	ID     int64  `json:"id"`
	Epoch  int64  `json:"epoch"`
	Label  string `json:"label,omitzero"` // what is being tried
	Done   bool   `json:"done,omitzero"`
	Passed bool   `json:"passed,omitzero"`
}

// Running reports whether the probe's call may still be under way.
func (p Probe) Running(now time.Time) bool { return !p.Done && p.Live(now) }

// ProbeFree reports whether Claim would succeed.
func (b *Breaker) ProbeFree(s BreakerSettings, now time.Time) bool {
	if b.State == Closed || b.Held || b.State == Open && now.Before(b.NextProbe(s)) {
		return false
	}
	taken := 0
	for _, p := range b.Probes {
		if b.fills(p, now) {
			taken++
		}
	}
	return taken < max(s.HalfOpenProbes, 1)
}

// Claim starts a probe at lease.Since, if one is due and a place is free. The circuit is then half-open. The
// holder must Renew the lease until it calls Finish.
func (b *Breaker) Claim(s BreakerSettings, lease Lease, label string) (id int64, ok bool) {
	now := lease.Since
	if !b.ProbeFree(s, now) {
		return 0, false
	}
	b.ProbeNow(now)
	probe := Probe{Lease: lease, ID: b.stamp(now), Epoch: b.Epoch, Label: label}
	if i := slices.IndexFunc(b.Probes, func(p Probe) bool { return !b.fills(p, now) }); i >= 0 {
		b.Probes[i] = probe
	} else {
		b.Probes = append(b.Probes, probe)
	}
	return probe.ID, true
}

// Awaits reports whether the outcome of a probe would count.
func (b *Breaker) Awaits(holder string, id int64) bool {
	p := b.unfinished(holder, id)
	return p != nil && p.Epoch == b.Epoch
}

// Renew extends a probe's lease, and reports whether it still has its place.
func (b *Breaker) Renew(holder string, id int64, until time.Time) bool {
	p := b.unfinished(holder, id)
	if p != nil {
		p.Until = until
	}
	return p != nil
}

// Finish ends a probe. A failure starts another pause, the last success needed closes the circuit, and a neutral
// outcome frees the place for another probe.
func (b *Breaker) Finish(s BreakerSettings, holder string, id int64, outcome Outcome, now time.Time) {
	p := b.unfinished(holder, id)
	if p == nil {
		return
	}
	p.Done = true
	if p.Epoch != b.Epoch {
		return
	}
	switch outcome {
	case Success:
		p.Passed = true
		b.Conclude(s, now)
	case Failure:
		b.FailedProbes++
		b.pause(now)
	}
}

// Conclude closes the circuit if enough probes have passed. Finish does so itself; call it after Rebase, and when
// the settings change.
func (b *Breaker) Conclude(s BreakerSettings, now time.Time) {
	if b.ProbesPassed() >= max(s.HalfOpenProbes, 1) {
		b.Close(now)
	}
}

// ProbesPassed returns how many probes have passed since the circuit became half-open.
func (b *Breaker) ProbesPassed() (n int) {
	for _, p := range b.Probes {
		if p.Passed && p.Epoch == b.Epoch {
			n++
		}
	}
	return n
}

func (b *Breaker) fills(p Probe, now time.Time) bool {
	return p.Running(now) || p.Passed && p.Epoch == b.Epoch
}

func (b *Breaker) unfinished(holder string, id int64) *Probe {
	for i := range b.Probes {
		if p := &b.Probes[i]; p.ID == id && p.Holder == holder && !p.Done {
			return p
		}
	}
	return nil
}

// mergeProbes keeps, for each place, its latest claim and all that is known about it.
func (b *Breaker) mergeProbes(others []Probe) {
	for i, o := range others {
		if i == len(b.Probes) {
			b.Probes = append(b.Probes, o)
		}
		switch p := &b.Probes[i]; {
		case o.ID > p.ID:
			*p = o
		case o.ID == p.ID && o.Holder == p.Holder:
			p.Done, p.Passed = p.Done || o.Done, p.Passed || o.Passed
			if o.Until.After(p.Until) {
				p.Until = o.Until
			}
		}
	}
}
