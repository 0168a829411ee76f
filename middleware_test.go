// One behaviour suite for every adapter, through the public API alone.
//
// Each test talks HTTP to a real http.Server. Most do so over in-memory
// connections inside a synctest bubble, where time.Sleep moves a fake clock:
// requests sent together really do overlap, and durations are exact. The Redis
// tests use loopback and the real clock. The harness is at the end of the file.
package seawall_test

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/coder/websocket"
	gincors "github.com/gin-contrib/cors"
	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/echomw"
	"github.com/seawall/seawall/ginmw"
	"github.com/seawall/seawall/nethttpmw"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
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

// Values of Cache-Status, after the cache's name.
const (
	hit       = "hit"
	stale     = "hit; detail=stale"
	stored    = "fwd=miss; stored"
	collapsed = "fwd=miss; collapsed"
	unstored  = "fwd=miss; detail=*"
	bypassed  = "fwd=bypass; detail=*"
	shed      = "detail=shed"
)

const (
	work    = 100 * time.Millisecond    // how long a slow handler takes
	expired = time.Minute + time.Second // just past the policies' TTL
)

// Sharing: nobody gets someone else's response.

func TestSignedInRequestsAreNotShared(t *testing.T) {
	table(t, same("Authorization", "Cookie", "X-API-Key"), func(a *app, name string) {
		a.route("/me", minute, slow(mirror(name)))
		a.get("/me", name+": sid=a").is(200, "sid=a")
		a.get("/me", name+": sid=b").is(200, "sid=b")
		a.get("/me").is(200, "").via(stored)
		a.get("/me", name+": sid=a").is(200, "sid=a")
		a.wantCalls(4)
		for i, r := range a.together(10, "/me?cold", name+": sid=#") {
			r.is(200, fmt.Sprint("sid=", i))
		}
	})
}

func TestResponseMayDeclareItselfShareable(t *testing.T) {
	table(t, same("public", "s-maxage=30"), func(a *app, directive string) {
		a.route("/p", minute, numbered("Cache-Control: "+directive))
		a.get("/p", "Authorization: Bearer a").is(200, "1")
		a.get("/p", "Authorization: Bearer b").is(200, "1").via(hit)
	})
}

func TestInnerAuthIsNotSkipped(t *testing.T) {
	table(t, modes, func(a *app, p core.Policy) {
		names := []string{"X-API-Key", "Authorization"}
		for _, name := range names {
			a.route("/"+name, p, require(name), text("secret"))
		}
		for _, name := range names {
			if r := a.get("/"+name, name+": good"); p.Public {
				r.is(401, "") // the fill saw no credentials, so the mistake shows at once
			} else {
				r.is(200, "secret")
			}
			a.get("/"+name).is(401, "")
		}
	})
}

func TestPublicFillDoesNotSeeCookies(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", public, func(c call) { c.say("hello ", c.r.Header.Get("Cookie")) })
		a.get("/p", "Cookie: name=ann").is(200, "hello ").via(stored)
		a.get("/p", "Cookie: name=bob").is(200, "hello ").via(hit)
	})
}

func TestPersonalResponsesReachOneClient(t *testing.T) {
	headers := same("Set-Cookie: sid=#", "Cache-Control: private", "Cache-Control: no-store", "Vary: *")
	for mode, p := range map[string]core.Policy{"default": minute, "public": public, "scoped": scoped} {
		t.Run(mode, func(t *testing.T) {
			table(t, headers, func(a *app, header string) {
				a.route("/p", p, slow(numbered(header)))
				replies := append(a.together(50, "/p"), a.get("/p"))
				a.equal("distinct answers", len(tally(replies)), 51)
				for _, r := range replies {
					r.has(strings.ReplaceAll(header, "#", r.body))
				}
			})
		})
	}
}

func TestOuterHeadersBelongToEachRequest(t *testing.T) {
	table(t, map[string]func(...string) middleware{"set first": stamp, "set last": stampLate}, func(a *app, set func(...string) middleware) {
		a.use(set("Set-Cookie: sid=#", "X-Request-Id: #", "X-RateLimit-Remaining: #"))
		a.route("/p", public, numbered())
		a.get("/p").via(stored).has("Set-Cookie: sid=1", "X-Request-Id: 1", "X-RateLimit-Remaining: 1")
		a.get("/p").via(hit).has("Set-Cookie: sid=2", "X-Request-Id: 2", "X-RateLimit-Remaining: 2")
		a.get("/p").via(hit).has("Set-Cookie: sid=3", "X-Request-Id: 3", "X-RateLimit-Remaining: 3")
	})
}

func TestVaryAddedAsTheHeaderIsWritten(t *testing.T) {
	each(t, func(a *app) {
		a.use(stampLate("Vary: X-Region"))
		a.route("/p", public, slow(mirror("X-Region")))
		for _, region := range []string{"eu", "us", "eu", "us"} {
			a.get("/p", "X-Region: "+region).is(200, region).has("Vary: X-Region")
		}
		for i, r := range a.together(10, "/p?cold", "X-Region: #") {
			r.is(200, strconv.Itoa(i))
		}
	})
}

func TestScopeCachesPerUser(t *testing.T) {
	type userKey struct{}
	user := func(r *http.Request) string { return r.Context().Value(userKey{}).(string) }
	each(t, func(a *app) {
		a.use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, r.Header.Get("Authorization"))))
			})
		})
		a.route("/me", core.Policy{TTL: time.Minute, Scope: user}, mirror("Authorization"))
		a.get("/me", "Authorization: a").is(200, "a").via(stored)
		a.get("/me", "Authorization: b").is(200, "b").via(stored)
		a.get("/me", "Authorization: a").is(200, "a").via(hit)
		a.get("/me").is(200, "").via(bypassed)
		a.get("/me").is(200, "").via(bypassed)
		a.wantCalls(4)
	})
}

func TestForwardedHostCannotPoisonLinks(t *testing.T) {
	table(t, modes, func(a *app, p core.Policy) {
		a.route("/p", p, mirror("X-Forwarded-Host"))
		a.get("/p", "X-Forwarded-Host: other.example").is(200, "other.example")
		a.get("/p").is(200, "").via(stored)
	})
}

func TestTokensFromOuterMiddlewareReachOneVisitor(t *testing.T) {
	const csp = "Content-Security-Policy"
	type row struct {
		policy core.Policy
		header string // holds the token that the page embeds
		outer  func(*app) any
	}
	cookie := func(*app) any { return stamp("Set-Cookie: visitor=#") }
	nonce := func(*app) any { return stamp(csp + ": script-src 'nonce-#'") }
	csrf := func(a *app) any {
		alike := stamp("Set-Cookie: _csrf=#", "Vary: Cookie")
		return a.pick(alike, echomiddleware.CSRF(), alike)
	}
	table(t, map[string]row{
		"cookie":       {minute, "Set-Cookie", cookie},
		"csrf":         {minute, "Set-Cookie", csrf},
		"public csrf":  {public, "Set-Cookie", csrf},
		"nonce":        {minute, csp, nonce},
		"public nonce": {public, csp, nonce},
	}, func(a *app, tt row) {
		a.use(tt.outer(a))
		a.route("/p", tt.policy, slow(func(c call) { c.say(c.w.Header().Get(tt.header)) }))
		replies := append(a.together(10, "/p"), a.get("/p"))
		a.equal("distinct pages", len(tally(replies)), 11)
		for _, r := range replies {
			r.is(200, r.header.Get(tt.header))
		}
	})
}

func TestRoutersSharingACacheKeepTheirOwnRoutes(t *testing.T) {
	each(t, func(site *app) {
		admin := site.sibling()
		sitePolicy, adminPolicy := minute, minute
		if site.framework == "chi" { // opaque: its routes can't be known from outside
			sitePolicy.Name, adminPolicy.Name = "site", "admin"
		}
		site.use(sitePolicy)
		site.route("/p/{id}", text("product"))
		admin.use(adminPolicy)
		admin.route("/users", text("secret"))
		admin.route("/p/costs", text("secret"))

		admin.get("/users", "Host: admin.example").is(200, "secret").via(stored)
		admin.get("/p/costs", "Host: admin.example").is(200, "secret").via(stored)
		site.equal("status", site.get("/users", "Host: admin.example").status, 404)
		site.get("/p/costs", "Host: admin.example").is(200, "product")
	})
}

// Keys.

func TestRequestsThatDifferGetTheirOwnEntries(t *testing.T) {
	table(t, map[string][2][]string{
		"query":           {{"/p?id=1"}, {"/p?id=2"}},
		"host":            {{"/p", "Host: a.example"}, {"/p", "Host: b.example"}},
		"order of values": {{"/p?a=1&a=2"}, {"/p?a=2&a=1"}},
		"encoded slash":   {{"/f/a%2Fb"}, {"/f/a/b"}},
		"encoded and":     {{"/p?q=a%26b=c"}, {"/p?q=a&b=c"}},
		"semicolon":       {{"/p?a=1;b=2"}, {"/p?a=1;b=3"}},
		"tenant":          {{"/p", "X-Tenant: 1"}, {"/p", "X-Tenant: 2"}},
		"media type":      {{"/p", "Accept: application/json"}, {"/p", "Accept: application/xml"}},
		"language":        {{"/p", "Accept-Language: en"}, {"/p", "Accept-Language: de"}},
	}, func(a *app, pair [2][]string) {
		a.route("/p", minute, numbered())
		a.route("/f/", minute, numbered())
		for _, via := range []string{stored, hit} {
			for i, r := range pair {
				a.get(r[0], r[1:]...).is(200, strconv.Itoa(i+1)).via(via)
			}
		}
	})
}

