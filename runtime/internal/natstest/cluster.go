package natstest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// StartCluster runs n servers, named n0, n1 and so on, and returns once a stream can be placed on all of them.
// They don't tell clients of each other, so a client behind a Proxy stays there.
func StartCluster(t testing.TB, n int) []*Server {
	t.Helper()
	// On 2.10, a server that loses the first election may be left out of the cluster for good. So one that is slow
	// to form is replaced, by one that gets longer.
	for wait := 4 * time.Second; ; wait *= 2 {
		servers := startRouted(t, n)
		err := awaitFormed(t, servers, wait)
		if err == nil {
			return servers
		}
		if wait > patience/2 {
			require.NoError(t, err, "the cluster never formed")
		}
		for _, s := range servers {
			s.Stop()
		}
	}
}

func startRouted(t testing.TB, n int) []*Server {
	t.Helper()
	addrs, routes := make([]string, n), make([]string, n)
	for i := range n {
		addrs[i] = FreeAddr(t)
		routes[i] = fmt.Sprintf("%q", "nats://"+addrs[i])
	}
	servers := make([]*Server, n)
	for i := range n {
		servers[i] = StartWith(t, fmt.Sprintf("server_name: n%d\ncluster {name: test, no_advertise: true, listen: %q, routes: [%s]}",
			i, addrs[i], strings.Join(routes, ", ")))
	}
	return servers
}

// awaitFormed creates and deletes a stream that needs every server, and returns the last error if that takes too long.
func awaitFormed(t testing.TB, servers []*Server, wait time.Duration) error {
	t.Helper()
	nc, js := servers[0].Connect(t)
	defer nc.Close()
	err := insist(t, wait, func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "READY", Replicas: len(servers)})
		return err
	})
	if err != nil {
		return err
	}
	return insist(t, wait, func(ctx context.Context) error {
		if err := js.DeleteStream(ctx, "READY"); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

func insist(t testing.TB, wait time.Duration, request func(context.Context) error) error {
	for deadline := time.Now().Add(wait); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := request(ctx)
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// URLs lists where clients connect to the servers.
func URLs(servers []*Server) []string {
	urls := make([]string, len(servers))
	for i, s := range servers {
		urls[i] = s.URL()
	}
	return urls
}
