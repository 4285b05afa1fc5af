package main

import (
	"bytes"
	"net"
	"time"
)

// slowLink returns the address of a proxy to the server that adds a delay to each round trip, half in each direction.
// It goes on reading while earlier bytes wait, so it doesn't limit bandwidth.
func (l *lab) slowLink(roundTrip time.Duration) string {
	listener := l.listen()
	l.atEnd(func() { listener.Close() })
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", l.address)
			l.check(err)
			l.delay(server, client, roundTrip/2)
			l.delay(client, server, roundTrip/2)
		}
	})
	return listener.Addr().String()
}

func (l *lab) delay(to, from net.Conn, by time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	wire := make(chan chunk, 1<<16)
	l.running.Go(func() {
		defer close(wire)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(by)}
		}
	})
	l.running.Go(func() {
		defer to.Close()
		for c := range wire {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // the other direction's read fails too, and ends both
		}
	})
}
