package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/bench/internal/meter"
)

const (
	streamName  = "DATA"
	defaultSize = 128
	// inFlightBytes keeps a publisher's or a peer's window of large messages under the server's limit for a connection.
	inFlightBytes = 32 << 20
)

func groupName(i int) string { return "g" + strconv.Itoa(i) }
func subject(key int) string { return "data." + strconv.Itoa(key) }

// startNATS starts a server, or a cluster, with default settings and an empty file stream on every node.
func (l *lab) startNATS(nodes int) {
	addresses := l.freeAddresses(2 * nodes)
	clients, routes := addresses[:nodes], addresses[nodes:]
	for i, address := range clients {
		host, port, _ := net.SplitHostPort(address)
		name := fmt.Sprint("n", i)
		args := []string{"-js", "-n", name, "-a", host, "-p", port, "-sd", filepath.Join(l.dir, name)}
		if nodes > 1 {
			args = append(args, "-cluster_name", "bench", "-cluster", "nats://"+routes[i], "-routes", "nats://"+strings.Join(routes, ",nats://"))
		}
		l.servers = append(l.servers, l.start(nil, "nats-server", args...))
	}
	l.address = clients[0]

	var nc *nats.Conn
	var err error
	l.await("the server", func() bool {
		nc, err = nats.Connect(l.address)
		return err == nil
	})
	l.atEnd(nc.Close)
	l.js, err = jetstream.New(nc, jetstream.WithDefaultTimeout(patience))
	l.check(err)
	l.await("the stream", func() bool {
		ctx, cancel := context.WithTimeout(l.ctx, time.Second) // a cluster doesn't answer until it has a leader
		defer cancel()
		l.stream, err = l.js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{"data.>"}, Replicas: nodes})
		return err == nil
	})
}

// fill stores a backlog, with ids from 0, over so many subjects.
func (l *lab) fill(messages, size, keys int) {
	window := min(2000, inFlightBytes/size)
	for id := 0; id < messages; {
		var acks []jetstream.PubAckFuture
		for ; id < messages && len(acks) < window; id++ {
			ack, err := l.js.PublishAsync(subject(id%keys), meter.Payload(id, size, time.Time{}))
			l.check(err)
			acks = append(acks, ack)
		}
		deadline := time.After(patience)
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				l.fail("fill the stream: %w", err)
			case <-deadline:
				l.fail("fill the stream: no answer in %s", patience)
			case <-l.ctx.Done():
				l.check(l.ctx.Err())
			}
		}
	}
}

// send publishes a message that says when it was sent.
func (l *lab) send(id, key int) {
	l.check(l.js.Conn().Publish(subject(key), meter.Payload(id, defaultSize, time.Now())))
}

// flow sends messages at a steady rate, with ids from first, until stop is called. That returns the next id.
func (l *lab) flow(perSecond, first int, key func(id int) int) (stop func() int) {
	id, began := first, time.Now()
	halt := l.every(time.Second/time.Duration(perSecond), func() {
		for ; float64(id-first) <= time.Since(began).Seconds()*float64(perSecond); id++ {
			l.send(id, key(id))
		}
	})
	return func() int {
		halt()
		// A publish that is confirmed follows the others into the stream.
		_, err := l.js.Publish(l.ctx, subject(key(id)), meter.Payload(id, defaultSize, time.Now()))
		l.check(err)
		return id + 1
	}
}

func oneKey(int) int { return 0 }

// settle waits until the server has every ack for the whole stream. It returns when the last one came, by the server's
// own record so that polling can be slow, and how many deliveries were made.
func (l *lab) settle(groups int) (lastAck time.Time, deliveries int) {
	stream, err := l.stream.Info(l.ctx)
	l.check(err)
	for group := range groups {
		var info *jetstream.ConsumerInfo
		l.countDown("the acks of "+groupName(group), func() int {
			info = l.durableInfo(groupName(group))
			return int(stream.State.LastSeq-info.Delivered.Stream) + info.NumAckPending
		})
		deliveries += int(info.Delivered.Consumer)
		if at := info.AckFloor.Last; at == nil {
			l.fail("the server has no time for the last ack of %s", info.Name)
		} else if at.After(lastAck) {
			lastAck = *at
		}
	}
	return lastAck, deliveries
}

// durableInfo reads a durable, whether it is a pull or a push one.
func (l *lab) durableInfo(name string) *jetstream.ConsumerInfo {
	answer, err := l.js.Conn().Request("$JS.API.CONSUMER.INFO."+streamName+"."+name, nil, patience)
	l.check(err)
	var info jetstream.ConsumerInfo
	l.check(json.Unmarshal(answer.Data, &info))
	if info.Name != name {
		l.fail("read durable %s: %s", name, answer.Data)
	}
	return &info
}

// reset removes all that a run has left on the server, and keeps the backlog.
func (l *lab) reset(groups int) {
	for group := range groups {
		l.check(l.stream.DeleteConsumer(l.ctx, groupName(group)))
	}
	names := l.js.StreamNames(l.ctx)
	for name := range names.Name() {
		if name != streamName {
			l.check(l.js.DeleteStream(l.ctx, name))
		}
	}
	l.check(names.Err())
}
