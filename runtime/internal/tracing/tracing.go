// Package tracing records an OpenTelemetry span for each attempt, and exports by OTLP as the standard OTEL_* variables say.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/weir/weir/handlers"
)

const scope = "github.com/weir/weir"

// Tracing is one runtime's tracer. It sets none of OpenTelemetry's globals.
type Tracing struct {
	provider *sdktrace.TracerProvider // nil: off
}

// Start turns tracing on if an OTLP endpoint is set or OTEL_TRACES_EXPORTER is otlp. It doesn't wait for the collector.
// OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override service and version.
func Start(ctx context.Context, service, version string) (*Tracing, error) {
	on, err := enabled()
	if err != nil {
		return nil, err
	}
	if !on {
		return &Tracing{}, nil
	}
	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, fmt.Errorf("start the trace exporter: %w", err)
	}
	return &Tracing{sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(identity))}, nil
}

// enabled and newExporter read the variables that choose among the OpenTelemetry packages; each package reads its own.
func enabled() (bool, error) {
	if setting("OTEL_SDK_DISABLED") == "true" {
		return false, nil
	}
	switch exporter := setting("OTEL_TRACES_EXPORTER"); exporter {
	case "":
		return otlpSetting("ENDPOINT") != "", nil
	case "otlp", "none":
		return exporter == "otlp", nil
	default:
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; set it to otlp or none", exporter)
	}
}

func newExporter(ctx context.Context) (*otlptrace.Exporter, error) {
	switch protocol := otlpSetting("PROTOCOL"); protocol {
	case "", "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; set it to http/protobuf, http/json or grpc", protocol)
	}
}

func setting(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

func otlpSetting(name string) string {
	return cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_"+name), setting("OTEL_EXPORTER_OTLP_"+name))
}

// Wrap gives each call of h a span. It returns h itself when tracing is off.
func (t *Tracing) Wrap(group string, h handlers.Handler) handlers.Handler {
	if t.provider == nil {
		return h
	}
	return &traced{tracer: t.provider.Tracer(scope), group: group, next: h}
}

// Shutdown exports the spans that have ended, until ctx ends, and stops the exporter.
func (t *Tracing) Shutdown(ctx context.Context) error {
	if t.provider == nil {
		return nil
	}
	if err := t.provider.Shutdown(ctx); err != nil {
		return fmt.Errorf("export the last traces: %w", err)
	}
	return nil
}
