package broker

import (
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The metadata that marks a durable or a stream as Weir's.
const (
	markVersion       = "weir.v"
	markFleet         = "weir.fleet"
	markStreamCreated = "weir.stream_created" // durables only
	markAckWait       = "weir.ack_wait"       // durables only, while a lower one is coming

	version = "1"
)

// mark returns a copy of metadata that says that it is this fleet's.
func (b *Broker) mark(metadata map[string]string) map[string]string {
	marked := map[string]string{}
	maps.Copy(marked, metadata)
	marked[markVersion], marked[markFleet] = version, b.fleet
	return marked
}

func (b *Broker) owns(metadata map[string]string) bool {
	return metadata[markVersion] == version && metadata[markFleet] == b.fleet
}

// checkVersion refuses what a later Weir has marked.
func checkVersion(what string, metadata map[string]string) *Conflict {
	if v, marked := metadata[markVersion]; marked && v != version {
		return &Conflict{"metadata", fmt.Sprintf("%s was written by a newer Weir (format %q)", what, v), "upgrade Weir"}
	}
	return nil
}

// streamCreated is the time that identifies the incarnation of a durable's stream.
//
// The server's own answer can move. Before 2.14, a stream that is restarted, updated and restarted again reports the
// time of the first restart. So Weir's durables, which cannot outlive their stream, carry the time that was first seen.
// A durable's config can be copied to a new stream, though, and old IDs on new messages would have them dropped as
// duplicates. So the mark counts only where the server's answer is provably wrong: the stream has something older in it.
func streamCreated(stream *jetstream.StreamInfo, durable *jetstream.ConsumerInfo) time.Time {
	marked, err := time.Parse(time.RFC3339Nano, durable.Config.Metadata[markStreamCreated])
	if err == nil && (olderThanItSays(stream) || durable.Created.Before(stream.Created)) {
		return marked
	}
	return stream.Created
}

// olderThanItSays reports whether a stream holds a message from before its creation. A mirror may, as it keeps
// the times of its origin.
func olderThanItSays(stream *jetstream.StreamInfo) bool {
	return stream.State.Msgs > 0 && stream.Config.Mirror == nil && stream.State.FirstTime.Before(stream.Created)
}
