// Package ops answers an operator's questions and carries out their actions, for the whole fleet, on any replica.
//
// What is shared already is read from the fleet's state. What only each replica knows (its groups' states, its
// process-scoped circuits, its held keys) is gathered from the others over core NATS when someone asks. A replica that
// does not answer leaves a view partial, never absent.
package ops

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/await"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/group"
)

// The errors that blame the request. Any other means that something is out of reach.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrNotFound = errors.New("not found")
)

// Options are the parts of a replica that Ops works with.
type Options struct {
	Name    string // the fleet's
	Version string
	Conn    *nats.Conn
	Fleet   *fleet.Fleet
	Letters *deadletter.Store
	Groups  func() []*group.Group // sorted by name
	Log     *slog.Logger          // has a line for each action, so it should drop none
}

// Actor is who asks for an action, and why.
type Actor = deadletter.Actor

// Ops is one replica's door to the fleet. Its methods are safe for concurrent use. An action's effect shows in
// every view that is asked of the same Ops after the action has returned.
type Ops struct {
	opts    Options
	self    string
	peers   *peers
	journal *journal
	sampler *sampler

	askGroups   topic[string, []api.Group]
	askCharts   topic[int64, []api.Chart]
	askHeld     topic[HeldQuery, api.HeldKeys]
	askRelease  topic[release, released]
	askIndex    topic[[]string, []listing]
	askCircuits topic[[]string, []api.Circuit]
	askSteer    topic[steer, steered]
	askPing     topic[none, none]

	groups       cache[api.Groups]
	charts       cache[api.Charts]
	index        cache[index]
	letterCounts cache[map[string]uint64]

	releasing sync.Mutex // held from finding a held key to releasing it
}

type none struct{}

// New returns an Ops that can answer for this replica at once, and for the others while Run runs.
func New(opts Options) *Ops {
	o := &Ops{
		opts: opts, self: opts.Fleet.Replica(), peers: newPeers(opts),
		journal: newJournal(opts.Fleet, opts.Log), sampler: newSampler(time.Now()),
	}
	o.askGroups = newTopic(o.peers, "groups", o.ownGroups)
	o.askCharts = newTopic(o.peers, "charts", o.ownCharts)
	o.askHeld = newTopic(o.peers, "held", o.ownHeldKeys)
	o.askRelease = newTopic(o.peers, "release", o.releaseOwn)
	o.askIndex = newTopic(o.peers, "index", o.ownListings)
	o.askCircuits = newTopic(o.peers, "circuits", o.ownCircuits)
	o.askSteer = newTopic(o.peers, "steer", o.steerOwn)
	o.askPing = newTopic(o.peers, "ping", func(context.Context, none) none { return none{} })
	return o
}

// Run answers the other replicas, follows the record of actions and samples the charts, until ctx ends.
func (o *Ops) Run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return o.peers.run(ctx) })
	parts.Go(func() error { return o.journal.run(ctx) })
	parts.Go(func() error { return o.sampleCharts(ctx) })
	return parts.Wait()
}

// Identity names the fleet, this replica and its version.
func (o *Ops) Identity() api.Identity {
	return api.Identity{Fleet: o.opts.Name, Replica: o.self, Version: o.opts.Version}
}

// Fleet lists the live replicas, and which of them answer.
func (o *Ops) Fleet(ctx context.Context) api.Fleet {
	answers, partial := o.askPing.gather(ctx, none{})
	answering := map[string]bool{}
	for _, a := range answers {
		answering[a.from] = true
	}
	f := api.Fleet{View: view(partial), Name: o.opts.Name, Replica: o.self, Replicas: []api.Replica{}}
	for _, m := range o.opts.Fleet.Members() {
		f.Replicas = append(f.Replicas, api.Replica{
			Replica: m.Replica, Host: m.Host, Version: m.Version, Revision: m.Revision, ReloadError: m.ReloadError,
			StartedAt: m.Started, SeenAt: m.Seen, Answering: answering[m.Replica],
		})
	}
	return f
}

// refresh makes the next view of anything a fresh one.
func (o *Ops) refresh() {
	o.groups.drop()
	o.index.drop()
	o.letterCounts.drop()
}

// Reloaded follows an operator's reload of this replica, whether or not the file was accepted.
func (o *Ops) Reloaded(by Actor) { o.acted("reload", "replica "+o.self, by) }

// acted follows every action.
func (o *Ops) acted(what, target string, by Actor) {
	o.refresh()
	o.opts.Log.Info("operator action", "action", what, "on", target, "who", by.Who, "reason", by.Reason)
}

// settle gives the other replicas a moment to learn of an action, so that their answers don't contradict it.
func settle(ctx context.Context, agreed func() bool) {
	for pause := time.Millisecond; pause < time.Second && !agreed(); pause *= 2 {
		if !await.Sleep(ctx, pause) {
			return
		}
	}
}

func view(partial string) api.View { return api.View{Now: time.Now().UTC(), Partial: partial} }

// missing is the error for something that no replica has. Unless every one has answered, it may yet exist.
func missing(kind, name, partial string) error {
	if partial != "" {
		return fmt.Errorf("%s %.200q is unknown to the replicas in reach; %s", kind, name, partial)
	}
	return fmt.Errorf("%s %.200q %w", kind, name, ErrNotFound)
}
