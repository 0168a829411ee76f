package core_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// These tests are of what proxies, browsers and tokens add to a request.

func TestTokenCheckedBehindTheCacheStopsWorkingWhenItIsRevoked(t *testing.T) {
	for mode, p := range bothSharing {
		t.Run(mode, func(t *testing.T) {
			Table(t, map[string][2]string{
				"header":            {"/p", "X-Auth-Token: s3cret"},
				"made-up header":    {"/p", "X-Shop-Access-Token: s3cret"},
				"parameter":         {"/p?a=1&access_token=s3cret"},
				"encoded parameter": {"/p?%41PI_key=s3cret"},
			}, func(a *App, tt [2]string) {
				var revoked atomic.Bool
				a.Route("/p", p, func(c Call) {
					c.Set("Cache-Control: max-age=60")
					if revoked.Load() || !strings.Contains(fmt.Sprint(c.R.Header, c.R.URL), "s3cret") {
						c.W.WriteHeader(http.StatusUnauthorized)
					}
					c.Say("page")
				})
				a.Get(tt[0], tt[1]).Is(200, "page")
				a.Get(tt[0], tt[1]).Is(200, "page")
				revoked.Store(true)
				a.Get(tt[0], tt[1]).Is(401, "page")

				report, err := a.Attach().Warm(a.Context(), slices.Values([]string{tt[0], "/%zz?token=s3cret"}), core.WarmOptions{Site: shopSite})
				pinErr := a.Cache().Pin(a.Context(), tt[0], core.PinOptions{Site: shopSite})
				if told := fmt.Sprint(a.Cache().Hot(10), a.Logs, report, err, pinErr); strings.Contains(told, "s3cret") {
					a.Errorf("the token is in %s", told)
				}
			})
		})
	}
}

func TestScopeStillKeysATokenHeaderThatItMayNotKnow(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Minute, Scope: func(*http.Request) string { return "members" }}, Mirror("X-Auth-Token"))
		a.Get("/p", "X-Auth-Token: ann").Is(200, "ann")
		a.Get("/p", "X-Auth-Token: bo").Is(200, "bo")
	})
}

func TestSharedFillDoesNotSeeIgnoredParameters(t *testing.T) {
	Table(t, bothSharing, func(a *App, p core.Policy) {
		p.IgnoreQuery = []string{"gclid"}
		files := http.FileServerFS(fstest.MapFS{"docs/index.html": {}})
		a.Route("/docs", p, func(c Call) { files.ServeHTTP(c.W, c.R) })
		a.Route("/p", p, func(c Call) { c.Say(c.R.RequestURI, " ", c.R.FormValue("gclid"), c.R.Header.Get("X-Original-Url")) })
		a.Get("/docs?gclid=1").Has("Location: docs/")
		a.Get("/docs").Has("Location: docs/").Via(Hit)
		a.Get("/p?b=1&gclid=1&a=2", "X-Original-Url: /p?b=1&gclid=1&a=2").Is(200, "/p?b=1&a=2 /p?b=1&a=2")
	})
}

func TestInnerMountGetsTheParametersThatTheOuterOneIgnores(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(core.Policy{TTL: time.Minute, IgnoreQuery: []string{"ref"}})
		a.Route("/p", checked, func(c Call) { c.Say(c.R.URL.RawQuery) })
		a.Get("/p?ref=a").Is(200, "ref=a").Via(Stored)
		a.Get("/p?ref=b").Is(200, "ref=b").Via(Stored)
	})
}

func TestEveryWayOfForwardingTheSchemeSplitsThePublicKey(t *testing.T) {
	Table(t, Same("CloudFront-Forwarded-Proto", "CF-Visitor", "Front-End-Https", "X-ARR-SSL", "Fastly-SSL", "X-Scheme"), func(a *App, name string) {
		a.Route("/p", everyones, Mirror(name))
		for _, via := range []string{Stored, Hit} {
			a.Get("/p", name+": http").Is(200, "http").Via(via)
			a.Get("/p", name+": https").Is(200, "https").Via(via)
		}
	})
}