func TestEquivalentRequestsShareAnEntry(t *testing.T) {
	ignoring := core.Policy{TTL: time.Minute, IgnoreHeaders: []string{"x-app"}, IgnoreQuery: []string{"utm_*"}, IgnoreHost: true}
	tracing := []string{
		"X-Request-ID: #", "traceparent: #", "X-Amzn-Trace-Id: #", "CF-Ray: #", "Postman-Token: #",
		"X-Request-Start: #", "X-Forwarded-For: 192.0.2.#", "Referer: /#", "User-Agent: #",
	}
	type row struct {
		policy        core.Policy
		first, second string
		headers       []string
	}
	table(t, map[string]row{
		"order of parameters": {minute, "/p?a=1&b=2", "/p?b=2&a=1", nil},
		"tracing headers":     {minute, "/p", "/p", tracing},
		"public":              {public, "/p", "/p", []string{"X-Tenant: #", "Authorization: #"}},
		"ignored by policy":   {ignoring, "/p?a=1&utm_source=x", "/p?a=1", []string{"X-App: #", "Host: #.example"}},
	}, func(a *app, tt row) {
		a.route("/p", tt.policy, numbered())
		a.get(tt.first, number(1, tt.headers)...).is(200, "1").via(stored)
		a.get(tt.second, number(2, tt.headers)...).is(200, "1").via(hit)
	})
}

func TestStrippedPrefixStaysInKeyAndRefresh(t *testing.T) {
	each(t, func(a *app) {
		root := http.NewServeMux()
		for _, prefix := range []string{"/v1", "/v2"} {
			version := a.sibling()
			version.route("/p", logical, func(c call) { c.say(prefix, " ", c.n) })
			root.Handle(prefix+"/", http.StripPrefix(prefix, version.router()))
		}
		a.root = root
		a.get("/v1/p").is(200, "/v1 1").via(stored)
		a.get("/v2/p").is(200, "/v2 2").via(stored)
		time.Sleep(expired)
		a.get("/v1/p").is(200, "/v1 1").via(stale)
		a.get("/v1/p").is(200, "/v1 3").via(hit)
	})
}

func TestUniqueHeaderValuesAreCappedAndReportedOnce(t *testing.T) {
	each(t, func(a *app) {
		var logged bytes.Buffer
		a.options.Logger = slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelWarn}))
		a.route("/p", minute, mirror("X-Unique"))
		kept := 0
		for i := range 400 {
			if a.get("/p", fmt.Sprint("X-Unique: ", i)).is(200, strconv.Itoa(i)).came(stored) {
				kept++
			}
		}
		if kept < 32 || kept > 128 {
			a.Errorf("stored %d variants, want 32 to 128", kept)
		}
		line := strings.ToLower(logged.String())
		if strings.Count(line, "\n") != 1 || !strings.Contains(line, "header=x-unique") || !strings.Contains(line, "ignoreheaders") {
			a.Errorf("want one warning that names the header and the option, got:\n%s", &logged)
		}
	})
}

// Freshness and invalidation.

func TestEntryLivesNoLongerThanAllowed(t *testing.T) {
	exact := core.Policy{TTL: time.Hour, Jitter: -1}
	type row struct {
		policy   core.Policy
		handler  handler
		lifetime time.Duration
	}
	table(t, map[string]row{
		"ttl":                {exact, numbered(), time.Hour},
		"shorter max-age":    {exact, numbered("Cache-Control: max-age=10"), 10 * time.Second},
		"longer max-age":     {exact, numbered("Cache-Control: max-age=86400"), time.Hour},
		"headers and no ttl": {core.Policy{Jitter: -1}, numbered("Cache-Control: max-age=5, s-maxage=20"), 20 * time.Second},
		"not found":          {exact, status(404), 2 * time.Minute},
	}, func(a *app, tt row) {
		a.route("/p", tt.policy, tt.handler)
		a.get("/p").via(stored).has("Age: 0")
		time.Sleep(tt.lifetime - time.Second)
		a.get("/p").via(hit).has(fmt.Sprint("Age: ", tt.lifetime.Seconds()-1))
		time.Sleep(time.Second + time.Millisecond)
		a.get("/p")
		a.wantCalls(2)
	})
}

func TestWriteInvalidatesItsOwnURLs(t *testing.T) {
	type row struct {
		write handler
		gone  []string
	}
	table(t, map[string]row{
		"success":          {status(200), []string{"/p"}},
		"failure":          {status(500), nil},
		"refusal":          {status(403), nil},
		"location":         {status(201, "Location: /p/7"), []string{"/p", "/p/7"}},
		"content location": {status(200, "Content-Location: http://"+host+"/p/7"), []string{"/p", "/p/7"}},
		"foreign location": {status(201, "Location: http://other.example/p/7"), []string{"/p"}},
	}, func(a *app, tt row) {
		a.use(minute)
		a.route("/p/{id}", numbered())
		a.route("/p", func(c call) {
			if c.r.Method == http.MethodPost {
				tt.write(c)
			} else {
				c.say("page")
			}
		})
		targets := []string{"/p", "/p?page=2", "/p/7"}
		a.refilled(targets...)
		a.do("POST", "/p").via("fwd=method")
		a.do("POST", "/p").via("fwd=method")
		a.wantCalls(5)
		a.equal("invalidated", a.refilled(targets...), tt.gone)
	})
}

func TestInvalidateRemovesWhatItNames(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p/{id}", logical, func(c call) {
			core.Tag(c.r.Context(), "products", "id:"+c.r.PathValue("id"))
			c.say("page")
		})
		all := []string{"/p/1", "/p/1?a=1", "/p/2"}
		a.refilled(all...)
		a.check(a.cache().Invalidate(a.Context(), "/p/1?a=1"))
		a.equal("by query", a.refilled(all...), all[1:2])
		a.check(a.cache().Invalidate(a.Context(), "/p/%31"))
		a.equal("by path", a.refilled(all...), all[:2])
		a.check(a.cache().InvalidateTags(a.Context(), "id:2"))
		a.equal("by one entry's tag", a.refilled(all...), all[2:])
		a.check(a.cache().InvalidateTags(a.Context(), "products"))
		a.equal("by a common tag", a.refilled(all...), all)
	})
}

func TestTagAcceptsAGinContext(t *testing.T) {
	on(t, "gin", func(a *app) {
		a.route("/p/{id}", minute, func(c *gin.Context) {
			core.Tag(c, "id:"+c.Param("id"))
			c.String(200, "product")
		})
		a.refilled("/p/1", "/p/2")
		a.check(a.cache().InvalidateTags(a.Context(), "id:2"))
		a.equal("invalidated", a.refilled("/p/1", "/p/2"), []string{"/p/2"})
	})
}

func TestInvalidationOvertakesAFill(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, slow(numbered()))
		early := a.start(a.request("GET", "/p"))
		time.Sleep(work / 2)
		a.check(a.cache().Invalidate(a.Context(), "/p"))
		a.get("/p").is(200, "2")
		(<-early).is(200, "1")
		a.get("/p").is(200, "2").via(hit)
	})
}

// HTTP.

func TestCompressionOnEitherSide(t *testing.T) {
	page := strings.Repeat("squeeze me ", 500)
	for first, order := range map[string][]string{"gzip first": {"gzip", ""}, "plain first": {"", "gzip"}} {
		t.Run(first, func(t *testing.T) {
			table(t, sides, func(a *app, s side) {
				compress := a.pick(gingzip.Gzip(gzip.BestSpeed), echomiddleware.Gzip(), chimiddleware.Compress(gzip.BestSpeed))
				a.route("/p", s.mount(compress, text(page, "Content-Type: text/plain"))...)
				for i, accept := range slices.Concat(order, order) {
					r := a.get("/p", "Accept-Encoding: "+accept)
					if i == 0 || accept == "" { // a later gzip client may be given the plain copy
						r.has("Content-Encoding: " + accept)
					}
					if r.header.Get("Content-Encoding") != "" {
						r.has("Content-Encoding: gzip").gunzip()
					}
					if r.is(200, page); i >= len(order) {
						r.via(hit)
					}
				}
			})
		})
	}
}

func TestCORSOnEitherSide(t *testing.T) {
	origins := []string{"https://a.example", "https://b.example"}
	plain := before(func(w http.ResponseWriter, r *http.Request) bool {
		if origin := r.Header.Get("Origin"); origin != "" {
			w.Header().Set("Access-Control-Allow-Origin", origin)
		}
		return true
	})
	table(t, sides, func(a *app, s side) {
		cors := a.pick(
			gincors.New(gincors.Config{AllowOrigins: origins}),
			echomiddleware.CORSWithConfig(echomiddleware.CORSConfig{AllowOrigins: origins}),
			plain)
		a.route("/p", s.mount(cors, text("page", "Vary: Accept-Language"))...)
		for round := range 2 {
			for _, origin := range append([]string{""}, origins...) {
				r := a.get("/p", "Origin: "+origin).is(200, "page").has("Access-Control-Allow-Origin: " + origin)
				if round > 0 {
					r.via(hit)
				}
				vary := strings.Fields(strings.ReplaceAll(strings.Join(r.header["Vary"], " "), ",", " "))
				slices.Sort(vary)
				if !slices.Contains(vary, "Accept-Language") || len(slices.Compact(slices.Clone(vary))) != len(vary) {
					a.Errorf("Vary is %q, want the handler's field and no repeats", vary)
				}
			}
		}
	})
}

func TestVarySplitsWaitersToo(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", public, slow(mirror("X-Plan", "Vary: X-Plan")))
		plans := []string{"free", "pro", "team"}
		var pending []<-chan *reply
		for i := range 30 {
			pending = append(pending, a.start(a.request("GET", "/p", "X-Plan: "+plans[i%3])))
		}
		for i, r := range a.await(pending...) {
			r.is(200, plans[i%3])
		}
		for _, plan := range plans {
			a.get("/p", "X-Plan: "+plan).is(200, plan).via(hit)
		}
		a.wantCalls(3)
	})
}

func TestHeadNeverShortensAGet(t *testing.T) {
	page := strings.Repeat("x", 10_000)
	each(t, func(a *app) {
		a.route("/p", minute, func(c call) {
			if c.r.Method != http.MethodHead {
				c.say(page)
			}
		})
		a.do("HEAD", "/p").is(200, "")
		a.get("/p").is(200, page)
		a.do("HEAD", "/p").is(200, "").via(hit).has("Content-Length: 10000")
	})
}

func TestConditionalClientsShareOneFullFetch(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, slow(file("whole", `ETag: "3"`)))
		matching := a.start(a.request("GET", "/p", `If-None-Match: "3"`))
		synctest.Wait()
		for i, r := range a.together(10, "/p", `If-None-Match: "#"`) {
			if i == 3 {
				r.is(304, "")
			} else {
				r.is(200, "whole")
			}
		}
		(<-matching).is(304, "").has(`ETag: "3"`)
		a.get("/p").is(200, "whole").via(hit)
		a.wantCalls(1)
	})
}

