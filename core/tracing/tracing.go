// Package tracing tells OpenTelemetry what a cache does:
//
//	tracing.Enable(cache, otel.GetTracerProvider())
//
// The span of a request, which middleware before the cache has started, gets
// these attributes. A values.Group's Get adds them as an event, "seawall.get".
//
//	seawall.route    the route's or the group's name
//	seawall.outcome  as in the metric seawall_requests_total
//	seawall.layer    what answered: memory, redis, origin or none
//	seawall.wait_ms  the time spent waiting for Redis, for another request's call, and for room at the origin
//	seawall.reason   why it was not cacheable, as in Cache-Status
//
// Each background request or load has a span that starts a trace of its own,
// such as "seawall.refresh", with a link to the span that caused it.
package tracing

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/rfc"
)

// Enable has c traced from now on, with provider's spans.
func Enable(c *core.Cache, provider trace.TracerProvider) {
	link.Of(c).Trace(tracer{provider.Tracer("github.com/seawall/seawall")})
}

const routeKey = attribute.Key("seawall.route")

type tracer struct{ spans trace.Tracer }

func (tracer) Request(ctx context.Context, route string, e observe.Request) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attributes(route, e)...)
	}
}

func (tracer) Value(ctx context.Context, group string, e observe.Request) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent("seawall.get", trace.WithAttributes(attributes(group, e)...))
	}
}

func attributes(route string, e observe.Request) []attribute.KeyValue {
	all := []attribute.KeyValue{
		routeKey.String(route),
		attribute.String("seawall.outcome", e.Outcome.String()),
		attribute.String("seawall.layer", e.Layer()),
		attribute.Float64("seawall.wait_ms", float64(e.Waited)/float64(time.Millisecond)),
	}
	if e.Outcome == observe.Bypassed {
		all = append(all, attribute.String("seawall.reason", e.Reason.String()))
	}
	return all
}

func (t tracer) Cause(ctx context.Context) observe.Cause {
	options := []trace.SpanStartOption{trace.WithNewRoot()}
	if cause := trace.SpanContextFromContext(ctx); cause.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: cause}))
	}
	return func(ctx context.Context, kind string) (context.Context, func(observe.Ended)) {
		ctx, span := t.spans.Start(ctx, "seawall."+kind, options...)
		return ctx, func(e observe.Ended) {
			// An error's text may have the app's data, so the span gets only that there was one.
			if e.Err != nil || rfc.Troubled(e.Status) {
				span.SetStatus(codes.Error, "")
			}
			span.SetAttributes(routeKey.String(e.Route), attribute.Int("http.response.status_code", e.Status))
			span.End()
		}
	}
}
