package handlers

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// The W3C Trace Context headers.
const (
	TraceParentHeader = "traceparent"
	TraceStateHeader  = "tracestate"
)

// TraceHeaders returns the values of the traceparent and tracestate headers for a call made on behalf of m:
// those of the attempt's span, or m's own when tracing is off. Either may be empty.
func TraceHeaders(ctx context.Context, m *Message) (parent, state string) {
	if trace.SpanContextFromContext(ctx).IsValid() {
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		return carrier[TraceParentHeader], carrier[TraceStateHeader]
	}
	if parents := m.HeaderValues(TraceParentHeader); len(parents) > 0 {
		return parents[0], strings.Join(m.HeaderValues(TraceStateHeader), ",")
	}
	return "", ""
}
