package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/runtime/internal/config"
)

// Inspect connects, compares the plan with the server, and changes nothing. The error is for a server that cannot
// be asked. An embedded server is asked if Weir is running it, and is never started: that alone writes to its store.
func Inspect(ctx context.Context, plan *config.Plan) ([]Finding, error) {
	urls := plan.NATS.URLs
	if e := plan.NATS.Embedded; e != nil {
		running, err := embeddedRunning(e.Dir)
		if err != nil {
			return nil, fmt.Errorf("nats.embedded.dir: %w", err)
		}
		if !running {
			return []Finding{{Severity: Warning, Text: "the embedded server is not running, so nothing was compared",
				Remedy: "check again while `weir run` is up"}}, nil
		}
		urls = []string{"nats://" + e.Listen}
	}
	b, err := connect(plan, urls, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer b.Close()
	if err := b.health.firstAttempt(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", b.URL(), err)
	}
	account, err := request(ctx, b, "INFO", b.JS.AccountInfo)
	if err != nil {
		return nil, fmt.Errorf("read the account's limits: %w", err)
	}

	sources := map[string]source{}
	for _, s := range b.readSources(ctx, plan) {
		sources[s.name] = s
	}
	findings := slices.Concat(
		b.inspectStore(ctx, plan, b.stateStore(plan)),
		b.inspectStore(ctx, plan, b.deadLetterStore(plan)),
		slices.Concat(each(plan.Streams, func(s config.Stream) []Finding { return b.inspectStream(ctx, s, account) })...),
		slices.Concat(each(plan.Groups, func(g *config.Group) []Finding {
			return b.inspectGroup(ctx, plan, g, sources[g.Stream], account)
		})...),
	)
	return findings, ctx.Err()
}

func (b *Broker) inspectStore(ctx context.Context, plan *config.Plan, s store) []Finding {
	var r report
	if conflict := s.checkApart(plan); conflict != nil {
		r.conflicts(conflict)
	}
	stream, err := b.readStream(ctx, s.want.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound) && plan.Storage.Create:
		r.add(Note, "", "%s: stream %s will be created", s.key, s.want.Name)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		r.conflicts(s.missing())
	case err != nil:
		r.failed(err)
	default:
		info := stream.CachedInfo()
		r.conflicts(b.storeConflicts(plan, s, info.Config)...)
		replicas, _ := b.storeReplicas(ctx, plan, s) // the groups report a stream that cannot be read
		_, changes := s.tune(info, replicas)
		r.differences("stream "+s.want.Name, changes, b.manages(plan, info.Config), "change the stream yourself")
	}
	return r.findings
}

func (b *Broker) inspectStream(ctx context.Context, s config.Stream, account *jetstream.AccountInfo) []Finding {
	var r report
	stream, err := b.readStream(ctx, s.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		r.add(Note, "", "streams.%s: will be created", s.Name)
		if tier, _ := tierOf(account, s.Replicas); tier.Limits.MaxBytesRequired && s.MaxBytes == 0 {
			r.conflicts(sizeRequired("streams."+s.Name, s.Name))
		}
	case err != nil:
		r.failed(err)
	default:
		have, want := stream.CachedInfo().Config, streamConfig(s)
		r.differences("stream "+s.Name, changed(
			compare("subjects", subjects(have.Subjects).minimal(), subjects(want.Subjects).minimal()),
			compare("retention", have.Retention, want.Retention),
			compare("storage", have.Storage, want.Storage),
			compare("replicas", have.Replicas, cmp.Or(want.Replicas, have.Replicas)),
			compare("max_age", have.MaxAge, cmp.Or(want.MaxAge, have.MaxAge)),
			compare("max_bytes", have.MaxBytes, cmp.Or(want.MaxBytes, have.MaxBytes)),
		), false, "change the stream yourself, or make `streams` match it")
	}
	return r.findings
}

