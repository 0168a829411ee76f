package core_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/echomw"
	"github.com/seawall/seawall/ginmw"
	"github.com/seawall/seawall/nethttpmw"
)

// These tests are of responses that are made of, or pass through, other parts of an app.

func TestResponseThatBreaksOffLooksAsItWouldWithoutTheCache(t *testing.T) {
	Table(t, map[string]Handler{
		"upstream dies": func(c Call) { c.Set("Content-Length: 1000"); c.Say("half"); panic(http.ErrAbortHandler) },
		"panic":         func(c Call) { c.Set("Content-Length: 1000"); c.Say("half"); panic("boom") },
	}, func(a *App, broken Handler) {
		swallow := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer func() { _ = recover() }()
				next.ServeHTTP(w, r)
			})
		}
		a.Use(a.Pick(gin.RecoveryWithWriter(nil), swallow, swallow))
		a.Route("/bare", broken)
		a.Route("/p", checked, broken)
		bare := a.Get("/bare")
		for range 2 {
			if r := a.Get("/p"); r.Err == nil || r.Body != bare.Body || r.Status != bare.Status {
				a.Errorf("got %v, want %v", r, bare)
			}
		}
		a.WantCalls(3)
	})
}

func TestHalfAPageIsNotStoredAfterRecoveryFurtherIn(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", checked, a.Pick(gin.RecoveryWithWriter(nil), echomiddleware.Recover(), Recovery(a)),
			Sequence(func(c Call) { c.Say("half"); panic("boom") }, Text("whole")))
		a.Get("/p").Via(Unstored)
		a.Get("/p").Is(200, "whole")
	})
}

func TestHalfAPageIsNotStoredAtAnyLevelOfEchosRecover(t *testing.T) {
	for _, config := range []echomiddleware.RecoverConfig{{LogLevel: 1}, {LogLevel: 2}, {LogLevel: 3}, {LogLevel: 4}} {
		On(t, "echo", func(a *App) {
			a.Route("/p", checked, echomiddleware.RecoverWithConfig(config), func(c Call) { c.Say("half"); panic("boom") })
			a.Get("/p").Via(Unstored)
		})
	}
}

func TestHitHasNothingOfAnotherRequests(t *testing.T) {
	Each(t, func(a *App) {
		names := []string{"X-Request-Id", "Server-Timing", "X-RateLimit-Remaining", "RateLimit-Reset", "Traceparent", "X-Shop-Request-Id"}
		var numbered, first, absent []string
		for _, name := range names {
			numbered, first, absent = append(numbered, name+": #"), append(first, name+": 1"), append(absent, name+": ")
		}
		a.Route("/p", checked, Stamp(numbered...), Text("page", "X-Version: 7"))
		a.Get("/p", ann).Has(first...)
		a.Get("/p", ann).Via(Hit).Has(absent...).Has("X-Version: 7")
		a.Get("/p", bo).Via(Stored).Has(absent...)
		a.Get("/p", cy).Via(Hit)
	})
}

func TestInvalidateCoversEverySpellingThatARouterMayServeAlike(t *testing.T) {
	Table(t, Same("/posts/tea", "/posts/Tea/", "POST"), func(a *App, how string) {
		a.Route("/posts/", everyones, Text("post"))
		alike := []string{"/posts/tea", "/posts/tea/", "/posts/TEA"}
		all := append([]string{"/posts/teas"}, alike...)
		a.Refilled(all...)
		if how == "POST" {
			a.Do("POST", "/posts/Tea")
		} else {
			a.Check(a.Cache().Invalidate(a.Context(), how))
		}
		a.Equal("invalidated", a.Refilled(all...), alike)
	})
}

func TestInvalidateCoversAURLThatIsRewrittenToIt(t *testing.T) {
	rewrite := Before(func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.Path = "/posts/tea"
		return true
	})
	Each(t, func(a *App) {
		a.Route("/outer", rewrite, everyones, Text("post"))
		a.Route("/inner", everyones, rewrite, Text("post"))
		both := []string{"/outer", "/inner"}
		a.Refilled(both...)
		a.Equal("before", a.Refilled(both...), []string(nil))
		a.Check(a.Cache().Invalidate(a.Context(), "/posts/tea"))
		a.Equal("invalidated", a.Refilled(both...), both)
	})
}

func TestInvalidateRefusesAPattern(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/", everyones, Text("page"))
		a.Refilled("/news*", "/other")
		for _, pattern := range []string{"/news*", "/news?page=*", "/news/:id", "/news/{id}"} {
			if err := a.Cache().Expire(a.Context(), pattern); err == nil || !strings.Contains(err.Error(), "InvalidateTags") {
				a.Errorf("%s: got %v, want an error that points to tags", pattern, err)
			}
		}
		a.Check(a.Cache().Invalidate(a.Context(), "/news%2A"))
		a.Equal("invalidated", a.Refilled("/news*", "/other"), []string{"/news*"})
	})
}

