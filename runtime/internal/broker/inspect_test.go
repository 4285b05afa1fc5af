package broker_test

import (
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func inspect(t *testing.T, plan *config.Plan) (lines []string) {
	t.Helper()
	findings, err := broker.Inspect(t.Context(), plan)
	require.NoError(t, err)
	for _, finding := range findings {
		assert.Equal(t, finding.Severity == broker.Note, finding.Remedy == "", "%v", finding)
		finding.Remedy = ""
		lines = append(lines, finding.String())
	}
	return lines
}

func TestInspectReportsEverythingAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := withOrders(t, func(c *jetstream.StreamConfig) { c.MaxAge, c.ConsumerLimits.MaxAckPending = time.Hour, 500 })
	group := func(name string, change func(*config.Group)) {
		g := newGroup(name)
		change(g)
		f.plan.Groups = append(f.plan.Groups, g)
	}
	retry := func(attempts int) config.Retry {
		return config.Retry{MaxAttempts: attempts, Backoff: resilience.Backoff{Delays: []time.Duration{time.Second}}}
	}
	f.mustBind(newGroup("same"))
	f.mustBind(newGroup("changed", "orders.a"))
	f.mustBind(newGroup("narrowed"))
	f.mustBind(newGroup("slow"))
	f.putDurable(jetstream.ConsumerConfig{Durable: "theirs", MaxDeliver: 3, HeadersOnly: true})
	f.plan.Streams = []config.Stream{{Name: "JOBS", Subjects: []string{"jobs.>"}}, {Name: "ORDERS", Subjects: []string{"orders.*"}}}
	group("same", func(g *config.Group) { g.Retry = retry(3600) })
	group("changed", func(g *config.Group) { g.Subjects, g.AckWait = []string{"orders.*"}, time.Minute })
	group("narrowed", func(g *config.Group) { g.Subjects = []string{"orders.a"} })
	group("slow", func(g *config.Group) { g.OnError = []config.Rule{{Action: config.ActionRetry, Retry: retry(3700)}} })
	group("theirs", func(g *config.Group) { g.AckWait, g.AckWaitSet = time.Minute, true })
	group("new", func(g *config.Group) { g.MaxAckPendingSet = true })
	group("lost", func(g *config.Group) { g.Stream = "NOWHERE" })
	group("typo", func(g *config.Group) { g.Stream, g.Subjects = "JOBS", []string{"job.a"} })

	sent := must(f.nc.SubscribeSync("$JS.API.>"))
	require.NoError(t, f.nc.Flush())
	assert.Equal(t, []string{
		"note: storage.state: stream KV_state will be created",
		"note: storage.dead_letters: stream DEAD will be created",
		"note: streams.JOBS: will be created",
		"warning: subjects: stream ORDERS has [orders.>], not [orders.*], and Weir will leave it so",
		"note: groups.changed: subjects: the durable will change from [orders.a] to [orders.*]",
		"note: groups.changed: ack_wait: the durable will change from 30s to 1m0s",
		"error: groups.narrowed: subjects: the durable's filter has [>], and these subjects would narrow it",
		"warning: groups.narrowed: subjects: the durable has [>], not [orders.a], and Weir will leave it so",
		"warning: groups.slow: retry: the schedule is longer than the 1h0m0s for which stream ORDERS keeps a message, which could expire before it is a dead letter",
		"error: groups.theirs: max_deliver: the durable has MaxDeliver 3, so the server would abandon messages that Weir defers",
		"error: groups.theirs: headers_only: the durable delivers no payloads",
		"warning: groups.theirs: ack_wait: the durable has 30s, not 1m0s, and Weir will leave it so",
		"note: groups.new: the durable will be created",
		"error: groups.new: max_ack_pending: 100000 is over the limit of 500 that the server, account or stream sets",
		"error: groups.lost: stream: NOWHERE does not exist, so the group would wait for it",
		"error: groups.typo: subjects: job.a is outside stream JOBS, which stores [jobs.>]",
	}, inspect(t, f.plan))

	require.NoError(t, f.nc.Flush())
	count, _, _ := sent.Pending()
	require.Positive(t, count)
	for range count {
		assert.Regexp(t, `^\$JS\.API\.(STREAM\.|CONSUMER\.)?INFO`, must(sent.NextMsg(patience)).Subject)
	}
}

func TestInspectSaysWhyItCannotConnect(t *testing.T) {
	t.Parallel()
	server := natstest.StartWith(t, "authorization {token: right}")
	_, err := broker.Inspect(t.Context(), newPlan("nats://s3cret@"+server.Addr()))
	require.ErrorContains(t, err, "Authorization Violation")
	assert.NotContains(t, err.Error(), "s3cret")
}

func TestInspectNeverStartsTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	plan := embeddedPlan(dir, natstest.FreeAddr(t))
	stopped := []string{"warning: the embedded server is not running, so nothing was compared"}
	assert.Equal(t, stopped, inspect(t, plan))
	assert.Empty(t, must(os.ReadDir(dir)))

	b, _ := open(t, plan)
	awaitConnected(t, b)
	must(b.StateBucket(t.Context(), plan))
	must(b.DeadLetterStream(t.Context(), plan))
	assert.Empty(t, inspect(t, plan))
	b.Close()
	assert.Equal(t, stopped, inspect(t, plan))
}
