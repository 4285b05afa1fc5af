package tracing

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/policy"
)

type traced struct {
	tracer trace.Tracer
	group  string
	next   handlers.Handler
}

// Handle continues a single message's trace. A batch's span starts a trace of its own, with a link to each message's.
func (t *traced) Handle(ctx context.Context, batch []*handlers.Message) (err error) {
	var links []trace.Link
	if len(batch) == 1 {
		ctx = trace.ContextWithRemoteSpanContext(ctx, origin(batch[0]))
	} else {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
		for _, m := range batch {
			if from := origin(m); from.IsValid() {
				links = append(links, trace.Link{SpanContext: from, Attributes: describe(m)})
			}
		}
	}
	ctx, span := t.tracer.Start(ctx, "process "+t.group,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...), trace.WithAttributes(t.describe(batch)...))

	defer func() {
		if span.IsRecording() {
			recordResult(ctx, span, batch, err)
		}
		span.End()
	}()
	defer handlers.Recover(&err)
	return t.next.Handle(ctx, batch)
}

// origin returns the span that published m, which is invalid if m has none.
func origin(m *handlers.Message) trace.SpanContext {
	parent, state := handlers.TraceHeaders(context.Background(), m)
	carrier := propagation.MapCarrier{handlers.TraceParentHeader: parent, handlers.TraceStateHeader: state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func (t *traced) describe(batch []*handlers.Message) []attribute.KeyValue {
	attrs := []attribute.KeyValue{
		attribute.String("messaging.system", "nats"),
		attribute.String("messaging.operation.name", "process"),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.consumer.group.name", t.group),
	}
	if len(batch) == 1 {
		return append(attrs, describe(batch[0])...)
	}
	return append(attrs, attribute.Int("messaging.batch.message_count", len(batch)))
}

func describe(m *handlers.Message) []attribute.KeyValue {
	return []attribute.KeyValue{
		// OTLP cannot encode invalid UTF-8: one such subject would lose every span exported with it.
		attribute.String("messaging.destination.name", strings.ToValidUTF8(m.Subject, "\uFFFD")),
		attribute.String("messaging.message.id", m.ID),
		attribute.Int("messaging.message.body.size", len(m.Data)),
		attribute.Int64("weir.sequence", int64(m.Sequence)),
		attribute.Int("weir.attempt", m.Attempt),
	}
}

// recordResult shows the call's error, or else the first of its messages'.
func recordResult(ctx context.Context, span trace.Span, batch []*handlers.Message, err error) {
	failed := 0
	if err != nil {
		failed = len(batch)
	} else {
		for _, m := range batch {
			if m.Err() != nil {
				if failed++; failed == 1 {
					err = m.Err()
				}
			}
		}
	}
	if failed == 0 {
		return
	}
	failure := policy.Classify(err)
	class := failure.Class()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		class = policy.Timeout // which policy.Call adds only once the span has ended
	}
	span.SetStatus(codes.Error, failure.Text)
	span.SetAttributes(attribute.String("error.type", class), attribute.Int("weir.failed_messages", failed))
}
