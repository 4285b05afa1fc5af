package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Changes says what differs between two plans, in short phrases that show no secret; there are none if the plans are
// the same. If next cannot replace old while running, refused names each setting that is in the way.
func Changes(old, next *Plan) (changed []string, refused error) {
	var d diff
	d.value("log.level", strings.ToLower(old.Log.Level.String()), strings.ToLower(next.Log.Level.String()))
	d.value("log.format", old.Log.Format, next.Log.Format)
	d.value("shutdown_timeout", old.ShutdownTimeout, next.ShutdownTimeout)
	d.opaque("nats.token", old.NATS.Token, next.NATS.Token)
	d.opaque("nats.password", old.NATS.Password, next.NATS.Password)
	d.opaque("admin.tokens", old.Admin.Tokens, next.Admin.Tokens)
	d.opaque("admin.tls", old.Admin.TLS, next.Admin.TLS)
	d.opaque("streams", old.Streams, next.Streams)
	refusals := needRestart(old, next)

	// Policies are compared once each, however many groups share them.
	pair(old.Breakers(), next.Breakers(), func(b *Breaker) string { return b.Name }, func(name string, a, b *Breaker) {
		if a != nil && b != nil {
			d.within("circuit breaker "+name, breakerDiff(a, b))
		}
	})
	pair(old.Limits(), next.Limits(), func(l *Limit) string { return l.Name }, func(name string, a, b *Limit) {
		if a != nil && b != nil {
			d.within("rate limit "+name, limitDiff(a, b))
		}
	})
	pair(old.Groups, next.Groups, func(g *Group) string { return g.Name }, func(name string, a, b *Group) {
		switch {
		case a == nil:
			d = append(d, "group "+name+" added")
		case b == nil:
			d = append(d, "group "+name+" removed")
		case a.Cumulative != b.Cumulative:
			refusals = append(refusals, fmt.Errorf("groups.%s.ack: a change needs a new durable; undo it, or give the group a new name", name))
		default:
			d.within("group "+name, groupDiff(a, b))
		}
	})
	return d, errors.Join(refusals...)
}

func needRestart(old, next *Plan) (refusals []error) {
	nats := next.NATS
	if old.tokenInFile && next.tokenInFile && old.NATS.Token != "" && nats.Token != "" {
		nats.Token = old.NATS.Token
	}
	if old.passwordInFile && next.passwordInFile && old.NATS.Password != "" && nats.Password != "" {
		nats.Password = old.NATS.Password
	}
	keys := differingKeys("nats.", old.NATS, nats)
	if old.Name != next.Name {
		keys = slices.Insert(keys, 0, "name") // storage is named after it, so it differs without having been edited
	} else {
		keys = append(keys, differingKeys("storage.", old.Storage, next.Storage)...)
	}
	if old.Admin.Listen != next.Admin.Listen {
		keys = append(keys, "admin.listen")
	}
	if (old.Admin.TLS == nil) != (next.Admin.TLS == nil) {
		keys = append(keys, "admin.tls")
	}
	if len(keys) == 0 {
		return nil
	}
	return []error{fmt.Errorf("%s: a change needs a restart; undo it, or restart Weir", series(keys, "and"))}
}

// differingKeys names the keys at which two settings differ.
func differingKeys[T any](prefix string, a, b T) (keys []string) {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	for _, f := range fieldsOf(x.Type()) {
		if !reflect.DeepEqual(x.FieldByIndex(f.index).Interface(), y.FieldByIndex(f.index).Interface()) {
			keys = append(keys, prefix+f.name)
		}
	}
	return keys
}

// pair calls each for every name in either list, with nil for the side that lacks it.
func pair[T any](old, next []*T, nameOf func(*T) string, each func(name string, a, b *T)) {
	unpaired := make(map[string]*T, len(old))
	for _, a := range old {
		unpaired[nameOf(a)] = a
	}
	for _, b := range next {
		each(nameOf(b), unpaired[nameOf(b)], b)
		delete(unpaired, nameOf(b))
	}
	for _, a := range valuesByKey(unpaired) {
		each(nameOf(a), a, nil)
	}
}

