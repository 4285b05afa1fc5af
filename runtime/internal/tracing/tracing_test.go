package tracing_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/webhook"
	"github.com/weir/weir/runtime/internal/tracing"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

const (
	traceID     = "0af7651916cd43dd8448eb211c80319c"
	parentID    = "b7ad6b7169203331"
	traceParent = "00-" + traceID + "-" + parentID + "-01"
)

type collector struct {
	otlp.UnimplementedTraceServiceServer
	received chan *tracepb.ResourceSpans
}

func (c *collector) Export(_ context.Context, r *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.received <- r.GetResourceSpans()[0]
	return &otlp.ExportTraceServiceResponse{}, nil
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var export otlp.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err == nil && proto.Unmarshal(body, &export) == nil {
		_, _ = c.Export(r.Context(), &export)
	}
}

func collectHTTP(t *testing.T) *collector {
	c := &collector{received: make(chan *tracepb.ResourceSpans, 1)}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	return c
}

// trace calls h once, and returns the span and resource that reach the collector.
func (c *collector) trace(t *testing.T, h handlers.Handler, batch ...*handlers.Message) (*tracepb.Span, map[string]string) {
	tracer, err := tracing.Start(t.Context(), "shop", "1.2.3")
	require.NoError(t, err)
	_ = tracer.Wrap("orders", h).Handle(t.Context(), batch)
	require.NoError(t, tracer.Shutdown(t.Context()))
	require.Len(t, c.received, 1)
	got := <-c.received
	return got.GetScopeSpans()[0].GetSpans()[0], texts(got.GetResource().GetAttributes())
}

func texts(attrs []*commonpb.KeyValue) map[string]string {
	values := make(map[string]string)
	for _, attr := range attrs {
		values[attr.GetKey()] = attr.GetValue().GetStringValue()
	}
	return values
}

var succeed = handlers.Func(func(context.Context, *handlers.Message) error { return nil })

func TestATraceRunsFromTheMessageThroughTheWebhook(t *testing.T) {
	c, sent := collectHTTP(t), make(chan http.Header, 1)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Header
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer service.Close()
	hook, err := webhook.New(t.Context(), webhook.Options{URL: service.URL}, &handlers.Env{})
	require.NoError(t, err)

	for _, name := range []string{"traceparent", "Traceparent"} {
		span, resource := c.trace(t, hook, &handlers.Message{Subject: "a.\xff", Header: nats.Header{name: {traceParent}, "Tracestate": {"a=1"}}})
		assert.Equal(t, "process orders", span.GetName())
		assert.Equal(t, traceID+parentID, fmt.Sprintf("%x%x", span.GetTraceId(), span.GetParentSpanId()))
		assert.Equal(t, tracepb.Status_STATUS_CODE_ERROR, span.GetStatus().GetCode())
		assert.Equal(t, "http_502", texts(span.GetAttributes())["error.type"])
		assert.Equal(t, "shop", resource["service.name"])

		header := <-sent
		assert.Equal(t, fmt.Sprintf("00-%s-%x-01", traceID, span.GetSpanId()), header.Get("Traceparent"))
		assert.Equal(t, "a=1", header.Get("Tracestate"))
	}
}

func TestABatchLinksToItsMessages(t *testing.T) {
	failSecond := handlers.Batch(func(_ context.Context, batch []*handlers.Message) error {
		batch[1].Fail(handlers.Permanent(errors.New("no")))
		return nil
	})
	span, _ := collectHTTP(t).trace(t, failSecond,
		&handlers.Message{Header: nats.Header{"traceparent": {traceParent}}}, &handlers.Message{Header: nats.Header{"traceparent": {"junk"}}})
	assert.Empty(t, span.GetParentSpanId())
	require.Len(t, span.GetLinks(), 1)
	assert.Equal(t, traceID, fmt.Sprintf("%x", span.GetLinks()[0].GetTraceId()))
	assert.Equal(t, "permanent", texts(span.GetAttributes())["error.type"])
}

func TestAPanicEndsItsSpanAndLogsCarryTheTrace(t *testing.T) {
	var out bytes.Buffer
	logger := slog.New(tracing.LogHandler(slog.NewTextHandler(&out, nil))).With("group", "orders")
	logger.InfoContext(t.Context(), "outside")
	assert.NotContains(t, out.String(), "trace_id")

	span, _ := collectHTTP(t).trace(t, handlers.Func(func(ctx context.Context, _ *handlers.Message) error {
		logger.InfoContext(ctx, "inside")
		panic("boom")
	}), &handlers.Message{})
	assert.Equal(t, "panic: boom", span.GetStatus().GetMessage())
	assert.Contains(t, out.String(), fmt.Sprintf("trace_id=%x span_id=%x", span.GetTraceId(), span.GetSpanId()))
}

func TestGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c, server := &collector{received: make(chan *tracepb.ResourceSpans, 1)}, grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://"+listener.Addr().String())
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_SERVICE_NAME", "renamed")
	span, resource := c.trace(t, succeed, &handlers.Message{})
	assert.Equal(t, tracepb.Status_STATUS_CODE_UNSET, span.GetStatus().GetCode())
	assert.Equal(t, "renamed", resource["service.name"])
}

func TestOffWrapsNothing(t *testing.T) {
	for name, value := range map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "", "OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none"} {
		t.Run(name, func(t *testing.T) {
			collectHTTP(t)
			t.Setenv(name, value)
			tracer, err := tracing.Start(t.Context(), "shop", "1.2.3")
			require.NoError(t, err)
			assert.Same(t, &succeed, tracer.Wrap("orders", &succeed))
			assert.NoError(t, tracer.Shutdown(t.Context()))
		})
	}
}

func TestAnUnknownChoiceIsRefusedByName(t *testing.T) {
	for _, name := range []string{"OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"} {
		t.Run(name, func(t *testing.T) {
			collectHTTP(t)
			t.Setenv(name, "pigeon")
			_, err := tracing.Start(t.Context(), "shop", "1.2.3")
			assert.ErrorContains(t, err, name)
		})
	}
}
