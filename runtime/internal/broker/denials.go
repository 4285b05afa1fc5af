package broker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/weir/weir/runtime/internal/config"
)

const (
	denialLifetime = 15 * time.Second
	maxDenials     = 1024
)

var (
	violation = regexp.MustCompile(`(?i)violation for (publish|subscription) to ("(?:[^"\\]|\\.)*")`)
	// ackNumbers ends an ack subject: delivery count, two sequences, time and pending count.
	ackNumbers = regexp.MustCompile(`^(\$JS\.ACK\..*)(?:\.\d+){5}$`)
)

// DeniedError is the server's refusal of a subject to this user.
type DeniedError struct {
	Subject   string
	Subscribe bool
}

func (e *DeniedError) Error() string {
	verb := "publish"
	if e.Subscribe {
		verb = "subscribe"
	}
	return fmt.Sprintf("the NATS user may not %s to %q; grant what `weir permissions` prints", verb, e.Subject)
}

// Denial returns a *DeniedError if the server lately refused a subject that matches this one, which may hold wildcards.
func (b *Broker) Denial(subject string) error { return b.denials.find(subject) }

// denials remembers permission violations. The server reports them to the connection and leaves the request that
// caused them unanswered, so without this a missing permission would look like a timeout.
type denials struct {
	apiPrefix string
	log       *slog.Logger
	logLimit  *rate.Limiter

	mu       sync.Mutex
	seen     map[DeniedError]time.Time
	inbox    error // set while no reply can arrive at all
	requests map[*awaited]struct{}
}

// awaited is a request that waits for its reply.
type awaited struct {
	subject string
	fail    context.CancelCauseFunc
}

func newDenials(apiPrefix string, log *slog.Logger) *denials {
	return &denials{
		apiPrefix: apiPrefix,
		log:       log,
		logLimit:  rate.NewLimiter(rate.Every(10*time.Second), 10),
		seen:      map[DeniedError]time.Time{},
		requests:  map[*awaited]struct{}{},
	}
}

// local strips the domain from an API subject, as a server in that domain does before it checks permissions.
func (d *denials) local(subject string) string {
	if rest, ok := strings.CutPrefix(subject, d.apiPrefix); ok {
		return jetstream.DefaultAPIPrefix + rest
	}
	return subject
}

func parseViolation(err error) (denied DeniedError, ok bool) {
	match := violation.FindStringSubmatch(err.Error())
	if match == nil {
		return denied, false
	}
	subject, err := strconv.Unquote(match[2])
	return DeniedError{
		Subject:   ackNumbers.ReplaceAllString(subject, "$1.>"),
		Subscribe: strings.EqualFold(match[1], "subscription"),
	}, err == nil
}

// record takes a violation; inbox says that it is of the subscription on which API replies arrive.
func (d *denials) record(denied DeniedError, inbox bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if inbox {
		d.inbox = &denied
	}
	for r := range d.requests {
		if inbox || strings.HasPrefix(d.local(denied.Subject)+".", r.subject+".") {
			r.fail(&denied)
		}
	}

	if time.Since(d.seen[denied]) > denialLifetime && d.logLimit.Allow() {
		d.log.Warn("NATS denied a subject", "error", &denied)
	}
	if len(d.seen) >= maxDenials {
		clear(d.seen) // whatever is still denied comes back with its next use
	}
	d.seen[denied] = time.Now()
}

func (d *denials) find(subject string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.seen, func(_ DeniedError, at time.Time) bool { return time.Since(at) > denialLifetime })
	for denied := range d.seen {
		// A mere overlap won't do: one durable's ack subjects overlap every other's in the second format.
		if a, b := d.local(denied.Subject), d.local(subject); config.SubjectCovers(a, b) || config.SubjectCovers(b, a) {
			return &denied
		}
	}
	return nil
}

// await calls fail if the API subject, or one below it, is denied before forget is called.
func (d *denials) await(api string, fail context.CancelCauseFunc) (forget func()) {
	r := &awaited{jetstream.DefaultAPIPrefix + api, fail}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.inbox != nil {
		fail(d.inbox)
	}
	d.requests[r] = struct{}{}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.requests, r)
	}
}

// resubscribing forgets a denied inbox: the client subscribes again on its next connection.
func (d *denials) resubscribing() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inbox = nil
}