func TestEmptyFileIsStillNotModified(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, file("", `ETag: "empty"`))
		a.get("/p").is(200, "").via(stored)
		a.get("/p", `If-None-Match: "empty"`).is(304, "").via(hit)
	})
}

func TestAddedETagFollowsTheContent(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, numbered())
		etag := a.get("/p").header.Get("ETag")
		a.equal("weak ETag", strings.HasPrefix(etag, `W/"`), true)
		a.get("/p", "If-None-Match: "+etag).is(304, "").via(hit)
		time.Sleep(expired)
		a.get("/p", "If-None-Match: "+etag).is(200, "2")
	})
}

func TestNotModifiedRenewsTheStoredCopy(t *testing.T) {
	table(t, map[string]core.Policy{"mutex": minute, "backed": backed, "logical": logical}, func(a *app, p core.Policy) {
		a.route("/p", p, func(c call) {
			c.set(`ETag: "v1"`, "X-Checked: #")
			if c.r.Header.Get("If-None-Match") == `"v1"` {
				c.w.WriteHeader(http.StatusNotModified)
				return
			}
			c.say("body ", c.n)
		})
		a.get("/p").is(200, "body 1")
		time.Sleep(expired)
		a.get("/p").is(200, "body 1")
		a.get("/p").is(200, "body 1").via(hit).has("X-Checked: 2", "Age: 0")
		a.wantCalls(2)
	})
}

func TestRangeIsNeverStoredAsTheWhole(t *testing.T) {
	const page = "0123456789abcdefghij"
	each(t, func(a *app) {
		a.route("/p", minute, file(page))
		a.get("/p", "Range: bytes=0-9").is(206, page[:10])
		a.get("/p").is(200, page).via(stored)
		a.get("/p", "Range: bytes=0-9").is(206, page[:10]).via(hit).has("Content-Range: bytes 0-9/20")
	})
}

func TestMissAndHitLookLikeTheBareHandler(t *testing.T) {
	table(t, map[string]handler{
		"several links":   text("page", "Link: </a.css>; rel=preload", "Link: </b.js>; rel=preload"),
		"no content type": text("<!DOCTYPE html><p>sniff me"),
		"nothing written": func(call) {},
		"no content":      func(c call) { c.w.WriteHeader(http.StatusNoContent) },
		"redirect":        func(c call) { http.Redirect(c.w, c.r, "/q", http.StatusMovedPermanently) },
		"late header":     func(c call) { c.say("page"); c.set("X-Too-Late: 1") },
		"early hints": func(c call) {
			c.set("Link: </a.css>; rel=preload")
			c.w.WriteHeader(http.StatusEarlyHints)
			c.w.WriteHeader(http.StatusOK)
			c.say("page")
		},
		"reused buffer": func(c call) {
			buf := make([]byte, 1000)
			for letter := range byte(26) {
				copy(buf, bytes.Repeat([]byte{'a' + letter}, len(buf)))
				_, _ = c.w.Write(buf)
			}
		},
	}, func(a *app, h handler) {
		a.route("/bare", h)
		a.route("/p", minute, h)
		bare := a.get("/bare")
		if a.framework == "echo" && strings.Contains(a.Name(), "nothing_written") { // outer middleware may yet render it
			a.get("/p").via(unstored).like(bare)
			return
		}
		a.equal("1xx responses", a.get("/p").via(stored).like(bare).interim, bare.interim)
		a.get("/p").via(hit).like(bare)
	})
}

func TestTrailersReachEveryClient(t *testing.T) {
	table(t, map[string]handler{
		"declared":   func(c call) { c.set("Trailer: X-Sum"); c.say("page"); c.set("X-Sum: #") },
		"undeclared": func(c call) { c.say("page"); c.flush(); c.set(http.TrailerPrefix + "X-Sum: #") },
	}, func(a *app, h handler) {
		a.route("/p", minute, h)
		for _, sum := range []string{"1", "2"} {
			a.equal("trailers", a.get("/p").is(200, "page").has("X-Sum: ").trailer, http.Header{"X-Sum": {sum}})
		}
	})
}

func TestClientsCannotForceOriginCalls(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, numbered())
		a.route("/honoured", core.Policy{TTL: time.Minute, HonorRequest: true}, numbered())
		a.get("/p")
		for i := 0; i < 1000 && !a.Failed(); i++ {
			a.get("/p", "Cache-Control: no-cache", "Pragma: no-cache").is(200, "1").via(hit)
		}
		a.get("/honoured").is(200, "2")
		a.get("/honoured", "Cache-Control: no-cache").is(200, "3")
	})
}

func TestStreamsFlowAndHoldNoOriginSlot(t *testing.T) {
	table(t, same("text/event-stream", "application/x-ndjson"), func(a *app, contentType string) {
		next := make(chan struct{})
		a.route("/p", minute, text("page"))
		a.route("/events", minute, func(c call) {
			c.set("Content-Type: " + contentType)
			c.say("one\n")
			c.flush()
			select {
			case <-next:
			case <-a.Context().Done():
			}
			c.say("two\n")
			c.flush()
			<-a.Context().Done()
		})
		var streams []io.Reader
		for i := range 200 { // twice the origin's slots; the last few repeat a URL
			streams = append(streams, a.open(fmt.Sprint("/events?", i%195)))
			a.equal("first event", read(streams[i], 4), "one\n")
		}
		a.get("/p").is(200, "page").via(stored)
		close(next)
		for _, stream := range streams {
			a.equal("second event", read(stream, 4), "two\n")
		}
	})
}

func TestWebSocketPassesThrough(t *testing.T) {
	each(t, func(a *app) {
		a.options.Origin.MaxConcurrent = 1
		a.route("/p", minute, text("page"))
		a.route("/ws", minute, func(c call) {
			conn, err := websocket.Accept(c.w, c.r, nil)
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
			conn, _, err := websocket.Dial(ctx, "ws://"+host+"/ws", &websocket.DialOptions{HTTPClient: a.client()})
			a.check(err)
			a.equal("status of a miss meanwhile", a.get(fmt.Sprint("/p?", a.calls.Load())).status, 200)
			a.check(conn.Write(ctx, websocket.MessageText, []byte("ping")))
			_, message, err := conn.Read(ctx)
			a.check(err)
			a.equal("message", string(message), "PING")
			_ = conn.CloseNow()
		}
	})
}

func TestHugeDownloadIsNotHeldInMemory(t *testing.T) {
	size := 1 << 30
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		size /= 8 // the race detector checks every byte copied
	}
	out, in := make([]byte, 64<<10), make([]byte, 64<<10)
	each(t, func(a *app) {
		a.route("/big", minute, func(c call) {
			for range size / len(out) {
				_, _ = c.w.Write(out)
			}
		})
		var start, end runtime.MemStats
		runtime.ReadMemStats(&start)
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, a.open("/big"), in)
		runtime.ReadMemStats(&end)
		a.check(err)
		a.equal("bytes", n, size)
		if used := end.TotalAlloc - start.TotalAlloc; used > 32<<20 {
			a.Errorf("allocated %d MiB", used>>20)
		}
	})
}

func TestBodyOverTheLimitPassesThrough(t *testing.T) {
	each(t, func(a *app) {
		a.options.MaxBody = 1000
		page := strings.Repeat("x", 1000)
		a.route("/fits", minute, text(page))
		a.route("/over", minute, func(c call) { c.say(page); c.say("!") })
		a.get("/fits").is(200, page).via(stored)
		a.get("/over").is(200, page+"!").via(unstored)
		a.get("/over").is(200, page+"!")
		a.wantCalls(3)
	})
}

func TestReverseProxyToAChunkedUpstreamIsCached(t *testing.T) {
	each(t, func(a *app) {
		upstream := a.sibling()
		upstream.root = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for i := range 3 {
				fmt.Fprint(w, "chunk", i)
				w.(http.Flusher).Flush()
				time.Sleep(work)
			}
		})
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host})
		proxy.Transport = upstream.client().Transport
		a.route("/p", minute, func(c call) { proxy.ServeHTTP(c.w, c.r) })
		a.equal("answers", tally(a.together(20, "/p")), counts{"200 chunk0chunk1chunk2": 20})
		a.get("/p").is(200, "chunk0chunk1chunk2").via(hit)
		a.wantCalls(1)
	})
}

func TestResponseControllerReachesTheConnection(t *testing.T) {
	each(t, func(a *app) {
		a.route("/control", minute, func(c call) {
			rc, soon := http.NewResponseController(c.w), time.Now().Add(time.Minute)
			c.say("error: ")
			c.say(errors.Join(rc.SetReadDeadline(soon), rc.SetWriteDeadline(soon), rc.EnableFullDuplex(), rc.Flush()))
		})
		a.route("/hijack", minute, func(c call) {
			conn, _, err := http.NewResponseController(c.w).Hijack()
			if err != nil {
				a.Error(err)
				return
			}
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nraw ", c.n)
		})
		a.get("/control").is(200, "error: <nil>")
		a.get("/hijack").is(200, "raw 2")
		a.get("/hijack").is(200, "raw 3")
	})
}

// Failures in the handler or the client.

func TestErrorsAreNotStoredAndReplaceNothing(t *testing.T) {
	table(t, same(500, 503, 429, 401, 403), func(a *app, code int) {
		a.route("/cold", minute, status(code))
		a.route("/logical", logical, sequence(text("good"), status(code)))
		a.route("/backed", backed, sequence(text("good"), status(code), status(500)))
		a.get("/cold").is(code, "1").via(unstored)
		a.get("/cold").is(code, "2")

		a.refilled("/logical", "/backed")
		time.Sleep(expired)
		a.get("/logical").is(200, "good")
		a.get("/backed")
		a.wantCalls(6)
		a.get("/logical").is(200, "good")
		a.get("/backed").is(200, "good")
	})
}

