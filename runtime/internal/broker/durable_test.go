package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func TestBindCreatesTheDurable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.Start(t))
	_, err := f.Bind(t.Context(), newGroup("all"), nil, broker.Narrow)
	require.ErrorIs(t, err, broker.ErrNoStream)

	stream := f.orders()
	f.publish("orders.a", "orders.b", "orders.c")
	d := f.mustBind(newGroup("all"))
	assert.Equal(t, stream.CachedInfo().Created, d.StreamCreated)
	assert.Empty(t, d.Filter)
	assert.Equal(t, 100_000, d.MaxAckPending)
	assert.Positive(t, d.RTT)
	c := f.durableConfig("all")
	assert.Equal(t, -1, c.MaxDeliver)
	assert.Empty(t, c.BackOff)
	assert.Equal(t, jetstream.AckExplicitPolicy, c.AckPolicy)
	assert.Equal(t, "shop", c.Metadata["weir.fleet"])

	g := newGroup("cumulative", "orders.b", "orders.a.>", "orders.a.x")
	g.Cumulative = true
	assert.Equal(t, []string{"orders.a.>", "orders.b"}, f.mustBind(g).Filter)
	assert.Equal(t, jetstream.AckAllPolicy, f.durableConfig("cumulative").AckPolicy)

	third := must(stream.GetMsg(t.Context(), 3))
	for pending, start := range []config.StartAt{{New: true}, {Time: third.Time}, {Sequence: 2}, {}} {
		g := newGroup(fmt.Sprint("start", pending))
		g.StartAt = start
		assert.EqualValues(t, pending, f.mustBind(g).Pending, "%+v", start)
	}
}

func TestUpdateKeepsWhatWeirDoesNotGovern(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	g := newGroup("billing", "orders.a")
	f.mustBind(g)
	edited := f.durableConfig("billing")
	edited.Description, edited.MaxRequestBatch, edited.InactiveThreshold, edited.SampleFrequency = "theirs", 7, time.Hour, "10%"
	edited.Metadata["team"] = "payments"
	f.putDurable(edited)
	assert.Equal(t, 2, f.requests(func() { f.mustBind(g) }), "two reads and no write")

	g = newGroup("billing")
	g.AckWait = time.Minute
	d := f.mustBind(g)
	edited.AckWait = time.Minute
	assert.Equal(t, edited, f.durableConfig("billing"))
	assert.Equal(t, 7, d.MaxRequestBatch)
	assert.Contains(t, f.logs.String(), "ack_wait 30s -> 1m0s")
}

func TestDefaultsShrinkToFitLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.StartWith(t, `jetstream {limits {max_ack_pending: 900, max_request_batch: 50}}
		accounts {A {jetstream {max_ack_pending: 800}, users: [{user: a, password: a}]}}
		no_auth_user: a`))
	f.orders()
	d := f.mustBind(newGroup("billing"))
	assert.Equal(t, 800, d.MaxAckPending)
	assert.Equal(t, 50, d.MaxRequestBatch)
	f.mustBind(newGroup("billing"))
	assert.NotContains(t, f.logs.String(), "updated")

	for _, name := range []string{"billing", "fresh"} {
		written := newGroup(name)
		written.MaxAckPending, written.MaxAckPendingSet = 801, true
		_, err := f.Bind(t.Context(), written, nil, broker.Narrow)
		requireConflict(t, err, "max_ack_pending", "lower it")
	}

	require.NoError(t, f.js.DeleteStream(t.Context(), "ORDERS"))
	f.orders(func(c *jetstream.StreamConfig) { c.ConsumerLimits.MaxAckPending, c.MaxConsumers = 700, 1 })
	assert.Equal(t, 700, f.mustBind(newGroup("billing")).MaxAckPending)
	_, err := f.Bind(t.Context(), newGroup("second"), nil, broker.Narrow)
	requireConflict(t, err, "max_consumers", "raise")
}

func TestAFilterNarrowsOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	for i, tc := range []struct {
		have, want string
		narrows    bool
	}{
		{"orders.a", "orders.a orders.b", false},
		{"orders.a orders.b", "orders.*", false},
		{"", "orders.>", false},
		{"*.a", "orders.>", false},
		{"orders.a orders.b", "orders.a", true},
		{"orders.a", "orders.b", true},
		{"orders.>", "orders.*", true},
		{"", "orders.a", true},
	} {
		name := fmt.Sprint("g", i)
		before := f.mustBind(newGroup(name, strings.Fields(tc.have)...))
		assert.Equal(t, before.Filter, f.mustBind(newGroup(name)).Filter, "no subjects: the existing filter")

		g := newGroup(name, strings.Fields(tc.want)...)
		if tc.narrows {
			g.AckWait = time.Hour
			unchanged := f.durableConfig(name)
			_, err := f.Bind(t.Context(), g, nil, broker.Narrow)
			requireConflict(t, err, "subjects", "allow_narrowing")
			assert.Equal(t, unchanged, f.durableConfig(name))
			g.AllowNarrowing = true
		}
		assert.Equal(t, g.Subjects, f.mustBind(g).Filter, "%+v", tc)
	}
}

func TestAForeignDurableIsBoundUnchanged(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	for i, metadata := range []map[string]string{nil, {"weir.v": "1", "weir.fleet": "another"}} {
		name := fmt.Sprint("theirs", i)
		f.putDurable(jetstream.ConsumerConfig{Durable: name, AckWait: time.Second, MaxAckPending: 3, MaxWaiting: 2,
			MaxRequestExpires: time.Minute, MaxRequestMaxBytes: 4096, Metadata: metadata})
		before := f.durableConfig(name)
		g := newGroup(name, "orders.>")
		g.Create, g.AckWaitSet = false, true
		d := f.mustBind(g)
		assert.Equal(t, before, f.durableConfig(name))
		assert.Equal(t, []any{time.Second, 3, 2, time.Minute, 4096}, []any{d.AckWait, d.MaxAckPending, d.MaxWaiting, d.MaxRequestExpires, d.MaxRequestMaxBytes})
	}
}

func TestAdoptConvertsWhatItCan(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	for field, c := range map[string]jetstream.ConsumerConfig{
		"max_deliver":  {FilterSubject: "orders.*", MaxDeliver: 5},
		"backoff":      {FilterSubject: "orders.*", BackOff: []time.Duration{time.Second}},
		"headers_only": {FilterSubject: "orders.*", HeadersOnly: true},
		"subjects":     {FilterSubject: "orders.a"},
	} {
		c.Durable, c.Description = field, "theirs"
		f.putDurable(c)
		g := newGroup(field, "orders.*")
		_, err := f.Bind(t.Context(), g, nil, broker.Narrow)
		requireConflict(t, err, field, "adopt: true")

		g.Adopt = true
		_, err = f.Bind(t.Context(), g, nil, broker.Look)
		requireConflict(t, err, field, "reload")
		assert.Equal(t, g.AckWait, f.mustBind(g).AckWait)
		assert.Equal(t, "theirs", f.durableConfig(field).Description)
	}

	f.putDurable(jetstream.ConsumerConfig{Durable: "all", AckPolicy: jetstream.AckAllPolicy})
	f.putDurable(jetstream.ConsumerConfig{Durable: "none", AckPolicy: jetstream.AckNonePolicy})
	f.putDurable(jetstream.ConsumerConfig{Durable: "newer", Metadata: map[string]string{"weir.v": "2"}})
	must(f.js.CreatePushConsumer(t.Context(), "ORDERS", jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "pushed"}))
	for name, want := range map[string][2]string{
		"all": {"ack_policy", "delete"}, "none": {"ack_policy", "delete"}, "push": {"deliver_subject", "delete"}, "newer": {"metadata", "upgrade"},
	} {
		g := newGroup(name)
		g.Adopt = true
		_, err := f.Bind(t.Context(), g, nil, broker.Narrow)
		requireConflict(t, err, want[0], want[1])
	}
	assert.Equal(t, "2", f.durableConfig("newer").Metadata["weir.v"])
}

