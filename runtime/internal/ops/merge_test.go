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

func TestTheActiveReplicaSpeaksForAnOrderedGroup(t *testing.T) {
	g := merge([]report{
		{"a", api.Group{State: "standby", Active: "b", Backlog: 500}},
		{"b", api.Group{State: "idle", Reason: "no messages", Active: "b"}},
	}, nil)
	assert.Equal(t, api.Group{State: "idle", Reason: "no messages", Active: "b"}, g)
}