func TestErrorLeftToOuterMiddleware(t *testing.T) {
	failure := errors.New("database is down")
	verify := func(a *app, rendered *atomic.Int64) {
		a.get("/p").is(502, failure.Error())
		a.get("/p").is(502, failure.Error())
		a.wantCalls(2)
		a.equal("errors rendered", rendered.Load(), 2)
	}
	on(t, "gin", func(a *app) {
		var rendered atomic.Int64
		a.use(func(c *gin.Context) {
			c.Next()
			for _, err := range c.Errors {
				rendered.Add(1)
				c.String(502, err.Error())
			}
		})
		a.route("/p", minute, func(c *gin.Context) { _ = c.Error(failure) })
		verify(a, &rendered)
	})
	on(t, "echo", func(a *app) {
		var rendered atomic.Int64
		a.route("/p", minute, func(echo.Context) error { return failure })
		a.router().(*echo.Echo).HTTPErrorHandler = func(err error, c echo.Context) {
			rendered.Add(1)
			_ = c.String(502, err.Error())
		}
		verify(a, &rendered)
	})
}

func TestNotFoundIsCachedAsTheAppWouldSendIt(t *testing.T) {
	table(t, same("bare", "with a message"), func(a *app, kind string) {
		h := a.pick(
			func(c *gin.Context) { c.AbortWithStatus(404) },
			func(echo.Context) error { return echo.NewHTTPError(404) },
			func(c call) { c.w.WriteHeader(404) })
		if kind != "bare" {
			h = a.pick(
				func(c *gin.Context) { c.AbortWithStatusJSON(404, gin.H{"error": "no such product"}) },
				func(echo.Context) error { return echo.NewHTTPError(404, "no such product") },
				func(c call) { http.Error(c.w, "no such product", 404) })
		}
		a.route("/bare", h)
		a.route("/p", minute, h)
		bare := a.get("/bare")
		a.equal("status", bare.status, 404)
		a.get("/p").like(bare)
		a.get("/p").like(bare).via(hit)
		a.wantCalls(2)
	})
}

func TestPanicReachesRecoveryAndFreesWaiters(t *testing.T) {
	each(t, func(a *app) {
		a.use(recovery(a))
		a.route("/p", minute, slow(sequence(func(call) { panic("boom") }, text("page"))))
		a.equal("answers", tally(a.together(51, "/p")), counts{"500 recovered boom": 1, "200 page": 50})
		a.wantCalls(2)
	})
}

func TestPanicInABackgroundRefreshIsContained(t *testing.T) {
	table(t, map[string]bool{"with recovery": true, "without": false}, func(a *app, recovers bool) {
		if recovers {
			a.use(recovery(a))
		}
		a.route("/p", logical, sequence(text("old"), func(call) { panic("boom") }, text("new")))
		a.get("/p")
		time.Sleep(expired)
		a.get("/p").is(200, "old")
		a.wantCalls(2)
		time.Sleep(30 * time.Second)
		a.get("/p").is(200, "old")
		a.get("/p").is(200, "new").via(hit)
	})
}

func TestWaitersSurviveLeaderDisconnect(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, func(c call) {
			c.say("first half, ")
			time.Sleep(work)
			if c.r.Context().Err() == nil {
				c.say("second half")
			}
		})
		ctx, cancel := context.WithTimeout(a.Context(), work/2)
		defer cancel()
		leader := a.start(a.request("GET", "/p").WithContext(ctx))
		synctest.Wait()
		for _, r := range a.together(50, "/p") {
			r.is(200, "first half, second half").via(collapsed)
		}
		a.equal("the leader left", errors.Is((<-leader).err, context.DeadlineExceeded), true)
		a.wantCalls(1)
	})
}

func TestIncompleteResponseIsNotStored(t *testing.T) {
	table(t, map[string]handler{
		"short body":        text("half", "Content-Length: 8"),
		"abort":             func(c call) { c.say("half"); panic(http.ErrAbortHandler) },
		"abort after flush": func(c call) { c.say("half"); c.flush(); panic(http.ErrAbortHandler) },
	}, func(a *app, broken handler) {
		a.route("/p", minute, slow(sequence(broken, text("whole"))))
		leader := a.start(a.request("GET", "/p"))
		synctest.Wait()
		a.equal("waiters' answers", tally(a.together(5, "/p")), counts{"200 whole": 5})
		a.equal("the first client saw a failure", (<-leader).err != nil, true)
		a.get("/p").is(200, "whole")
	})
}

func TestWaitersDoNotWaitForASlowReader(t *testing.T) {
	page := strings.Repeat("x", 64<<10)
	table(t, map[string]handler{
		"at once": text(page),
		"flushed": func(c call) { c.say(page[:1<<15]); c.flush(); c.say(page[1<<15:]); c.flush() },
	}, func(a *app, h handler) {
		a.route("/p", minute, slow(h))
		client, request := a.client(), a.request("GET", "/p")
		go func() {
			if res, err := client.Do(request); err == nil {
				defer res.Body.Close()
				for a.Context().Err() == nil && read(res.Body, 1) == "x" {
					time.Sleep(time.Second)
				}
			}
		}()
		synctest.Wait()
		for _, r := range a.together(10, "/p") {
			r.is(200, page).via(collapsed).after(work + 5*time.Millisecond)
		}
	})
}

func TestHungHandlerReleasesItsWaitersAndKey(t *testing.T) {
	each(t, func(a *app) {
		a.options.Origin = core.Origin{MaxConcurrent: 1, FillTimeout: 5 * time.Second}
		a.route("/p", minute, sequence(func(call) { <-a.Context().Done() }, text("page")))
		a.start(a.request("GET", "/p"))
		synctest.Wait()
		for _, r := range a.together(10, "/p") {
			a.equal("a waiter's error", r.err, nil)
			r.after(5 * time.Second)
		}
		a.get("/p").is(200, "page")
		a.get("/p").is(200, "page").via(hit)
	})
}

func TestConnectedClientOutlastsFillTimeout(t *testing.T) {
	each(t, func(a *app) {
		a.options.Origin.FillTimeout = work / 2
		a.route("/p", minute, slow(func(c call) { c.say(c.r.Context().Err()) }))
		a.get("/p").is(200, "<nil>")
	})
}

func TestOneWaiterRetriesAFailedFill(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, slow(sequence(status(500), text("page"))))
		a.equal("answers", tally(a.together(1001, "/p")), counts{"500 1": 1, "200 page": 1000})
		a.wantCalls(2)
	})
}

func TestSecondFailureEndsTheRetries(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, slow(status(503)))
		for _, r := range a.together(50, "/p") {
			a.equal("status", r.status, 503)
		}
		a.wantCalls(2)
	})
}

func TestUncacheableRequestsRunSideBySide(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", minute, slow(text("page", "Cache-Control: no-store")))
		for _, r := range a.together(50, "/p") { // these wait once, to learn that it can't be shared
			if r.is(200, "page").took > 2*work {
				a.Errorf("took %v", r.took)
			}
		}
		for range 3 {
			for _, r := range a.together(50, "/p") {
				r.is(200, "page").after(work)
			}
		}
	})
}

func TestOuterDeadlineReachesTheFill(t *testing.T) {
	each(t, func(a *app) {
		a.use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
		})
		a.route("/p", minute, func(c call) {
			deadline, _ := c.r.Context().Deadline()
			left := time.Until(deadline)
			<-c.r.Context().Done()
			c.w.WriteHeader(http.StatusGatewayTimeout)
			c.say(left, " ", c.r.Context().Err())
		})
		a.get("/p").is(504, "1s context deadline exceeded").after(time.Second)
	})
}

func TestRoutePolicyOverridesTheRouters(t *testing.T) {
	each(t, func(a *app) {
		a.options.Origin.MaxConcurrent = 1
		a.use(public)
		a.route("/short", core.Policy{TTL: time.Second}, slow(text("page")))
		a.route("/long", core.Policy{TTL: time.Hour}, text("page"))
		a.route("/off", core.Policy{TTL: -1}, text("page"))
		a.route("/me", minute, mirror("Authorization"))
		a.route("/plain", text("page"))
		for _, r := range a.together(10, "/short") {
			r.is(200, "page").after(work)
		}
		a.wantCalls(1)
		all := []string{"/short", "/long", "/off", "/plain"}
		a.equal("at first", a.refilled(all...), []string{"/long", "/off", "/plain"})
		time.Sleep(2 * time.Second)
		a.equal("after seconds", a.refilled(all...), []string{"/short", "/off"})
		time.Sleep(expired)
		a.equal("after a minute", a.refilled(all...), []string{"/short", "/off", "/plain"})
		a.get("/me", "Authorization: a").is(200, "a")
		a.get("/me", "Authorization: b").is(200, "b")
	})
}

func TestRouterMountNeverSkipsWhatLiesBeforeARoutesMount(t *testing.T) {
	each(t, func(a *app) {
		a.use(public)
		a.route("/p/{id}", require("X-Badge"), public, text("secret"))
		for _, target := range []string{"/p/1", "/p/2"} {
			a.get(target, "X-Badge: good").is(200, "secret").via(stored)
			a.get(target, "X-Badge: good").is(200, "secret").via(hit)
			a.get(target).is(401, "")
		}
	})
}

func TestScopeFoundWithoutCredentialsStoresNothing(t *testing.T) {
	each(t, func(a *app) {
		type userKey struct{}
		auth := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "user:"+r.Header.Get("Cookie"))))
			})
		}
		user := func(r *http.Request) string { return r.Context().Value(userKey{}).(string) }
		a.use(public)
		a.route("/me", auth, core.Policy{TTL: time.Minute, Scope: user}, mirror("Cookie"))
		a.get("/me", "Cookie: name=a").is(200, "name=a")
		a.get("/me").is(200, "")
	})
}

func TestRefreshRunsTheHandlersOwnSubrequests(t *testing.T) {
	each(t, func(a *app) {
		a.use(logical)
		a.route("/part", text("part"))
		a.route("/page", func(c call) {
			part, sub := httptest.NewRecorder(), c.r.Clone(c.r.Context())
			sub.URL.Path, sub.RequestURI = "/part", "/part"
			a.router().ServeHTTP(part, sub)
			c.say("<", part.Body, ">")
		})
		a.get("/page").is(200, "<part>")
		time.Sleep(expired)
		a.get("/page").via(stale)
		a.get("/page").is(200, "<part>").via(hit)
	})
}

