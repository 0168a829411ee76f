// One behaviour suite for every adapter, through the public API alone.
//
// The harness is core/testdata/apptest. Each test talks HTTP to a real
// http.Server inside a synctest bubble, so its counts and durations are exact.
package seawall_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	gincors "github.com/gin-contrib/cors"
	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/echomw"
	"github.com/seawall/seawall/ginmw"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

var (
	minute  = core.Policy{TTL: time.Minute}
	public  = core.Policy{TTL: time.Minute, Public: true}
	scoped  = core.Policy{TTL: time.Minute, Scope: func(*http.Request) string { return "everyone" }}
	logical = core.Policy{TTL: time.Minute, Refresh: core.Logical}
	backed  = core.Policy{TTL: time.Minute, StaleIfError: time.Hour}

	modes = map[string]core.Policy{"default": minute, "public": public}
)

const expired = time.Minute + time.Second // It is just past the policies' TTL.

// Sharing: nobody gets someone else's response.

func TestSignedInRequestsAreNotShared(t *testing.T) {
	Table(t, Same("Authorization", "Cookie", "X-API-Key"), func(a *App, name string) {
		a.Route("/me", minute, Slow(Mirror(name)))
		a.Get("/me", name+": sid=a").Is(200, "sid=a")
		a.Get("/me", name+": sid=b").Is(200, "sid=b")
		a.Get("/me").Is(200, "").Via(Stored)
		a.Get("/me", name+": sid=a").Is(200, "sid=a")
		a.WantCalls(4)
		for i, r := range a.Together(10, "/me?cold", name+": sid=#") {
			r.Is(200, fmt.Sprint("sid=", i))
		}
	})
}

func TestResponseMayDeclareItselfShareable(t *testing.T) {
	Table(t, Same("public", "s-maxage=30"), func(a *App, directive string) {
		a.Route("/p", minute, Text("page", "Cache-Control: "+directive))
		a.Get("/p", "Authorization: Bearer a").Is(200, "page").Via(Stored)
		a.Get("/p", "Authorization: Bearer b").Is(200, "page").Via(Stored) // by the anonymous request that checked it
		a.Get("/p", "Authorization: Bearer c").Is(200, "page").Via(Hit)
	})
}

func TestInnerAuthIsNotSkipped(t *testing.T) {
	Table(t, modes, func(a *App, p core.Policy) {
		names := []string{"X-API-Key", "Authorization"}
		for _, name := range names {
			a.Route("/"+name, p, Require(name), Text("secret"))
		}
		for _, name := range names {
			a.Get("/"+name, name+": good").Is(200, "secret")
			a.Get("/"+name).Is(401, "")
		}
	})
}

func TestPublicFillDoesNotSeeCookies(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", public, func(c Call) { c.Say("hello ", c.R.Header.Get("Cookie")) })
		a.Get("/p", "Cookie: name=ann").Is(200, "hello ").Via(Stored)
		a.Get("/p", "Cookie: name=bob").Is(200, "hello ").Via(Hit)
	})
}

func TestPersonalResponsesReachOneClient(t *testing.T) {
	headers := Same("Set-Cookie: sid=#", "Cache-Control: private", "Cache-Control: no-store", "Vary: *")
	for mode, p := range map[string]core.Policy{"default": minute, "public": public, "scoped": scoped} {
		t.Run(mode, func(t *testing.T) {
			Table(t, headers, func(a *App, header string) {
				a.Route("/p", p, Slow(Numbered(header)))
				replies := append(a.Together(50, "/p"), a.Get("/p"))
				a.Equal("distinct answers", len(Tally(replies)), 51)
				for _, r := range replies {
					r.Has(strings.ReplaceAll(header, "#", r.Body))
				}
			})
		})
	}
}

func TestOuterHeadersBelongToEachRequest(t *testing.T) {
	Table(t, map[string]func(...string) Middleware{"set first": Stamp, "set last": StampLate}, func(a *App, set func(...string) Middleware) {
		a.Use(set("Set-Cookie: sid=#", "X-Request-Id: #", "X-RateLimit-Remaining: #"))
		a.Route("/p", public, Numbered())
		a.Get("/p").Via(Stored).Has("Set-Cookie: sid=1", "X-Request-Id: 1", "X-RateLimit-Remaining: 1")
		a.Get("/p").Via(Hit).Has("Set-Cookie: sid=2", "X-Request-Id: 2", "X-RateLimit-Remaining: 2")
		a.Get("/p").Via(Hit).Has("Set-Cookie: sid=3", "X-Request-Id: 3", "X-RateLimit-Remaining: 3")
	})
}

func TestVaryAddedAsTheHeaderIsWritten(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(StampLate("Vary: X-Region"))
		a.Route("/p", public, Slow(Mirror("X-Region")))
		for _, region := range []string{"eu", "us", "eu", "us"} {
			a.Get("/p", "X-Region: "+region).Is(200, region).Has("Vary: X-Region")
		}
		for i, r := range a.Together(10, "/p?cold", "X-Region: #") {
			r.Is(200, strconv.Itoa(i))
		}
	})
}

func TestScopeCachesPerUser(t *testing.T) {
	type userKey struct{}
	user := func(r *http.Request) string { return r.Context().Value(userKey{}).(string) }
	Each(t, func(a *App) {
		a.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, r.Header.Get("Authorization"))))
			})
		})
		a.Route("/me", core.Policy{TTL: time.Minute, Scope: user}, Mirror("Authorization"))
		a.Get("/me", "Authorization: a").Is(200, "a").Via(Stored)
		a.Get("/me", "Authorization: b").Is(200, "b").Via(Stored)
		a.Get("/me", "Authorization: a").Is(200, "a").Via(Hit)
		a.Get("/me").Is(200, "").Via(Bypassed)
		a.Get("/me").Is(200, "").Via(Bypassed)
		a.WantCalls(4)
	})
}

func TestForwardedHostCannotPoisonLinks(t *testing.T) {
	Table(t, modes, func(a *App, p core.Policy) {
		a.Route("/p", p, Mirror("X-Forwarded-Host"))
		a.Get("/p", "X-Forwarded-Host: other.example").Is(200, "other.example")
		a.Get("/p").Is(200, "").Via(Stored)
	})
}

func TestTokensFromOuterMiddlewareReachOneVisitor(t *testing.T) {
	const csp = "Content-Security-Policy"
	type row struct {
		policy core.Policy
		header string // holds the token that the page embeds
		outer  func(*App) any
	}
	cookie := func(*App) any { return Stamp("Set-Cookie: visitor=#") }
	nonce := func(*App) any { return Stamp(csp + ": script-src 'nonce-#'") }
	csrf := func(a *App) any {
		alike := Stamp("Set-Cookie: _csrf=#", "Vary: Cookie")
		return a.Pick(alike, echomiddleware.CSRF(), alike)
	}
	Table(t, map[string]row{
		"cookie":       {minute, "Set-Cookie", cookie},
		"csrf":         {minute, "Set-Cookie", csrf},
		"public csrf":  {public, "Set-Cookie", csrf},
		"nonce":        {minute, csp, nonce},
		"public nonce": {public, csp, nonce},
	}, func(a *App, tt row) {
		a.Use(tt.outer(a))
		a.Route("/p", tt.policy, Slow(func(c Call) { c.Say(c.W.Header().Get(tt.header)) }))
		replies := append(a.Together(10, "/p"), a.Get("/p"))
		a.Equal("distinct pages", len(Tally(replies)), 11)
		for _, r := range replies {
			r.Is(200, r.Header.Get(tt.header))
		}
	})
}

func TestRoutersSharingACacheKeepTheirOwnRoutes(t *testing.T) {
	Each(t, func(site *App) {
		admin := site.Sibling()
		sitePolicy, adminPolicy := minute, minute
		if site.Framework == "chi" { // opaque: its routes can't be known from outside
			sitePolicy.Name, adminPolicy.Name = "site", "admin"
		}
		site.Use(sitePolicy)
		site.Route("/p/{id}", Text("product"))
		admin.Use(adminPolicy)
		admin.Route("/users", Text("secret"))
		admin.Route("/p/costs", Text("secret"))

		admin.Get("/users", "Host: admin.example").Is(200, "secret").Via(Stored)
		admin.Get("/p/costs", "Host: admin.example").Is(200, "secret").Via(Stored)
		site.Equal("status", site.Get("/users", "Host: admin.example").Status, 404)
		site.Get("/p/costs", "Host: admin.example").Is(200, "product")
	})
}

// Keys.

func TestRequestsThatDifferGetTheirOwnEntries(t *testing.T) {
	Table(t, map[string][2][]string{
		"query":           {{"/p?id=1"}, {"/p?id=2"}},
		"host":            {{"/p", "Host: a.example"}, {"/p", "Host: b.example"}},
		"order of values": {{"/p?a=1&a=2"}, {"/p?a=2&a=1"}},
		"encoded slash":   {{"/f/a%2Fb"}, {"/f/a/b"}},
		"encoded and":     {{"/p?q=a%26b=c"}, {"/p?q=a&b=c"}},
		"semicolon":       {{"/p?a=1;b=2"}, {"/p?a=1;b=3"}},
		"tenant":          {{"/p", "X-Tenant: 1"}, {"/p", "X-Tenant: 2"}},
		"media type":      {{"/p", "Accept: application/json"}, {"/p", "Accept: application/xml"}},
		"language":        {{"/p", "Accept-Language: en"}, {"/p", "Accept-Language: de"}},
	}, func(a *App, pair [2][]string) {
		a.Route("/p", minute, Numbered())
		a.Route("/f/", minute, Numbered())
		for _, via := range []string{Stored, Hit} {
			for i, r := range pair {
				a.Get(r[0], r[1:]...).Is(200, strconv.Itoa(i+1)).Via(via)
			}
		}
	})
}