func (b *Broker) inspectGroup(ctx context.Context, plan *config.Plan, g *config.Group, src source, account *jetstream.AccountInfo) []Finding {
	r := report{group: g.Name}
	var stream jetstream.StreamConfig
	switch planned, isPlanned := plannedStream(plan, g.Stream); {
	case src.err == nil:
		stream = src.info.Config
	case !errors.Is(src.err, ErrNoStream):
		r.failed(src.err)
		return r.findings
	case isPlanned:
		stream = streamConfig(planned)
	default:
		r.add(Error, "create it, or list it under `streams`", "stream: %s does not exist, so the group would wait for it", g.Stream)
		return r.findings
	}
	if stream.MaxAge > 0 && retriesOutlast(g, stream.MaxAge) {
		r.add(Warning, "shorten the retries, or set the group's max_age below the stream's",
			"retry: the schedule is longer than the %s for which stream %s keeps a message, which could expire before it is a dead letter",
			stream.MaxAge, g.Stream)
	}

	// The server's own limit cannot be read, so only the account's and the stream's are known here.
	tier, _ := tierOf(account, stream.Replicas)
	allowed := capped(capped(g.MaxAckPending, tier.Limits.MaxAckPending), stream.ConsumerLimits.MaxAckPending)
	info, _, err := b.readDurable(ctx, g)
	missing := errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, ErrNoStream)
	switch {
	case missing:
		if conflicts := creationConflicts(g, stream); len(conflicts) > 0 {
			r.conflicts(conflicts...)
		} else {
			r.add(Note, "", "the durable will be created")
		}
	case err != nil:
		r.failed(err)
		return r.findings
	default:
		b.inspectDurable(&r, g, stream, info, allowed)
	}
	if g.MaxAckPendingSet && allowed < g.MaxAckPending && (missing || b.mayUpdate(g, info.Config)) {
		r.conflicts(overLimit(g, allowed))
	}
	return r.findings
}

func (b *Broker) inspectDurable(r *report, g *config.Group, stream jetstream.StreamConfig, info *jetstream.ConsumerInfo, maxAckPending int) {
	have := info.Config
	if b.mayUpdate(g, have) {
		conflicts := updateConflicts(g, stream, have, Narrow)
		r.conflicts(conflicts...)
		want := b.govern(g, have, time.Time{})
		want.MaxAckPending = maxAckPending
		r.differences("the durable", differences(have, want), len(conflicts) == 0, "mend the group's errors")
		if late := retriesPutOff(info, want.AckWait); late > 0 {
			r.add(Warning, "accept that, or raise it when nothing is pending",
				"ack_wait: raising it makes each retry that is waiting at the server come back %s late, once (pending: %d)", late, info.NumAckPending)
		}
	} else {
		r.conflicts(b.conflicts(g, stream, have)...)
		want := have
		if g.AckWaitSet {
			want.AckWait = g.AckWait
		}
		if g.MaxAckPendingSet {
			want.MaxAckPending = g.MaxAckPending
		}
		r.differences("the durable", differences(have, want), false, "set `adopt: true`, or remove the setting")
	}
	if info.Paused && have.PauseUntil != nil {
		r.add(Warning, "resume it on the server", "the durable is paused until %s", have.PauseUntil.UTC().Format(time.RFC3339))
	}
	if have.InactiveThreshold > 0 {
		r.add(Warning, "remove the threshold from the durable, and from the stream's consumer limits",
			"inactive_threshold: the server deletes the durable, and its position, when Weir has been away for %s", have.InactiveThreshold)
	}
}

// retriesOutlast reports whether a message may still wait for a retry when it is as old as limit.
func retriesOutlast(g *config.Group, limit time.Duration) bool {
	if g.MaxAge > 0 && g.MaxAge < limit {
		return false
	}
	outlasts := func(retry config.Retry) bool {
		const counted, middle = 1000, 0.5 // later delays are taken to be like the last one counted
		var total, delay float64
		for attempt := 1; attempt < min(retry.MaxAttempts, counted); attempt++ {
			delay = float64(retry.Backoff.Delay(attempt, middle))
			total += delay
		}
		return total+delay*float64(max(retry.MaxAttempts-counted, 0)) > float64(limit)
	}
	return outlasts(g.Retry) || slices.ContainsFunc(g.OnError, func(rule config.Rule) bool {
		return rule.Action == config.ActionRetry && outlasts(rule.Retry)
	})
}