func TestWhatProxiesAndAnalyticsAddDoesNotDefeatTheDefaultPolicy(t *testing.T) {
	for _, line := range []string{
		"X-Timer: #", "X-Appgw-Trace-Id: #", "X-Azure-ClientIP: #", "X-Azure-SocketIP: #", "X-Arr-Log-Id: #", "X-Client-Port: #",
		"X-Kong-Request-Id: #", "X-Vercel-Id: #", "X-Vercel-Forwarded-For: #", "Elastic-Apm-Traceparent: #",
		"Cookie: _ga=#", "Cookie: AWSALB=#; AWSALBCORS=#", "Cookie: __cf_bm=#;_ga_X1=#; _fbp=#", "Cookie: theme=#; ab_test=#",
	} {
		t.Run(line, func(t *testing.T) {
			Each(t, func(a *App) {
				a.Route("/p", core.Policy{TTL: time.Minute, IgnoreCookies: []string{"theme", "ab_*"}}, Text("page"))
				for i := range 5 {
					a.Get("/p", Number(i, line, From("203.0.113.#"))...).Is(200, "page")
				}
				a.WantCalls(2)
			})
		})
	}
}

func TestAnyOtherCookieSignsARequestIn(t *testing.T) {
	Table(t, Same("_ga=1; sid=s3cret", "_gardener=s3cret", "_ga=1; s3cret", "_ga=1; =s3cret"), func(a *App, cookie string) {
		a.Route("/p", checked, Text("page"))
		a.Get("/p", "Cookie: "+cookie).Via("fwd=bypass; detail=credentials")
		a.Equal("log lines with a cookie's value", a.Logs.Count("s3cret"), 0)
	})
}

func TestOuterMiddlewareMaySetAnIgnoredCookie(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(Stamp("Set-Cookie: visitor=#"))
		p := core.Policy{TTL: time.Minute, IgnoreCookies: []string{"visitor"}}
		a.Route("/p", p, Text("page"))
		a.Route("/shows-it", p, func(c Call) { c.Say(c.W.Header().Get("Set-Cookie")) })
		a.Get("/p", ann).Via(Stored)
		a.Get("/p", bo).Via(Stored)
		a.Get("/p", cy).Via(Hit).Has("Set-Cookie: visitor=4")
		for _, client := range []string{ann, bo, cy} {
			r := a.Get("/shows-it", client)
			r.Is(200, r.Header.Get("Set-Cookie"))
		}
	})
}

func TestHeaderThatRepeatsTheURLAddsNothingToTheKey(t *testing.T) {
	Table(t, bothSharing, func(a *App, p core.Policy) {
		p.IgnoreQuery = []string{"utm_*"}
		a.Route("/p", p, Text("page"))
		site := core.Site{Base: shopSite.Base, Header: http.Header{"Accept": nil, "Accept-Language": nil}}
		_, err := a.Attach().Warm(a.Context(), slices.Values([]string{"/p"}), core.WarmOptions{Site: site})
		a.Check(err)
		a.Get("/p?utm_a=1", "X-Original-Url: /p?utm_a=1").Via(Hit)
		a.Get("/p?utm_a=2", "X-Forwarded-Uri: /p?utm_a=2", "X-Original-Url: http://"+Host+"/p?utm_a=2").Via(Hit)
		a.Get("/p", "X-Original-Url: /admin").Via(Stored)
		a.Get("/p", "X-Original-Url: https://"+Host+"/p").Via(Stored)
	})
}

func TestLogNamesWhatMadeARequestSignedIn(t *testing.T) {
	Table(t, map[string][2]string{
		"the header X-Forwarded-Client-Cert": {"/p", "X-Forwarded-Client-Cert: s3cret"},
		"the cookie cart":                    {"/p", "Cookie: _ga=1; cart=s3cret"},
		"the parameter api_key":              {"/p?api_key=s3cret"},
	}, func(a *App, tt [2]string) {
		a.Route("/p", checked, Text("page"))
		a.Get(tt[0], tt[1]).Via("fwd=bypass; detail=credentials")
		cause := strings.ReplaceAll(strings.Split(a.Name(), "/")[1], "_", " ")
		if logged := a.Logs.String(); !strings.Contains(strings.ReplaceAll(logged, "_", " "), cause) || strings.Contains(logged, "s3cret") {
			a.Errorf("want %q named, and not its value, in %s", cause, logged)
		}
	})
}

