package broker

import (
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

const replaceDurable = "delete the durable, or give the group another name, and set start_at to just after its ack floor"

func ackPolicy(g *config.Group) jetstream.AckPolicy {
	if g.Cumulative {
		return jetstream.AckAllPolicy
	}
	return jetstream.AckExplicitPolicy
}

// mayUpdate reports whether the durable is Weir's to change.
func (b *Broker) mayUpdate(g *config.Group, c jetstream.ConsumerConfig) bool {
	return g.Adopt || b.owns(c.Metadata)
}

// conflicts lists all that keeps a group from running on a durable as it stands, the hardest to mend first.
func (b *Broker) conflicts(g *config.Group, stream jetstream.StreamConfig, c jetstream.ConsumerConfig) []*Conflict {
	found := obstacles(g, stream, c)
	mendable := func(field, problem string) {
		remedy := "set `adopt: true` to let Weir change the durable, or change it yourself"
		if b.mayUpdate(g, c) {
			remedy = "it was changed while Weir ran: reload or restart to change it back"
		}
		found = append(found, &Conflict{field, problem, remedy})
	}
	if c.MaxDeliver > 0 {
		mendable("max_deliver", fmt.Sprintf("the durable has MaxDeliver %d, so the server would abandon messages that Weir defers", c.MaxDeliver))
	}
	if len(c.BackOff) > 0 {
		mendable("backoff", fmt.Sprintf("the durable has BackOff %v, which distorts ack deadlines and retry delays", c.BackOff))
	}
	if c.HeadersOnly {
		mendable("headers_only", "the durable delivers no payloads")
	}
	if c.PriorityPolicy != jetstream.PriorityPolicyNone || len(c.PriorityGroups) > 0 {
		mendable("priority_policy", "the durable serves only pulls from its priority groups")
	}
	switch added, removed := filterChange(g, stream, c); {
	case len(removed) > 0:
		conflict := narrowing(g, removed)
		if !b.mayUpdate(g, c) {
			conflict.Remedy += " and needs `adopt: true`, as the durable is not Weir's"
		}
		found = append(found, conflict)
	case len(added) > 0:
		mendable("subjects", fmt.Sprintf("the durable's filter is %v, not %v", filterOf(c).orAll(), g.Subjects))
	}
	return found
}

// obstacles lists the conflicts that no update can mend.
func obstacles(g *config.Group, stream jetstream.StreamConfig, c jetstream.ConsumerConfig) []*Conflict {
	var found []*Conflict
	if conflict := checkVersion("the durable", c.Metadata); conflict != nil {
		found = append(found, conflict)
	}
	switch {
	case g.Cumulative && stream.Retention == jetstream.WorkQueuePolicy:
		found = append(found, &Conflict{"ack", fmt.Sprintf("stream %s is a workqueue, which takes no cumulative acks", stream.Name),
			"use `ack: explicit`"})
	case g.Cumulative && removesOutOfOrder(stream) != "":
		found = append(found, &Conflict{"ack", fmt.Sprintf("stream %s has %s, and when it removes a pending message the server "+
			"takes that as an ack of all before it", stream.Name, removesOutOfOrder(stream)),
			"take that setting off the stream, or use `ack: explicit`"})
	case c.AckPolicy != ackPolicy(g):
		found = append(found, &Conflict{"ack_policy",
			fmt.Sprintf("the durable is %s, the group's `ack` needs %s, and the server cannot change that", c.AckPolicy, ackPolicy(g)),
			replaceDurable})
	}
	stored := storedSubjects(stream)
	for _, subject := range g.Subjects {
		// A subject that the durable already has may have a backlog from before the stream was changed.
		if !stored.overlaps(subject) && !slices.Contains(filterOf(c), subject) {
			found = append(found, &Conflict{"subjects", fmt.Sprintf("%s is outside stream %s, which stores %v", subject, stream.Name, stored),
				"correct the subject, or add it to the stream"})
		}
	}
	return found
}

// removesOutOfOrder names the setting, if any, by which a stream removes a message before older ones.
func removesOutOfOrder(stream jetstream.StreamConfig) string {
	switch {
	case stream.MaxMsgsPerSubject > 0 && !stream.DiscardNewPerSubject:
		return "max_msgs_per_subject"
	case stream.AllowMsgTTL:
		return "allow_msg_ttl"
	case stream.AllowRollup:
		return "allow_rollup_hdrs"
	}
	return ""
}

// filterChange says what the group's subjects would add to a durable's filter and remove from it.
func filterChange(g *config.Group, stream jetstream.StreamConfig, c jetstream.ConsumerConfig) (added, removed subjects) {
	if len(g.Subjects) == 0 {
		return nil, nil
	}
	have, want, stored := filterOf(c).orAll(), subjects(g.Subjects), storedSubjects(stream)
	return want.beyond(have, stored), have.beyond(want, stored)
}

func narrowing(g *config.Group, removed subjects) *Conflict {
	how := "set `allow_narrowing: true`"
	if g.AllowNarrowing {
		how = "restart"
	}
	return &Conflict{"subjects", fmt.Sprintf("the durable's filter has %v, and these subjects would narrow it", removed),
		"add that to `subjects`, or " + how + " to narrow it, which skips those messages for good"}
}

// updateConflicts lists all that keeps a durable which Weir may change from being brought in line.
func updateConflicts(g *config.Group, stream jetstream.StreamConfig, c jetstream.ConsumerConfig, reach Reach) []*Conflict {
	found := obstacles(g, stream, c)
	if _, removed := filterChange(g, stream, c); len(removed) > 0 && (!g.AllowNarrowing || reach < Narrow) {
		found = append(found, narrowing(g, removed))
	}
	return found
}

// creationConflicts lists all that keeps a group's durable from being created.
func creationConflicts(g *config.Group, stream jetstream.StreamConfig) []*Conflict {
	if !g.Create {
		return []*Conflict{{"create", fmt.Sprintf("stream %s has no durable %s, and `create` is false", stream.Name, g.Name),
			"create the durable, or remove `create: false`"}}
	}
	found := obstacles(g, stream, jetstream.ConsumerConfig{AckPolicy: ackPolicy(g)})
	if stream.Retention == jetstream.WorkQueuePolicy && g.StartAt != (config.StartAt{}) {
		found = append(found, &Conflict{"start_at", fmt.Sprintf("stream %s is a workqueue, whose durables start at the beginning", stream.Name),
			"use `start_at: all`"})
	}
	return found
}
