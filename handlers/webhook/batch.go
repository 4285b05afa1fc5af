package webhook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/template"
)

var (
	permanent  = handlers.NewClass("permanent")
	decode     = handlers.NewClass("decode")
	errNotJSON = handlers.Permanent(handlers.Undecodable(errors.New("it is not JSON, so it cannot be sent in a batch's array")))
)

// parcel is the messages of a batch that share a target, and so a request.
type parcel struct {
	target
	items []item
}

type item struct {
	*handlers.Message
	json []byte
}

// round is the state of a batch that takes several requests.
type round struct {
	turns   handlers.Turns
	stopped map[string]bool // keys with a message that has failed
}

func (w *webhook) sendBatch(ctx context.Context, batch []*handlers.Message) error {
	parcels := w.pack(batch)
	if len(parcels) == 1 {
		return w.send(ctx, parcels[0].call(w.contentType))
	}
	r := &round{stopped: make(map[string]bool)}
	for _, p := range parcels {
		w.deliver(ctx, p, r)
	}
	return nil
}

// pack sorts a batch by target, and fails the messages that cannot be sent.
func (w *webhook) pack(batch []*handlers.Message) []parcel {
	var parcels []parcel
	latest := make(map[string]int) // by target
	for m := range handlers.Runnable(batch) {
		in := &template.Input{Message: m}
		json, err := w.content(in)
		if err == nil && w.body == nil && !in.IsJSON() {
			err = errNotJSON
		}
		if err != nil {
			m.Fail(err)
			continue
		}
		i := 0
		if len(parcels) == 0 || !w.oneTarget() {
			t, err := w.target(in)
			if err != nil {
				m.Fail(err)
				continue
			}
			name := fmt.Sprintf("%q %q %q", t.url, t.header, t.secretFile)
			var known bool
			// An ordered message that joined an earlier parcel could overtake one of its key.
			if i, known = latest[name]; !known || m.Ordered && i != len(parcels)-1 {
				i, latest[name] = len(parcels), len(parcels)
				parcels = append(parcels, parcel{target: t})
			}
		}
		parcels[i].items = append(parcels[i].items, item{m, json})
	}
	return parcels
}

// deliver sends one of several parcels, without the ordered keys that have stopped, and fails only its own messages.
// The runtime halves only a batch that failed whole, so a parcel that is refused for good is halved here.
func (w *webhook) deliver(ctx context.Context, p parcel, r *round) {
	p.items = slices.DeleteFunc(slices.Clone(p.items), func(it item) bool { return it.Ordered && r.stopped[it.Key] })
	if len(p.items) == 0 {
		return
	}
	before := r.turns
	err := r.turns.Take(ctx, func() error { return w.send(ctx, p.call(w.contentType)) })
	refused := errors.Is(err, permanent) || errors.Is(err, decode)
	if half := len(p.items) / 2; half > 0 && refused && !errors.Is(err, PrivateAddress) {
		r.turns = before // the first half inherits the turn, or a timeout could leave no message to answer for it
		w.deliver(ctx, parcel{p.target, p.items[:half]}, r)
		w.deliver(ctx, parcel{p.target, p.items[half:]}, r)
	} else if err != nil {
		for _, it := range p.items {
			it.Fail(err)
			r.stopped[it.Key] = true
		}
	}
}

// call describes the parcel by what its messages have in common. Its id depends on exactly which they are.
func (p parcel) call(contentType string) *call {
	first := p.items[0]
	c := &call{target: p.target, contentType: contentType, id: first.ID, subject: first.Subject, traced: first.Message}
	c.header = maps.Clone(p.header)

	size := 1
	for _, it := range p.items {
		size += len(it.json) + 1
	}
	c.body = append(make([]byte, 0, size), '[')
	ids := sha256.New()
	for _, it := range p.items {
		c.body = append(append(c.body, it.json...), ',')
		ids.Write([]byte(it.ID + "."))
		c.attempt = max(c.attempt, it.Attempt)
		if it.Subject != c.subject {
			c.subject = ""
		}
	}
	c.body[len(c.body)-1] = ']'

	if len(p.items) > 1 {
		c.id, c.traced = fmt.Sprintf("batch_%x", ids.Sum(nil)[:16]), &handlers.Message{}
	}
	return c
}