func TestEquivalentRequestsShareAnEntry(t *testing.T) {
	ignoring := core.Policy{TTL: time.Minute, IgnoreHeaders: []string{"x-app"}, IgnoreQuery: []string{"utm_*"}, IgnoreHost: true}
	tracing := []string{
		"X-Request-ID: #", "traceparent: #", "X-Amzn-Trace-Id: #", "CF-Ray: #", "Postman-Token: #",
		"X-Request-Start: #",
	}
	type row struct {
		policy        core.Policy
		first, second string
		headers       []string
	}
	Table(t, map[string]row{
		"order of parameters": {minute, "/p?a=1&b=2", "/p?b=2&a=1", nil},
		"tracing headers":     {minute, "/p", "/p", tracing},
		"public":              {public, "/p", "/p", []string{"X-Tenant: #", "Authorization: #", "X-Forwarded-For: 192.0.2.#", "Referer: /#", "User-Agent: #"}},
		"ignored by policy":   {ignoring, "/p?a=1&utm_source=x", "/p?a=1", []string{"X-App: #", "Host: #.example"}},
	}, func(a *App, tt row) {
		a.Route("/p", tt.policy, Numbered())
		a.Get(tt.first, Number(1, tt.headers...)...).Is(200, "1").Via(Stored)
		a.Get(tt.second, Number(2, tt.headers...)...).Is(200, "1").Via(Hit)
	})
}

func TestStrippedPrefixStaysInKeyAndRefresh(t *testing.T) {
	Each(t, func(a *App) {
		root := http.NewServeMux()
		for _, prefix := range []string{"/v1", "/v2"} {
			version := a.Sibling()
			version.Route("/p", logical, func(c Call) { c.Say(prefix, " ", c.N) })
			root.Handle(prefix+"/", http.StripPrefix(prefix, version.Router()))
		}
		a.Root = root
		a.Get("/v1/p").Is(200, "/v1 1").Via(Stored)
		a.Get("/v2/p").Is(200, "/v2 2").Via(Stored)
		time.Sleep(expired)
		a.Get("/v1/p").Is(200, "/v1 1").Via(Stale)
		a.Get("/v1/p").Is(200, "/v1 3").Via(Hit)
	})
}

func TestUniqueHeaderValuesAreCappedAndReportedOnce(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Mirror("X-Unique"))
		for i := range 400 {
			a.Get("/p", fmt.Sprint("X-Unique: ", i)).Is(200, strconv.Itoa(i))
		}
		if kept := a.Cache().Stats().Memory.Entries; kept < 32 || kept > 128 {
			a.Errorf("memory holds %d variants, want 32 to 128", kept)
		}
		line := strings.ToLower(strings.Join(a.Logs.Lines("level=WARN"), "\n"))
		if a.Logs.Count("level=WARN") != 1 || a.Logs.Count("level=ERROR") != 0 || !strings.Contains(line, "header=x-unique") || !strings.Contains(line, "ignoreheaders") {
			a.Errorf("want one warning that names the header and the option, got:\n%s", a.Logs)
		}
	})
}

// Freshness and invalidation.

func TestEntryLivesNoLongerThanAllowed(t *testing.T) {
	exact := core.Policy{TTL: time.Hour, Jitter: -1}
	type row struct {
		policy   core.Policy
		handler  Handler
		lifetime time.Duration
	}
	Table(t, map[string]row{
		"ttl":                {exact, Numbered(), time.Hour},
		"shorter max-age":    {exact, Numbered("Cache-Control: max-age=10"), 10 * time.Second},
		"longer max-age":     {exact, Numbered("Cache-Control: max-age=86400"), time.Hour},
		"headers and no ttl": {core.Policy{Jitter: -1}, Numbered("Cache-Control: max-age=5, s-maxage=20"), 20 * time.Second},
		"not found":          {exact, Status(404), 2 * time.Minute},
	}, func(a *App, tt row) {
		a.Route("/p", tt.policy, tt.handler)
		a.Get("/p").Via(Stored).Has("Age: 0")
		time.Sleep(tt.lifetime - time.Second)
		a.Get("/p").Via(Hit).Has(fmt.Sprint("Age: ", tt.lifetime.Seconds()-1))
		time.Sleep(time.Second + time.Millisecond)
		a.Get("/p")
		a.WantCalls(2)
	})
}

func TestWriteInvalidatesItsOwnURLs(t *testing.T) {
	type row struct {
		write Handler
		gone  []string
	}
	Table(t, map[string]row{
		"success":          {Status(200), []string{"/p"}},
		"failure":          {Status(500), nil},
		"refusal":          {Status(403), nil},
		"location":         {Status(201, "Location: /p/7"), []string{"/p", "/p/7"}},
		"content location": {Status(200, "Content-Location: http://"+Host+"/p/7"), []string{"/p", "/p/7"}},
		"foreign location": {Status(201, "Location: http://other.example/p/7"), []string{"/p"}},
	}, func(a *App, tt row) {
		a.Use(minute)
		a.Route("/p/{id}", Numbered())
		a.Route("/p", func(c Call) {
			if c.R.Method == http.MethodPost {
				tt.write(c)
			} else {
				c.Say("page")
			}
		})
		targets := []string{"/p", "/p?page=2", "/p/7"}
		a.Refilled(targets...)
		a.Do("POST", "/p").Via("fwd=method")
		a.Do("POST", "/p").Via("fwd=method")
		a.WantCalls(5)
		a.Equal("invalidated", a.Refilled(targets...), tt.gone)
	})
}

func TestInvalidateRemovesWhatItNames(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p/{id}", logical, func(c Call) {
			core.Tag(c.R.Context(), "products", "id:"+c.R.PathValue("id"))
			c.Say("page")
		})
		all := []string{"/p/1", "/p/1?a=1", "/p/2"}
		a.Refilled(all...)
		a.Check(a.Cache().Invalidate(a.Context(), "/p/1?a=1"))
		a.Equal("by query", a.Refilled(all...), all[1:2])
		a.Check(a.Cache().Invalidate(a.Context(), "/p/%31"))
		a.Equal("by path", a.Refilled(all...), all[:2])
		a.Check(a.Cache().InvalidateTags(a.Context(), "id:2"))
		a.Equal("by one entry's tag", a.Refilled(all...), all[2:])
		a.Check(a.Cache().InvalidateTags(a.Context(), "products"))
		a.Equal("by a common tag", a.Refilled(all...), all)
	})
}

func TestTagAcceptsAGinContext(t *testing.T) {
	On(t, "gin", func(a *App) {
		a.Route("/p/{id}", minute, func(c *gin.Context) {
			core.Tag(c, "id:"+c.Param("id"))
			c.String(200, "product")
		})
		a.Refilled("/p/1", "/p/2")
		a.Check(a.Cache().InvalidateTags(a.Context(), "id:2"))
		a.Equal("invalidated", a.Refilled("/p/1", "/p/2"), []string{"/p/2"})
	})
}

func TestInvalidationOvertakesAFill(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Slow(Numbered()))
		early := a.Start(a.Request("GET", "/p"))
		time.Sleep(Work / 2)
		a.Check(a.Cache().Invalidate(a.Context(), "/p"))
		a.Get("/p").Is(200, "2")
		(<-early).Is(200, "1")
		a.Get("/p").Is(200, "2").Via(Hit)
	})
}

// HTTP.

func TestCompressionOnEitherSide(t *testing.T) {
	page := strings.Repeat("squeeze me ", 500)
	for first, order := range map[string][]string{"gzip first": {"gzip", ""}, "plain first": {"", "gzip"}} {
		t.Run(first, func(t *testing.T) {
			Table(t, sides, func(a *App, s side) {
				compress := a.Pick(gingzip.Gzip(gzip.BestSpeed), echomiddleware.Gzip(), chimiddleware.Compress(gzip.BestSpeed))
				a.Route("/p", s.mount(compress, Text(page, "Content-Type: text/plain"))...)
				for i, accept := range slices.Concat(order, order) {
					r := a.Get("/p", "Accept-Encoding: "+accept)
					if i == 0 || accept == "" { // a later gzip client may be given the plain copy
						r.Has("Content-Encoding: " + accept)
					}
					if r.Header.Get("Content-Encoding") != "" {
						r.Has("Content-Encoding: gzip").Gunzip()
					}
					r.Is(200, page)
					if i >= len(order) {
						r.Via(Hit)
					}
				}
			})
		})
	}
}

func TestCORSOnEitherSide(t *testing.T) {
	origins := []string{"https://a.example", "https://b.example"}
	plain := Before(func(w http.ResponseWriter, r *http.Request) bool {
		if origin := r.Header.Get("Origin"); origin != "" {
			w.Header().Set("Access-Control-Allow-Origin", origin)
		}
		return true
	})
	Table(t, sides, func(a *App, s side) {
		cors := a.Pick(
			gincors.New(gincors.Config{AllowOrigins: origins}),
			echomiddleware.CORSWithConfig(echomiddleware.CORSConfig{AllowOrigins: origins}),
			plain)
		a.Route("/p", s.mount(cors, Text("page", "Vary: Accept-Language"))...)
		for round := range 2 {
			for _, origin := range append([]string{""}, origins...) {
				r := a.Get("/p", "Origin: "+origin).Is(200, "page").Has("Access-Control-Allow-Origin: " + origin)
				if round > 0 {
					r.Via(Hit)
				}
				vary := strings.Fields(strings.ReplaceAll(strings.Join(r.Header["Vary"], " "), ",", " "))
				slices.Sort(vary)
				if !slices.Contains(vary, "Accept-Language") || len(slices.Compact(slices.Clone(vary))) != len(vary) {
					a.Errorf("Vary is %q, want the handler's field and no repeats", vary)
				}
			}
		}
	})
}

