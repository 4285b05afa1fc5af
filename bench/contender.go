package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/bench/internal/meter"
)

// A contender is one way to consume a load: Weir with some settings, or one of the peers in cmd/peer.
type contender struct {
	name    string
	peer    string  // its kind, or empty for Weir
	share   float64 // of the backlog, so that a much slower contender's run is no longer; 1 by default
	workers int     // instead of the load's
	ackAll  bool
	window  int // the durable's MaxAckPending; Weir's default by default

	// For Weir only.
	handler        string // with its options, instead of the one that the load implies
	with           string // more group settings
	breaker, limit string
	deck           bool // someone has the Deck open
	buries         int  // one message in so many is meant to be a dead letter
}

var (
	weir       = contender{name: "Weir"}
	cumulative = contender{name: "Weir, cumulative", ackAll: true}
	loop       = contender{name: "bare loop", peer: "loop"}
	pool       = contender{name: "bare pool", peer: "pool"}
	ackAll     = contender{name: "bare AckAll loop", peer: "ackall", ackAll: true}
	watermill  = contender{name: "Watermill", peer: "watermill"}
)

func (c contender) on(share float64) contender {
	c.share = share
	return c
}

// createDurables gives every contender the same durables, but for their ack policy and Watermill's need of push.
func (c contender) createDurables(l *lab, groups, skip int) {
	for group := range groups {
		durable := jetstream.ConsumerConfig{Durable: groupName(group), AckWait: 30 * time.Second, MaxAckPending: cmp.Or(c.window, 100_000)}
		if skip > 0 {
			durable.DeliverPolicy, durable.OptStartSeq = jetstream.DeliverByStartSequencePolicy, uint64(skip+1)
		}
		if c.ackAll {
			durable.AckPolicy = jetstream.AckAllPolicy
		}
		var err error
		if c.peer == watermill.peer {
			durable.DeliverSubject, durable.DeliverGroup, durable.PauseUntil = "push", durable.Durable, new(time.Now().Add(time.Hour))
			_, err = l.stream.CreatePushConsumer(l.ctx, durable)
		} else {
			_, err = l.stream.CreateConsumer(l.ctx, durable)
		}
		l.check(err)
	}
}

func (c contender) startPeer(t *track, messages int, settings *meter.Settings) *process {
	const envelope = 100 // bytes of protocol around a payload
	// 4,000, or more where many workers or a slow link need it, or fewer where messages are large or groups many.
	prefetch := max(4000, 2*t.workers)
	if t.roundTrip > 0 {
		prefetch *= 4
	}
	prefetch = min(prefetch, inFlightBytes/((t.size+envelope)*t.groups))
	return t.lab.start(settings, "peer", "-kind", c.peer, "-server", t.server, "-stream", streamName, "-webhook", t.url,
		fmt.Sprint("-groups=", t.groups), fmt.Sprint("-messages=", messages), fmt.Sprint("-prefetch=", prefetch),
		fmt.Sprint("-workers=", cmp.Or(c.workers, t.workers)), fmt.Sprint("-sleep=", t.sleep))
}

var notInFileName = regexp.MustCompile(`[^\pL\d]+`)

func (c contender) startWeir(t *track, settings *meter.Settings) *replica {
	handler := "drop"
	switch {
	case c.handler != "":
		handler = c.handler
	case t.sleep > 0:
		handler = fmt.Sprintf("sleep, options: {for: %dus}", t.sleep.Microseconds())
	case t.webhook:
		handler = fmt.Sprintf("webhook, options: {url: %q}", t.url)
	}
	group := fmt.Sprintf("handler: %s, middleware: [meter], concurrency: %d, retry: {delays: [10ms]}, ", handler, cmp.Or(c.workers, t.workers))
	if c.ackAll {
		group += "ack: cumulative, "
	}
	if *profileDir != "" {
		t.lab.check(os.MkdirAll(*profileDir, 0o755))
		settings.Profile = filepath.Join(*profileDir, notInFileName.ReplaceAllString(t.lab.name+" "+c.name, "-"))
	}
	return t.lab.startWeir(config{t.groups, group + c.with, c.breaker, c.limit}, t.server, settings)
}
