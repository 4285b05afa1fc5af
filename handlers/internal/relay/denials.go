package relay

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/handlers"
)

var errDenied = errors.New("the NATS user may not publish to this subject; grant what `weir permissions` prints")

// denials ends the sends that the server refuses for lack of permission. The server tells only the connection's
// error handler, and leaves the send to time out. Conn.LastError won't do: it holds one error of many, and keeps it
// after the permission is granted.
type denials struct {
	next  nats.ErrHandler // the connection's own
	users int             // under watchedMu

	mu    sync.Mutex
	sends map[*awaited]struct{}
}

// awaited is a send that waits for its answer.
type awaited struct {
	subject string
	fail    context.CancelCauseFunc
}

// A connection has one error handler, so all senders on it share a watch, whichever order they close in.
var (
	watchedMu sync.Mutex
	watched   = make(map[*nats.Conn]*denials)
)

// watchDenials listens in on the connection's errors until env closes.
func watchDenials(env *handlers.Env) *denials {
	watchedMu.Lock()
	defer watchedMu.Unlock()
	conn := env.NATS
	d := watched[conn]
	if d == nil {
		d = &denials{next: conn.ErrorHandler(), sends: make(map[*awaited]struct{})}
		watched[conn] = d
		conn.SetErrorHandler(d.hear)
	}
	d.users++

	env.OnClose(func() error {
		watchedMu.Lock()
		defer watchedMu.Unlock()
		if d.users--; d.users == 0 {
			delete(watched, conn)
			conn.SetErrorHandler(d.next)
		}
		return nil
	})
	return d
}

func (d *denials) hear(conn *nats.Conn, sub *nats.Subscription, err error) {
	if d.next != nil {
		d.next(conn, sub, err)
	}
	_, quoted, _ := strings.Cut(err.Error(), "Violation for Publish to ")
	subject, unreadable := strconv.Unquote(quoted)
	if unreadable != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for send := range d.sends {
		if send.subject == subject {
			send.fail(errDenied)
		}
	}
}

// await returns a context that ends with the cause errDenied if subject is denied before forget is called.
func (d *denials) await(ctx context.Context, subject string) (_ context.Context, forget func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	send := &awaited{subject, cancel}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sends[send] = struct{}{}
	return ctx, func() {
		cancel(nil)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.sends, send)
	}
}
