//go:build chaos

package chaos

import (
	"os"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// A fault harms one layer. Two can be in force at once if their layers differ.
type fault struct {
	name    string
	layer   layer
	longest time.Duration // that it lasts
	strands bool          // messages may have to wait out ack_wait after it
	inject  func(a *arena) (heal func())
}

// Layers heal in this order, so that a replica starts with a cluster to reach.
type layer int

const (
	cluster layer = iota
	network
	dependency
	fleet
)

var faults = []fault{
	{"server restart", cluster, time.Second, true, func(a *arena) func() { return a.stopServers(1) }},
	{"loss of quorum", cluster, 2 * time.Second, true, func(a *arena) func() { return a.stopServers(2) }},
	{"leader step-down", cluster, 0, true, (*arena).stepDown},
	{"cut link", network, 3 * time.Second, true, func(a *arena) func() { return a.harmLinks((*natstest.Proxy).Cut) }},
	{"silent link", network, 3 * time.Second, true, func(a *arena) func() { return a.harmLinks((*natstest.Proxy).Freeze) }},
	{"slow link", network, 2 * time.Second, false, func(a *arena) func() {
		delay := a.upTo(150 * time.Millisecond)
		return a.harmLinks(func(p *natstest.Proxy) { p.Delay(delay) })
	}},
	{"outage", dependency, 2 * time.Second, false, func(a *arena) func() {
		a.service.down.Store(true)
		return func() { a.service.down.Store(false) }
	}},
	{"SIGKILL", fleet, time.Second, true, func(a *arena) func() {
		h := a.anyHost()
		h.Kill()
		return h.start
	}},
	{"SIGSTOP", fleet, 5 * time.Second, true, func(a *arena) func() {
		h := a.anyHost()
		h.Signal(syscall.SIGSTOP)
		return func() { h.Signal(syscall.SIGCONT) }
	}},
	{"rolling restart", fleet, 0, false, func(a *arena) func() { return a.roll }},
	{"reload", fleet, time.Second, false, func(a *arena) func() {
		h := a.anyHost()
		a.configure(h, 1-h.revision)
		h.Signal(syscall.SIGHUP)
		return func() {}
	}},
	{"bad reload", fleet, time.Second, false, func(a *arena) func() {
		h := a.anyHost()
		require.NoError(a.T, os.WriteFile(h.world.File, []byte("groups: ["), 0o600))
		h.Signal(syscall.SIGHUP)
		return func() { a.configure(h, h.revision) }
	}},
}

func (a *arena) anyHost() *host { return a.hosts[a.rand.IntN(len(a.hosts))] }

func (a *arena) upTo(d time.Duration) time.Duration {
	return time.Duration(a.rand.Int64N(int64(d) + 1))
}

func (a *arena) stopServers(n int) (heal func()) {
	stopped := a.rand.Perm(len(a.servers))[:n]
	for _, i := range stopped {
		a.servers[i].Stop()
	}
	return func() {
		for _, i := range stopped {
			a.servers[i].Restart()
		}
		a.awaitLeaders()
	}
}

func (a *arena) stepDown() (heal func()) {
	var subjects []string
	for _, name := range streams {
		subjects = append(subjects, "$JS.API.STREAM.LEADER.STEPDOWN."+name)
	}
	for _, name := range groups {
		subjects = append(subjects, "$JS.API.CONSUMER.LEADER.STEPDOWN."+weirtest.Stream+"."+name)
	}
	subject := subjects[a.rand.IntN(len(subjects))]
	a.Await("a leader has stepped down", func() bool {
		_, err := a.NATS.Request(subject, nil, time.Second)
		return err == nil
	})
	return a.awaitLeaders
}

// harmLinks harms the links of one replica, or now and then of all.
func (a *arena) harmLinks(harm func(*natstest.Proxy)) (heal func()) {
	links := a.anyHost().links
	if a.rand.IntN(4) == 0 {
		links = nil
		for _, h := range a.hosts {
			links = append(links, h.links...)
		}
	}
	for _, link := range links {
		harm(link)
	}
	return func() {
		for _, link := range links {
			link.Heal()
		}
	}
}

// roll moves the replicas to the other revision, one after another.
func (a *arena) roll() {
	revision := 1 - a.hosts[0].revision
	for _, h := range a.hosts {
		h.Stop()
		a.configure(h, revision)
		h.start()
	}
}
