package group

import (
	"time"

	"github.com/weir/weir/runtime/internal/policy"
)

// noticeFor is how long a fault stays in the status after it last happened.
const noticeFor = 10 * time.Second

// A notice is a fault that keeps some message from being finished.
type notice struct {
	text string
	at   time.Time
}

// complain logs a fault, and shows it in the status for a while.
func (g *Group) complain(what string, err error) {
	g.deps.Log.Error(what, "error", err)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fault = notice{what + ": " + err.Error(), time.Now()}
}

func (g *Group) recovered() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fault = notice{}
}

// logFailure returns a function that logs what became of a failed message, to be called away from the session's mutex.
func (s *session) logFailure(what string, it *item, f policy.Failure) func() {
	p := it.history()
	attempts, retryIn := p.Count, time.Until(p.NotBefore)
	return func() {
		attrs := []any{"subject", it.msg.Subject, "sequence", it.sequence(), "attempts", attempts, "class", f.Class(), "error", f.Text}
		if retryIn > 0 {
			attrs = append(attrs, "retry_in", retryIn.Round(time.Millisecond))
		}
		if f.Stack != "" {
			attrs = append(attrs, "stack", f.Stack)
		}
		s.g.deps.Log.Warn(what, attrs...)
	}
}
