package natstest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// StartCluster runs n servers, named n0, n1 and so on, and returns once a stream can be placed on all of them.
// They don't tell clients of each other, so a client behind a Proxy stays there.
func StartCluster(t testing.TB, n int) []*Server {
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

	nc, js := servers[0].Connect(t)
	defer nc.Close()
	await := func(request func(context.Context) error) {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			assert.NoError(c, request(ctx))
		}, patience, 50*time.Millisecond, "the cluster never formed")
	}
	await(func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "READY", Replicas: n})
		return err
	})
	await(func(ctx context.Context) error {
		if err := js.DeleteStream(ctx, "READY"); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
	return servers
}

// URLs lists where clients connect to the servers.
func URLs(servers []*Server) []string {
	urls := make([]string, len(servers))
	for i, s := range servers {
		urls[i] = s.URL()
	}
	return urls
}