func TestAnswerLeftInTheContextIsNotStored(t *testing.T) {
	verify := func(a *app) {
		a.get("/p").is(200, "data")
		a.get("/p").is(200, "data")
	}
	on(t, "gin", func(a *app) {
		a.use(func(c *gin.Context) { c.Set("data", ""); c.Next(); c.String(200, c.GetString("data")) })
		a.route("/p", minute, func(c *gin.Context) { c.Set("data", "data") })
		verify(a)
	})
	on(t, "echo", func(a *app) {
		a.use(echo.MiddlewareFunc(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error { return errors.Join(next(c), c.String(200, fmt.Sprint(c.Get("data")))) }
		}))
		a.route("/p", minute, func(c echo.Context) error { c.Set("data", "data"); return nil })
		verify(a)
	})
}

func TestErrorThatNobodyRendersKeepsItsStatusForWaiters(t *testing.T) {
	on(t, "gin", func(a *app) {
		a.route("/p", minute, func(c *gin.Context) { time.Sleep(work); _ = c.Error(errors.New("no such page")); c.Status(404) })
		for _, r := range a.together(20, "/p") {
			r.is(404, "")
		}
	})
}

// onWrite is outer middleware whose writer calls hook before each Write.
func onWrite(hook func(http.ResponseWriter, []byte)) middleware {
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
	each(t, func(a *app) {
		var writes []string
		a.use(onWrite(func(w http.ResponseWriter, p []byte) {
			writes = append(writes, string(p))
			w.Header().Set("Vary", "X-Region")
		}))
		a.route("/p", public, mirror("X-Region"))
		a.get("/p", "X-Region: eu").is(200, "eu")
		a.get("/p", "X-Region: us").is(200, "us")
		a.equal("writes", fmt.Sprintf("%q", writes), `["eu" "us"]`)
	})
}

func TestPanicInAnOuterWriterFreesTheKey(t *testing.T) {
	each(t, func(a *app) {
		var struck atomic.Bool
		a.use(onWrite(func(http.ResponseWriter, []byte) {
			if !struck.Swap(true) {
				panic(http.ErrAbortHandler)
			}
		}))
		a.route("/p", minute, text("page"))
		a.get("/p")
		a.get("/p").is(200, "page").after(0)
	})
}

// The origin's load.

func TestPageThatFlushesEarlyIsStillBuiltOnce(t *testing.T) {
	table(t, same("text/html", "application/json"), func(a *app, kind string) {
		a.route("/p", minute, func(c call) {
			c.set("Content-Type: " + kind)
			c.say("head")
			c.flush()
			time.Sleep(3 * time.Second)
			c.say("body")
		})
		calls := 1
		if kind != "text/html" { // it could be a stream, until one has ended
			a.get("/p?first")
			calls++
		}
		for _, r := range a.together(30, "/p") {
			r.is(200, "headbody")
		}
		a.wantCalls(calls)
	})
}

func TestClientsOverBudgetDoNotBreakUpAFlight(t *testing.T) {
	each(t, func(a *app) {
		a.options.Origin.ClientBudget = 1
		a.options.Origin.Client = func(r *http.Request) string {
			time.Sleep(time.Millisecond)
			if n, _ := strconv.Atoi(r.Header.Get("X-Client")); n%20 == 10 {
				return ""
			}
			return "greedy"
		}
		a.route("/p", public, slow(text("page")))
		a.get("/p?spend")
		a.together(200, "/p", "X-Client: #")
		a.wantCalls(2)
	})
}

func TestSignedInTrafficIsNotLimited(t *testing.T) {
	each(t, func(a *app) {
		a.route("/me", minute, func(c call) { time.Sleep(time.Second); c.say(c.r.Header.Get("Authorization")) })
		for i, r := range a.together(500, "/me", "Authorization: #") {
			r.is(200, strconv.Itoa(i)).after(time.Second)
		}
	})
}

func TestColdKeysQueueForTheOrigin(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p/{id}", minute, slow(func(c call) { c.say(c.r.PathValue("id")) }))
		waves := map[time.Duration]int{}
		for i, r := range a.together(250, "/p/#") {
			waves[r.is(200, strconv.Itoa(i)).took]++
		}
		a.equal("answers by delay", waves, map[time.Duration]int{work: 100, 2 * work: 100, 3 * work: 50})
	})
}

func TestFailingHandlerDegradesInOrder(t *testing.T) {
	each(t, func(a *app) {
		p := backed
		p.Fallback = fallback
		a.route("/p", p, sequence(text("good"), status(500)))
		a.route("/unbacked", minute, sequence(text("good"), status(500)))
		a.refilled("/p", "/unbacked")
		time.Sleep(expired)
		a.get("/unbacked").is(500, "3")
		a.get("/p").is(200, "good").via("fwd=stale; detail=backup").has("Age: 61")
		time.Sleep(p.StaleIfError)
		a.get("/p").is(500, "5") // the handler's own error comes before the fallback
	})
}

func TestBusyOriginDegradesInOrder(t *testing.T) {
	each(t, func(a *app) {
		a.options.Origin.MaxConcurrent = 1
		p := backed
		p.Fallback = fallback
		a.route("/p", p, text("good"))
		a.route("/plain", minute, text("good"))
		a.route("/busy", minute, func(call) { time.Sleep(10 * time.Second) })
		a.get("/p")
		time.Sleep(expired)
		busy := a.start(a.request("GET", "/busy"))
		synctest.Wait()

		a.get("/p").is(200, "good").via("hit; detail=backup").after(0)
		a.get("/p?cold").is(200, "fallback").via(shed).after(time.Second)
		r := a.get("/plain").via(shed).after(time.Second)
		a.equal("status", r.status, 503)
		a.equal("has Retry-After", r.header.Get("Retry-After") != "", true)
		a.await(busy)
		a.get("/p?cold").is(200, "good").via(stored)
	})
}

// Logical refresh.

func TestLogicalRefreshKeepsNobodyWaiting(t *testing.T) {
	each(t, func(a *app) {
		a.route("/p", logical, slow(func(c call) { c.say(c.n, " ", core.IsBackground(c.r), " ", c.r.Header.Get("X-Tenant")) }))
		a.get("/p", "X-Tenant: t").is(200, "1 false t")
		time.Sleep(expired)
		for _, r := range a.together(100, "/p", "X-Tenant: t") {
			r.is(200, "1 false t").via(stale).after(0)
		}
		time.Sleep(2 * work)
		a.get("/p", "X-Tenant: t").is(200, "2 true t").via(hit)
		a.wantCalls(2)

		time.Sleep(2 * expired) // past MaxStale too
		a.get("/p", "X-Tenant: t").is(200, "3 false t").after(work)
	})
}

func TestBackgroundRefreshOutlivesItsRequest(t *testing.T) {
	table(t, same("HTTP/1.1", "HTTP/2.0"), func(a *app, proto string) {
		a.http2 = proto == "HTTP/2.0"
		p := logical
		p.Public = true
		a.route("/p/{id}", p, slow(func(c call) {
			c.say(c.r.PathValue("id"), " ", core.IsBackground(c.r), " ", c.r.Context().Err(), c.r.Header["Cookie"])
		}))
		round := func(target, via, want string) {
			a.Helper()
			for i, r := range a.together(8, target, "Cookie: sid=#") {
				a.equal("protocol", r.is(200, fmt.Sprintf(want, i)).via(via).proto, proto)
			}
		}
		round("/p/#", stored, "%d false <nil> []")
		time.Sleep(expired)
		round("/p/#", stale, "%d false <nil> []")
		round("/p/other#", stored, "other%d false <nil> []")
		round("/p/#", hit, "%d true <nil> []")
	})
}

func TestOneClientRefreshesInLineWhenNoReplayCan(t *testing.T) {
	table(t, same("scope", "no root", "outer auth"), func(a *app, obstacle string) {
		p := logical
		switch obstacle {
		case "scope":
			p.Scope = scoped.Scope
		case "no root":
			p.Public, a.serverless = true, true
		case "outer auth":
			p.Public = true
			a.use(require("Authorization"))
		}
		a.route("/p", p, slow(numbered()))
		a.get("/p", "Authorization: a").is(200, "1")
		time.Sleep(expired)
		if obstacle == "outer auth" { // it takes one replay to find out
			a.get("/p", "Authorization: a").is(200, "1").via(stale)
		}
		replies := a.together(10, "/p", "Authorization: a")
		a.equal("answers", tally(replies), counts{"200 1": 9, "200 2": 1})
		for _, r := range replies {
			if r.body == "1" {
				r.via(stale).after(0)
			}
		}
		a.get("/p", "Authorization: a").is(200, "2").via(hit)
	})
}

func TestAttachedRootServesRefreshes(t *testing.T) {
	each(t, func(a *app) {
		a.serverless = true
		a.route("/p", logical, numbered())
		a.cache().Attach(a.router())
		a.get("/p")
		time.Sleep(expired)
		a.get("/p").is(200, "1").via(stale)
		a.get("/p").is(200, "2").via(hit)
	})
}

// Adapters.

