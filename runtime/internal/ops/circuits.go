package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
)

// keysPerQuestion keeps a question about circuits inside a small max_payload.
const keysPerQuestion = api.DefaultLimit

// CircuitQuery picks a page of circuits.
type CircuitQuery struct {
	Search string // part of the key, in any letter case
	State  string
	Paging
}

// An index lists every circuit in the fleet, in the order of the pages. Only a page's circuits are read in full.
type index struct {
	listings []listing
	partial  string
}

type listing struct {
	Key    string `json:"k"`
	Rank   int    `json:"r"`
	remote bool   // another replica has it, or has it worse
}

// The ranks of circuits, trouble first.
const (
	rankOpen = iota
	rankHalfOpen
	rankFailing
	rankWell
)

func rank(state string, failures int) int {
	switch {
	case state == api.Open:
		return rankOpen
	case state == api.HalfOpen:
		return rankHalfOpen
	case failures > 0:
		return rankFailing
	}
	return rankWell
}

func (l listing) place() place { return place{Rank: l.Rank, Name: l.Key} }

// Circuits returns a page of the fleet's circuits.
func (o *Ops) Circuits(ctx context.Context, q CircuitQuery) (api.Circuits, error) {
	if !slices.Contains([]string{"", api.Closed, api.Open, api.HalfOpen}, q.State) {
		return api.Circuits{}, fmt.Errorf("%w: state is closed, open or half_open, not %.40q", ErrInvalid, q.State)
	}
	all := o.index.get(ctx, o.gatherIndex)
	matches, counts := all.search(q)
	page, next, err := turn(matches, listing.place, q.Paging)
	if err != nil {
		return api.Circuits{}, err
	}
	circuits, partial := o.readPage(ctx, page)
	if q.State != "" { // the index is a moment older
		circuits = slices.DeleteFunc(circuits, func(c api.Circuit) bool { return c.State != q.State })
	}
	return api.Circuits{View: view(cmp.Or(partial, all.partial)), Total: len(matches), Counts: counts, Circuits: circuits, Next: next}, nil
}

func (x index) search(q CircuitQuery) (matches []listing, counts api.CircuitCounts) {
	text := strings.ToLower(q.Search)
	for _, l := range x.listings {
		if text != "" && !strings.Contains(strings.ToLower(l.Key), text) {
			continue
		}
		state, count := api.Closed, &counts.Closed
		switch l.Rank {
		case rankOpen:
			state, count = api.Open, &counts.Open
		case rankHalfOpen:
			state, count = api.HalfOpen, &counts.HalfOpen
		}
		if *count++; q.State == "" || q.State == state {
			matches = append(matches, l)
		}
	}
	return matches, counts
}

// readPage reads circuits in full. It leaves out those that have gone since they were listed.
func (o *Ops) readPage(ctx context.Context, page []listing) (circuits []api.Circuit, partial string) {
	var own, remote []string
	for _, l := range page {
		if l.remote {
			remote = append(remote, l.Key)
		} else {
			own = append(own, l.Key)
		}
	}
	found := map[string][]api.Circuit{}
	add := func(circuits []api.Circuit) {
		for _, c := range circuits {
			found[c.Key] = append(found[c.Key], c)
		}
	}
	add(o.ownCircuits(ctx, own))
	for keys := range slices.Chunk(remote, keysPerQuestion) {
		answers, lacking := o.askCircuits.gather(ctx, keys)
		partial = cmp.Or(partial, lacking)
		for _, a := range answers {
			add(a.value)
		}
	}
	circuits = make([]api.Circuit, 0, len(page))
	for _, l := range page {
		if views := found[l.Key]; len(views) > 0 {
			circuits = append(circuits, worstCircuit(views))
		}
	}
	return circuits, partial
}

func worstCircuit(views []api.Circuit) api.Circuit {
	return slices.MinFunc(views, func(a, b api.Circuit) int {
		return cmp.Compare(rank(a.State, a.FailureCount), rank(b.State, b.FailureCount))
	})
}

func (o *Ops) gatherIndex(ctx context.Context) index {
	var shared []string
	for name, b := range o.ownBreakers() {
		if b.Scope == config.Fleet {
			shared = append(shared, name)
		}
	}
	slices.Sort(shared)
	answers, partial := o.askIndex.gatherOthers(ctx, shared)

	// Each replica's list is sorted by key, so that neither sort has much to do.
	all := o.ownListings(ctx, nil)
	for _, a := range answers {
		for _, l := range a.value {
			l.remote = true
			all = append(all, l)
		}
	}
	slices.SortStableFunc(all, func(a, b listing) int { return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.Rank, b.Rank)) })
	all = slices.CompactFunc(all, func(a, b listing) bool { return a.Key == b.Key }) // keeps the worst
	slices.SortStableFunc(all, func(a, b listing) int { return cmp.Compare(a.Rank, b.Rank) })
	return index{all, partial}
}

// ownListings lists this replica's circuits, but not those of the sorted fleet-wide breakers that the asker has too.
func (o *Ops) ownListings(_ context.Context, shared []string) (listings []listing) {
	wanted := o.ownBreakers()
	maps.DeleteFunc(wanted, func(name string, b *config.Breaker) bool {
		_, known := slices.BinarySearch(shared, name)
		return known && b.Scope == config.Fleet
	})
	if len(wanted) == 0 {
		return nil
	}
	for _, c := range o.opts.Fleet.Circuits() {
		if wanted[c.Breaker] != nil {
			listings = append(listings, listing{Key: c.Key, Rank: rank(c.State.String(), c.FailureCount)})
		}
	}
	return listings
}

func (o *Ops) ownBreakers() map[string]*config.Breaker {
	breakers := map[string]*config.Breaker{}
	for _, g := range o.opts.Groups() {
		if b := g.Config().Breaker; b != nil {
			breakers[b.Name] = b
		}
	}
	return breakers
}

func (o *Ops) ownCircuits(_ context.Context, keys []string) (circuits []api.Circuit) {
	for _, key := range keys {
		if c, err := o.opts.Fleet.Circuit(key); err == nil {
			circuits = append(circuits, o.describeCircuit(c))
		}
	}
	return circuits
}

func (o *Ops) describeCircuit(c fleet.Circuit) api.Circuit {
	d := api.Circuit{
		Key: c.Key, Breaker: c.Breaker, MessageKey: c.MessageKey, Scope: string(c.Scope),
		State: c.State.String(), HeldOpen: c.HeldOpen, Since: c.Since.UTC(),
		FailureCount: c.FailureCount, LastFailureAt: optional(c.LastFailureAt), LastError: c.LastError,
		LastMessage: c.LastMessage, LoneMessage: c.LoneMessage,
		Probe: describeProbe(c), NextProbeAt: optional(c.NextProbeAt),
		Timeline: make([]api.Transition, len(c.Timeline)), History: history(c.History),
	}
	if c.Scope == config.Process {
		d.Replica = o.self
	}
	for i, t := range c.Timeline {
		d.Timeline[i] = api.Transition{At: t.At.UTC(), State: t.State.String()}
	}
	return d
}
