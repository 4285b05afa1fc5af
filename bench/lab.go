package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// patience is how long anything may take, or go without progress, before its case fails.
const patience = time.Minute

// A lab is the world of one case: its folder, servers, processes and goroutines, none of which outlives it.
// As with a test's Fatal, a step that fails ends the case, so steps return no errors.
type lab struct {
	*result
	ctx      context.Context
	cancel   context.CancelCauseFunc
	running  sync.WaitGroup
	bin, dir string

	servers []*process
	address string // of the first server
	js      jetstream.JetStream
	stream  jetstream.Stream
}

var errFinished = errors.New("finished")

// experiment runs a case in a lab of its own. If it fails, the result has no figures.
func experiment(ctx context.Context, bin string, b benchmark) *result {
	l := &lab{result: &result{benchmark: b}, bin: bin}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.running.Go(func() {
		var err error
		l.dir, err = os.MkdirTemp(bin, "case-")
		l.check(err)
		b.method.run(l)
		l.cancel(errFinished)
	})
	l.running.Wait()
	_ = os.RemoveAll(l.dir) // run removes what is left
	if err := context.Cause(l.ctx); !errors.Is(err, errFinished) {
		return &result{benchmark: b, err: err}
	}
	return l.result
}

// check ends the case, and the calling goroutine, on an error.
func (l *lab) check(err error) {
	if err != nil {
		l.cancel(err)
		runtime.Goexit()
	}
}

func (l *lab) fail(format string, args ...any) { l.check(fmt.Errorf(format, args...)) }

// atEnd calls f when the case ends.
func (l *lab) atEnd(f func()) {
	l.running.Go(func() {
		<-l.ctx.Done()
		f()
	})
}

// every calls f at each interval, from now until stop is called or the case ends.
func (l *lab) every(interval time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(l.ctx)
	done := make(chan struct{})
	l.running.Go(func() {
		defer close(done)
		for ticks := time.Tick(interval); ctx.Err() == nil; {
			f()
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() { cancel(); <-done }
}

func (l *lab) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
		runtime.Goexit()
	}
}

// await polls until something has happened.
func (l *lab) await(what string, happened func() bool) {
	for began := time.Now(); !happened(); l.sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			l.fail("waited %s for %s", patience, what)
		}
	}
}

// countDown polls until nothing is left, for as long as the count moves.
func (l *lab) countDown(what string, left func() int) {
	for last, moved := 0, time.Now(); ; l.sleep(50 * time.Millisecond) {
		switch n := left(); {
		case n <= 0:
			return
		case n != last:
			last, moved = n, time.Now()
		case time.Since(moved) > patience:
			l.fail("waited %s for %s, with %d left", patience, what, n)
		}
	}
}

func (l *lab) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	l.check(err)
	return listener
}

// freeAddresses returns distinct loopback addresses for processes to listen on.
func (l *lab) freeAddresses(n int) (addresses []string) {
	for range n {
		listener := l.listen()
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}
