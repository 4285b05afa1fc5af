package admin_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// aside returns the same world with a copy of the file, for a replica that is configured apart.
func aside(w *weirtest.World) *weirtest.World {
	other := *w
	other.File = filepath.Join(w.T.TempDir(), "weir.yaml")
	require.NoError(w.T, os.WriteFile(other.File, must(os.ReadFile(w.File)), 0o600))
	return &other
}

// assertAction checks a history's entry, and that it was made between since and now.
func assertAction(t assert.TestingT, want, got api.Action, since time.Time) {
	assert.WithinRange(t, got.At, since, time.Now())
	got.At = time.Time{}
	assert.Equal(t, want, got)
}

func TestAReplicaAnswersAndActsForGroupsThatItDoesNotRun(t *testing.T) {
	t.Parallel()
	began, w := time.Now(), weirtest.New(t)
	w.Configure("groups:\n" + weirtest.GroupYAML("all-is-well", "subjects: [jobs.none]"))
	far := aside(w)
	far.Configure("groups:\n" + weirtest.GroupYAML("rows", "subjects: [jobs.row.*]", "order_by: subject") +
		weirtest.GroupYAML("down", "subjects: [jobs.down]", hasty, "circuit_breaker: {scope: process, failure_threshold: 1, pause_duration: 1h, delay: 200ms}"))
	w.Service.Answer(func(c weirtest.Call) int {
		switch {
		case c.Subject == "jobs.down":
			return http.StatusBadGateway
		case c.Body == "0":
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	w.Publish("jobs.row.a", 0, 2)
	w.Publish("jobs.row.b", 0, 1)
	w.Publish("jobs.down", 10, 3)
	c, other := clientOf(t, w.Start()), clientOf(t, far.Start())
	awaitFleet(w, c, other)

	w.Eventually(func(t *assert.CollectT) {
		var rows [][3]any
		for _, g := range get[api.Groups](c.in(t), "/groups").Groups {
			rows = append(rows, [3]any{g.Name, g.Trouble, g.HeldKeys})
		}
		assert.Equal(t, [][3]any{{"down", true, 0}, {"rows", true, 2}, {"all-is-well", false, 0}}, rows, "trouble comes first")

		circuits := get[api.Circuits](c.in(t), "/circuits")
		require.Len(t, circuits.Circuits, 1)
		assert.Equal(t, api.CircuitCounts{Open: 1}, circuits.Counts)
		assert.Contains(t, circuits.Circuits[0].LastError, "502")
		assert.Equal(t, api.ProbeScheduled, circuits.Circuits[0].Probe.Status)
		assert.EqualValues(t, 3, get[api.CircuitDetail](c.in(t), "/circuits/down").Backlog)

		first := get[api.HeldKeys](c.in(t), "/held-keys?limit=1")
		keys := slices.Concat(first.HeldKeys, get[api.HeldKeys](c.in(t), "/held-keys?cursor="+first.Next).HeldKeys)
		require.Len(t, keys, 2)
		assert.Equal(t, []string{"jobs.row.a", "jobs.row.b"}, []string{keys[0].Key, keys[1].Key})
	})

	stale := c.do(http.MethodPost, api.Prefix+"/held-keys/skip", `{"group": "rows", "key": "jobs.row.a", "sequence": 2}`)
	assertRefused(t, stale, http.StatusNotFound, "sequence")
	post[api.HeldKey](c, "/held-keys/skip", `{"group": "rows", "key": "jobs.row.a", "reason": "junk"}`)
	assert.EqualValues(t, 1, awaitLetters(w, c, "rows", 1)[0].Sequence)
	w.Await("the skipped key goes on", func() bool { return w.Service.Handled()["1"] == 1 })

	w.Service.Status(http.StatusOK)
	post[api.HeldKey](c, "/held-keys/retry", `{"group": "rows", "sequence": 3}`)
	post[api.CircuitDetail](c, "/circuits/down/probe", "{}")
	w.AwaitDrained("rows")
	w.AwaitDrained("down")
	w.Eventually(func(t *assert.CollectT) {
		history := get[api.GroupDetail](c.in(t), "/groups/rows").History
		require.Len(t, history, 2)
		assertAction(t, api.Action{Who: "local", What: "skip", Target: "jobs.row.a", Reason: "junk", Before: "held at sequence 1"}, history[1], began)
	})
}

func TestActionsAreFleetWideRecordedAndLasting(t *testing.T) {
	t.Parallel()
	began, w := time.Now(), weirtest.New(t)
	configure := func(concurrency string) {
		w.Configure("groups:\n" + weirtest.GroupYAML("p", concurrency) + weirtest.GroupYAML("c", concurrency, fragile) +
			weirtest.GroupYAML("witness", "handler: drop"))
	}
	w.Admin = tokens
	configure("concurrency: 2")
	first, second := w.Start(), w.Start()
	a, b := clientOf(t, first).as(operatorToken), clientOf(t, second).as(operatorToken)
	awaitFleet(w, a, b)

	post[api.GroupDetail](a, "/groups/p/pause", `{"reason": "migration"}`)
	post[api.CircuitDetail](b, "/circuits/c/open", `{"reason": "vendor's window"}`)
	published := 0
	assertHeld := func(clients ...client) {
		t.Helper()
		w.Eventually(func(t *assert.CollectT) {
			for _, c := range clients {
				for name, state := range map[string]string{"p": "paused", "c": "circuit_open"} {
					replicas := get[api.GroupDetail](c.in(t), "/groups/"+name).Replicas
					assert.Len(t, replicas, len(clients))
					for _, r := range replicas {
						assert.Equal(t, state, r.State)
					}
				}
				group, circuit := get[api.GroupDetail](c.in(t), "/groups/p"), get[api.CircuitDetail](c.in(t), "/circuits/c")
				require.Len(t, group.History, 1)
				require.Len(t, circuit.History, 1)
				assertAction(t, api.Action{Who: "oncall", What: "pause", Reason: "migration", Before: "idle"}, group.History[0], began)
				assertAction(t, api.Action{Who: "oncall", What: "open", Reason: "vendor's window", Before: "closed"}, circuit.History[0], began)
				assert.Equal(t, api.ProbeHeld, circuit.Probe.Status)
			}
		})
		w.Publish("jobs.a", published, 20)
		published += 20
		w.AwaitDrained("witness")
		assert.Zero(t, w.Service.Count())
	}
	assertHeld(a, b)

	configure("concurrency: 3")
	post[api.Reloaded](a, "/reload", "{}")
	post[api.Reloaded](b, "/reload", "{}")
	assertHeld(a, b)

	first.Stop()
	second.Stop()
	c := clientOf(t, w.Start()).as(operatorToken)
	assertHeld(c)

	resumed := post[api.GroupDetail](c, "/groups/p/resume", "{}")
	closed := post[api.CircuitDetail](c, "/circuits/c/close", `{"reason": "over"}`)
	assertAction(t, api.Action{Who: "oncall", What: "resume", Before: "paused"}, resumed.History[0], began)
	assertAction(t, api.Action{Who: "oncall", What: "close", Reason: "over", Before: "open"}, closed.History[0], began)
	w.AwaitDrained("p")
	w.AwaitDrained("c")
}

// With a pause of an hour, the messages come back in the test's time only if they were deferred by delay alone.
func TestDeferredMessagesFollowAProbeHoweverLongThePause(t *testing.T) {
	t.Parallel()
	const n = 60
	w := weirtest.New(t)
	w.Group(fragile, hasty, "concurrency: 8")
	w.Service.Status(http.StatusBadGateway)
	w.Publish("jobs.a", 0, n)
	r := w.Start()
	c := clientOf(t, r)
	open := awaitCircuit(w, c, "g", api.Open)
	require.Greater(t, time.Until(*open.NextProbeAt), 50*time.Minute)
	w.Await("messages are deferred", func() bool { return r.Outcomes("g", "deferred") > 0 })

	w.Service.Status(http.StatusOK)
	post[api.CircuitDetail](c, "/circuits/g/probe", `{"reason": "it is back"}`)
	w.AwaitDrained("g")
	assert.Len(t, w.Service.Handled(), n)
	var states []string
	for _, step := range awaitCircuit(w, c, "g", api.Closed).Timeline {
		states = append(states, step.State)
	}
	assert.Equal(t, []string{api.Open, api.HalfOpen, api.Closed}, states)
}

func TestAViewSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group(fragile)
	doomed := w.Spawn()
	c := clientOf(t, w.Start())
	awaitFleet(w, c, clientOf(t, doomed))
	name := get[api.Identity](clientOf(t, doomed), "/whoami").Replica

	doomed.Kill()
	w.Eventually(func(t *assert.CollectT) {
		list := get[api.Groups](c.in(t), "/groups")
		assert.Contains(t, list.Partial, "no answer from replica "+name)
		assert.Len(t, list.Groups, 1)
	})

	w.Server.Stop()
	w.Eventually(func(t *assert.CollectT) {
		list := get[api.Groups](c.in(t), "/groups")
		assert.Contains(t, list.Partial, "not connected to NATS")
		assert.Equal(t, "disconnected", list.Groups[0].State)
		assert.Nil(t, list.Groups[0].DeadLetters)
	})
	for path, body := range map[string]string{"/groups/g/pause": "{}", "/circuits/g/open": "{}", "/dead-letters/purge": `{"group": "g"}`} {
		assertRefused(t, c.do(http.MethodPost, api.Prefix+path, body), http.StatusServiceUnavailable, "connected")
	}
	assert.False(t, get[api.GroupDetail](c, "/groups/g").Paused)
	assert.Equal(t, http.StatusServiceUnavailable, c.do(http.MethodGet, "/readyz", "").status)
	w.Server.Restart()
}
