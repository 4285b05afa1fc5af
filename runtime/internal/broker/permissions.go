package broker

import (
	"cmp"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

// Permissions are the subjects that a NATS user may use.
type Permissions struct{ Publish, Subscribe []string }

// With returns both sets of permissions as one, sorted, without any subject that another covers.
func (p Permissions) With(more Permissions) Permissions {
	union := func(a, b []string) []string { return append(append(subjects{}, a...), b...).minimal() }
	return Permissions{union(p.Publish, more.Publish), union(p.Subscribe, more.Subscribe)}
}

// Needs returns what a plan's durables, state and dead letters need.
func Needs(plan *config.Plan) Permissions {
	b := &Broker{apiPrefix: jetstream.DefaultAPIPrefix}
	state, letters := b.stateStore(plan).want, b.deadLetterStore(plan).want

	publish := api("INFO")
	for _, s := range plan.Streams {
		publish = append(publish, api("STREAM.INFO."+s.Name, "STREAM.CREATE."+s.Name)...)
	}
	for _, g := range plan.Groups {
		publish = append(append(publish, durableAPI(g)...), b.DataSubjects(g.Stream, g.Name)...)
	}
	for _, store := range []jetstream.StreamConfig{state, letters} {
		publish = append(append(publish, storeAPI(store.Name, plan.Storage.Create)...), store.Subjects...)
	}
	// The bucket's watchers are push consumers under flow control, whose subject has two formats, like an ack's.
	publish = append(publish, "$JS.FC."+state.Name+".*.*", "$JS.FC.*.*."+state.Name+".*.*")
	publish = append(publish, api("CONSUMER.MSG.NEXT."+letters.Name+".*", "STREAM.MSG.DELETE."+letters.Name)...)

	if domain := plan.NATS.Domain; domain != "" {
		publish = append(publish, inDomain(domain, publish)...)
	}
	return Permissions{publish, []string{cmp.Or(plan.NATS.InboxPrefix, "_INBOX") + ".>"}}
}

// durableAPI is what Bind and OldestPending call.
func durableAPI(g *config.Group) []string {
	durable := g.Stream + "." + g.Name
	calls := api("STREAM.INFO."+g.Stream, "CONSUMER.INFO."+durable, "STREAM.MSG.GET."+g.Stream, "DIRECT.GET."+g.Stream)
	if !g.Create && !g.Adopt {
		return calls
	}
	// The subject that creates or updates a durable ends in its filter, if it has exactly one.
	write := "CONSUMER.CREATE." + durable
	switch filter := subjects(g.Subjects).minimal(); len(filter) {
	case 0: // it keeps whichever filter it has
		return append(calls, api(write, write+".>")...)
	case 1:
		return append(calls, api(write+"."+filter[0])...)
	default:
		return append(calls, api(write)...)
	}
}

// storeAPI is what the bucket and the dead-letter stream both take. Each is read through short-lived consumers.
func storeAPI(stream string, create bool) []string {
	calls := api("STREAM.INFO."+stream, "STREAM.MSG.GET."+stream, "STREAM.PURGE."+stream,
		"CONSUMER.CREATE."+stream+".>", "CONSUMER.DELETE."+stream+".*")
	if create {
		calls = append(calls, api("STREAM.CREATE."+stream, "STREAM.UPDATE."+stream)...)
	}
	return calls
}

func api(calls ...string) (full []string) {
	for _, call := range calls {
		full = append(full, jetstream.DefaultAPIPrefix+call)
	}
	return full
}

// inDomain returns the other form of each subject that has one. A server inside the domain checks a subject after it
// has stripped the domain, and one outside checks it as it was sent.
func inDomain(domain string, local []string) (sent []string) {
	for _, subject := range local {
		if call, ok := strings.CutPrefix(subject, jetstream.DefaultAPIPrefix); ok || strings.HasPrefix(subject, "$KV.") {
			sent = append(sent, "$JS."+domain+".API."+call)
		}
	}
	return sent
}