func TestVarySplitsWaitersToo(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", public, Slow(Mirror("X-Plan", "Vary: X-Plan")))
		plans := []string{"free", "pro", "team"}
		var pending []<-chan *Reply
		for i := range 30 {
			pending = append(pending, a.Start(a.Request("GET", "/p", "X-Plan: "+plans[i%3])))
		}
		for i, r := range a.Await(pending...) {
			r.Is(200, plans[i%3])
		}
		for _, plan := range plans {
			a.Get("/p", "X-Plan: "+plan).Is(200, plan).Via(Hit)
		}
		a.WantCalls(3)
	})
}

func TestHeadNeverShortensAGet(t *testing.T) {
	page := strings.Repeat("x", 10_000)
	Each(t, func(a *App) {
		a.Route("/p", minute, func(c Call) {
			if c.R.Method != http.MethodHead {
				c.Say(page)
			}
		})
		a.Do("HEAD", "/p").Is(200, "")
		a.Get("/p").Is(200, page)
		a.Do("HEAD", "/p").Is(200, "").Via(Hit).Has("Content-Length: 10000")
	})
}

func TestConditionalClientsShareOneFullFetch(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Slow(File("whole", `ETag: "3"`)))
		matching := a.Start(a.Request("GET", "/p", `If-None-Match: "3"`))
		synctest.Wait()
		for i, r := range a.Together(10, "/p", `If-None-Match: "#"`) {
			if i == 3 {
				r.Is(304, "")
			} else {
				r.Is(200, "whole")
			}
		}
		(<-matching).Is(304, "").Has(`ETag: "3"`)
		a.Get("/p").Is(200, "whole").Via(Hit)
		a.WantCalls(1)
	})
}

func TestEmptyFileIsStillNotModified(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, File("", `ETag: "empty"`))
		a.Get("/p").Is(200, "").Via(Stored)
		a.Get("/p", `If-None-Match: "empty"`).Is(304, "").Via(Hit)
	})
}

func TestAddedETagFollowsTheContent(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Numbered())
		etag := a.Get("/p").Header.Get("ETag")
		a.Equal("weak ETag", strings.HasPrefix(etag, `W/"`), true)
		a.Get("/p", "If-None-Match: "+etag).Is(304, "").Via(Hit)
		time.Sleep(expired)
		a.Get("/p", "If-None-Match: "+etag).Is(200, "2")
	})
}

func TestNotModifiedRenewsTheStoredCopy(t *testing.T) {
	Table(t, map[string]core.Policy{"mutex": minute, "backed": backed, "logical": logical}, func(a *App, p core.Policy) {
		a.Route("/p", p, func(c Call) {
			c.Set(`ETag: "v1"`, "X-Checked: #")
			if c.R.Header.Get("If-None-Match") == `"v1"` {
				c.W.WriteHeader(http.StatusNotModified)
				return
			}
			c.Say("body ", c.N)
		})
		a.Get("/p").Is(200, "body 1")
		time.Sleep(expired)
		a.Get("/p").Is(200, "body 1")
		a.Get("/p").Is(200, "body 1").Via(Hit).Has("X-Checked: 2", "Age: 0")
		a.WantCalls(2)
	})
}

func TestRangeIsNeverStoredAsTheWhole(t *testing.T) {
	const page = "0123456789abcdefghij"
	Each(t, func(a *App) {
		a.Route("/p", minute, File(page))
		a.Get("/p", "Range: bytes=0-9").Is(206, page[:10])
		a.Get("/p").Is(200, page).Via(Stored)
		a.Get("/p", "Range: bytes=0-9").Is(206, page[:10]).Via(Hit).Has("Content-Range: bytes 0-9/20")
	})
}

func TestMissAndHitLookLikeTheBareHandler(t *testing.T) {
	Table(t, map[string]Handler{
		"several links":   Text("page", "Link: </a.css>; rel=preload", "Link: </b.js>; rel=preload"),
		"no content type": Text("<!DOCTYPE html><p>sniff me"),
		"nothing written": func(Call) {},
		"no content":      func(c Call) { c.W.WriteHeader(http.StatusNoContent) },
		"redirect":        func(c Call) { http.Redirect(c.W, c.R, "/q", http.StatusMovedPermanently) },
		"late header":     func(c Call) { c.Say("page"); c.Set("X-Too-Late: 1") },
		"early hints": func(c Call) {
			c.Set("Link: </a.css>; rel=preload")
			c.W.WriteHeader(http.StatusEarlyHints)
			c.W.WriteHeader(http.StatusOK)
			c.Say("page")
		},
		"reused buffer": func(c Call) {
			buf := make([]byte, 1000)
			for letter := range byte(26) {
				copy(buf, bytes.Repeat([]byte{'a' + letter}, len(buf)))
				_, _ = c.W.Write(buf)
			}
		},
	}, func(a *App, h Handler) {
		a.Route("/bare", h)
		a.Route("/p", minute, h)
		bare := a.Get("/bare")
		if a.Framework == "echo" && strings.Contains(a.Name(), "nothing_written") { // outer middleware may yet render it
			a.Get("/p").Via(Unstored).Like(bare)
			return
		}
		a.Equal("1xx responses", a.Get("/p").Via(Stored).Like(bare).Interim, bare.Interim)
		a.Get("/p").Via(Hit).Like(bare)
	})
}

func TestTrailersReachEveryClient(t *testing.T) {
	Table(t, map[string]Handler{
		"declared":   func(c Call) { c.Set("Trailer: X-Sum"); c.Say("page"); c.Set("X-Sum: #") },
		"undeclared": func(c Call) { c.Say("page"); c.Flush(); c.Set(http.TrailerPrefix + "X-Sum: #") },
	}, func(a *App, h Handler) {
		a.Route("/p", minute, h)
		for _, sum := range []string{"1", "2"} {
			a.Equal("trailers", a.Get("/p").Is(200, "page").Has("X-Sum: ").Trailer, http.Header{"X-Sum": {sum}})
		}
	})
}

func TestClientsCannotForceOriginCalls(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Numbered())
		a.Route("/honoured", core.Policy{TTL: time.Minute, HonorRequest: true}, Numbered())
		a.Get("/p")
		for i := 0; i < 1000 && !a.Failed(); i++ {
			a.Get("/p", "Cache-Control: no-cache", "Pragma: no-cache").Is(200, "1").Via(Hit)
		}
		a.Get("/honoured").Is(200, "2")
		a.Get("/honoured", "Cache-Control: no-cache").Is(200, "3")
	})
}

func TestStreamsFlowAndHoldNoOriginSlot(t *testing.T) {
	Table(t, Same("text/event-stream", "application/x-ndjson"), func(a *App, contentType string) {
		next := make(chan struct{})
		a.Route("/p", minute, Text("page"))
		a.Route("/events", minute, func(c Call) {
			c.Set("Content-Type: " + contentType)
			c.Say("one\n")
			c.Flush()
			select {
			case <-next:
			case <-a.Context().Done():
			}
			c.Say("two\n")
			c.Flush()
			<-a.Context().Done()
		})
		var streams []io.Reader
		for i := range 200 { // twice the origin's slots; the last few repeat a URL
			streams = append(streams, a.Open(fmt.Sprint("/events?", i%195)))
			a.Equal("first event", Read(streams[i], 4), "one\n")
		}
		a.Get("/p").Is(200, "page").Via(Stored)
		close(next)
		for _, stream := range streams {
			a.Equal("second event", Read(stream, 4), "two\n")
		}
	})
}

func TestWebSocketPassesThrough(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		a.Route("/p", minute, Text("page"))
		a.Route("/ws", minute, func(c Call) {
			conn, err := websocket.Accept(c.W, c.R, nil)
			if err != nil {
				a.Error(err)
				return
			}
			defer func() { _ = conn.CloseNow() }()
			if kind, message, err := conn.Read(a.Context()); err == nil {
				_ = conn.Write(a.Context(), kind, bytes.ToUpper(message))
			}
		})
		ctx, cancel := context.WithTimeout(a.Context(), time.Minute)
		defer cancel()
		for range 2 {
			conn, _, err := websocket.Dial(ctx, "ws://"+Host+"/ws", &websocket.DialOptions{HTTPClient: a.Client()})
			a.Check(err)
			a.Equal("status of a miss meanwhile", a.Get(fmt.Sprint("/p?", a.Calls.Load())).Status, 200)
			a.Check(conn.Write(ctx, websocket.MessageText, []byte("ping")))
			_, message, err := conn.Read(ctx)
			a.Check(err)
			a.Equal("message", string(message), "PING")
			_ = conn.CloseNow()
		}
	})
}