func TestHooksOnTheFrameworksOwnContext(t *testing.T) {
	mount := func(a *app) any {
		return a.pick(
			ginmw.NewWithConfig(a.cache(), ginmw.Config{
				Policy:   minute,
				Skip:     func(c *gin.Context) bool { return c.Param("id") == "live" },
				Scope:    func(c *gin.Context) string { return c.GetString("user") },
				Exists:   func(c *gin.Context) bool { return c.Param("id") != "none" },
				Fallback: func(c *gin.Context) { c.String(200, "fallback "+c.Param("id")) },
			}),
			echomw.NewWithConfig(a.cache(), echomw.Config{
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
	each(t, func(a *app) {
		const ann, bob = "Authorization: ann", "Authorization: bob"
		a.options.Origin.MaxConcurrent = 1
		a.use(a.pick(
			func(c *gin.Context) { c.Set("user", c.GetHeader("Authorization")) },
			echo.MiddlewareFunc(func(next echo.HandlerFunc) echo.HandlerFunc {
				return func(c echo.Context) error {
					c.Set("user", c.Request().Header.Get("Authorization"))
					return next(c)
				}
			}),
			require("Authorization")))
		a.route("/p/{id}", mount(a), numbered())
		a.route("/busy", scoped, func(call) { <-a.Context().Done() })

		a.get("/p/1", ann).is(200, "1").via(stored)
		a.get("/p/1", bob).is(200, "2").via(stored)
		a.get("/p/1", ann).is(200, "1").via(hit)
		a.equal("status", a.get("/p/none", ann).via("detail=filtered").status, 404)
		a.wantCalls(2)
		if a.framework == "gin" || a.framework == "echo" {
			a.get("/p/live", ann).is(200, "3")
			a.get("/p/live", ann).is(200, "4")
		}
		a.start(a.request("GET", "/busy", ann))
		synctest.Wait()
		a.get("/p/2", ann).is(200, "fallback 2").via(shed)
	})
}

func TestOuterLoggerSeesHits(t *testing.T) {
	for _, framework := range []string{"gin", "echo"} {
		on(t, framework, func(a *app) {
			var lines []string
			a.use(a.pick(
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
			a.route("/p", minute, status(410))
			a.get("/p").via(stored)
			a.get("/p").via(hit)
			a.equal("status and size logged", lines, []string{"410 1", "410 1"})
		})
	}
}

func TestInvalidPolicyPanicsNamingTheField(t *testing.T) {
	for field, p := range map[string]core.Policy{
		"Jitter":   {TTL: time.Minute, Jitter: 1.5},
		"Refresh":  {TTL: time.Minute, Refresh: core.Logical + 7},
		"MaxStale": {TTL: time.Minute, MaxStale: time.Hour},
		"Scope":    {TTL: time.Minute, Public: true, Scope: scoped.Scope},
	} {
		t.Run(field, func(t *testing.T) {
			each(t, func(a *app) {
				defer func() {
					if got := fmt.Sprint(recover()); !strings.Contains(got, field) {
						a.Errorf("mounting panicked with %s, want %s named", got, field)
					}
				}()
				a.route("/p", p, numbered())
				a.router()
			})
		})
	}
}

func TestMemoryHitAllocatesNothing(t *testing.T) {
	for _, framework := range []string{"gin", "nethttp"} {
		on(t, framework, func(a *app) {
			a.route("/p", core.Policy{TTL: time.Hour}, text("page", "Content-Type: text/plain"))
			router, w := a.router(), discard{}
			r := httptest.NewRequest("GET", "/p?a=1&b=2", nil)
			r.Header = parse([]string{"Accept: */*", "Accept-Encoding: gzip", "User-Agent: test"})
			router.ServeHTTP(w, r)
			time.Sleep(10 * time.Minute)
			fewest := math.Inf(1)
			for range 100 { // the race detector empties a sync.Pool at random
				fewest = min(fewest, testing.AllocsPerRun(1, func() { clear(w); router.ServeHTTP(w, r) }))
			}
			a.equal("allocations", fewest, 0)
			a.equal("Cache-Status", w["Cache-Status"], []string{"seawall; hit"})
		})
	}
}

// Redis.

func TestInstancesShareEntriesThroughRedis(t *testing.T) {
	withRedis(t, func(a *app, _ *redisServer) {
		a.route("/p/{id}", minute, numbered("Link: </a>", "Link: </b>"))
		for attempt := range 10 {
			target := fmt.Sprint("/p/", attempt)
			fleet := a.fleet(4)
			first, second, again := fleet[0].get(target), fleet[1].get(target), fleet[1].get(target)
			third := fleet[2].get(target)
			err := fleet[1].cache().Invalidate(a.Context(), target)
			renewed, seen := fleet[3].get(target), fleet[1].get(target)
			if stalled(fleet) > 0 {
				continue
			}
			first.via(stored).has("Age: 0")
			second.like(first)
			again.like(first).via(hit)
			third.like(first).via("hit; detail=redis")
			a.check(err)
			seen.like(renewed.via(stored))
			return
		}
		a.Error("Redis never answered in time")
	})
}

func TestFleetFillsAColdKeyOnce(t *testing.T) {
	withRedis(t, func(a *app, _ *redisServer) {
		arrived, release := make(chan struct{}, 1000), make(chan struct{})
		a.use(before(func(http.ResponseWriter, *http.Request) bool { arrived <- struct{}{}; return true }))
		a.route("/p", minute, func(c call) { <-release; c.say("page") })
		fleet := a.fleet(4)
		var pending []<-chan *reply
		for i := range 1000 {
			pending = append(pending, fleet[i%4].start(a.request("GET", "/p")))
			select {
			case <-arrived:
			case r := <-pending[i]:
				close(release)
				a.Fatalf("answered before the fill ended: %v", r)
			}
		}
		close(release)
		a.equal("answers", tally(a.await(pending...)), counts{"200 page": 1000})
		if calls, excused := int(a.calls.Load()), stalled(fleet); calls > 1+excused {
			a.Errorf("%d handler calls, want 1 and at most one for each of %d stalled instances", calls, excused)
		}
	})
}

func TestUniqueHeaderValuesDoNotFillRedis(t *testing.T) {
	withRedis(t, func(a *app, _ *redisServer) {
		a.route("/p", minute, mirror("X-Unique"))
		for i := range 200 {
			a.get("/p", fmt.Sprint("X-Unique: ", i)).is(200, strconv.Itoa(i))
		}
		keys, err := a.options.Redis.Keys(a.Context(), "seawall:*:e:*").Result()
		a.check(err)
		if len(keys) > 130 || len(keys) == 0 && stalled([]*app{a}) == 0 {
			a.Errorf("%d entries in Redis, want some, and no more than the cap on variants", len(keys))
		}
	})
}

func TestRedisIsNeverTheOutage(t *testing.T) {
	for _, fault := range []string{"dead", "frozen"} {
		t.Run(fault, func(t *testing.T) {
			withRedis(t, func(a *app, server *redisServer) {
				a.route("/p/{id}", minute, func(c call) { c.say(c.r.PathValue("id")) })
				a.get("/p/warm").is(200, "warm")
				if fault == "dead" {
					server.kill()
				} else {
					server.freeze(a.T)
				}
				for _, instance := range append(a.fleet(1), a) { // the first starts during the outage
					instance.get("/p/cold").is(200, "cold").via(stored)
					instance.get("/p/cold").is(200, "cold").via(hit)
				}
				a.equal("Invalidate failed", a.cache().Invalidate(a.Context(), "/p/cold") != nil, true)
				a.get("/p/cold").is(200, "cold").via(stored)
				server.kill()
			})
		})
	}
}

// With and without the cache.

func TestCacheChangesNothingButTheLoad(t *testing.T) {
	table(t, same[uint64](1, 2, 3, 4), func(a *app, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var versions sync.Map // by URL: what the last write left there
		bare := a.sibling()
		a.use(minute)
		const pages, requests = 12, 300
		for i := range pages {
			h := randomHandler(rng, &versions)
			a.route(fmt.Sprint("/", i), h)
			bare.route(fmt.Sprint("/", i), h)
		}

		etags := map[string]*reply{} // by URL: the last full answer, whose validator a client may send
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
				headers[1] = "If-None-Match: " + held.header.Get("ETag")
			}
			want, got := bare.do(method, target, headers...), a.do(method, target, headers...)
			switch {
			case got.status != 304:
				got.like(want)
			case want.status != 304: // the cache's own 304: the client must hold what the handler would send
				bare.get(target, headers[0]).is(200, held.body)
			}
			if method == "GET" && got.status == 200 && got.header.Get("ETag") != "" {
				etags[target] = got
			}
			if got.came(hit) {
				hits++
			}
			time.Sleep(oneOf(rng, 0, 0, 0, time.Second))
		}
		if !a.Failed() && hits < requests/20 {
			a.Errorf("only %d hits: the comparison shows little", hits)
		}
	})
}

// randomHandler returns a handler of random shape, whose answer depends only on
// the request and on the URL's version.
func randomHandler(rng *rand.Rand, versions *sync.Map) handler {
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
	return func(c call) {
		if c.r.Method == http.MethodPost {
			c.say("written")
			return
		}
		version, _ := versions.Load(c.r.RequestURI)
		h := c.r.Header
		body := strings.Repeat(fmt.Sprint(prefix, c.r.RequestURI, version, h["Accept-Language"], h["Authorization"], h["Cookie"]), repeat)
		c.set(headers...)
		switch {
		case code == 204:
			body = ""
		case style == "length":
			c.set(fmt.Sprint("Content-Length: ", len(body)))
		case style == "file":
			file(body, fmt.Sprintf(`ETag: "%x"`, crc32.ChecksumIEEE([]byte(body))))(c)
			return
		}
		c.w.WriteHeader(code)
		for part := range slices.Chunk([]byte(body), piece) {
			_, _ = c.w.Write(part)
			if style == "flush" {
				c.flush()
			}
		}
	}
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// Handlers and middleware that the tests share. Headers are written as on the
// wire, "Name: value", and a # in one stands for the call's or request's number.

type (
	handler    = func(call)
	middleware = func(http.Handler) http.Handler
)

// A call is one run of a handler: the app's nth.
type call struct {
	w http.ResponseWriter
	r *http.Request
	n int
}

func (c call) say(a ...any) { _, _ = io.WriteString(c.w, fmt.Sprint(a...)) }
func (c call) flush()       { c.w.(http.Flusher).Flush() }

func (c call) set(headers ...string) {
	for name, values := range parse(number(c.n, headers)) {
		c.w.Header()[name] = append(c.w.Header()[name], values...)
	}
}

func text(body string, headers ...string) handler {
	return func(c call) { c.set(headers...); c.say(body) }
}

// numbered answers with the number of the call.
func numbered(headers ...string) handler { return status(200, headers...) }

func status(code int, headers ...string) handler {
	return func(c call) { c.set(headers...); c.w.WriteHeader(code); c.say(c.n) }
}

// mirror answers with the value of a request header.
func mirror(name string, headers ...string) handler {
	return func(c call) { c.set(headers...); c.say(c.r.Header.Get(name)) }
}

func file(body string, headers ...string) handler {
	return func(c call) {
		c.set(headers...)
		http.ServeContent(c.w, c.r, "", time.Time{}, strings.NewReader(body))
	}
}

func slow(h handler) handler { return func(c call) { time.Sleep(work); h(c) } }

// sequence uses each handler once, and the last from then on.
func sequence(hs ...handler) handler {
	var n atomic.Int64
	return func(c call) { hs[min(int(n.Add(1)), len(hs))-1](c) }
}

var fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fallback") })

// before runs f, and then the next handler if f returned true.
func before(f func(http.ResponseWriter, *http.Request) bool) middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if f(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// require answers 401 to a request without the header.
func require(name string) middleware {
	return before(func(w http.ResponseWriter, r *http.Request) bool {
		ok := r.Header.Get(name) != ""
		if !ok {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return ok
	})
}

// stamp sets headers on every response, numbered from 1.
func stamp(headers ...string) middleware {
	var n atomic.Int64
	return before(func(w http.ResponseWriter, r *http.Request) bool {
		call{w, r, int(n.Add(1))}.set(headers...)
		return true
	})
}

// stampLate is like stamp, but waits until the header is written.
func stampLate(headers ...string) middleware {
	var n atomic.Int64
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(&hooked{w, sync.OnceFunc(func() { call{w, r, int(n.Add(1))}.set(headers...) })}, r)
		})
	}
}

type hooked struct {
	http.ResponseWriter
	hook func()
}

func (w *hooked) WriteHeader(code int)        { w.hook(); w.ResponseWriter.WriteHeader(code) }
func (w *hooked) Write(p []byte) (int, error) { w.hook(); return w.ResponseWriter.Write(p) }

// recovery is the framework's own where it has one.
func recovery(a *app) any {
	report := func(w http.ResponseWriter, v any) {
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, "recovered ", v)
	}
	return a.pick(
		gin.CustomRecoveryWithWriter(nil, func(c *gin.Context, v any) { report(c.Writer, v); c.Abort() }),
		echomiddleware.RecoverWithConfig(echomiddleware.RecoverConfig{
			LogErrorFunc: func(c echo.Context, err error, _ []byte) error { report(c.Response(), err); return nil },
		}),
		func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer func() {
					if v := recover(); v != nil {
						report(w, v)
					}
				}()
				next.ServeHTTP(w, r)
			})
		})
}

