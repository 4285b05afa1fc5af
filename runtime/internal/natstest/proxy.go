package natstest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy forwards loopback TCP connections, and can cut, freeze or delay them. It closes when its test ends.
//
// A cluster tells its clients of every member, so a client of one may go round the proxy when it reconnects.
type Proxy struct {
	listener net.Listener
	target   string
	wg       sync.WaitGroup

	mu     sync.Mutex
	links  context.Context // done while cut
	cut    context.CancelFunc
	thawed chan struct{} // closed unless frozen
	frozen bool
	delay  time.Duration
}

// NewProxy forwards to target, a host and port such as Server.Addr.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{listener: listener, target: target, thawed: make(chan struct{})}
	p.links, p.cut = context.WithCancel(context.Background())
	close(p.thawed)
	p.wg.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.wg.Wait()
	})
	return p
}

// Addr is the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL is where NATS clients connect.
func (p *Proxy) URL() string { return "nats://" + p.Addr() }

// Cut closes every connection, losing the bytes on their way, and turns new ones away until Heal.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Freeze holds all bytes until Heal. Connections stay open, so neither end is told.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.frozen {
		p.frozen, p.thawed = true, make(chan struct{})
	}
}

// Delay adds d of latency in each direction until Heal.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Heal undoes Cut, Freeze and Delay.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links.Err() != nil {
		p.links, p.cut = context.WithCancel(context.Background())
	}
	if p.frozen {
		p.frozen = false
		close(p.thawed)
	}
	p.delay = 0
}

func (p *Proxy) state() (links context.Context, thawed <-chan struct{}, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.links, p.thawed, p.delay
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.wg.Go(func() { p.link(client) })
	}
}

// link joins a client to the target until either hangs up or the proxy is cut.
func (p *Proxy) link(client net.Conn) {
	defer client.Close()
	links, _, _ := p.state()
	ctx, hangUp := context.WithCancel(links)
	defer hangUp()
	target, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer target.Close()

	for from, to := range map[net.Conn]net.Conn{client: target, target: client} {
		wire := make(chan packet, 256)
		p.wg.Go(func() { p.read(ctx, from, wire) })
		p.wg.Go(func() {
			defer hangUp()
			p.write(ctx, to, wire)
		})
	}
	<-ctx.Done()
}

// packet is some bytes on their way. Reading runs ahead of writing, so that a delay costs no bandwidth.
type packet struct {
	data []byte // empty when the sender has hung up, which a frozen link hides too
	due  time.Time
}

func (p *Proxy) read(ctx context.Context, from net.Conn, wire chan<- packet) {
	buf := make([]byte, 32<<10)
	for {
		n, _ := from.Read(buf)
		_, _, delay := p.state()
		select {
		case wire <- packet{bytes.Clone(buf[:n]), time.Now().Add(delay)}:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

func (p *Proxy) write(ctx context.Context, to net.Conn, wire <-chan packet) {
	for ctx.Err() == nil {
		next := receive(ctx, wire)
		receive(ctx, time.After(time.Until(next.due)))
		_, thawed, _ := p.state()
		receive(ctx, thawed)
		if ctx.Err() != nil || len(next.data) == 0 {
			return
		}
		if _, err := to.Write(next.data); err != nil {
			return
		}
	}
}

// receive returns the next value, or the zero value once ctx is done.
func receive[T any](ctx context.Context, c <-chan T) (v T) {
	select {
	case v = <-c:
	case <-ctx.Done():
	}
	return v
}
