package tracing_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/tracing"
	"github.com/seawall/seawall/core/values"
)

// traced gives each of the app's requests a span, as otelhttp does. The result returns the spans that have ended since it was last called.
func traced(a *App) func() []sdk.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	tracing.Enable(a.Cache(), provider)
	a.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, span := provider.Tracer("app").Start(r.Context(), "request")
			defer span.End()
			next.ServeHTTP(w, r.WithContext(ctx))
		})
	})
	return func() []sdk.ReadOnlySpan {
		defer recorder.Reset()
		return recorder.Ended()
	}
}

func describe(attributes []attribute.KeyValue) string {
	var words []string
	for _, a := range attributes {
		if a.Key != "seawall.route" {
			words = append(words, a.Value.String())
		}
	}
	return strings.Join(words, " ")
}

func describeAll(spans []sdk.ReadOnlySpan) (all []string) {
	for _, span := range spans {
		all = append(all, describe(span.Attributes()))
	}
	slices.Sort(all)
	return all
}

func named(a *App, spans []sdk.ReadOnlySpan, name string) sdk.ReadOnlySpan {
	a.Helper()
	i := slices.IndexFunc(spans, func(s sdk.ReadOnlySpan) bool { return s.Name() == name })
	if i < 0 {
		a.Fatalf("no span is named %s", name)
	}
	return spans[i]
}

func TestRequestsSpanHasItsOutcomeLayerAndWait(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin = core.Origin{MaxConcurrent: 1, MaxWait: Work * 3 / 2}
		other, spans := a.WithRedis().Instance(), traced(a)
		for _, in := range []*App{a, other} {
			in.Route("/p/{id}", core.Policy{Name: "pages", TTL: time.Hour, Public: true}, Slow(Text("page")))
		}
		a.Together(2, "/p/1")
		a.Equal("a miss and its waiter", describeAll(spans()), "[joined origin 100 miss origin 0]")
		a.Get("/p/1")
		hit := spans()
		a.Equal("a hit", describeAll(hit), "[memory memory 0]")
		a.Equal("its route", hit[0].Attributes()[0].Value.AsString(), "pages")
		other.Get("/p/2")
		a.Get("/p/2")
		a.Get("/p/2?access_token=1")
		a.Equal("a hit in Redis, and a bypass", describeAll(spans()), "[bypassed origin 0 credentials redis redis 0]")
		a.Together(3, "/p/cold-#")
		a.Equal("a queue", describeAll(spans()), "[miss origin 0 miss origin 100 shed none 150]")
	})
}

func TestBackgroundRequestHasASpanThatLinksToItsCause(t *testing.T) {
	policies := map[string]core.Policy{
		"refresh":   {TTL: 40 * time.Second, Refresh: core.Logical, Public: true},
		"anonymous": {TTL: time.Hour},
		"audit":     {TTL: time.Hour, Public: true, Audit: 1},
	}
	Table(t, Same("refresh", "anonymous", "audit"), func(a *App, kind string) {
		spans := traced(a)
		a.Route("/p", policies[kind], Text("page"))
		a.Get("/p")
		time.Sleep(50 * time.Second)
		spans()
		a.Get("/p", From("203.0.113.1"))

		all := spans()
		background := named(a, all, "seawall."+kind)
		a.Equal("its status", describe(background.Attributes()), "200")
		var cause, inner trace.SpanContext
		for _, span := range all {
			if span.Parent().Equal(background.SpanContext()) {
				inner = span.SpanContext()
			} else if span.Name() == "request" {
				cause = span.SpanContext()
			}
		}
		if links := background.Links(); len(links) != 1 || !links[0].SpanContext.Equal(cause) || !inner.IsValid() || inner.TraceID() == cause.TraceID() {
			a.Errorf("it links to %v, want %v; the app's own span under it is %v", links, cause, inner)
		}
	})
}

func TestGetIsAnEventAndItsRefreshASpan(t *testing.T) {
	Run(t, func(a *App) {
		spans := traced(a)
		g, err := values.New(a.Cache(), values.Options{Name: "rows", Refresh: core.Logical}, func(context.Context, string) (int, error) { return 7, nil })
		a.Check(err)
		a.Route("/p", func(c Call) {
			for range 2 {
				c.Say(fmt.Sprint(g.Get(c.R.Context(), "1")))
			}
		})
		a.Get("/p")
		var events []string
		for _, event := range spans()[0].Events() {
			events = append(events, event.Name+" "+describe(event.Attributes))
		}
		a.Equal("events", events, "[seawall.get miss origin 0 seawall.get memory memory 0]")

		time.Sleep(time.Minute)
		a.Get("/p")
		all := spans()
		a.Equal("the refresh's cause", named(a, all, "seawall.refresh").Links()[0].SpanContext.SpanID(), named(a, all, "request").SpanContext().SpanID())
	})
}
