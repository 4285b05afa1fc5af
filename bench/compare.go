package main

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir/bench/internal/meter"
)

// A load is the data and the work that all contenders of a comparison are given.
type load struct {
	messages  int // in the backlog, which each group reads in full
	perSecond int // instead of a backlog, three seconds of messages at this rate
	size      int // 128 by default
	keys      int // subjects; 1 by default, as are groups and nodes
	groups    int
	nodes     int
	roundTrip time.Duration // added to the contenders' link

	workers int           // 16 by default, as in Weir
	sleep   time.Duration // the handler takes this long,
	webhook bool          // or posts to a service, or else does nothing
}

// A comparison runs contenders in turn on one load, and holds their medians to its goals.
type comparison struct {
	load
	contenders []contender
	goals      []goal
}

// A track is a load made ready in a lab.
type track struct {
	load
	lab         *lab
	server, url string
}

func (c comparison) run(l *lab) {
	t := c.prepare(l)
	rounds := cmp.Or(*runs, 3)
	if strings.HasPrefix(l.name, "target/") {
		rounds = cmp.Or(*runs, 5)
	}
	for _, who := range c.contenders {
		l.standings = append(l.standings, standing{contender: who})
	}
	for round := range rounds {
		for turn := range l.standings {
			s := &l.standings[(round+turn)%len(l.standings)] // each round begins with another
			s.samples = append(s.samples, t.measure(s.contender))
		}
	}
	for _, judge := range c.goals {
		judge(l.result)
	}
}

func (d load) prepare(l *lab) *track {
	d.size, d.workers = cmp.Or(d.size, defaultSize), cmp.Or(d.workers, 16)
	d.keys, d.groups, d.nodes = max(1, d.keys), max(1, d.groups), max(1, d.nodes)
	l.startNATS(d.nodes)
	t := &track{load: d, lab: l, server: l.address}
	if d.perSecond == 0 {
		t.messages = scaled(d.messages)
		l.fill(t.messages, d.size, d.keys)
	}
	if d.roundTrip > 0 {
		t.server = l.slowLink(d.roundTrip)
	}
	if d.webhook {
		t.url = l.serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // a caller that has gone needs no answer
			w.WriteHeader(http.StatusNoContent)
		})
	}
	return t
}

// measure is one timed run, in a new process on new durables.
func (t *track) measure(c contender) sample {
	l := t.lab
	ids, messages := t.messages, max(1, int(float64(t.messages)*cmp.Or(c.share, 1)))
	if t.perSecond > 0 {
		l.check(l.stream.Purge(l.ctx))
		l.fill(1, t.size, 1) // its ack shows that the contender is up
		ids, messages = t.perSecond*int(patience.Seconds()), 1
	}
	c.createDurables(l, t.groups, max(0, t.messages-messages))

	serverBefore, settings := cpuSeconds(l.servers...), &meter.Settings{Groups: t.groups, IDs: ids}
	var p *process
	var r *replica
	if c.peer != "" {
		p = c.startPeer(t, messages, settings)
	} else {
		r = c.startWeir(t, settings)
		p = r.process
	}
	closeDeck := func() {}
	if c.deck {
		closeDeck = r.openDeck()
	}
	if t.perSecond > 0 {
		l.settle(t.groups)
		stop := l.flow(t.perSecond, 1, oneKey)
		l.sleep(3 * time.Second)
		messages = stop()
	}
	lastAck, _ := l.settle(t.groups)
	closeDeck()

	reading, total := p.reading(), messages*t.groups
	each := func(sum float64) float64 { return sum / float64(total) }
	s := sample{
		rate:      float64(total) / lastAck.Sub(reading.Began).Seconds(),
		cpu:       each(reading.CPU.Seconds() * 1e6),
		serverCPU: each((cpuSeconds(l.servers...) - serverBefore) * 1e6),
		allocs:    each(float64(reading.Allocs)),
		startUp:   ms(reading.Began.Sub(p.started)),
		p50:       ms(reading.P50),
		p99:       ms(reading.P99),
	}
	_, s[memory] = p.memory()

	buried, planned := 0, 0
	if r != nil {
		state, err := l.js.Stream(l.ctx, stateStream)
		l.check(err)
		s[kvWrites], buried = float64(state.CachedInfo().State.LastSeq), r.deadLetters()
	}
	for id := ids - messages; c.buries > 0 && id < ids; id++ {
		if id%c.buries == 0 {
			planned += t.groups
		}
	}
	if reading.Handled != total-planned || buried != planned {
		l.fail("%s acked %d messages, but handled %d and made %d dead letters, where %d were planned", c.name, total, reading.Handled, buried, planned)
	}
	p.stop(syscall.SIGKILL)
	l.reset(t.groups)
	return s
}

// openDeck asks what the Deck's front page asks, at the pace of its most frequent requests.
func (r *replica) openDeck() (stop func()) {
	r.awaitReady()
	return r.lab.every(2*time.Second, func() {
		for _, path := range []string{"/whoami", "/groups", "/circuits?limit=1", "/charts"} {
			r.api(http.MethodGet, path)
		}
	})
}

func ms(d time.Duration) float64 { return d.Seconds() * 1e3 }