func groupDiff(a, b *Group) (d diff) {
	d.opaque("stream", a.Stream, b.Stream)
	d.opaque("subjects", a.Subjects, b.Subjects)
	if !slices.EqualFunc(a.Routes, b.Routes, Route.equal) {
		d = append(d, routesDiff(a.Routes, b.Routes))
	}
	if !slices.EqualFunc(a.Middleware, b.Middleware, Plugin.equal) {
		d = append(d, "middleware changed")
	}
	d.value("concurrency", a.Concurrency, b.Concurrency)
	d.value("timeout", a.Timeout, b.Timeout)
	d.value("ack_wait", orDefault(a.AckWait, a.AckWaitSet), orDefault(b.AckWait, b.AckWaitSet))
	d.value("max_ack_pending", orDefault(a.MaxAckPending, a.MaxAckPendingSet), orDefault(b.MaxAckPending, b.MaxAckPendingSet))
	d.opaque("start_at", a.StartAt, b.StartAt)
	d.value("circuit_breaker", a.breakerName(), b.breakerName())
	d.value("rate_limit", a.limitNames(), b.limitNames())
	d.value("retry.max_attempts", a.Retry.MaxAttempts, b.Retry.MaxAttempts)
	d.opaque("retry delays", a.Retry.Backoff, b.Retry.Backoff)
	d.opaque("on_error", a.OnError, b.OnError)
	d.value("max_age", a.MaxAge, b.MaxAge)
	d.value("batch.size", a.Batch.Size, b.Batch.Size)
	d.value("batch.wait", a.Batch.Wait, b.Batch.Wait)
	d.opaque("order_by", a.OrderBy, b.OrderBy)
	d.value("max_in_flight_per_key", a.MaxInFlightPerKey, b.MaxInFlightPerKey)
	d.value("adopt", a.Adopt, b.Adopt)
	d.value("create", a.Create, b.Create)
	d.value("allow_narrowing", a.AllowNarrowing, b.AllowNarrowing)
	return d
}

func routesDiff(a, b []Route) string {
	plain := func(routes []Route) bool {
		return len(routes) == 1 && routes[0].Subject == "" && len(routes[0].Headers) == 0
	}
	switch {
	case !plain(a) || !plain(b):
		return "routes or their handlers changed"
	case a[0].Handler.Name != b[0].Handler.Name:
		return "handler " + a[0].Handler.Name + " -> " + b[0].Handler.Name
	}
	return "options changed"
}

func breakerDiff(a, b *Breaker) (d diff) {
	d.value("failure_threshold", a.Settings.FailureThreshold, b.Settings.FailureThreshold)
	d.value("sampling_window", a.Settings.SamplingWindow, b.Settings.SamplingWindow)
	d.value("pause_duration", a.Settings.PauseDuration, b.Settings.PauseDuration)
	d.value("max_pause_duration", a.Settings.MaxPauseDuration, b.Settings.MaxPauseDuration)
	d.value("half_open_probes", a.Settings.HalfOpenProbes, b.Settings.HalfOpenProbes)
	d.value("failure_rate", a.Settings.FailureRate, b.Settings.FailureRate)
	d.value("delay", a.Delay, b.Delay)
	d.value("ramp_up", a.RampUp, b.RampUp)
	d.opaque("trip_on", a.TripOn, b.TripOn)
	d.opaque("trip_immediately_on", a.TripImmediatelyOn, b.TripImmediatelyOn)
	d.value("scope", a.Scope, b.Scope)
	d.opaque("key_by", a.KeyBy, b.KeyBy)
	d.opaque("overrides", a.Overrides, b.Overrides)
	return d
}

func limitDiff(a, b *Limit) (d diff) {
	d.value("algorithm", algorithmKeys[a.Rate.Algorithm], algorithmKeys[b.Rate.Algorithm])
	d.value("permits_per_second", a.Rate.PermitsPerSecond, b.Rate.PermitsPerSecond)
	d.value("burst_size", a.Rate.Burst, b.Rate.Burst)
	d.value("permits", a.Rate.Permits, b.Rate.Permits)
	d.value("window", a.Rate.Window, b.Rate.Window)
	d.value("segments_per_window", a.Rate.Segments, b.Rate.Segments)
	d.value("scope", a.Scope, b.Scope)
	d.opaque("key_by", a.KeyBy, b.KeyBy)
	d.opaque("overrides", a.Overrides, b.Overrides)
	return d
}

// A diff is a list of phrases.
type diff []string

// value notes a change to a number, a switch or a name from the file's own keys, none of which is a secret.
func (d *diff) value(key string, a, b any) {
	if a == b {
		return
	}
	show := func(v any) any {
		if duration, ok := v.(time.Duration); ok {
			return short(duration)
		}
		return v
	}
	*d = append(*d, fmt.Sprintf("%s %v -> %v", key, show(a), show(b)))
}

// opaque notes a change without showing the values.
func (d *diff) opaque(key string, a, b any) {
	if !reflect.DeepEqual(a, b) {
		*d = append(*d, key+" changed")
	}
}

func (d *diff) within(what string, inner diff) {
	if len(inner) > 0 {
		*d = append(*d, what+": "+strings.Join(inner, ", "))
	}
}

func orDefault(value any, set bool) any {
	if !set {
		return "default"
	}
	return value
}

func (g *Group) breakerName() string {
	if g.Breaker == nil {
		return "(no breaker)"
	}
	return g.Breaker.Name
}

func (g *Group) limitNames() string {
	names := make([]string, len(g.Limits))
	for i, limit := range g.Limits {
		names[i] = limit.Name
	}
	return "[" + strings.Join(names, " ") + "]"
}
