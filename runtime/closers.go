package runtime

import (
	"slices"
	"sync"
	"time"
)

const closeTimeout = 3 * time.Second

// closers close retired handlers in the background, so that a slow one holds up neither messages nor reloads.
type closers struct {
	mu      sync.Mutex
	running []chan struct{}
}

func (c *closers) start(closeHandlers func()) {
	done := make(chan struct{})
	c.mu.Lock()
	c.running = append(slices.DeleteFunc(c.running, isClosed), done)
	c.mu.Unlock()
	go func() {
		defer close(done)
		closeHandlers()
	}()
}

// wait waits up to closeTimeout for all that have started.
func (c *closers) wait() {
	c.mu.Lock()
	running := slices.Clone(c.running)
	c.mu.Unlock()
	timeout := time.After(closeTimeout)
	for _, done := range running {
		select {
		case <-done:
		case <-timeout:
			return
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