// A side is where another middleware stands in relation to the cache.
type side struct {
	policy core.Policy
	inner  bool
}

var sides = map[string]side{
	"outer": {minute, false}, "outer public": {public, false},
	"inner": {minute, true}, "inner public": {public, true},
}

func (s side) mount(other any, h handler) []any {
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

// The harness.

const host = "shop.example" // never resolved: every connection goes to the app's own listener

var frameworks = []string{"gin", "echo", "nethttp", "chi"}

// each runs a test on every framework.
func each(t *testing.T, test func(*app)) {
	for _, framework := range frameworks {
		on(t, framework, test)
	}
}

// table runs a test for every row, on every framework.
func table[Row any](t *testing.T, rows map[string]Row, test func(*app, Row)) {
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		t.Run(name, func(t *testing.T) { each(t, func(a *app) { test(a, rows[name]) }) })
	}
}

// same makes a table whose rows are their own names.
func same[Row any](rows ...Row) map[string]Row {
	named := map[string]Row{}
	for _, row := range rows {
		named[fmt.Sprint(row)] = row
	}
	return named
}

// on runs a test on one framework, in a bubble.
func on(t *testing.T, framework string, test func(*app)) {
	t.Run(framework, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Hour) }) // lets sleeping handlers end
			test(&app{T: t, framework: framework, calls: new(atomic.Int64)})
		})
	})
}

// An app is a router, its cache, its server and a client. Each is made when it
// is first needed, so a test sets fields and routes first, and then sends.
//
// A layer, as given to use and route, is a core.Policy (the cache), a net/http
// middleware, or one of the framework's own. A route's last layer is its handler.
type app struct {
	*testing.T
	framework  string
	options    core.Options
	root       http.Handler // what the server serves: the router
	http2      bool
	serverless bool // call the root directly, with a ResponseRecorder

	calls        *atomic.Int64 // of handlers
	global       []any
	routes       []route
	redis        *redisServer // nil in a bubble
	startedAlone bool         // New returned before Redis had answered
	made         struct {
		cache  *core.Cache
		client *http.Client
	}
}

type route struct {
	pattern string // as for ServeMux; the one parameter is {id}
	layers  []any
	handler any
}

func (a *app) use(layer any) { a.global = append(a.global, layer) }

func (a *app) route(pattern string, layers ...any) {
	last := len(layers) - 1
	a.routes = append(a.routes, route{pattern, layers[:last], layers[last]})
}

// pick returns the value meant for the app's framework.
func (a *app) pick(forGin, forEcho, forNetHTTP any) any {
	switch a.framework {
	case "gin":
		return forGin
	case "echo":
		return forEcho
	}
	return forNetHTTP
}

// sibling returns an app with no routes yet, on the same cache.
func (a *app) sibling() *app {
	b := &app{T: a.T, framework: a.framework, calls: a.calls}
	b.made.cache = a.cache()
	return b
}

// fleet starts n copies of the app, each with a cache of its own on the same Redis.
func (a *app) fleet(n int) (instances []*app) {
	for range n {
		b := &app{T: a.T, framework: a.framework, calls: a.calls, global: a.global, routes: a.routes, redis: a.redis}
		b.client()
		b.startedAlone = !b.cache().Stats().Redis.Healthy
		instances = append(instances, b)
	}
	return instances
}

// stalled counts the instances that have had to do without Redis. On a busy
// machine it can miss its deadline, and they are then right to go to the origin.
func stalled(fleet []*app) (n int) {
	for _, instance := range fleet {
		if instance.startedAlone || instance.cache().Stats().Redis.Errors > 0 {
			n++
		}
	}
	return n
}

func (a *app) cache() *core.Cache {
	if a.made.cache == nil {
		a.options.Logger = cmp.Or(a.options.Logger, slog.New(slog.DiscardHandler))
		if a.redis != nil {
			a.options.Redis = a.redis.connect(a.T)
		}
		c, err := core.New(a.options)
		a.check(err)
		a.Cleanup(func() { a.equal("Close", c.Close(), nil) })
		a.made.cache = c
	}
	return a.made.cache
}

func (a *app) router() http.Handler {
	if a.root == nil {
		build := map[string]func() http.Handler{"gin": a.gin, "echo": a.echo, "nethttp": a.serveMux, "chi": a.chi}
		a.root = build[a.framework]()
	}
	return a.root
}

func (a *app) gin() http.Handler {
	convert := func(layer any) gin.HandlerFunc {
		switch l := layer.(type) {
		case core.Policy:
			return ginmw.New(a.cache(), l)
		case func(*gin.Context):
			return l
		case middleware:
			return func(c *gin.Context) {
				l(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if c.Request = r; w != c.Writer {
						c.Writer = ginWriter{c.Writer, w}
					}
					c.Next()
				})).ServeHTTP(c.Writer, c.Request)
				c.Abort()
			}
		}
		return layer.(gin.HandlerFunc)
	}
	engine := gin.New()
	engine.Use(convertAll(a.global, convert)...)
	for _, rt := range a.routes {
		engine.Any(rt.spell(":id", "*rest"), append(convertAll(rt.layers, convert), func(c *gin.Context) {
			n := int(a.calls.Add(1))
			if native, ok := rt.handler.(func(*gin.Context)); ok {
				native(c)
				return
			}
			c.Request.SetPathValue("id", c.Param("id"))
			rt.handler.(handler)(call{c.Writer, c.Request, n})
		})...)
	}
	return engine
}

// ginWriter sends gin's writes through a net/http middleware's writer.
type ginWriter struct {
	gin.ResponseWriter
	through http.ResponseWriter
}

func (w ginWriter) WriteHeader(code int)              { w.through.WriteHeader(code) }
func (w ginWriter) Write(p []byte) (int, error)       { return w.through.Write(p) }
func (w ginWriter) WriteString(s string) (int, error) { return io.WriteString(w.through, s) }

func (a *app) echo() http.Handler {
	convert := func(layer any) echo.MiddlewareFunc {
		switch l := layer.(type) {
		case core.Policy:
			return echomw.New(a.cache(), l)
		case middleware:
			return echo.WrapMiddleware(l)
		}
		return layer.(echo.MiddlewareFunc)
	}
	e := echo.New()
	e.Logger.SetOutput(io.Discard)
	e.Use(convertAll(a.global, convert)...)
	for _, rt := range a.routes {
		e.Any(rt.spell(":id", "*"), func(c echo.Context) error {
			n := int(a.calls.Add(1))
			if native, ok := rt.handler.(func(echo.Context) error); ok {
				return native(c)
			}
			c.Request().SetPathValue("id", c.Param("id"))
			rt.handler.(handler)(call{c.Response(), c.Request(), n})
			return nil
		}, convertAll(rt.layers, convert)...)
	}
	return e
}

func (a *app) serveMux() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range a.routes {
		mux.Handle(rt.pattern, a.endpoint(rt))
	}
	return chi.Chain(convertAll(a.global, a.standard)...).Handler(mux)
}

func (a *app) chi() http.Handler {
	mux := chi.NewRouter()
	mux.Use(convertAll(a.global, a.standard)...)
	for _, rt := range a.routes {
		mux.Handle(rt.spell("{id}", "*"), a.endpoint(rt))
	}
	return mux
}

func (a *app) standard(layer any) middleware {
	if p, ok := layer.(core.Policy); ok {
		return nethttpmw.New(a.cache(), p)
	}
	return layer.(middleware)
}

func (a *app) endpoint(rt route) http.Handler {
	return chi.Chain(convertAll(rt.layers, a.standard)...).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rt.handler.(handler)(call{w, r, int(a.calls.Add(1))})
	})
}

// spell returns the pattern with a framework's own parameter and wildcard.
func (rt route) spell(param, wildcard string) string {
	if strings.HasSuffix(rt.pattern, "/") {
		return rt.pattern + wildcard
	}
	return strings.Replace(rt.pattern, "{id}", param, 1)
}

func convertAll[T any](layers []any, convert func(any) T) (out []T) {
	for _, layer := range layers {
		out = append(out, convert(layer))
	}
	return out
}