func TestWarmUpForBrowsersAsksWhichOnesUnderTheDefaultPolicy(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", checked, Text("page"))
		header := Header("Accept: text/html", "Accept-Language: en")
		warm := func() (core.WarmReport, error) {
			return a.Attach().Warm(a.Context(), slices.Values([]string{"/p"}), core.WarmOptions{Site: core.Site{Base: shopSite.Base, Header: header}})
		}
		report, _ := warm()
		a.Equal("missing headers", report.MissingHeaders, []string{"User-Agent"})
		header = Header("Accept: text/html", "Accept-Language: en", desktop)
		_, err := warm()
		a.Check(err)
		a.Get("/p", ann, firefox, "Accept: text/html", "Accept-Language: en").Via(Hit)
	})
}

// scheme is what the framework takes a request's scheme to be. Where it has no
// rule of its own, a private peer is believed.
func scheme(a *App) Layer {
	byHand := func(c Call) {
		if ip := net.ParseIP(peerOf(c.R)); ip.IsPrivate() || ip.IsLinkLocalUnicast() {
			c.Say(c.R.Header.Get("X-Forwarded-Proto"))
		} else {
			c.Say("http")
		}
	}
	return a.Pick(byHand, func(c echo.Context) error { return c.String(200, c.Scheme()) }, byHand)
}

func TestBackgroundRequestComesThroughTheProxyAsItsClientsDo(t *testing.T) {
	const https = "X-Forwarded-Proto: https"
	Table(t, bothSharing, func(a *App, p core.Policy) {
		p.Refresh = core.Logical
		a.Route("/p/{id}", p, a.Pick(Mirror("X-Forwarded-Proto"), scheme(a), Mirror("X-Forwarded-Proto")))
		proxy := From("10.0.0.1")
		a.Get("/p/1", proxy, https, "X-Forwarded-For: 203.0.113.1").Is(200, "https")
		a.Get("/p/1", proxy, https, "X-Forwarded-For: 203.0.113.2").Is(200, "https")
		time.Sleep(pastTTL)
		a.Get("/p/1", proxy, https, "X-Forwarded-For: 203.0.113.3").Is(200, "https").Via(Stale)
		a.Get("/p/1", proxy, https, "X-Forwarded-For: 203.0.113.4").Is(200, "https").Via(Hit)

		site := core.Site{Base: shopSite.Base, Header: http.Header{"X-Forwarded-Proto": {"https"}}}
		_, err := a.Cache().Warm(a.Context(), slices.Values([]string{"/p/2"}), core.WarmOptions{Site: site})
		a.Check(err)
		a.Get("/p/2", proxy, https).Is(200, "https").Via(Hit)
	})
}

func TestUntrustedPeersHeaderDoesNotPoisonTheProxysKey(t *testing.T) {
	const https = "X-Forwarded-Proto: https"
	Table(t, bothSharing, func(a *App, p core.Policy) {
		p.Refresh = core.Logical
		a.Route("/p", p, scheme(a))
		for range 2 { // the second time, a stranger prompts the refresh
			a.Get("/p", ann, https)
			a.Get("/p", bo, https)
			a.Get("/p", From("10.0.0.1"), https).Is(200, "https")
			a.Get("/p", From("10.0.0.2"), https).Is(200, "https")
			time.Sleep(pastTTL)
		}
	})
}

func TestRedirectToHTTPSDoesNotLoopAfterARefresh(t *testing.T) {
	On(t, "echo", func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Minute, Public: true, Refresh: core.Logical}, echomiddleware.HTTPSRedirect(), Text("page"))
		for range 3 {
			a.Get("/p", From("10.0.0.1"), "X-Forwarded-Proto: https", "Cookie: sid=1").Is(200, "page")
			time.Sleep(pastTTL)
		}
		a.WantCalls(3)
	})
}
