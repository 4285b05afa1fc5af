package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/runtime/internal/await"
)

// link is one of a Broker's two connections.
type link int

const (
	dataLink link = iota
	controlLink
)

func (l link) String() string { return [...]string{"data", "control"}[l] }

const (
	connecting = "connecting to NATS"
	maxCauses  = 8 // logged in one outage
)

// health follows both connections and tells of them as one: an outage is logged once for each different cause,
// however many attempts fail.
type health struct {
	log        *slog.Logger
	lost       chan error
	complaints rate.Sometimes

	mu      sync.Mutex
	why     [2]string // by link; empty while it is up
	logged  []string  // the causes of this outage
	retired bool
}

func newHealth(log *slog.Logger) *health {
	return &health{
		log:        log,
		lost:       make(chan error, 2),
		complaints: rate.Sometimes{Interval: 10 * time.Second},
		why:        [2]string{connecting, connecting},
	}
}

func (h *health) status() (ok bool, why string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	why = cmp.Or(h.why[dataLink], h.why[controlLink])
	return why == "", why
}

// firstAttempt waits until both connections have been tried, and returns why one is down.
func (h *health) firstAttempt(ctx context.Context) error {
	for {
		switch ok, why := h.status(); {
		case ok:
			return nil
		case why != connecting:
			return errors.New(why)
		}
		if !await.Sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// opened is up for a first connection, which must count before its callback comes. It yields to any later news.
func (h *health) opened(l link, addr string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.why[l] == connecting {
		h.markUp(l, addr)
	}
}

func (h *health) up(l link, addr string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.markUp(l, addr)
}

func (h *health) markUp(l link, addr string) {
	if h.retired || h.why[l] == "" {
		return
	}
	h.why[l] = ""
	if h.why == [2]string{} {
		h.logged = nil
		h.log.Info("connected to NATS", "server", addr)
	}
}

func (h *health) down(l link, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.retired {
		return
	}
	cause := causeOf(err)
	h.why[l] = "not connected to NATS: " + cause
	if len(h.logged) < maxCauses && !slices.Contains(h.logged, cause) {
		h.logged = append(h.logged, cause)
		h.log.Warn("not connected to NATS; trying again", "cause", cause)
	}
}

func (h *health) closed(l link, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.retired {
		err = fmt.Errorf("the %s connection to NATS is closed for good: %s", l, causeOf(err))
		h.why[l] = err.Error()
		h.lost <- err
	}
}

// complain logs an error that the client reports outside any call, such as a slow subscriber.
func (h *health) complain(err error) {
	if ok, _ := h.status(); ok {
		h.complaints.Do(func() { h.log.Warn("the NATS client reports an error", "error", err) })
	}
}

// retire silences the events of a deliberate close.
func (h *health) retire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retired = true
	h.why = [2]string{"the connection to NATS is closed", "the connection to NATS is closed"}
}

// causeOf words an error the same way at each attempt, without the local port.
func causeOf(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		return fmt.Sprintf("%s: %v", op.Addr, op.Err)
	}
	if err == nil || errors.Is(err, io.EOF) {
		return "the connection was closed"
	}
	return err.Error()
}
