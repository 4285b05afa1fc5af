package group

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/fleet"
)

// Handlers are a group's constructed handlers. They stay open while the group or any call still uses them.
type Handlers struct {
	byRoute []handlers.Handler
	unused  func()
	users   atomic.Int64
}

// NewHandlers wraps one handler for each of a group's routes. unused is called once, after the last call has
// returned and no more will start. It must not block.
func NewHandlers(byRoute []handlers.Handler, unused func()) *Handlers {
	h := &Handlers{byRoute: byRoute, unused: unused}
	h.retain()
	return h
}

func (h *Handlers) retain() { h.users.Add(1) }

func (h *Handlers) release() {
	if h.users.Add(-1) == 0 {
		h.unused()
	}
}

// setup is one revision of a group: its settings, with the handlers and live policies that they name. It is immutable.
type setup struct {
	*config.Group
	handlers *Handlers
	controls *fleet.Controls
	breaker  *fleet.Breaker   // nil without one
	limiters []*fleet.Limiter // beside Limits
	keys     []config.KeyExpr // the distinct key_by of the policies; the first is the one that throttles go by
	permits  int              // the most that the group's own limits allow in a second; 0 without any
}

func newSetup(f *fleet.Fleet, cfg *config.Group, h *Handlers) *setup {
	p := &setup{Group: cfg, handlers: h, controls: f.Controls(cfg.Name)}
	addKey := func(k config.KeyExpr) {
		if k.IsSet() && !slices.Contains(p.keys, k) {
			p.keys = append(p.keys, k)
		}
	}
	if cfg.Breaker != nil {
		p.breaker = f.Breaker(cfg.Breaker.Name)
		addKey(cfg.Breaker.KeyBy)
	}
	for _, l := range cfg.Limits {
		p.limiters = append(p.limiters, f.Limiter(l.Name))
		addKey(l.KeyBy)
		if n := max(1, l.Rate.Within(time.Second)); !l.KeyBy.IsSet() && (p.permits == 0 || n < p.permits) {
			p.permits = n
		}
	}
	return p
}

// laneID is equal for two messages exactly when every policy gives them the same key.
func (p *setup) laneID(m *nats.Msg) string {
	switch len(p.keys) {
	case 0:
		return ""
	case 1:
		return p.keys[0].Of(m.Subject, m.Header)
	}
	id := make([]byte, 0, 64)
	for _, k := range p.keys {
		id = strconv.AppendQuote(id, k.Of(m.Subject, m.Header))
	}
	return string(id)
}

// place finds a message's route.
func (p *setup) place(it *item) {
	it.route, it.stray = p.Route(it.msg.Subject, it.msg.Header), !p.Covers(it.msg.Subject)
}

// messageKey is the Key that a handler sees.
func (p *setup) messageKey(it *item) string {
	if p.OrderBy.IsSet() || len(p.keys) == 0 {
		return it.orderKey
	}
	return p.keys[0].Of(it.msg.Subject, it.msg.Header)
}

// noKey stands for the key of messages that lack one.
const noKey = "\x00"

// throttleKey is what a throttle from m holds. The empty key holds the whole group.
func (p *setup) throttleKey(m *nats.Msg) string {
	if len(p.keys) == 0 {
		return ""
	}
	if key := p.keys[0].Of(m.Subject, m.Header); key != "" {
		return key
	}
	return noKey
}

// keyedBreaker reports whether each key has a circuit of its own.
func (p *setup) keyedBreaker() bool { return p.breaker != nil && p.Breaker.KeyBy.IsSet() }