func (a *app) client() *http.Client {
	if a.made.client == nil {
		a.made.client = &http.Client{
			Transport:     recorder{a.router()},
			Timeout:       time.Minute,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		if !a.serverless {
			a.made.client.Transport = a.serve()
		}
	}
	return a.made.client
}

// serve starts the server, and returns the way to it.
func (a *app) serve() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(!a.http2)
	protocols.SetUnencryptedHTTP2(a.http2)
	server := &http.Server{Handler: a.router(), Protocols: &protocols, ErrorLog: log.New(complaints{a.T}, "server: ", 0)}
	transport := &http.Transport{Protocols: &protocols, DisableCompression: true}
	var listener net.Listener
	if a.redis == nil {
		p := &pipes{make(chan net.Conn), make(chan struct{})}
		listener, transport.DialContext = p, p.dial
	} else {
		listener = loopback(a.T)
		transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
		}
	}
	go func() { _ = server.Serve(listener) }()
	a.Cleanup(func() { server.Close(); transport.CloseIdleConnections() })
	return transport
}

// complaints fails the test on what the server logs: a panic, a second WriteHeader.
type complaints struct{ t *testing.T }

func (c complaints) Write(p []byte) (int, error) { c.t.Errorf("%s", p); return len(p), nil }

// pipes is an in-memory net.Listener. A goroutine waiting on one of its
// connections lets a bubble's clock move, which one on a socket would not.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
func (p *pipes) Close() error   { close(p.closed); return nil }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// recorder is a transport with no server behind it.
type recorder struct{ root http.Handler }

func (rec recorder) RoundTrip(out *http.Request) (*http.Response, error) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(out.Method, out.URL.RequestURI(), nil)
	r.Header = out.Header
	rec.root.ServeHTTP(w, r)
	return w.Result(), nil
}

func (a *app) request(method, target string, headers ...string) *http.Request {
	r, err := http.NewRequestWithContext(a.Context(), method, "http://"+host+target, nil)
	a.check(err)
	r.Header = parse(headers)
	r.Host = cmp.Or(r.Header.Get("Host"), host)
	return r
}

// start sends a request without waiting for the reply.
func (a *app) start(req *http.Request) <-chan *reply {
	client, done := a.client(), make(chan *reply, 1)
	go func() {
		r := &reply{t: a.T, request: fmt.Sprint(req.Method, " ", req.URL.RequestURI(), " ", req.Header)}
		trace := &httptrace.ClientTrace{Got1xxResponse: func(code int, _ textproto.MIMEHeader) error {
			r.interim = append(r.interim, code)
			return nil
		}}
		began := time.Now()
		res, err := client.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
		if err == nil {
			var body []byte
			body, err = io.ReadAll(res.Body)
			res.Body.Close()
			r.proto, r.status, r.header, r.body, r.trailer = res.Proto, res.StatusCode, res.Header, string(body), res.Trailer
		}
		r.err, r.took = err, time.Since(began)
		done <- r
	}()
	return done
}

// await collects replies. In a bubble it also waits for whatever they set off
// that takes no time, such as a quick background refresh.
func (a *app) await(pending ...<-chan *reply) (replies []*reply) {
	for _, done := range pending {
		replies = append(replies, <-done)
	}
	if a.redis == nil {
		synctest.Wait()
	}
	return replies
}

func (a *app) do(method, target string, headers ...string) *reply {
	return a.await(a.start(a.request(method, target, headers...)))[0]
}

func (a *app) get(target string, headers ...string) *reply { return a.do("GET", target, headers...) }

// together sends n requests at once, numbered from 0.
func (a *app) together(n int, target string, headers ...string) []*reply {
	pending := make([]<-chan *reply, n)
	for i := range pending {
		pending[i] = a.start(a.request("GET", number(i, []string{target})[0], number(i, headers)...))
	}
	return a.await(pending...)
}

// refilled gets each target, and returns those that reached a handler in line.
func (a *app) refilled(targets ...string) (missed []string) {
	a.Helper()
	for _, target := range targets {
		calls, r := a.calls.Load(), a.get(target)
		a.equal("status of "+target, r.status, 200)
		if a.calls.Load() > calls && !r.came(stale) {
			missed = append(missed, target)
		}
	}
	return missed
}

// open returns a response's body as soon as its header has arrived.
func (a *app) open(target string) io.Reader {
	a.Helper()
	res, err := a.client().Do(a.request("GET", target))
	a.check(err)
	a.Cleanup(func() { res.Body.Close() })
	return res.Body
}

// read returns the next n bytes, or the error's text.
func read(r io.Reader, n int) string {
	buf := make([]byte, n)
	if _, err := io.ReadFull(r, buf); err != nil {
		return err.Error()
	}
	return string(buf)
}

func (a *app) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

// equal compares two values as they print.
func (a *app) equal(what string, got, want any) {
	a.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		a.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (a *app) wantCalls(n int) { a.Helper(); a.equal("handler calls", a.calls.Load(), n) }

// parse turns lines into a header, leaving out those with no value.
func parse(lines []string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		if name, value, _ := strings.Cut(line, ": "); value != "" {
			h.Add(name, value)
		}
	}
	return h
}

func number(n int, lines []string) (out []string) {
	for _, line := range lines {
		out = append(out, strings.ReplaceAll(line, "#", strconv.Itoa(n)))
	}
	return out
}

// A reply is what a client saw. Its checks return it, so that they chain.
type reply struct {
	t               *testing.T
	request, proto  string
	interim         []int
	status          int
	header, trailer http.Header
	body            string
	err             error
	took            time.Duration
}

func (r *reply) String() string {
	return fmt.Sprintf("%d %.80q (%d bytes) %v after %v, error %v", r.status, r.body, len(r.body), r.header, r.took, r.err)
}

func (r *reply) want(ok bool, format string, args ...any) *reply {
	r.t.Helper()
	if !ok {
		r.t.Errorf("%s\n got %v\nwant %s", r.request, r, fmt.Sprintf(format, args...))
	}
	return r
}

func (r *reply) is(status int, body string) *reply {
	r.t.Helper()
	return r.want(r.err == nil && r.status == status && r.body == body, "%d %.80q", status, body)
}

// came reports whether Cache-Status is as given. A final * stands for any reason.
func (r *reply) came(how string) bool {
	got := strings.Join(r.header["Cache-Status"], ", ")
	prefix, open := strings.CutSuffix("seawall; "+how, "*")
	return got == prefix || open && strings.HasPrefix(got, prefix)
}

func (r *reply) via(how string) *reply {
	r.t.Helper()
	return r.want(r.came(how), "Cache-Status: seawall; %s", how)
}

// has checks that each header has just that value, or is absent if none is given.
func (r *reply) has(headers ...string) *reply {
	r.t.Helper()
	for _, line := range headers {
		name, _, _ := strings.Cut(line, ": ")
		r.want(slices.Equal(r.header.Values(name), parse([]string{line}).Values(name)), "%s", line)
	}
	return r
}

// after checks the time taken on a bubble's clock.
func (r *reply) after(d time.Duration) *reply {
	r.t.Helper()
	return r.want(r.took == d, "an answer after %v", d)
}

// like checks that r is the same as other, apart from what the cache may add.
func (r *reply) like(other *reply) *reply {
	r.t.Helper()
	got, want := r.header.Clone(), other.header.Clone()
	for _, name := range []string{"Date", "Age", "Cache-Status"} {
		got.Del(name)
		want.Del(name)
	}
	if want.Get("ETag") == "" && strings.HasPrefix(got.Get("ETag"), "W/") {
		got.Del("ETag")
	}
	if want.Get("Content-Length") == "" { // framing: the client has checked it against the body
		got.Del("Content-Length")
	}
	ok := r.err == nil && r.status == other.status && r.body == other.body && maps.EqualFunc(got, want, slices.Equal)
	return r.want(ok, "%v", other)
}

func (r *reply) gunzip() {
	var body []byte
	zr, err := gzip.NewReader(strings.NewReader(r.body))
	if err == nil {
		body, err = io.ReadAll(zr)
	}
	r.body, r.err = string(body), errors.Join(r.err, err)
}

// counts is how many clients saw each status and body.
type counts map[string]int

func tally(replies []*reply) counts {
	seen := counts{}
	for _, r := range replies {
		if r.err != nil {
			seen[r.err.Error()]++
		} else {
			seen[fmt.Sprint(r.status, " ", r.body)]++
		}
	}
	return seen
}

// withRedis runs a test on every framework, each time with a new Redis.
func withRedis(t *testing.T, test func(*app, *redisServer)) {
	for _, framework := range frameworks {
		t.Run(framework, func(t *testing.T) {
			server := startRedis(t)
			test(&app{T: t, framework: framework, calls: new(atomic.Int64), redis: server}, server)
		})
	}
}

type redisServer struct {
	addr string
	fake bool
	kill func()
}

// startRedis starts redis-server if it is on PATH, and otherwise miniredis.
func startRedis(t *testing.T) *redisServer {
	if _, err := exec.LookPath("redis-server"); err != nil {
		mini := miniredis.RunT(t)
		return &redisServer{addr: mini.Addr(), fake: true, kill: mini.Close}
	}
	for range 5 { // another process may take the port first
		free := loopback(t)
		addr := free.Addr().(*net.TCPAddr)
		free.Close()
		cmd := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(addr.Port), "--save", "", "--dir", t.TempDir())
		out, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		kill := sync.OnceFunc(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
		t.Cleanup(kill)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.Contains(lines.Text(), "Ready to accept connections") {
				return &redisServer{addr: addr.String(), kill: kill}
			}
		}
	}
	t.Fatal("redis-server did not start")
	return nil
}

// connect returns a client that never times out by itself, so that any answer
// from a frozen Redis is the cache's doing.
func (s *redisServer) connect(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.addr, ReadTimeout: -1})
	t.Cleanup(func() { client.Close() })
	return client
}

func (s *redisServer) freeze(t *testing.T) {
	if s.fake {
		t.Skip("freezing needs redis-server on PATH")
	}
	if err := s.connect(t).ClientPause(t.Context(), time.Hour).Err(); err != nil {
		t.Fatal(err)
	}
}

func loopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}
