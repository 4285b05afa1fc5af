package broker

import (
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

func (s store) missing() *Conflict {
	return &Conflict{"storage.create", fmt.Sprintf("stream %s does not exist, and storage.create is false", s.want.Name),
		fmt.Sprintf("create it on file storage, with subjects %s and discard new, or remove `create: false`", s.want.Subjects[0])}
}

// checkApart refuses a store that a group consumes: each record written would be a message to handle.
func (s store) checkApart(plan *config.Plan) *Conflict {
	i := slices.IndexFunc(plan.Groups, func(g *config.Group) bool { return g.Stream == s.want.Name })
	if i < 0 {
		return nil
	}
	return &Conflict{s.key, fmt.Sprintf("stream %s is also the source of group %s", s.want.Name, plan.Groups[i].Name),
		"give Weir's own data a stream of its own"}
}

// storeConflicts lists the settings of an existing store that would lose what Weir puts in it.
func (b *Broker) storeConflicts(plan *config.Plan, s store, c jetstream.StreamConfig) []*Conflict {
	var found []*Conflict
	if conflict := checkVersion("stream "+c.Name, c.Metadata); conflict != nil {
		found = append(found, conflict)
	}
	refuse := func(when bool, field, problem, remedy string) {
		if when {
			found = append(found, &Conflict{field, "stream " + c.Name + " " + problem, remedy + ", or name another in " + s.key})
		}
	}
	evicts := c.Discard == jetstream.DiscardOld && (c.MaxBytes > 0 || c.MaxMsgs > 0)
	subject := s.want.Subjects[0]

	refuse(!subjects(c.Subjects).covers(subject), "subjects", "does not store "+subject, "add that subject")
	refuse(c.SubjectTransform != nil, "subject_transform", "renames what it stores", "remove the transform")
	refuse(c.Retention != jetstream.LimitsPolicy, "retention", "drops what no consumer waits for", "create it with limits retention")
	refuse(c.Storage != jetstream.FileStorage, "storage", "is in memory, and would be lost with its servers", "create it on file storage")
	refuse(evicts, "discard", "drops its oldest records when it is full", "set discard to new")
	refuse(c.Sealed, "sealed", "takes no writes", "create it again")
	refuse(c.NoAck, "no_ack", "confirms no writes", "turn no_ack off")
	refuse(c.DenyPurge, "deny_purge", "does not let Weir remove old records", "create it without deny_purge")
	if s.bucket {
		refuse(c.MaxAge > 0, "max_age", fmt.Sprintf("has a TTL of %s, after which it would forget attempts and pauses", c.MaxAge), "remove the TTL")
		refuse(c.MaxMsgsPerSubject < 1, "max_msgs_per_subject", "is no KV bucket", "create it as a bucket with a history of 1")
		refuse(c.DiscardNewPerSubject, "discard_new_per_subject", "would refuse to update a key", "turn that off")
		return found
	}
	// A managed stream's age is that of the config which started last.
	expiresEarly := c.MaxAge > 0 && (s.want.MaxAge == 0 || c.MaxAge < s.want.MaxAge) && !b.manages(plan, c)
	refuse(expiresEarly, "max_age", fmt.Sprintf("drops dead letters after %s", c.MaxAge), "remove its max_age, write the same in "+s.key+".max_age")
	refuse(c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject, "max_msgs_per_subject", "drops the oldest dead letters of a subject", "remove that limit")
	refuse(c.DenyDelete, "deny_delete", "does not let Weir remove a replayed dead letter", "create it without deny_delete")
	return found
}
