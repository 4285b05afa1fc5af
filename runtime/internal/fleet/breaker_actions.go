package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/resilience"
)

// ErrUnknownCircuit means that a key names no circuit of the current configuration.
var ErrUnknownCircuit = errors.New("no such circuit")

// ProbeNow ends the pause or hold of an open circuit, so that the next message probes it. Like the other actions, it
// reaches every replica whatever the breaker's scope, and fails without effect if it cannot be recorded.
func (f *Fleet) ProbeNow(ctx context.Context, circuitKey string, by Action) error {
	return f.act(ctx, circuitKey, ActionProbe, by)
}

// HoldOpen opens a circuit until it is probed or closed by an operator. The key need not have failed, or been seen.
func (f *Fleet) HoldOpen(ctx context.Context, circuitKey string, by Action) error {
	return f.act(ctx, circuitKey, ActionOpen, by)
}

// ForceClose closes a circuit without a probe.
func (f *Fleet) ForceClose(ctx context.Context, circuitKey string, by Action) error {
	return f.act(ctx, circuitKey, ActionClose, by)
}

// Circuit returns the circuit with this key, or ErrUnknownCircuit. A key that has not failed lately is closed.
func (f *Fleet) Circuit(circuitKey string) (Circuit, error) {
	b, key, err := f.resolve(circuitKey)
	if err != nil {
		return Circuit{}, err
	}
	return b.Describe(key), nil
}

// resolve splits a circuit's key. Both parts may hold colons, and the longest breaker name that fits wins.
func (f *Fleet) resolve(circuitKey string) (found *Breaker, key string, err error) {
	for _, b := range f.breakers.all() {
		n := len(b.name)
		if n > len(circuitKey) || circuitKey[:n] != b.name || found != nil && len(found.name) > n {
			continue
		}
		rest := circuitKey[n:]
		if rest != "" && (rest[0] != ':' || len(rest) == 1) {
			continue
		}
		rest = shortKey(rest[min(1, len(rest)):])
		b.mu.Lock()
		if b.inUse(rest) {
			found, key = b, rest
		}
		b.mu.Unlock()
	}
	if found == nil {
		return nil, "", unknownCircuit(circuitKey)
	}
	return found, key, nil
}

func unknownCircuit(key string) error {
	return fmt.Errorf("%w: %q", ErrUnknownCircuit, clip(key, maxTextLength))
}

func (f *Fleet) act(ctx context.Context, name, what string, by Action) error {
	b, key, err := f.resolve(name)
	if err != nil {
		return err
	}
	b.mu.Lock()
	known, shared, before := b.circuits[key] != nil, b.store == Store(f.kv), b.peek(key).Circuit.State.String()
	keyBy := b.keyBy
	b.mu.Unlock()
	// Under process scope, a key that is unknown here may be open on another replica.
	if shared && !known && what != ActionOpen {
		return unknownCircuit(name)
	}

	apply := func(r *circuitRecord, before string) {
		now := time.Now()
		r.History = r.History.with(by, what, before, now)
		r.obey(what, keyBy, now)
	}
	if shared {
		err = b.commit(ctx, key, func(r *circuitRecord, _ resilience.BreakerSettings) error {
			apply(r, r.Circuit.State.String())
			return nil
		})
	} else {
		var stored circuitRecord
		var rev uint64
		stored, rev, err = update(ctx, f.kv, circuitKey(b.name, key), func(r *circuitRecord, _ uint64) error {
			r.Breaker, r.Key = b.name, key
			apply(r, before)
			return nil
		})
		if err == nil {
			b.see(stored, rev)
		}
	}
	if err != nil {
		return fmt.Errorf("%s circuit %q: %w", what, clip(name, maxTextLength), err)
	}
	return nil
}
