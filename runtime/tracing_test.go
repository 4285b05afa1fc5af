package runtime_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/runtime/internal/weirtest"
)

// publishedBy has the traceparent of each message, by the spelling of its header, which is also its payload.
var publishedBy = map[string]string{
	"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	"Traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
}

func publishTraced(w *weirtest.World) {
	for name, parent := range publishedBy {
		w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Data: []byte(name), Header: nats.Header{name: {parent}}})
	}
}

// spanCollector is an OTLP collector. It keeps each span's parent, by the span, both written as a traceparent.
type spanCollector struct {
	mu      sync.Mutex
	parents map[string]string
}

func (c *spanCollector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var export otlp.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get("X-Key") != "open-sesame" || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range export.GetResourceSpans() {
		for _, span := range resource.GetScopeSpans()[0].GetSpans() {
			const format = "00-%x-%x-01"
			c.parents[fmt.Sprintf(format, span.GetTraceId(), span.GetSpanId())] = fmt.Sprintf(format, span.GetTraceId(), span.GetParentSpanId())
		}
	}
}

func TestEachAttemptAndReplayIsASpanOfItsMessagesTrace(t *testing.T) {
	collector := &spanCollector{parents: map[string]string{}}
	endpoint := httptest.NewServer(collector)
	defer endpoint.Close()
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadGateway)
	w.Group("retry: {max_attempts: 2, initial_delay: 10ms}")
	publishTraced(w)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=open-sesame")
	r := w.Spawn()
	w.AwaitDrained("g")

	w.Service.Status(http.StatusOK)
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	awaitCalls(w, 2, weirtest.OK)
	r.Stop() // which exports the last spans

	collector.mu.Lock()
	defer collector.mu.Unlock()
	assert.Len(t, collector.parents, 6)
	require.Equal(t, 6, w.Service.Count())
	for _, c := range w.Service.Calls() {
		assert.Equal(t, publishedBy[c.Body], collector.parents[c.Header.Get("Traceparent")])
	}
}

func TestATraceIsPassedOnWhenTracingIsOff(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusBadRequest)
	w.Group()
	publishTraced(w)
	r := w.Start()
	w.AwaitDrained("g")
	w.Service.Status(http.StatusOK)
	r.Post("/api/v1/dead-letters/replay", `{"group": "g"}`)
	awaitCalls(w, 2, weirtest.OK)

	for _, c := range w.Service.Calls() {
		assert.Equal(t, publishedBy[c.Body], c.Header.Get("Traceparent"))
	}
}
