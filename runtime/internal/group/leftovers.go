package group

import (
	"sync"

	"github.com/weir/weir/runtime/internal/broker"
)

// leftovers are the ack subjects of the messages that a session dropped when it lost its lease. Handing them back spares
// the next holder a wait of ack_wait. A late one is harmless: only that holder pulls, and it merges duplicates.
type leftovers struct {
	mu      sync.Mutex // taken under a session's
	durable *broker.Durable
	replies []string
}

func (l *leftovers) add(d *broker.Durable, it *item) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.durable == nil || !sameDurable(l.durable, d) {
		l.durable, l.replies = d, nil
	}
	if it.guest == nil {
		l.replies = append(l.replies, it.reply)
	}
}

// handBack is for when d has just answered, since whatever cost the lease may lose Naks too.
func (l *leftovers) handBack(b *broker.Broker, d *broker.Durable, exclusive bool) {
	l.mu.Lock()
	from, replies := l.durable, l.replies
	l.replies = nil
	l.mu.Unlock()
	if len(replies) == 0 || !exclusive || !sameDurable(from, d) {
		return
	}
	settler := b.NewSettler(d)
	for _, reply := range replies {
		settler.Return(reply)
	}
	settler.Flush()
}
