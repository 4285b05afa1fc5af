package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/group"
)

// HeldQuery picks a page of held keys: one group's, or with an empty Group, all.
type HeldQuery struct {
	Group string `json:"group"`
	Paging
}

// HeldKeys lists the order_by keys that wait for an operator, on whichever replicas they are.
func (o *Ops) HeldKeys(ctx context.Context, q HeldQuery) (api.HeldKeys, error) {
	answers, partial := o.askHeld.gather(ctx, q)
	list, keys, more := api.HeldKeys{View: view(partial)}, []api.HeldKey{}, false
	for _, a := range answers {
		list.Total += a.value.Total
		keys, more = append(keys, a.value.HeldKeys...), more || a.value.Next != ""
	}
	slices.SortFunc(keys, compareHeld)
	var err error
	if list.HeldKeys, list.Next, err = turn(keys, placeOfHeld, q.Paging); more && len(list.HeldKeys) > 0 {
		list.Next = placeOfHeld(list.HeldKeys[len(list.HeldKeys)-1]).cursor()
	}
	return list, err
}

func placeOfHeld(k api.HeldKey) place  { return place{Name: k.Group, Sequence: k.Sequence} }
func compareHeld(a, b api.HeldKey) int { return placeOfHeld(a).compare(placeOfHeld(b)) }

func (o *Ops) ownHeldKeys(_ context.Context, q HeldQuery) api.HeldKeys {
	var keys []api.HeldKey
	for _, g := range o.ownNamed(q.Group) {
		keys = append(keys, o.heldIn(g)...)
	}
	slices.SortFunc(keys, compareHeld)
	page, next, _ := turn(keys, placeOfHeld, q.Paging) // the replica that asked reports a bad cursor
	return api.HeldKeys{Total: len(keys), HeldKeys: page, Next: next}
}

func (o *Ops) heldIn(g *group.Group) (keys []api.HeldKey) {
	name := g.Config().Name
	for _, k := range g.HeldKeys() {
		keys = append(keys, api.HeldKey{
			Group: name, Key: k.Key, Sequence: k.Sequence, Subject: k.Subject, Class: k.Class, Error: k.Error,
			Attempts: k.Attempts, Waiting: k.Waiting, Since: k.Since.UTC(), Replica: o.self,
		})
	}
	return keys
}

// RetryKey runs a held key's message again with fresh attempts, and returns the key as it was held.
func (o *Ops) RetryKey(ctx context.Context, key api.KeyRequest, who string) (api.HeldKey, error) {
	return o.release(ctx, release{KeyRequest: key, What: "retry", Who: who})
}

// SkipKey makes a dead letter of a held key's message, and returns the key as it was held.
func (o *Ops) SkipKey(ctx context.Context, key api.KeyRequest, who string) (api.HeldKey, error) {
	return o.release(ctx, release{KeyRequest: key, What: "skip", Who: who})
}

type release struct {
	api.KeyRequest
	What string `json:"action"`
	Who  string `json:"who"`
}

type released struct {
	Key   *api.HeldKey `json:"key"` // nil on a replica that does not hold it
	Error string       `json:"error"`
}

func (o *Ops) release(ctx context.Context, r release) (api.HeldKey, error) {
	if r.Group == "" || r.Key == nil && r.Sequence == 0 {
		return api.HeldKey{}, fmt.Errorf(`%w: give "group", and "key" or "sequence"`, ErrInvalid)
	}
	result, partial := o.askRelease.command(ctx, r, func(a released) bool { return a.Key != nil })
	switch where := fmt.Sprintf("in group %.200q, held", r.Group); {
	case result.Error != "":
		return api.HeldKey{}, errors.New(result.Error)
	case result.Key == nil && r.Sequence != 0:
		return api.HeldKey{}, missing(where+" sequence", strconv.FormatUint(r.Sequence, 10), partial)
	case result.Key == nil:
		return api.HeldKey{}, missing(where+" key", *r.Key, partial)
	}
	o.acted(r.What, "a held key of group "+r.Group, Actor{Who: r.Who, Reason: r.Reason})
	return *result.Key, nil
}

func (o *Ops) releaseOwn(ctx context.Context, r release) released {
	o.releasing.Lock()
	defer o.releasing.Unlock()
	for _, g := range o.ownNamed(r.Group) {
		keys := o.heldIn(g)
		i := slices.IndexFunc(keys, r.names)
		if i < 0 {
			continue
		}
		key := &keys[i]
		err := o.journal.record(ctx, bookOf(key.Group), api.Action{
			At: time.Now().UTC(), Who: r.Who, What: r.What, Target: fmt.Sprintf("%.200s", key.Key), Reason: r.Reason,
			Before: fmt.Sprintf("held at sequence %d", key.Sequence),
		})
		if err != nil {
			return released{Key: key, Error: err.Error()}
		}
		act := g.RetryKey
		if r.What == "skip" {
			act = g.SkipKey
		}
		if !act(key.Key) {
			return released{Key: key, Error: "the group has just left replica " + o.self + "; try again"}
		}
		o.refresh()
		return released{Key: key}
	}
	return released{}
}

// names reports whether r means k. JSON garbles a key that is not UTF-8, so that takes a sequence to be sure of.
func (r release) names(k api.HeldKey) bool {
	if r.Sequence == 0 {
		return r.Key != nil && *r.Key == k.Key
	}
	return r.Sequence == k.Sequence && (r.Key == nil || *r.Key == string([]rune(k.Key)))
}