func TestHugeDownloadIsNotHeldInMemory(t *testing.T) {
	size := 1 << 30
	if Race {
		size /= 8 // the race detector checks every byte copied
	}
	out, in := make([]byte, 64<<10), make([]byte, 64<<10)
	Each(t, func(a *App) {
		a.Route("/big", minute, func(c Call) {
			for range size / len(out) {
				_, _ = c.W.Write(out)
			}
		})
		var start, end runtime.MemStats
		runtime.ReadMemStats(&start)
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, a.Open("/big"), in)
		runtime.ReadMemStats(&end)
		a.Check(err)
		a.Equal("bytes", n, size)
		if used := end.TotalAlloc - start.TotalAlloc; used > 32<<20 {
			a.Errorf("allocated %d MiB", used>>20)
		}
	})
}

func TestBodyOverTheLimitPassesThrough(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.MaxBody = 1000
		page := strings.Repeat("x", 1000)
		a.Route("/fits", minute, Text(page))
		a.Route("/over", minute, func(c Call) { c.Say(page); c.Say("!") })
		a.Get("/fits").Is(200, page).Via(Stored)
		a.Get("/over").Is(200, page+"!").Via(Unstored)
		a.Get("/over").Is(200, page+"!")
		a.WantCalls(3)
	})
}

func TestReverseProxyToAChunkedUpstreamIsCached(t *testing.T) {
	Each(t, func(a *App) {
		upstream := a.Sibling()
		upstream.Root = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for i := range 3 {
				fmt.Fprint(w, "chunk", i)
				w.(http.Flusher).Flush()
				time.Sleep(Work)
			}
		})
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: Host})
		proxy.Transport = upstream.Client().Transport
		a.Route("/p", minute, func(c Call) { proxy.ServeHTTP(c.W, c.R) })
		a.Equal("answers", Tally(a.Together(20, "/p")), Counts{"200 chunk0chunk1chunk2": 20})
		a.Get("/p").Is(200, "chunk0chunk1chunk2").Via(Hit)
		a.WantCalls(1)
	})
}

func TestResponseControllerReachesTheConnection(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/control", minute, func(c Call) {
			rc, soon := http.NewResponseController(c.W), time.Now().Add(time.Minute)
			c.Say("error: ")
			c.Say(errors.Join(rc.SetReadDeadline(soon), rc.SetWriteDeadline(soon), rc.EnableFullDuplex(), rc.Flush()))
		})
		a.Route("/hijack", minute, func(c Call) {
			conn, _, err := http.NewResponseController(c.W).Hijack()
			if err != nil {
				a.Error(err)
				return
			}
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nraw ", c.N)
		})
		a.Get("/control").Is(200, "error: <nil>")
		a.Get("/hijack").Is(200, "raw 2")
		a.Get("/hijack").Is(200, "raw 3")
	})
}

// Failures in the handler or the client.

func TestErrorsAreNotStoredAndReplaceNothing(t *testing.T) {
	Table(t, Same(500, 503, 429, 401, 403), func(a *App, code int) {
		a.Route("/cold", minute, Status(code))
		a.Route("/logical", logical, Sequence(Text("good"), Status(code)))
		a.Route("/backed", backed, Sequence(Text("good"), Status(code), Status(500)))
		a.Get("/cold").Is(code, "1").Via(Unstored)
		a.Get("/cold").Is(code, "2")
		if code < 429 {
			return // in answer to a refresh, these say that the page has been withdrawn
		}

		a.Refilled("/logical", "/backed")
		time.Sleep(expired)
		a.Get("/logical").Is(200, "good")
		a.Get("/backed")
		a.WantCalls(6)
		a.Get("/logical").Is(200, "good")
		a.Get("/backed").Is(200, "good")
	})
}

func TestErrorLeftToOuterMiddleware(t *testing.T) {
	failure := errors.New("database is down")
	verify := func(a *App, rendered *atomic.Int64) {
		a.Get("/p").Is(502, failure.Error())
		a.Get("/p").Is(502, failure.Error())
		a.WantCalls(2)
		a.Equal("errors rendered", rendered.Load(), 2)
	}
	On(t, "gin", func(a *App) {
		var rendered atomic.Int64
		a.Use(func(c *gin.Context) {
			c.Next()
			for _, err := range c.Errors {
				rendered.Add(1)
				c.String(502, err.Error())
			}
		})
		a.Route("/p", minute, func(c *gin.Context) { _ = c.Error(failure) })
		verify(a, &rendered)
	})
	On(t, "echo", func(a *App) {
		var rendered atomic.Int64
		a.Route("/p", minute, func(echo.Context) error { return failure })
		a.Router().(*echo.Echo).HTTPErrorHandler = func(err error, c echo.Context) {
			rendered.Add(1)
			_ = c.String(502, err.Error())
		}
		verify(a, &rendered)
	})
}

func TestNotFoundIsCachedAsTheAppWouldSendIt(t *testing.T) {
	Table(t, Same("bare", "with a message"), func(a *App, kind string) {
		h := a.Pick(
			func(c *gin.Context) { c.AbortWithStatus(404) },
			func(echo.Context) error { return echo.NewHTTPError(404) },
			func(c Call) { c.W.WriteHeader(404) })
		if kind != "bare" {
			h = a.Pick(
				func(c *gin.Context) { c.AbortWithStatusJSON(404, gin.H{"error": "no such product"}) },
				func(echo.Context) error { return echo.NewHTTPError(404, "no such product") },
				func(c Call) { http.Error(c.W, "no such product", 404) })
		}
		a.Route("/bare", h)
		a.Route("/p", minute, h)
		bare := a.Get("/bare")
		a.Equal("status", bare.Status, 404)
		a.Get("/p").Like(bare)
		a.Get("/p").Like(bare).Via(Hit)
		a.WantCalls(2)
	})
}

func TestPanicReachesRecoveryAndFreesWaiters(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(Recovery(a))
		a.Route("/p", minute, Slow(Sequence(func(Call) { panic("boom") }, Text("page"))))
		a.Equal("answers", Tally(a.Together(51, "/p")), Counts{"500 recovered boom": 1, "200 page": 50})
		a.WantCalls(2)
	})
}

func TestPanicInABackgroundRefreshIsContained(t *testing.T) {
	Table(t, map[string]bool{"with recovery": true, "without": false}, func(a *App, recovers bool) {
		if recovers {
			a.Use(Recovery(a))
		}
		a.Route("/p", logical, Sequence(Text("old"), func(Call) { panic("boom") }, Text("new")))
		a.Get("/p")
		time.Sleep(expired)
		a.Get("/p").Is(200, "old")
		a.WantCalls(2)
		time.Sleep(30 * time.Second)
		a.Get("/p").Is(200, "old")
		a.Get("/p").Is(200, "new").Via(Hit)
	})
}

func TestWaitersSurviveLeaderDisconnect(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, func(c Call) {
			c.Say("first half, ")
			time.Sleep(Work)
			if c.R.Context().Err() == nil {
				c.Say("second half")
			}
		})
		ctx, cancel := context.WithTimeout(a.Context(), Work/2)
		defer cancel()
		leader := a.Start(a.Request("GET", "/p").WithContext(ctx))
		synctest.Wait()
		for _, r := range a.Together(50, "/p") {
			r.Is(200, "first half, second half").Via(Collapsed)
		}
		a.Equal("the leader left", errors.Is((<-leader).Err, context.DeadlineExceeded), true)
		a.WantCalls(1)
	})
}

// lasting is a program's own context, which never ends. It counts what waits for its end.
type lasting struct {
	context.Context
	done    chan struct{}
	waiting atomic.Int32
}

func (c *lasting) Done() <-chan struct{} { return c.done }

func (c *lasting) AfterFunc(func()) (stop func() bool) {
	c.waiting.Add(1)
	return func() bool { return c.waiting.Add(-1) >= 0 }
}

func TestHandlersContextEndsAfterItsRequest(t *testing.T) {
	Each(t, func(a *App) {
		var handlers context.Context
		a.Route("/p/{id}", minute, func(c Call) { handlers = c.R.Context(); c.Say("page") })
		a.Get("/p/served").Via(Stored)
		synctest.Wait()
		a.Equal("behind a server", handlers.Err(), context.Canceled)

		program := &lasting{Context: context.Background(), done: make(chan struct{})}
		a.Router().ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(program, "GET", "/p/direct", nil))
		synctest.Wait()
		a.Equal("just after a direct call", handlers.Err(), nil)
		time.Sleep(2 * time.Second)
		a.Equal("later", handlers.Err(), context.Canceled)
		a.Equal("left on the program's context", program.waiting.Load(), 0)
	})
}

func TestHandlerMayRepointItsRequest(t *testing.T) {
	Table(t, map[string]*url.URL{"at a backend": {Scheme: "http", Host: "backend", Path: "/search"}, "at nothing": nil}, func(a *App, to *url.URL) {
		a.Route("/p", minute, func(c Call) {
			c.Say("page")
			c.R.URL, c.R.RequestURI = to, ""
		})
		a.Get("/p").Is(200, "page").Via(Stored)
		a.Check(a.Cache().Invalidate(a.Context(), "/search"))
		a.Get("/p").Via(Hit)
	})
}

func TestIncompleteResponseIsNotStored(t *testing.T) {
	Table(t, map[string]Handler{
		"short body":        Text("half", "Content-Length: 8"),
		"abort":             func(c Call) { c.Say("half"); panic(http.ErrAbortHandler) },
		"abort after flush": func(c Call) { c.Say("half"); c.Flush(); panic(http.ErrAbortHandler) },
	}, func(a *App, broken Handler) {
		a.Route("/p", minute, Slow(Sequence(broken, Text("whole"))))
		leader := a.Start(a.Request("GET", "/p"))
		synctest.Wait()
		a.Equal("waiters' answers", Tally(a.Together(5, "/p")), Counts{"200 whole": 5})
		a.Equal("the first client saw a failure", (<-leader).Err != nil, true)
		a.Get("/p").Is(200, "whole")
	})
}

