package runtime

import (
	"context"
	"slices"
	"sync"
	"time"
)

// leastCloseTime is what handlers get to close in, however little of shutdown_timeout is left.
const leastCloseTime = 3 * time.Second

// closers close retired handlers in the background, so that a slow one holds up neither messages nor reloads.
type closers struct {
	mu      sync.Mutex
	running []*plugins
}

// start does nothing with nil.
func (c *closers) start(ps *plugins) {
	if ps == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = append(slices.DeleteFunc(c.running, func(ps *plugins) bool { return isClosed(ps.closed) }), ps)
	go ps.close()
}

// wait waits for all that have started, for the time that is left or leastCloseTime, and logs those that it gives up.
func (c *closers) wait(left time.Duration) {
	c.mu.Lock()
	running := slices.Clone(c.running)
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), max(left, leastCloseTime))
	defer cancel()
	for _, ps := range running {
		select {
		case <-ps.closed:
		case <-ctx.Done():
		}
		if !isClosed(ps.closed) {
			ps.log.Warn("shutdown_timeout passed; a plugin's OnClose has not returned, and is cut off")
		}
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
