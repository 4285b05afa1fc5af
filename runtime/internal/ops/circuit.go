package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
)

// Circuit describes one circuit in full. A key of a keyed breaker that has not failed lately is closed.
func (o *Ops) Circuit(ctx context.Context, key string) (api.CircuitDetail, error) {
	views, partial := o.viewCircuit(ctx, key)
	if len(views) == 0 {
		return api.CircuitDetail{}, missing("circuit", key, partial)
	}
	d := api.CircuitDetail{View: view(partial), Circuit: views[0].value, Groups: []string{}}
	if d.Scope == string(config.Process) {
		var circuits []api.Circuit
		for _, v := range views {
			circuits = append(circuits, v.value)
			d.Replicas = append(d.Replicas, api.CircuitReplica{Replica: v.from, State: v.value.State, FailureCount: v.value.FailureCount})
		}
		d.Circuit = worstCircuit(circuits)
	}
	for _, g := range o.Groups(ctx).Groups {
		if g.Breaker == d.Breaker {
			d.Groups = append(d.Groups, g.Name)
			d.Backlog += g.Backlog
		}
	}
	slices.Sort(d.Groups)
	return d, nil
}

// viewCircuit returns a circuit as each replica that has it sees it, this one first.
func (o *Ops) viewCircuit(ctx context.Context, key string) (views []answer[api.Circuit], partial string) {
	answers, partial := o.askCircuits.gather(ctx, []string{key})
	for _, a := range answers {
		if len(a.value) > 0 {
			views = append(views, answer[api.Circuit]{a.from, a.value[0]})
		}
	}
	return views, partial
}

// Probe ends a circuit's pause or hold, so that the next message tries it.
func (o *Ops) Probe(ctx context.Context, key string, by Actor) (api.CircuitDetail, error) {
	return o.steer(ctx, steer{Key: key, What: fleet.ActionProbe, By: by})
}

// HoldOpen opens a circuit until it is probed or closed.
func (o *Ops) HoldOpen(ctx context.Context, key string, by Actor) (api.CircuitDetail, error) {
	return o.steer(ctx, steer{Key: key, What: fleet.ActionOpen, By: by})
}

// ForceClose closes a circuit without a probe. It needs a reason.
func (o *Ops) ForceClose(ctx context.Context, key string, by Actor) (api.CircuitDetail, error) {
	if strings.TrimSpace(by.Reason) == "" {
		return api.CircuitDetail{}, fmt.Errorf(`%w: forcing a circuit closed needs a "reason". %s`, ErrInvalid, api.CloseAdvice)
	}
	return o.steer(ctx, steer{Key: key, What: fleet.ActionClose, By: by})
}

// A steer is an action on a circuit. One replica that has the breaker records it, and the fleet's state takes it to the rest.
type steer struct {
	Key  string `json:"key"`
	What string `json:"action"`
	By   Actor  `json:"by"`
	On   string `json:"on"`
}

type steered struct {
	Tried   bool   `json:"tried"`
	Unknown bool   `json:"unknown"`
	Error   string `json:"error"`
}

func (o *Ops) steer(ctx context.Context, s steer) (api.CircuitDetail, error) {
	views, partial := o.viewCircuit(ctx, s.Key)
	if len(views) == 0 {
		return api.CircuitDetail{}, missing("circuit", s.Key, partial)
	}
	s.On = views[0].from
	switch result, partial := o.askSteer.command(ctx, s, func(a steered) bool { return a.Tried }); {
	case !result.Tried:
		return api.CircuitDetail{}, fmt.Errorf("the action may not have been taken: %s", cmp.Or(partial, "replica "+s.On+" has left"))
	case result.Unknown:
		return api.CircuitDetail{}, fmt.Errorf("circuit %.200q %w: that key has not failed lately, so it is closed", s.Key, ErrNotFound)
	case result.Error != "":
		return api.CircuitDetail{}, errors.New(result.Error)
	}

	settle(ctx, func() bool {
		views, _ := o.viewCircuit(ctx, s.Key)
		return !slices.ContainsFunc(views, func(v answer[api.Circuit]) bool { return !lastAction(v.value).Equal(lastAction(views[0].value)) })
	})
	o.acted(s.What, "circuit "+views[0].value.Key, s.By)
	return o.Circuit(ctx, s.Key)
}

func (o *Ops) steerOwn(ctx context.Context, s steer) steered {
	act := map[string]func(context.Context, string, fleet.Action) error{
		fleet.ActionProbe: o.opts.Fleet.ProbeNow, fleet.ActionOpen: o.opts.Fleet.HoldOpen, fleet.ActionClose: o.opts.Fleet.ForceClose,
	}[s.What]
	if s.On != o.self || act == nil {
		return steered{}
	}
	if err := act(ctx, s.Key, fleet.Action{Who: s.By.Who, Reason: s.By.Reason}); err != nil {
		return steered{Tried: true, Unknown: errors.Is(err, fleet.ErrUnknownCircuit), Error: err.Error()}
	}
	return steered{Tried: true}
}

func lastAction(c api.Circuit) time.Time {
	if len(c.History) == 0 {
		return time.Time{}
	}
	return c.History[0].At
}

func describeProbe(c fleet.Circuit) api.Probe {
	p := api.Probe{Passed: c.Probes.Passed, Needed: c.Probes.Needed, Running: make([]api.ProbeCall, len(c.Probes.Running))}
	for i, call := range c.Probes.Running {
		p.Running[i] = api.ProbeCall{Replica: call.Replica, Message: call.Message, Since: call.Since.UTC()}
	}
	switch {
	case c.State == resilience.Closed:
		p.Status = api.ProbeNone
	case c.HeldOpen:
		p.Status = api.ProbeHeld
	case c.State == resilience.Open && c.NextProbeAt.After(time.Now()):
		p.Status = api.ProbeScheduled
	case len(p.Running) > 0:
		p.Status = api.ProbeRunning
	default:
		p.Status = api.ProbeDue
	}
	return p
}

func optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}