func TestWaitersDoNotWaitForASlowReader(t *testing.T) {
	page := strings.Repeat("x", 64<<10)
	Table(t, map[string]Handler{
		"at once": Text(page),
		"flushed": func(c Call) { c.Say(page[:1<<15]); c.Flush(); c.Say(page[1<<15:]); c.Flush() },
	}, func(a *App, h Handler) {
		a.Route("/p", minute, Slow(h))
		client := a.Client()
		go func() {
			if res, err := client.Get("http://" + Host + "/p"); err == nil {
				defer res.Body.Close()
				for a.Context().Err() == nil && Read(res.Body, 1) == "x" {
					time.Sleep(time.Second)
				}
			}
		}()
		synctest.Wait()
		for _, r := range a.Together(10, "/p") {
			r.Is(200, page).Via(Collapsed).After(Work + 5*time.Millisecond)
		}
	})
}

func TestHungHandlerReleasesItsWaitersAndKey(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin = core.Origin{MaxConcurrent: 1, FillTimeout: 5 * time.Second}
		a.Route("/p", minute, Sequence(func(Call) { <-a.Context().Done() }, Text("page")))
		a.Start(a.Request("GET", "/p"))
		synctest.Wait()
		for _, r := range a.Together(10, "/p") {
			a.Equal("a waiter's error", r.Err, nil)
			r.After(5 * time.Second)
		}
		a.Get("/p").Is(200, "page")
		a.Get("/p").Is(200, "page").Via(Hit)
	})
}

func TestConnectedClientOutlastsFillTimeout(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.FillTimeout = Work / 2
		a.Route("/p", minute, Slow(func(c Call) { c.Say(c.R.Context().Err()) }))
		a.Get("/p").Is(200, "<nil>")
	})
}

func TestOneWaiterRetriesAFailedFill(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Slow(Sequence(Status(500), Text("page"))))
		a.Equal("answers", Tally(a.Together(1001, "/p")), Counts{"500 1": 1, "200 page": 1000})
		a.WantCalls(2)
	})
}

func TestSecondFailureEndsTheRetries(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Slow(Status(503)))
		for _, r := range a.Together(50, "/p") {
			a.Equal("status", r.Status, 503)
		}
		a.WantCalls(2)
	})
}

func TestUncacheableRequestsRunSideBySide(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Slow(Text("page", "Cache-Control: no-store")))
		for _, r := range a.Together(50, "/p") { // these wait once, to learn that it can't be shared
			if r.Is(200, "page").Took > 2*Work {
				a.Errorf("took %v", r.Took)
			}
		}
		for range 3 {
			for _, r := range a.Together(50, "/p") {
				r.Is(200, "page").After(Work)
			}
		}
	})
}

func TestOuterDeadlineReachesTheFill(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
		})
		a.Route("/p", minute, func(c Call) {
			deadline, _ := c.R.Context().Deadline()
			left := time.Until(deadline)
			<-c.R.Context().Done()
			c.W.WriteHeader(http.StatusGatewayTimeout)
			c.Say(left, " ", c.R.Context().Err())
		})
		a.Get("/p").Is(504, "1s context deadline exceeded").After(time.Second)
	})
}

func TestRoutePolicyOverridesTheRouters(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		a.Use(public)
		a.Route("/short", core.Policy{TTL: time.Second}, Slow(Text("page")))
		a.Route("/long", core.Policy{TTL: time.Hour}, Text("page"))
		a.Route("/off", core.Policy{TTL: -1}, Text("page"))
		a.Route("/me", minute, Mirror("Authorization"))
		a.Route("/plain", Text("page"))
		for _, r := range a.Together(10, "/short") {
			r.Is(200, "page").After(Work)
		}
		a.WantCalls(1)
		all := []string{"/short", "/long", "/off", "/plain"}
		a.Equal("at first", a.Refilled(all...), []string{"/long", "/off", "/plain"})
		time.Sleep(2 * time.Second)
		a.Equal("after seconds", a.Refilled(all...), []string{"/short", "/off"})
		time.Sleep(expired)
		a.Equal("after a minute", a.Refilled(all...), []string{"/short", "/off", "/plain"})
		a.Get("/me", "Authorization: a").Is(200, "a")
		a.Get("/me", "Authorization: b").Is(200, "b")
	})
}

func TestRouterMountNeverSkipsWhatLiesBeforeARoutesMount(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(public)
		a.Route("/p/{id}", Require("X-Badge"), public, Text("secret"))
		for _, target := range []string{"/p/1", "/p/2"} {
			a.Get(target, "X-Badge: good").Is(200, "secret").Via(Stored)
			a.Get(target, "X-Badge: good").Is(200, "secret").Via(Hit)
			a.Get(target).Is(401, "")
		}
	})
}

func TestScopeFoundWithoutCredentialsStoresNothing(t *testing.T) {
	Each(t, func(a *App) {
		type userKey struct{}
		auth := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "user:"+r.Header.Get("Cookie"))))
			})
		}
		user := func(r *http.Request) string { return r.Context().Value(userKey{}).(string) }
		a.Use(public)
		a.Route("/me", auth, core.Policy{TTL: time.Minute, Scope: user}, Mirror("Cookie"))
		a.Get("/me", "Cookie: name=a").Is(200, "name=a")
		a.Get("/me").Is(200, "")
	})
}

func TestRefreshRunsTheHandlersOwnSubrequests(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(logical)
		a.Route("/part", Text("part"))
		a.Route("/page", func(c Call) {
			part, sub := httptest.NewRecorder(), c.R.Clone(c.R.Context())
			sub.URL.Path, sub.RequestURI = "/part", "/part"
			a.Router().ServeHTTP(part, sub)
			c.Say("<", part.Body, ">")
		})
		a.Get("/page").Is(200, "<part>")
		time.Sleep(expired)
		a.Get("/page").Via(Stale)
		a.Get("/page").Is(200, "<part>").Via(Stale) // it was rebuilt from a stale part
		a.Get("/page").Is(200, "<part>").Via(Hit)
	})
}

func TestAnswerLeftInTheContextIsNotStored(t *testing.T) {
	verify := func(a *App) {
		a.Get("/p").Is(200, "data")
		a.Get("/p").Is(200, "data")
	}
	On(t, "gin", func(a *App) {
		a.Use(func(c *gin.Context) { c.Set("data", ""); c.Next(); c.String(200, c.GetString("data")) })
		a.Route("/p", minute, func(c *gin.Context) { c.Set("data", "data") })
		verify(a)
	})
	On(t, "echo", func(a *App) {
		a.Use(echo.MiddlewareFunc(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error { return errors.Join(next(c), c.String(200, fmt.Sprint(c.Get("data")))) }
		}))
		a.Route("/p", minute, func(c echo.Context) error { c.Set("data", "data"); return nil })
		verify(a)
	})
}

func TestErrorThatNobodyRendersKeepsItsStatusForWaiters(t *testing.T) {
	On(t, "gin", func(a *App) {
		a.Route("/p", minute, func(c *gin.Context) { time.Sleep(Work); _ = c.Error(errors.New("no such page")); c.Status(404) })
		for _, r := range a.Together(20, "/p") {
			r.Is(404, "")
		}
	})
}

// onWrite is outer middleware whose writer calls hook before each Write.
func onWrite(hook func(http.ResponseWriter, []byte)) Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(hookedWriter{w, hook}, r) })
	}
}

type hookedWriter struct {
	http.ResponseWriter
	hook func(http.ResponseWriter, []byte)
}

func (w hookedWriter) Write(p []byte) (int, error) {
	w.hook(w.ResponseWriter, p)
	return w.ResponseWriter.Write(p)
}

func TestOuterWriterSeesOnlyTheHandlersWrites(t *testing.T) {
	Each(t, func(a *App) {
		var writes []string
		a.Use(onWrite(func(w http.ResponseWriter, p []byte) {
			writes = append(writes, string(p))
			w.Header().Set("Vary", "X-Region")
		}))
		a.Route("/p", public, Mirror("X-Region"))
		a.Get("/p", "X-Region: eu").Is(200, "eu")
		a.Get("/p", "X-Region: us").Is(200, "us")
		a.Equal("writes", fmt.Sprintf("%q", writes), `["eu" "us"]`)
	})
}

func TestPanicInAnOuterWriterFreesTheKey(t *testing.T) {
	Each(t, func(a *App) {
		var struck atomic.Bool
		a.Use(onWrite(func(http.ResponseWriter, []byte) {
			if !struck.Swap(true) {
				panic(http.ErrAbortHandler)
			}
		}))
		a.Route("/p", minute, Text("page"))
		a.Get("/p")
		a.Get("/p").Is(200, "page").After(0)
	})
}

// The origin's load.

func TestPageThatFlushesEarlyIsStillBuiltOnce(t *testing.T) {
	Table(t, Same("text/html", "application/json"), func(a *App, kind string) {
		a.Route("/p", minute, func(c Call) {
			c.Set("Content-Type: " + kind)
			c.Say("head")
			c.Flush()
			time.Sleep(3 * time.Second)
			c.Say("body")
		})
		calls := 1
		if kind != "text/html" { // it could be a stream, until one has ended
			a.Get("/p?first")
			calls++
		}
		for _, r := range a.Together(30, "/p") {
			r.Is(200, "headbody")
		}
		a.WantCalls(calls)
	})
}