func TestPageEndsWithWhatItIncludes(t *testing.T) {
	Table(t, Same("a hit", "a miss", "not cached"), func(a *App, part string) {
		a.Route("/part", core.Policy{TTL: time.Minute, Public: true, Jitter: -1}, func(c Call) {
			core.Tag(c.R.Context(), "part")
			if part == "not cached" {
				c.Set("Cache-Control: no-store")
			}
			c.Say("part")
		})
		a.Route("/page", core.Policy{TTL: time.Hour, Public: true}, func(c Call) {
			w := httptest.NewRecorder()
			a.Router().ServeHTTP(w, httptest.NewRequestWithContext(c.R.Context(), "GET", "http://"+Host+"/part", nil))
			c.Say("<", w.Body, ">")
		})
		build := func(why string) {
			a.Helper()
			if part == "a hit" {
				a.Get("/part")
			}
			a.Equal(why, a.Get("/page").Is(200, "<part>").How(), Stored)
			a.Get("/page").Via(Hit)
		}
		build("at first")
		a.Check(a.Cache().InvalidateTags(a.Context(), "part"))
		build("after its tag")
		if part != "not cached" {
			a.Check(a.Cache().Invalidate(a.Context(), "/part"))
			build("after its URL")
			time.Sleep(time.Minute)
			build("after its lifetime")
		}
	})
}

func TestPageIsServedStaleOnlyIfWhatItIncludesMayBe(t *testing.T) {
	Table(t, map[string]core.Refresh{"logical": core.Logical, "mutex": core.Mutex}, func(a *App, refresh core.Refresh) {
		a.Route("/part", core.Policy{TTL: time.Minute, Public: true, Refresh: refresh}, Text("part"))
		a.Route("/page", core.Policy{TTL: time.Minute, Public: true, Refresh: core.Logical}, func(c Call) {
			a.Router().ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(c.R.Context(), "GET", "http://"+Host+"/part", nil))
			c.Say("page")
		})
		a.Get("/page")
		time.Sleep(pastTTL)
		a.Equal("served stale", a.Get("/page").Came(Stale), refresh == core.Logical)
	})
}

func TestMountThatSkipsARequestDoesNotDecideForIt(t *testing.T) {
	for _, framework := range []string{"gin", "echo"} { // net/http has no Skip
		On(t, framework, func(a *App) {
			mount := func(p core.Policy, skip func(*http.Request) bool) Layer {
				return a.Pick(
					ginmw.NewWithConfig(a.Cache(), ginmw.Config{Policy: p, Skip: func(c *gin.Context) bool { return skip(c.Request) }}),
					echomw.NewWithConfig(a.Cache(), echomw.Config{Policy: p, Skip: func(c echo.Context) bool { return skip(c.Request()) }}),
					nil)
			}
			signedIn := func(r *http.Request) bool { return r.Header.Get("Authorization") != "" }
			visitor := func(r *http.Request) bool { return !signedIn(r) }
			perUser := core.Policy{TTL: time.Minute, Scope: func(r *http.Request) string { return r.Header.Get("Authorization") }}
			a.Route("/p", mount(everyones, signedIn), mount(perUser, visitor), Mirror("Authorization"))
			a.Route("/q/{id}", everyones, mount(checked, func(r *http.Request) bool { return r.URL.Path == "/q/skipped" }), Text("page"))
			for _, via := range []string{Stored, Hit} {
				a.Get("/p").Is(200, "").Via(via)
				a.Get("/p", "Authorization: ann").Is(200, "ann").Via(via)
			}
			a.Refilled("/q/1", "/q/skipped", "/q/2", "/q/skipped")
			a.Equal("not cached", a.Refilled("/q/1", "/q/skipped", "/q/2"), []string(nil))
		})
	}
}

// The race detector is what checks this, beyond the answers.
// A TimeoutHandler can do this too, if its time is up just as the inner mount is reached.
func TestResponseThatStartedBeforeAnInnerMountTookOverKeepsItsHeader(t *testing.T) {
	Table(t, map[string]bool{"held": false, "flushed": true}, func(a *App, flushes bool) {
		inner := a.Endpoint(checked, Text("page"))
		a.Root = nethttpmw.New(a.Cache(), checked)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
			inner.ServeHTTP(httptest.NewRecorder(), r)
			_, _ = io.WriteString(w, "late")
			if flushes {
				w.(http.Flusher).Flush()
			}
		}))
		a.Get("/p").Is(503, "late").Has("Retry-After: 1")
	})
}

func TestHijackUnderTwoMountsGetsNoHeaderFromThem(t *testing.T) {
	Run(t, func(a *App) {
		a.Root = nethttpmw.New(a.Cache(), checked)(a.Endpoint(checked, func(c Call) {
			if conn, _, err := http.NewResponseController(c.W).Hijack(); err == nil {
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nraw")
				_ = conn.Close()
			}
		}))
		a.Get("/p").Is(200, "raw") // a later WriteHeader would be in the server's log
	})
}

func TestMountsOnEitherSideOfATimeoutHandler(t *testing.T) {
	for _, late := range []string{"the handler", "the inner mount"} {
		t.Run(late, func(t *testing.T) {
			Run(t, func(a *App) {
				delay := Before(func(http.ResponseWriter, *http.Request) bool {
					if late == "the inner mount" {
						time.Sleep(Work / 2)
					}
					return true
				})
				a.Root = nethttpmw.New(a.Cache(), checked)(http.TimeoutHandler(a.Endpoint(delay, checked, Slow(Text("page"))), Work/2, "late"))
				for _, r := range a.Together(32, "/p/#") { // as many as a new route takes at once
					r.Is(503, "late").After(Work / 2)
				}
				time.Sleep(time.Second)
				a.Equal("calls in flight", a.Cache().Stats().Routes[0].Origin.InFlight, 0)
			})
		})
	}
}
