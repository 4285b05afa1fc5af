package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/api"
)

func TestOneReplicasTroubleIsTheGroups(t *testing.T) {
	g := merge([]report{
		{"a", api.Group{Name: "g", State: "running", InFlight: 3, Throughput: 30, RateLimitWaitSeconds: 1, Backlog: 90}},
		{"b", api.Group{Name: "g", State: "error", Reason: "denied"}},
		{"c", api.Group{Name: "g", State: "running", InFlight: 1, Throughput: 10, RateLimitWaitSeconds: 5, Backlog: 100}},
	}, map[string]uint64{"g": 7})
	assert.Equal(t, api.Group{
		Name: "g", State: "error", Reason: "denied (on replica b)", Trouble: true,
		InFlight: 4, Throughput: 40, RateLimitWaitSeconds: 2, Backlog: 100, DeadLetters: new(uint64(7)),
	}, g)
}

func TestOpenKeysDoNotStopAGroupThatRunsElsewhere(t *testing.T) {
	state := func(keyed bool, other string) string {
		return merge([]report{{"a", api.Group{State: "circuit_open", Keyed: keyed}}, {"b", api.Group{State: other, Keyed: keyed}}}, nil).State
	}
	assert.Equal(t, "running", state(true, "running"))
	assert.Equal(t, "circuit_open", state(true, "idle"))
	assert.Equal(t, "circuit_open", state(false, "running"))
}

func TestTheActiveReplicaSpeaksForAnOrderedGroup(t *testing.T) {
	g := merge([]report{
		{"a", api.Group{State: "standby", Active: "b", Backlog: 500}},
		{"b", api.Group{State: "idle", Reason: "no messages", Active: "b"}},
	}, nil)
	assert.Equal(t, api.Group{State: "idle", Reason: "no messages", Active: "b"}, g)
}

func TestAReplicaThatCannotTakeOverIsAnOrderedGroupsTrouble(t *testing.T) {
	g := merge([]report{
		{"a", api.Group{State: "error", Reason: "denied"}},
		{"b", api.Group{State: "running", Reason: "1 of 16 workers busy", Active: "b", Backlog: 5}},
	}, nil)
	assert.Equal(t, api.Group{State: "error", Reason: "denied (on replica a, so it cannot take over)", Trouble: true, Active: "b", Backlog: 5}, g)
}