func TestClientsOverBudgetDoNotBreakUpAFlight(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.ClientBudget = 1
		a.Options.Origin.Client = func(r *http.Request) string {
			time.Sleep(time.Millisecond)
			if n, _ := strconv.Atoi(r.Header.Get("X-Client")); n%20 == 10 {
				return ""
			}
			return "greedy"
		}
		a.Route("/p", public, Slow(Text("page")))
		a.Get("/p?spend")
		a.Together(200, "/p", "X-Client: #")
		a.WantCalls(2)
	})
}

func TestSignedInTrafficIsNotLimited(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/me", minute, func(c Call) { time.Sleep(time.Second); c.Say(c.R.Header.Get("Authorization")) })
		for i, r := range a.Together(500, "/me", "Authorization: #") {
			r.Is(200, strconv.Itoa(i)).After(time.Second)
		}
	})
}

func TestMaxBypassLimitsUncacheableReadsInAPoolOfTheirOwn(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin = core.Origin{MaxBypass: 2, MaxConcurrent: 1, MaxWait: Work + Work/2}
		a.Route("/p", minute, Slow(Text("page")))
		var signedIn []<-chan *Reply
		for range 6 {
			signedIn = append(signedIn, a.Start(a.Request("GET", "/p", "Authorization: a")))
			synctest.Wait()
		}
		// With that pool full, neither a fill nor a write waits.
		others := a.Await(a.Start(a.Request("GET", "/p")), a.Start(a.Request("POST", "/p")))
		others[0].Is(200, "page").After(Work)
		others[1].Is(200, "page").After(Work)

		waves := map[string]int{}
		for _, r := range a.Await(signedIn...) {
			waves[fmt.Sprint(r.Status, " after ", r.Took)]++
			if r.Status == http.StatusOK {
				r.Via(Bypassed)
			} else {
				a.Equal("has Retry-After", r.Via(Shed).Header.Get("Retry-After") != "", true)
			}
		}
		a.Equal("answers", waves, map[string]int{"200 after 100ms": 2, "200 after 200ms": 2, "503 after 150ms": 2})
		a.WantCalls(6)
		for _, r := range a.Together(2, "/p", "Authorization: a") { // Every slot is free again.
			r.Is(200, "page").After(Work)
		}
	})
}

func TestMaxBypassSlotIsFreedByAPanic(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.MaxBypass = 1
		a.Use(Recovery(a))
		a.Route("/p", minute, Sequence(func(Call) { panic("boom") }, Text("page")))
		a.Get("/p", "Cookie: sid=a").Is(500, "recovered boom")
		a.Get("/p", "Cookie: sid=a").Is(200, "page").After(0)
	})
}

func TestColdKeysQueueForTheOrigin(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p/{id}", minute, Slow(func(c Call) { c.Say(c.R.PathValue("id")) }))
		waves := func(n int, prefix string) map[time.Duration]int {
			took := map[time.Duration]int{}
			for i, r := range a.Together(n, "/p/"+prefix+"#") {
				took[r.Is(200, prefix+strconv.Itoa(i)).Took]++
			}
			return took
		}
		a.Equal("answers by delay on a new route", waves(96, "a"), map[time.Duration]int{Work: 32, 2 * Work: 64})
		time.Sleep(time.Minute)
		a.Equal("answers by delay later", waves(250, "b"), map[time.Duration]int{Work: 100, 2 * Work: 100, 3 * Work: 50})
	})
}

func TestFailingHandlerDegradesInOrder(t *testing.T) {
	Each(t, func(a *App) {
		p := backed
		p.Fallback = Fallback
		a.Route("/p", p, Sequence(Text("good"), Status(500)))
		a.Route("/unbacked", minute, Sequence(Text("good"), Status(500)))
		a.Refilled("/p", "/unbacked")
		time.Sleep(expired)
		a.Get("/unbacked").Is(500, "3")
		a.Get("/p").Is(200, "good").Via("fwd=stale; detail=backup").Has("Age: 61")
		time.Sleep(p.StaleIfError)
		a.Get("/p").Is(500, "5") // the handler's own error comes before the fallback
	})
}

func TestBusyOriginDegradesInOrder(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		p := backed
		p.Fallback = Fallback
		a.Route("/p", p, Text("good"))
		a.Route("/plain", minute, Text("good"))
		a.Route("/busy", minute, func(Call) { time.Sleep(20 * time.Second) })
		a.Get("/p")
		time.Sleep(expired)
		busy := a.Start(a.Request("GET", "/busy"))
		synctest.Wait()

		a.Get("/p").Is(200, "good").Via("hit; detail=backup").After(0)
		a.Get("/p?cold").Is(200, "fallback").Via(Shed).After(5 * time.Second)
		r := a.Get("/plain").Via(Shed).After(5 * time.Second)
		a.Equal("status", r.Status, 503)
		a.Equal("has Retry-After", r.Header.Get("Retry-After") != "", true)
		a.Await(busy)
		a.Get("/p?cold").Is(200, "good").Via(Stored)
	})
}

// Logical refresh.

func TestLogicalRefreshKeepsNobodyWaiting(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", logical, Slow(func(c Call) { c.Say(c.N, " ", core.IsBackground(c.R), " ", c.R.Header.Get("X-Tenant")) }))
		a.Get("/p", "X-Tenant: t").Is(200, "1 false t")
		time.Sleep(expired)
		for _, r := range a.Together(100, "/p", "X-Tenant: t") {
			r.Is(200, "1 false t").Via(Stale).After(0)
		}
		time.Sleep(2 * Work)
		a.Get("/p", "X-Tenant: t").Is(200, "2 true t").Via(Hit)
		a.WantCalls(2)

		time.Sleep(2 * expired) // past MaxStale too
		a.Get("/p", "X-Tenant: t").Is(200, "3 false t").After(Work)
	})
}

func TestBackgroundRefreshOutlivesItsRequest(t *testing.T) {
	Table(t, Same("HTTP/1.1", "HTTP/2.0"), func(a *App, proto string) {
		a.HTTP2 = proto == "HTTP/2.0"
		p := logical
		p.Public = true
		a.Route("/p/{id}", p, Slow(func(c Call) {
			c.Say(c.R.PathValue("id"), " ", core.IsBackground(c.R), " ", c.R.Context().Err())
		}))
		round := func(target, via, want string) {
			a.Helper()
			for i, r := range a.Together(8, target) {
				a.Equal("protocol", r.Is(200, fmt.Sprintf(want, i)).Via(via).Proto, proto)
			}
		}
		round("/p/#", Stored, "%d false <nil>")
		time.Sleep(expired)
		round("/p/#", Stale, "%d false <nil>")
		round("/p/other#", Stored, "other%d false <nil>")
		round("/p/#", Hit, "%d true <nil>")
	})
}

func TestOneClientRefreshesInLineWhenNoReplayCan(t *testing.T) {
	Table(t, Same("scope", "no root", "outer auth"), func(a *App, obstacle string) {
		p, name := logical, "Authorization"
		switch obstacle {
		case "scope":
			p.Scope = scoped.Scope
		case "no root":
			p.IgnoreHeaders, a.Direct = []string{"Authorization"}, true
		case "outer auth":
			p.Public, name = true, "X-Badge"
			a.Use(Require(name))
		}
		a.Route("/p", p, Slow(Numbered()))
		a.Get("/p", name+": a").Is(200, "1")
		time.Sleep(expired)
		if obstacle == "outer auth" { // it takes one replay to find out
			a.Get("/p", name+": a").Is(200, "1").Via(Stale)
		}
		replies := a.Together(10, "/p", name+": a")
		a.Equal("answers", Tally(replies), Counts{"200 1": 9, "200 2": 1})
		for _, r := range replies {
			if r.Body == "1" {
				r.Via(Stale).After(0)
			}
		}
		a.Get("/p", name+": a").Is(200, "2").Via(Hit)
	})
}

func TestAttachedRootServesRefreshes(t *testing.T) {
	Each(t, func(a *App) {
		a.Direct = true
		a.Route("/p", logical, Numbered())
		a.Cache().Attach(a.Router())
		a.Get("/p")
		time.Sleep(expired)
		a.Get("/p").Is(200, "1").Via(Stale)
		a.Get("/p").Is(200, "2").Via(Hit)
	})
}

// Adapters.

