package fleet

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/config"
)

// maxKeys bounds the circuits of one breaker, and the throttles of one group.
const maxKeys = 100_000

// lastWrites bounds the writes that follow the end of the fleet's context.
const lastWrites = 3 * time.Second

// Options are what a Fleet is made from.
type Options struct {
	Replica string // unique to this start of this process
	Log     *slog.Logger
	Conn    *nats.Conn
	Domain  string // of JetStream, if any
	// Bucket binds to the state bucket on Conn, making it if need be. It is called again whenever the bucket may have gone.
	Bucket func(context.Context) (jetstream.KeyValue, error)
	// OnTransition, if set, hears of each change of a circuit's state as this replica sees it, wherever it was made.
	// It is called in order from one goroutine, with no lock held.
	OnTransition func(breaker, key string, to resilience.State)
}

// Fleet is one replica's part in the shared state. Its methods are safe for concurrent use.
type Fleet struct {
	replica string
	log     *slog.Logger
	seldom  rate.Sometimes

	kv     *kvStore
	memory *memoryStore
	mirror *mirror
	outbox *outbox

	breakers *breakers
	controls *controlSet
	roster   *roster
	limiters *limiters
	ledgers  *ledgers
}

// New returns a Fleet that shares nothing until Run is called.
func New(o Options) *Fleet {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	f := &Fleet{replica: o.Replica, log: o.Log, kv: newKVStore(o), memory: newMemoryStore()}
	f.seldom.First, f.seldom.Interval = 5, 10*time.Second
	f.outbox = newOutbox(f)
	f.breakers = newBreakers(f, o.OnTransition)
	f.controls = newControlSet(f)
	f.roster = newRoster(f)
	f.mirror = newMirror(f, f.breakers, f.controls, f.roster)
	f.limiters = newLimiters(f)
	f.ledgers = newLedgers(f)
	return f
}

// Run keeps the state in step with the other replicas until ctx ends. It then makes its last writes, hands back its
// leases and unspent permits, and returns nil. Call it once, and end it after the groups have drained.
func (f *Fleet) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	for _, run := range []func(context.Context){
		f.kv.run, f.mirror.run, f.roster.run, f.limiters.run, f.ledgers.run, f.breakers.announce, f.sweep, f.outbox.run,
	} {
		wg.Go(func() { run(ctx) })
	}
	f.breakers.tend(ctx)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	f.outbox.drain(last)
	wg.Wait()
	return nil
}

// Synced is closed once the shared state has been read, or reading it has kept failing on a live connection.
// Groups start after it, so that none makes a call through a circuit that is open.
func (f *Fleet) Synced() <-chan struct{} { return f.mirror.synced }

// Trouble says why KV is unreachable, denied or full, and is nil while it works. It never blocks.
func (f *Fleet) Trouble() error {
	if err := f.kv.trouble.Load(); err != nil {
		return *err
	}
	if err := f.mirror.blind.Load(); err != nil {
		return *err
	}
	return nil
}

// Store returns the fleet's bucket. The key prefixes listed in the package comment are taken.
func (f *Fleet) Store() Store { return f.kv }

// Replica returns this replica's name.
func (f *Fleet) Replica() string { return f.replica }

// Configure sets the breakers and limits. State carries over by name. Those left out go on working for whoever still
// holds them, but are no longer listed.
func (f *Fleet) Configure(breakers []*config.Breaker, limits []*config.Limit) {
	f.breakers.configure(breakers)
	f.limiters.configure(limits)
}

// Limiter returns a configured limit.
func (f *Fleet) Limiter(name string) *Limiter { return f.limiters.get(name) }

// Ledger returns the attempts of a group's messages. source is any text that names the incarnation of their stream.
func (f *Fleet) Ledger(group, source string) *Ledger { return f.ledgers.get(group, source) }

func (f *Fleet) store(scope config.Scope) Store {
	if scope == config.Process {
		return f.memory
	}
	return f.kv
}

// warn logs something that may recur at any rate.
func (f *Fleet) warn(msg string, args ...any) {
	f.seldom.Do(func() { f.log.Warn(msg, args...) })
}
