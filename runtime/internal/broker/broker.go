// Package broker is Weir's side of NATS: the connections, the embedded server, durables, Weir's own storage,
// pulls and acks.
package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/runtime/internal/config"
)

const (
	reconnectWait = 250 * time.Millisecond // and up to as much again, at random
	pingInterval  = 2 * time.Second
	flushTimeout  = 2 * time.Second

	// A silent link is given up after this many pings. Data's answers wait behind deliveries.
	controlPings = 3
	dataPings    = 10
)

// Broker is a pair of connections that come back by themselves. It is safe for concurrent use.
type Broker struct {
	// Data carries pulls and acks, and Control all else, so that shared state never queues behind deliveries.
	Data, Control *nats.Conn
	// JS is on Control.
	JS jetstream.JetStream

	fleet     string
	urls      []string
	apiPrefix string // starts every JetStream API subject: "$JS.API." or the domain's
	log       *slog.Logger
	embedded  *embedded
	login     atomic.Pointer[config.NATS]
	health    *health
	denials   *denials
	slots     chan struct{} // one for each API request under way

	stateTuned, deadLettersTuned atomic.Bool
}

// Open starts the embedded server, if the plan has one, and connects. A server that is down or refuses the login
// is no error: Connected says why, and the connections keep trying for ever.
func Open(plan *config.Plan, log *slog.Logger) (*Broker, error) {
	if plan.NATS.Embedded == nil {
		return connect(plan, plan.NATS.URLs, log)
	}
	server, err := startEmbedded(plan.NATS, log)
	if err != nil {
		return nil, fmt.Errorf("start the embedded NATS server: %w", err)
	}
	b, err := connect(plan, []string{server.url()}, log)
	if err != nil {
		server.stop()
		return nil, err
	}
	b.embedded = server
	return b, nil
}

func connect(plan *config.Plan, urls []string, log *slog.Logger) (*Broker, error) {
	b := &Broker{
		fleet:     plan.Name,
		urls:      urls,
		apiPrefix: jetstream.DefaultAPIPrefix,
		log:       log,
		health:    newHealth(log),
		slots:     make(chan struct{}, maxRequests),
	}
	if domain := plan.NATS.Domain; domain != "" {
		b.apiPrefix = "$JS." + domain + ".API."
	}
	b.denials = newDenials(b.apiPrefix, log)
	b.Update(plan)

	var dials errgroup.Group
	dials.Go(func() (err error) { b.Data, err = b.dial(dataLink, dataPings); return err })
	dials.Go(func() (err error) { b.Control, err = b.dial(controlLink, controlPings); return err })
	err := dials.Wait()
	if err == nil {
		b.JS, err = jetstream.NewWithAPIPrefix(b.Control, b.apiPrefix)
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return b, nil
}

func (b *Broker) dial(link link, pings int) (*nats.Conn, error) {
	var conn atomic.Pointer[nats.Conn]
	options, err := b.loginOptions(&conn)
	if err != nil {
		return nil, err
	}
	up := func(nc *nats.Conn) { b.health.up(link, nc.ConnectedAddr()) }
	down := func(_ *nats.Conn, err error) {
		if link == controlLink {
			b.denials.resubscribing()
		}
		b.health.down(link, err)
	}
	options = append(options,
		nats.Name(fmt.Sprintf("weir %s (%s)", b.fleet, link)),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectWait, reconnectWait),
		nats.PingInterval(pingInterval),
		nats.MaxPingsOutstanding(pings),
		nats.FlusherTimeout(time.Duration(pings)*pingInterval),
		nats.ConnectHandler(up),
		nats.ReconnectHandler(up),
		nats.DisconnectErrHandler(down),
		nats.ReconnectErrHandler(down),
		nats.ClosedHandler(func(nc *nats.Conn) { b.health.closed(link, nc.LastError()) }),
		nats.ErrorHandler(func(nc *nats.Conn, _ *nats.Subscription, err error) {
			denied, ok := parseViolation(err)
			if !ok {
				b.health.complain(err)
				return
			}
			inbox := link == controlLink && denied.Subscribe && config.SubjectCovers(denied.Subject, nc.NewRespInbox())
			b.denials.record(denied, inbox)
		}),
	)
	if prefix := b.login.Load().InboxPrefix; prefix != "" {
		options = append(options, nats.CustomInboxPrefix(prefix))
	}

	nc, err := nats.Connect(strings.Join(b.urls, ","), options...)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return nil, errors.New("nats.url is not a valid URL; percent-encode any special characters in its user and password")
	}
	if err != nil {
		return nil, err
	}
	conn.Store(nc)
	if addr := nc.ConnectedAddr(); addr != "" {
		b.health.opened(link, addr)
	}
	return nc, nil
}

// Update makes the next reconnect use the plan's token, user and password.
func (b *Broker) Update(plan *config.Plan) { b.login.Store(&plan.NATS) }

// Close sends what is buffered, waits briefly for the server to have read it, disconnects,
// and stops the embedded server. It may be called again.
func (b *Broker) Close() {
	connected, _ := b.Connected()
	b.health.retire()
	for _, nc := range []*nats.Conn{b.Data, b.Control} {
		if connected {
			_ = nc.FlushTimeout(flushTimeout) // what is lost here is delivered again
		}
		nc.Close()
	}
	if b.embedded != nil {
		b.embedded.stop()
	}
}

// Connected reports whether both connections are up, and if not, why. It never waits for the network.
func (b *Broker) Connected() (ok bool, why string) { return b.health.status() }

// Lost yields an error if a connection ends for good, which the client library does only after a protocol error.
// Nothing but a new Broker helps then.
func (b *Broker) Lost() <-chan error { return b.health.lost }

// URL is the embedded server's address, or the configured ones without their users and passwords.
func (b *Broker) URL() string {
	public := make([]string, len(b.urls))
	for i, u := range b.urls {
		public[i] = userinfo.ReplaceAllString(u, "$1")
	}
	return strings.Join(public, ",")
}

var userinfo = regexp.MustCompile(`^(\w+://)?.*@`)