func TestHooksOnTheFrameworksOwnContext(t *testing.T) {
	mount := func(a *App) any {
		return a.Pick(
			ginmw.NewWithConfig(a.Cache(), ginmw.Config{
				Policy:   minute,
				Skip:     func(c *gin.Context) bool { return c.Param("id") == "live" },
				Scope:    func(c *gin.Context) string { return c.GetString("user") },
				Exists:   func(c *gin.Context) bool { return c.Param("id") != "none" },
				Fallback: func(c *gin.Context) { c.String(200, "fallback "+c.Param("id")) },
			}),
			echomw.NewWithConfig(a.Cache(), echomw.Config{
				Policy:   minute,
				Skip:     func(c echo.Context) bool { return c.Param("id") == "live" },
				Scope:    func(c echo.Context) string { return c.Get("user").(string) },
				Exists:   func(c echo.Context) bool { return c.Param("id") != "none" },
				Fallback: func(c echo.Context) error { return c.String(200, "fallback "+c.Param("id")) },
			}),
			core.Policy{
				TTL:    time.Minute,
				Scope:  func(r *http.Request) string { return r.Header.Get("Authorization") },
				Exists: func(r *http.Request) bool { return r.PathValue("id") != "none" },
				Fallback: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					fmt.Fprint(w, "fallback ", r.PathValue("id"))
				}),
			})
	}
	Each(t, func(a *App) {
		const ann, bob = "Authorization: ann", "Authorization: bob"
		a.Options.Origin.MaxConcurrent = 1
		a.Use(a.Pick(
			func(c *gin.Context) { c.Set("user", c.GetHeader("Authorization")) },
			echo.MiddlewareFunc(func(next echo.HandlerFunc) echo.HandlerFunc {
				return func(c echo.Context) error {
					c.Set("user", c.Request().Header.Get("Authorization"))
					return next(c)
				}
			}),
			Require("Authorization")))
		a.Route("/p/{id}", mount(a), Numbered())
		a.Route("/busy", scoped, func(Call) { <-a.Context().Done() })

		a.Get("/p/1", ann).Is(200, "1").Via(Stored)
		a.Get("/p/1", bob).Is(200, "2").Via(Stored)
		a.Get("/p/1", ann).Is(200, "1").Via(Hit)
		a.Equal("status", a.Get("/p/none", ann).Via("detail=filtered").Status, 404)
		a.WantCalls(2)
		if a.Framework == "gin" || a.Framework == "echo" {
			a.Get("/p/live", ann).Is(200, "3")
			a.Get("/p/live", ann).Is(200, "4")
		}
		a.Start(a.Request("GET", "/busy", ann))
		synctest.Wait()
		a.Get("/p/2", ann).Is(200, "fallback 2").Via(Shed)
	})
}

func TestOuterLoggerSeesHits(t *testing.T) {
	for _, framework := range []string{"gin", "echo"} {
		On(t, framework, func(a *App) {
			var lines []string
			a.Use(a.Pick(
				func(c *gin.Context) {
					c.Next()
					lines = append(lines, fmt.Sprint(c.Writer.Status(), c.Writer.Size()))
				},
				echo.MiddlewareFunc(func(next echo.HandlerFunc) echo.HandlerFunc {
					return func(c echo.Context) error {
						err := next(c)
						lines = append(lines, fmt.Sprint(c.Response().Status, c.Response().Size))
						return err
					}
				}), nil))
			a.Route("/p", minute, Status(410))
			a.Get("/p").Via(Stored)
			a.Get("/p").Via(Hit)
			a.Equal("status and size logged", lines, []string{"410 1", "410 1"})
		})
	}
}

func TestInvalidPolicyPanicsNamingTheField(t *testing.T) {
	for field, p := range map[string]core.Policy{
		"Jitter":        {TTL: time.Minute, Jitter: 1.5},
		"Refresh":       {TTL: time.Minute, Refresh: core.Logical + 7},
		"MaxStale":      {TTL: time.Minute, MaxStale: time.Hour},
		"IgnoreCookies": {TTL: time.Minute, IgnoreCookies: []string{"a=b"}},
	} {
		t.Run(field, func(t *testing.T) {
			Each(t, func(a *App) {
				defer func() {
					if got := fmt.Sprint(recover()); !strings.Contains(got, field) {
						a.Errorf("mounting panicked with %s, want %s named", got, field)
					}
				}()
				a.Route("/p", p, Numbered())
				a.Router()
			})
		})
	}
}

func TestHitsThatCannotBeAuditedStayOnTheFastPath(t *testing.T) {
	On(t, "gin", func(a *App) {
		ann := func(*http.Request) string { return "ann" }
		a.Route("/p", core.Policy{TTL: time.Hour, Refresh: core.Logical, Scope: ann}, Text("page", "Content-Type: text/plain"))
		router, w, r := a.Router(), discard{}, httptest.NewRequest("GET", "/p", nil)
		hits := func(n int) {
			for range n {
				clear(w)
				router.ServeHTTP(w, r)
			}
		}
		hits(12_000) // past the first audit, and the next is 10 s away
		time.Sleep(time.Second)
		allocations := testing.AllocsPerRun(1, func() { hits(1000) })
		if !Race {
			a.Equal("allocations", allocations, 0)
		}
		a.WantCalls(1)
	})
}

func TestMemoryHitAllocatesNothing(t *testing.T) {
	for _, framework := range []string{"gin", "nethttp"} {
		On(t, framework, func(a *App) {
			a.Route("/p", core.Policy{TTL: time.Hour}, Text("page", "Content-Type: text/plain"))
			router, w := a.Router(), discard{}
			r := httptest.NewRequest("GET", "/p?a=1&b=2", nil)
			r.Header = Header("Accept: */*", "Accept-Encoding: gzip", "User-Agent: test")
			router.ServeHTTP(w, r)
			time.Sleep(10 * time.Minute)
			allocations := testing.AllocsPerRun(1, func() { // One run, because an average is rounded down.
				for range 1000 {
					clear(w)
					router.ServeHTTP(w, r)
				}
			})
			if !Race { // The race detector empties a sync.Pool at random.
				a.Equal("allocations", allocations, 0)
			}
			a.Equal("Cache-Status", w["Cache-Status"], []string{"seawall; hit"})
		})
	}
}

// Redis.

func TestInstancesShareEntriesThroughRedis(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Numbered("Link: </a>", "Link: </b>"))
		fleet := a.WithRedis().Fleet(4)
		first := fleet[0].Get("/p").Is(200, "1").Via(Stored).Has("Age: 0")
		fleet[1].Get("/p").Like(first).Via(RedisHit)
		fleet[1].Get("/p").Like(first).Via(Hit)
		fleet[2].Get("/p").Like(first).Via(RedisHit)
		a.Check(fleet[1].Cache().Invalidate(a.Context(), "/p"))
		synctest.Wait() // A fill that began before its instance heard of this would not be stored.
		renewed := fleet[3].Get("/p").Is(200, "2").Via(Stored)
		fleet[1].Get("/p").Like(renewed).Via(RedisHit)
	})
}

func TestFleetFillsAColdKeyOnce(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", minute, Slow(Text("page")))
		fleet := a.WithRedis().Fleet(4)
		var pending []<-chan *Reply
		for i := range 1000 {
			pending = append(pending, fleet[i%4].Start(a.Request("GET", "/p")))
		}
		for _, r := range a.Await(pending...) {
			r.Is(200, "page").After(Work)
		}
		a.WantCalls(1)
	})
}

func TestUniqueHeaderValuesDoNotFillRedis(t *testing.T) {
	Each(t, func(a *App) {
		a.WithRedis().Route("/p", minute, Mirror("X-Unique"))
		for i := range 200 {
			a.Get("/p", fmt.Sprint("X-Unique: ", i)).Is(200, strconv.Itoa(i))
		}
		keys, err := a.Redis.Client().Keys(a.Context(), "seawall:*:e:*").Result()
		a.Check(err)
		if len(keys) > 130 || len(keys) == 0 {
			a.Errorf("%d entries in Redis, want some, and no more than the cap on variants", len(keys))
		}
	})
}

// redisCost is the most that the README lets Redis cost a request.
const redisCost = 100 * time.Millisecond

// neverTimeOut leaves it to the cache to give up on Redis.
func neverTimeOut(o *redis.Options) { o.ReadTimeout, o.WriteTimeout = -1, -1 }

func TestRedisIsNeverTheOutage(t *testing.T) {
	Table(t, map[string]func(*Redis){"dead": (*Redis).Kill, "frozen": (*Redis).Freeze}, func(a *App, fault func(*Redis)) {
		a.WithRedis().Options.Redis = a.Network().Client(neverTimeOut)
		a.Route("/p/{id}", minute, func(c Call) { c.Say(c.R.PathValue("id")) })
		a.Get("/p/warm").Is(200, "warm")
		fault(a.Redis)
		for _, instance := range []*App{a, a.Instance()} { // The second starts during the outage.
			instance.Get("/p/cold").Is(200, "cold").Via(Stored).Within(redisCost)
			instance.Get("/p/cold").Is(200, "cold").Via(Hit).After(0)
		}
		a.Equal("Invalidate failed", a.Cache().Invalidate(a.Context(), "/p/cold") != nil, true)
		a.Get("/p/cold").Is(200, "cold").Via(Stored).After(0)
	})
}

// The route calls Redis for a client budget, a lock, a Vary index and tags. The
// delays are each way, and the short ones only add up. It has no Origin.Rate,
// because waiting for a turn there is bounded by MaxWait instead.
func TestRedisCostsARequest100msAtMost(t *testing.T) {
	faults := map[string]func(*App){
		"killed":      func(a *App) { a.Redis.Kill() },
		"frozen":      func(a *App) { a.Redis.Freeze() },
		"cut off":     func(a *App) { a.Network().Cut() },
		"unreachable": func(a *App) { a.Network().Blackhole() },
	}
	for _, ms := range []time.Duration{10, 20, 30, 44, 75, 1000} {
		faults[fmt.Sprint("delayed by ", ms*time.Millisecond)] = func(a *App) { a.Network().Delay(ms * time.Millisecond) }
	}
	for name, fault := range faults {
		for _, line := range []string{"GET /p/cold", "GET /p/shared", "POST /p/shared"} {
			t.Run(name+" "+line, func(t *testing.T) {
				Run(t, func(a *App) {
					a.Options.Origin = core.Origin{ClientBudget: 100, Client: func(*http.Request) string { return "ann" }}
					a.Route("/p/{id}", public, Text("page", "Vary: X-Plan", `Cache-Groups: "sale"`))
					a.WithRedis().Instance().Get("/p/shared").Via(Stored)
					a.Options.Redis = a.Network().Client(neverTimeOut)
					a.Get("/p/warm").Via(Stored).After(0)

					fault(a)
					method, target, _ := strings.Cut(line, " ")
					a.Do(method, target).Is(200, "page").Within(redisCost)
					for _, r := range a.Together(5, "/p/#") {
						r.Is(200, "page").Within(redisCost)
					}
					a.Get("/p/warm").Via(Hit).After(0)
				})
			})
		}
	}
}