func TestPriorityGroupsAndPauses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, natstest.Start(t, func(*server.Options) {})) // in process, as 2.10 has neither
	f.orders()
	for i, policy := range []jetstream.PriorityPolicy{jetstream.PriorityPolicyPinned, jetstream.PriorityPolicyOverflow} {
		g := newGroup(fmt.Sprint("g", i))
		f.putDurable(jetstream.ConsumerConfig{Durable: g.Name, PriorityPolicy: policy, PriorityGroups: []string{"a"}})
		_, err := f.Bind(t.Context(), g, nil, broker.Narrow)
		requireConflict(t, err, "priority_policy", "adopt")

		until := time.Now().Add(time.Hour)
		must(f.js.PauseConsumer(t.Context(), "ORDERS", g.Name, until))
		g.Adopt = true
		assert.WithinDuration(t, until, f.mustBind(g).PausedUntil, 0)
	}
}

func TestConflictsOfANewDurable(t *testing.T) {
	t.Parallel()
	f := withOrders(t, func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy })
	f.mustBind(newGroup("first", "orders.a"))
	for _, tc := range []struct {
		field, remedy string
		change        func(*config.Group)
	}{
		{"create", "create the durable", func(g *config.Group) { g.Create = false }},
		{"ack", "explicit", func(g *config.Group) { g.Cumulative = true }},
		{"start_at", "all", func(g *config.Group) { g.StartAt.New = true }},
		{"subjects", "correct", func(g *config.Group) { g.Subjects = []string{"orders.b", "order.c"} }},
		{"subjects", "of its own", func(g *config.Group) { g.Subjects = []string{"orders.*"} }},
		{"subjects", "of its own", func(g *config.Group) { g.Subjects = nil }},
	} {
		g := newGroup("second", "orders.b")
		tc.change(g)
		_, err := f.Bind(t.Context(), g, nil, broker.Narrow)
		requireConflict(t, err, tc.field, tc.remedy)
	}
}

func TestSubjectsOfMirrorsSourcesAndTransforms(t *testing.T) {
	t.Parallel()
	f := withOrders(t)
	moved := []jetstream.SubjectTransformConfig{{Source: "orders.*", Destination: "eu.{{wildcard(1)}}"}}
	for _, tc := range []struct {
		stream          jetstream.StreamConfig
		inside, outside string
	}{
		{jetstream.StreamConfig{Name: "MIRROR", Mirror: &jetstream.StreamSource{Name: "ORDERS"}}, "orders.a", ""},
		{jetstream.StreamConfig{Name: "PART", Mirror: &jetstream.StreamSource{Name: "ORDERS", FilterSubject: "orders.a"}}, "orders.*", "orders.b"},
		{jetstream.StreamConfig{Name: "MOVED", Subjects: []string{"own"}, Sources: []*jetstream.StreamSource{{Name: "ORDERS", SubjectTransforms: moved}}}, "eu.a", "orders.a"},
		{jetstream.StreamConfig{Name: "RENAMED", Subjects: []string{"in.*"}, SubjectTransform: &jetstream.SubjectTransformConfig{Source: "in.*", Destination: "out.$1"}}, "out.a", "in.a"},
	} {
		f.stream(tc.stream)
		g := newGroup("inside", tc.inside)
		g.Stream = tc.stream.Name
		f.mustBind(g)
		if tc.outside != "" {
			g.Name, g.Subjects = "outside", []string{tc.outside}
			_, err := f.Bind(t.Context(), g, nil, broker.Narrow)
			requireConflict(t, err, "subjects", "correct")
		}
	}
}
