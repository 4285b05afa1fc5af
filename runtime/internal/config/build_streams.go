package config

import (
	"cmp"
	"slices"
)

// maxCompared bounds the subjects that are compared with each other. Beyond it, overlaps are left to the server.
const maxCompared = 5000

// A claim is a set of subjects that no other stream may store.
type claim struct {
	subject string
	except  string // a part that is free after all
	owner   string
	stream  string // the one that may, if any
}

func reservedSubjects(p *Plan) []claim {
	return []claim{
		{subject: "$JS.>", except: "$JS.EVENT.>", owner: "JetStream's API"},
		{subject: "$JSC.>", owner: "JetStream's API"},
		{subject: "$NRG.>", owner: "JetStream's API"},
		{subject: "$SYS.>", except: "$SYS.ACCOUNT.>", owner: "the server's API"},
		{subject: "$KV." + p.Storage.State.Bucket + ".>", owner: "Weir's shared state"},
		{subject: "$WEIR." + p.Name + ".>", owner: "Weir's dead letters", stream: p.Storage.DeadLetters.Stream},
		// The server would take these two, and then answer in place of those who should.
		{subject: "$WEIR_OPS." + p.Name + ".>", owner: "Weir's requests between replicas"},
		{subject: cmp.Or(p.NATS.InboxPrefix, "_INBOX") + ".>", owner: "the replies to Weir"},
	}
}

func (c claim) bars(stream, subject string) bool {
	return stream != c.stream && SubjectsOverlap(c.subject, subject) && (c.except == "" || !SubjectCovers(c.except, subject))
}

func (l *loader) streams(n *node, streams map[string]Stream, claims []claim) []Stream {
	for _, entry := range n.entries() {
		l.checkToken(keyOf(entry), "stream's name")
		l.checkSubjects(entry.get("subjects"), SubjectsOverlap)
		for _, item := range entry.get("subjects").items() {
			if item.rejected || len(claims) > maxCompared {
				continue
			}
			if i := slices.IndexFunc(claims, func(c claim) bool { return c.bars(entry.key, item.text) }); i >= 0 {
				l.add(item, "%s overlaps the subjects of %s; narrow it", item.shown(), claims[i].owner)
			} else {
				claims = append(claims, claim{subject: item.text, owner: "stream " + quote(entry.key), stream: entry.key})
			}
		}
		stream := streams[entry.key]
		stream.Name = entry.key
		streams[entry.key] = stream
	}
	return valuesByKey(streams)
}