// With and without the cache.

func TestCacheChangesNothingButTheLoad(t *testing.T) {
	Table(t, Same[uint64](1, 2, 3, 4), func(a *App, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var versions sync.Map // by URL: what the last write left there
		bare := a.Sibling()
		a.Use(minute)
		const pages, requests = 12, 300
		for i := range pages {
			h := randomHandler(rng, &versions)
			a.Route(fmt.Sprint("/", i), h)
			bare.Route(fmt.Sprint("/", i), h)
		}

		etags := map[string]*Reply{} // by URL: the last full answer, whose validator a client may send
		hits := 0
		for step := 0; step < requests && !a.Failed(); step++ {
			method := oneOf(rng, "GET", "GET", "GET", "GET", "GET", "GET", "GET", "GET", "HEAD", "POST")
			target := fmt.Sprint("/", rng.IntN(pages), oneOf(rng, "", "", "", "?q=1"))
			headers := []string{
				oneOf(rng, "", "", "", "", "", "Accept-Language: de", "Authorization: a", "Cookie: sid=b"),
				oneOf(rng, "", "", "", "", "Range: bytes=2-5", "Range: bytes=-3", "Cache-Control: no-cache"),
			}
			if method != "GET" {
				headers[1] = "" // Range is for GET alone (RFC 9110 §14.2), though ServeContent honours it on HEAD
			}
			held := etags[target]
			if method == "POST" {
				versions.Store(target, step)
			} else if held != nil && rng.IntN(4) == 0 {
				headers[1] = "If-None-Match: " + held.Header.Get("ETag")
			}
			want, got := bare.Do(method, target, headers...), a.Do(method, target, headers...)
			switch {
			case got.Status != 304:
				got.Like(want)
			case want.Status != 304: // the cache's own 304: the client must hold what the handler would send
				bare.Get(target, headers[0]).Is(200, held.Body)
			}
			if method == "GET" && got.Status == 200 && got.Header.Get("ETag") != "" {
				etags[target] = got
			}
			if got.Came(Hit) {
				hits++
			}
			time.Sleep(oneOf(rng, 0, 0, 0, time.Second))
		}
		if !a.Failed() && hits < requests/20 {
			a.Errorf("only %d hits: the comparison shows little", hits)
		}
	})
}

// A visitor is one client, as the lines that its requests have.
type visitor struct{ address, browser, referer, cookie, user string }

func (v visitor) lines() []string {
	return []string{From(v.address), v.browser, v.referer, v.cookie, v.user}
}

// Each client may get what it would get without the cache, or what a stranger
// of its kind would. Under Public, the address and the browser are the app's word.
func TestNobodyGetsWhatOnlyAnotherClientCouldHaveGot(t *testing.T) {
	type userKey struct{}
	auth := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			user := r.Header.Get("Authorization")
			if session, err := r.Cookie("sid"); err == nil {
				user = session.Value
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
		})
	}
	// Whatever says who a client is has "secret" in it, or is an address in 10/8.
	sources := []func(*http.Request) string{
		func(*http.Request) string { return "" },
		func(r *http.Request) string { return r.Referer() },
		func(r *http.Request) string { return r.Header.Get("Cookie") },
		func(r *http.Request) string { return r.Context().Value(userKey{}).(string) },
		func(r *http.Request) string { return r.RemoteAddr[:strings.LastIndex(r.RemoteAddr, ":")] },
		func(r *http.Request) string { return r.UserAgent() },
	}
	identifying := func(s string) bool { return strings.Contains(s, "secret") || strings.HasPrefix(s, "10.") }

	for mode, p := range modes {
		t.Run(mode, func(t *testing.T) {
			Table(t, Same[uint64](1, 2), func(a *App, seed uint64) {
				rng, p, sources := rand.New(rand.NewPCG(seed, 0)), p, sources
				p.Refresh = oneOf(rng, core.Mutex, core.Logical)
				if p.Public {
					sources = sources[:4]
				}
				bare := a.Sibling()
				a.Direct, bare.Direct = true, true
				a.Use(auth)
				a.Use(p)
				bare.Use(auth)
				const pages = 18
				for i := range pages {
					source, style, header := sources[i%len(sources)], i/len(sources)%3, oneOf(rng, "", "", "Cache-Control: public, max-age=60")
					h := func(c Call) {
						time.Sleep(time.Millisecond)
						c.Set(header)
						switch who := source(c.R); {
						case !identifying(who) && style == 0:
							c.W.WriteHeader(http.StatusForbidden)
						case identifying(who) && style == 1:
							c.Say("for insiders")
						case identifying(who):
							c.Say("for ", who)
						default:
							c.Say("for anyone")
						}
					}
					a.Route(fmt.Sprint("/", i), h)
					bare.Route(fmt.Sprint("/", i), h)
				}
				a.Attach()
				visitors := make([]visitor, 10)
				for i := range visitors {
					secret := fmt.Sprint("secret", i)
					visitors[i] = visitor{
						oneOf(rng, fmt.Sprint("10.0.0.", i), "203.0.113.1"), oneOf(rng, "", "User-Agent: "+secret), oneOf(rng, "", "Referer: /"+secret),
						oneOf(rng, "", "", "Cookie: _ga="+secret, "Cookie: sid="+secret), oneOf(rng, "", "", "", "Authorization: "+secret),
					}
				}

				shared := 0
				for step := 0; step < 150 && !a.Failed(); step++ {
					target, crowd := fmt.Sprint("/", rng.IntN(pages)), make([]visitor, 1+rng.IntN(3))
					var pending []<-chan *Reply
					for i := range crowd {
						crowd[i] = oneOf(rng, visitors...)
						pending = append(pending, a.Start(a.Request("GET", target, crowd[i].lines()...)))
					}
					stranger := bare.Fetch(target)
					for i, got := range a.Await(pending...) {
						if got.Status != stranger.Status || got.Body != stranger.Body {
							own := bare.Fetch(target, crowd[i].lines()...)
							got.Is(own.Status, own.Body)
						} else if got.Came(Hit + "*") {
							shared++
						}
					}
					time.Sleep(oneOf(rng, 0, 0, 5*time.Second))
				}
				if !a.Failed() && shared < 20 {
					a.Errorf("only %d hits on shared pages: the comparison shows little", shared)
				}
			})
		})
	}
}

// randomHandler returns a handler of random shape, whose answer depends only on
// the request and on the URL's version.
func randomHandler(rng *rand.Rand, versions *sync.Map) Handler {
	code := oneOf(rng, 200, 200, 200, 200, 200, 200, 203, 204, 301, 302, 404, 410, 500)
	headers := []string{
		oneOf(rng, "", "Content-Type: text/plain", "Content-Type: application/json"),
		oneOf(rng, "", "", "", "", "Cache-Control: max-age=5", "Cache-Control: no-store", "Cache-Control: private", "Cache-Control: no-cache"),
		oneOf(rng, "", "", "Vary: Accept-Language", "Vary: accept-language, X-Plan"),
		oneOf(rng, "", "", "", "", "", "", "", "Set-Cookie: theme=dark"),
		oneOf(rng, "", "Link: </a>"), oneOf(rng, "", "Link: </b>"),
	}
	prefix, repeat := oneOf(rng, "", "<html>", "\x00"), oneOf(rng, 0, 1, 1, 20, 400)
	piece := oneOf(rng, 700, 1<<20)
	style := oneOf(rng, "plain", "plain", "length", "flush", "file")
	return func(c Call) {
		if c.R.Method == http.MethodPost {
			c.Say("written")
			return
		}
		version, _ := versions.Load(c.R.RequestURI)
		h := c.R.Header
		body := strings.Repeat(fmt.Sprint(prefix, c.R.RequestURI, version, h["Accept-Language"], h["Authorization"], h["Cookie"]), repeat)
		c.Set(headers...)
		switch {
		case code == 204:
			body = ""
		case style == "length":
			c.Set(fmt.Sprint("Content-Length: ", len(body)))
		case style == "file":
			File(body, fmt.Sprintf(`ETag: "%x"`, crc32.ChecksumIEEE([]byte(body))))(c)
			return
		}
		c.W.WriteHeader(code)
		for part := range slices.Chunk([]byte(body), piece) {
			_, _ = c.W.Write(part)
			if style == "flush" {
				c.Flush()
			}
		}
	}
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// A side is where another middleware stands in relation to the cache.
type side struct {
	policy core.Policy
	inner  bool
}

var sides = map[string]side{
	"outer": {minute, false}, "outer public": {public, false},
	"inner": {minute, true}, "inner public": {public, true},
}

func (s side) mount(other any, h Handler) []any {
	if s.inner {
		return []any{s.policy, other, h}
	}
	return []any{other, s.policy, h}
}

// discard is a ResponseWriter that keeps only the header.
type discard http.Header

func (w discard) Header() http.Header       { return http.Header(w) }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }
