package core_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// A stdSite is an App with no jitter, whose one handler can be replaced.
type stdSite struct {
	*App
	origin http.HandlerFunc
}

const (
	stdMaxBody = 1 << 10
	stdRenewed = "fwd=stale; stored"
)

var stdMinute = core.Policy{TTL: time.Minute}

func stdRun(t *testing.T, name string, p core.Policy, test func(*stdSite)) {
	t.Run(name, func(t *testing.T) {
		Run(t, func(a *App) {
			s := &stdSite{App: a}
			s.answer(http.StatusOK)
			a.Direct, a.Options.MaxBody, p.Jitter = true, stdMaxBody, -1
			a.Route("/", p, func(c Call) { s.origin(c.W, c.R) })
			a.Attach()
			test(s)
		})
	})
}

// stdAdd adds "Name: value" lines to h. One string may hold several, separated by "|".
func stdAdd(h http.Header, lines ...string) {
	for line := range strings.SplitSeq(strings.Join(lines, "|"), "|") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			h.Add(name, value)
		}
	}
}

// stdDate returns the date that is d after the start of a bubble.
func stdDate(d time.Duration) string {
	return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC).Add(d).Format(http.TimeFormat)
}

// answer has the handler send a status and headers, with the number of its call as the body.
func (s *stdSite) answer(status int, lines ...string) {
	s.origin = func(w http.ResponseWriter, _ *http.Request) {
		stdAdd(w.Header(), lines...)
		w.WriteHeader(status)
		fmt.Fprint(w, s.Calls.Load())
	}
}

// get is a GET of /p, with lines as for stdAdd.
func (s *stdSite) get(lines ...string) *Reply {
	r := s.Request(http.MethodGet, "/p")
	stdAdd(r.Header, lines...)
	return s.Await(s.Start(r))[0]
}

func TestHeadersAloneSetTheLifetime(t *testing.T) {
	const lifetime = 30 * time.Second
	for name, tt := range map[string]struct {
		status int
		header string
		age    int
	}{
		"max-age":           {200, "Cache-Control: max-age=30", 0},
		"s-maxage":          {200, "Cache-Control: max-age=600, s-maxage=30", 0},
		"expires":           {200, "Expires: " + stdDate(lifetime), 0},
		"age":               {200, "Cache-Control: max-age=100|Age: 70", 70},
		"old date":          {200, "Cache-Control: max-age=100|Date: " + stdDate(-70*time.Second), 70},
		"origin clock fast": {200, "Date: " + stdDate(time.Hour) + "|Expires: " + stdDate(time.Hour+lifetime), 0},
		"targeted":          {200, "CDN-Cache-Control: max-age=30|Cache-Control: no-cache", 0},
		"redirect":          {302, "Cache-Control: max-age=30, must-understand|Location: /q", 0},
	} {
		stdRun(t, name, core.Policy{}, func(s *stdSite) {
			s.answer(tt.status, tt.header)
			s.get().Via(Stored)
			time.Sleep(lifetime - time.Second)
			hit := s.get().Is(tt.status, "1").Via("hit").Has(fmt.Sprint("Age: ", tt.age+29))
			if tt.age == 0 {
				hit.Has(strings.Split(tt.header, "|")...)
			}
			time.Sleep(time.Second)
			s.get().Is(tt.status, "2")
		})
	}
}

func TestResponsesThatAreNotStoredSayWhy(t *testing.T) {
	for name, tt := range map[string]struct {
		policy         core.Policy
		status         int
		header, reason string
	}{
		"no freshness":           {core.Policy{}, 200, `ETag: "a"|Last-Modified: ` + stdDate(-time.Hour), "no-lifetime"},
		"no-cache, no validator": {stdMinute, 200, "Cache-Control: no-cache", "no-lifetime"},
		"invalid expires":        {stdMinute, 200, "Expires: 0", "no-lifetime"},
		"two max-ages":           {stdMinute, 200, "Cache-Control: max-age=5|Cache-Control: max-age=6", "no-lifetime"},
		"stale on arrival":       {stdMinute, 200, "Cache-Control: max-age=5|Age: 5", "no-lifetime"},
		"targeted no-store":      {stdMinute, 200, "CDN-Cache-Control: no-store|Cache-Control: max-age=60", "no-store"},
		"private despite target": {stdMinute, 200, "CDN-Cache-Control: max-age=60|Cache-Control: private", "private"},
		"redirect":               {stdMinute, 302, "Location: /q", "status"},
		"server error":           {stdMinute, 501, "Cache-Control: max-age=60", "status"},
		"not understood":         {stdMinute, 299, "Cache-Control: max-age=60, must-understand", "status"},
		"open quote":             {stdMinute, 200, `Cache-Control: a="b, private`, "malformed"},
		"bad groups":             {stdMinute, 200, "Cache-Groups: unquoted", "malformed"},
		"coding not asked for":   {stdMinute, 200, "Content-Encoding: gzip", "vary"},
	} {
		stdRun(t, name, tt.policy, func(s *stdSite) {
			s.answer(tt.status, tt.header)
			s.get().Is(tt.status, "1").Via("fwd=miss; detail=" + tt.reason)
			s.get().Is(tt.status, "2")
		})
	}
}

func TestNoCacheIsRevalidatedOnEveryRequest(t *testing.T) {
	stdRun(t, "", core.Policy{TTL: time.Minute, Refresh: core.Logical, StaleIfError: time.Hour}, func(s *stdSite) {
		s.origin = func(w http.ResponseWriter, r *http.Request) {
			stdAdd(w.Header(), "Cache-Control: no-cache", `ETag: "v1"`, fmt.Sprint("X-Call: ", s.Calls.Load()))
			if r.Header.Get("If-None-Match") == `"v1"` {
				w.WriteHeader(http.StatusNotModified)
			} else {
				fmt.Fprint(w, s.Calls.Load())
			}
		}
		s.get().Is(200, "1").Via(Stored)
		s.get().Is(200, "1").Via(stdRenewed).Has("X-Call: 2")
		s.get(`If-None-Match: "v1"`).Is(304, "").Has("X-Call: 3")
		s.answer(http.StatusInternalServerError)
		s.get().Is(500, "4")
	})
}

func TestNotModifiedUpdatesHeadersAndLifetimeButNotTheBodysOwn(t *testing.T) {
	stdRun(t, "", core.Policy{}, func(s *stdSite) {
		s.answer(200, `ETag: "v1"|Cache-Control: max-age=10|Age: 5|Content-Type: text/csv|Content-Length: 1|X-Kept: 1|Cache-Groups: "g"`)
		s.get()
		time.Sleep(5 * time.Second)
		s.answer(304, "Cache-Control: max-age=30|Content-Type: text/html|Content-Length: 0")
		s.get().Is(200, "1").Via(stdRenewed)
		time.Sleep(29 * time.Second)
		s.get().Is(200, "1").Via("hit").Has("Cache-Control: max-age=30", "Age: 29", "Content-Type: text/csv", "Content-Length: 1", "X-Kept: 1")
		s.answer(200, `Cache-Group-Invalidation: "g"`)
		s.Do(http.MethodPost, "/other")
		s.get().Is(200, "4")
	})
}

// A handler that looks only at If-Modified-Since may send its new ETag with a
// 304. The old body must not be stored, or sent, under it (RFC 9111 §4.3.4).
func TestNotModifiedWithAnotherETagRenewsNothing(t *testing.T) {
	stdRun(t, "", stdMinute, func(s *stdSite) {
		version := "v1"
		s.origin = func(w http.ResponseWriter, r *http.Request) {
			stdAdd(w.Header(), `ETag: "`+version+`"`, "Last-Modified: "+stdDate(0))
			if r.Header.Get("If-Modified-Since") == stdDate(0) {
				w.WriteHeader(http.StatusNotModified)
			} else {
				fmt.Fprint(w, version)
			}
		}
		s.get()
		version = "v2"
		time.Sleep(time.Minute)
		r := s.get()
		r.Has(`ETag: "` + r.Body + `"`)
		s.get().Is(200, "v2").Has(`ETag: "v2"`)
	})
}

func TestStaleWhileRevalidateRefreshesBehindForItsSpan(t *testing.T) {
	stdRun(t, "", core.Policy{}, func(s *stdSite) {
		s.answer(200, "Cache-Control: max-age=10, stale-while-revalidate=20")
		s.get()
		time.Sleep(29 * time.Second)
		s.get().Is(200, "1").Via("hit; detail=stale").Has("Age: 29")
		s.get().Is(200, "2").Via("hit").Has("Age: 0")
		time.Sleep(30 * time.Second)
		s.get().Is(200, "3").Via(Stored)
	})
}

func TestStaleIfErrorCoversServerErrorsForItsSpan(t *testing.T) {
	stdRun(t, "", core.Policy{}, func(s *stdSite) {
		s.answer(200, "Cache-Control: max-age=10, stale-if-error=20")
		s.get()
		time.Sleep(29 * time.Second)
		s.answer(502, "X-Error: 1")
		s.get().Is(200, "1").Via("fwd=stale; detail=backup").Has("Age: 29", "X-Error: ")
		s.answer(403)
		s.get().Is(403, "3")
		time.Sleep(time.Second)
		s.answer(502)
		s.get().Is(502, "4")
	})
}

func TestEitherSideCanForbidStaleAnswers(t *testing.T) {
	lenient := core.Policy{TTL: time.Minute, Refresh: core.Logical, StaleIfError: time.Hour}
	for directives, p := range map[string]core.Policy{
		"must-revalidate":  lenient,
		"proxy-revalidate": lenient,
		"s-maxage=60":      lenient,
		"stale-while-revalidate=60, stale-if-error=60": {TTL: time.Minute, MaxStale: -1, StaleIfError: -1},
	} {
		stdRun(t, directives, p, func(s *stdSite) {
			s.answer(200, "Cache-Control: "+directives)
			s.get()
			time.Sleep(time.Minute)
			s.answer(500)
			s.get().Is(500, "2")
		})
	}
}

func TestRequestDirectivesCountOnlyUnderHonorRequest(t *testing.T) {
	// The copy is 20 s old, and fresh for 40 s more.
	for line, want := range map[string]struct{ body, via, next string }{
		"Cache-Control: no-cache":                  {"2", "fwd=request; stored", "2"},
		"Pragma: no-cache":                         {"2", "fwd=request; stored", "2"},
		"Cache-Control: max-age=19":                {"2", "fwd=request; stored", "2"},
		"Cache-Control: min-fresh=41":              {"2", "fwd=request; stored", "2"},
		"Cache-Control: no-store":                  {"2", "fwd=bypass; detail=request", "1"},
		"Cache-Control: max-age=21":                {"1", "hit", "1"},
		"Cache-Control: min-fresh=39":              {"1", "hit", "1"},
		"Cache-Control: only-if-cached":            {"1", "hit", "1"},
		"Cache-Control: only-if-cached, max-age=1": {"Gateway Timeout\n", "detail=only-if-cached", "1"},
	} {
		for _, honor := range []bool{true, false} {
			stdRun(t, fmt.Sprint(line, " ", honor), core.Policy{TTL: time.Minute, HonorRequest: honor}, func(s *stdSite) {
				s.get()
				time.Sleep(20 * time.Second)
				if !honor {
					s.get(line).Is(200, "1").Via("hit")
					return
				}
				status := http.StatusOK
				if want.via == "detail=only-if-cached" {
					status = http.StatusGatewayTimeout
				}
				s.get(line).Is(status, want.body).Via(want.via)
				s.get().Is(200, want.next).Via("hit")
			})
		}
	}
}

func TestHopByHopHeadersReachOnlyTheirOwnClient(t *testing.T) {
	stdRun(t, "", stdMinute, func(s *stdSite) {
		hops := []string{"Connection: x-hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Proxy-Authenticate: Basic"}
		s.answer(200, append(hops, "X-End: 1")...)
		s.get().Has(hops...)
		s.get().Via("hit").Has("Connection: ", "X-Hop: ", "Keep-Alive: ", "Proxy-Authenticate: ", "X-End: 1")
	})
}

func TestCacheStatusFollowsThatOfCachesBehind(t *testing.T) {
	stdRun(t, "", stdMinute, func(s *stdSite) {
		s.answer(200, "Cache-Status: behind; hit")
		for _, own := range []string{Stored, "hit", "hit"} {
			s.Equal("Cache-Status", strings.Join(s.get().Header.Values("Cache-Status"), ", "), "behind; hit, seawall; "+own)
		}
	})
}

func TestRangesAndPreconditionsOnAStoredCopy(t *testing.T) {
	const page, part = "0123456789", "Range: bytes=2-4|"
	modified := stdDate(-time.Hour)
	offered := `Accept-Ranges: bytes|Content-Length: 10|ETag: "v1"|Last-Modified: ` + modified
	for name, tt := range map[string]struct {
		response, request string
		status            int
		body, via         string
	}{
		"same tag":            {offered, part + `If-Range: "v1"`, 206, "234", ""},
		"other tag":           {offered, part + `If-Range: "v0"`, 200, page, ""},
		"weak tag":            {`Accept-Ranges: bytes|ETag: W/"v1"`, part + `If-Range: W/"v1"`, 200, page, ""},
		"same date":           {offered, part + "If-Range: " + modified, 206, "234", ""},
		"later date":          {offered, part + "If-Range: " + stdDate(0), 200, page, ""},
		"suffix":              {offered, "Range: bytes=-2", 206, "89", ""},
		"past the end":        {offered, "Range: bytes=10-", 416, "invalid range: failed to overlap\n", ""},
		"not offered":         {"", part, 200, page, ""},
		"validator first":     {offered, part + `If-None-Match: "v1"`, 304, "", ""},
		"not modified since":  {offered, "If-Modified-Since: " + modified, 304, "", ""},
		"modified since":      {offered, "If-Modified-Since: " + stdDate(-2*time.Hour), 200, page, ""},
		"if-match":            {offered, `If-Match: "v0"`, 200, page, "fwd=bypass; detail=request"},
		"if-unmodified-since": {offered, "If-Unmodified-Since: " + modified, 200, page, "fwd=bypass; detail=request"},
	} {
		stdRun(t, name, stdMinute, func(s *stdSite) {
			s.origin = func(w http.ResponseWriter, _ *http.Request) {
				stdAdd(w.Header(), tt.response)
				fmt.Fprint(w, page)
			}
			s.get()
			r := s.get(tt.request).Is(tt.status, tt.body).Via(cmp.Or(tt.via, "hit"))
			if tt.status == http.StatusPartialContent {
				r.Has(fmt.Sprint("Content-Length: ", len(tt.body)))
			}
			s.get().Is(200, page).Via("hit").Has("Content-Range: ")
		})
	}
}

func TestVaryOnSeveralLinesSelectsByNormalisedValues(t *testing.T) {
	stdRun(t, "", core.Policy{TTL: time.Minute, Public: true}, func(s *stdSite) {
		s.answer(200, "Vary: accept-language, X-Plan|Vary: Accept-Encoding")
		s.get("Accept-Language: en-GB, de|Accept-Encoding: gzip, br").Is(200, "1")
		s.get("Accept-Language: en-gb,DE|Accept-Encoding: br;q=0.9,gzip|X-Other: 1").Is(200, "1")
		s.get("Accept-Language: en-GB, de|Accept-Encoding: gzip").Is(200, "2")
		s.get("Accept-Language: en-GB, de|Accept-Encoding: gzip|X-Plan: ").Is(200, "3")
		s.get("Accept-Language: de, en-GB|Accept-Encoding: gzip").Is(200, "4")
	})
}

func TestSuccessfulWriteInvalidatesTheGroupsItNames(t *testing.T) {
	for name, tt := range map[string]struct {
		method string
		status int
		groups string
		gone   bool
	}{
		"named":       {"POST", 200, `"x", "b";ignored=1`, true},
		"redirect":    {"DELETE", 303, `"a"`, true},
		"other case":  {"POST", 200, `"A"`, false},
		"failed":      {"POST", 409, `"a"`, false},
		"read":        {"GET", 200, `"a"`, false},
		"safe method": {"OPTIONS", 200, `"a"`, false},
	} {
		stdRun(t, name, stdMinute, func(s *stdSite) {
			s.answer(200, `Cache-Groups: "a", "b"`)
			s.get()
			s.answer(tt.status, "Cache-Group-Invalidation: "+tt.groups)
			s.Do(tt.method, "/other")
			if gone := s.get().Body != "1"; gone != tt.gone {
				s.Errorf("gone is %t", gone)
			}
		})
	}
	stdRun(t, "as a tag", stdMinute, func(s *stdSite) {
		s.answer(200, `Cache-Groups: "a"`)
		s.get()
		if err := s.Cache().InvalidateTags(s.Context(), "a"); err != nil {
			s.Fatal(err)
		}
		s.get().Is(200, "2")
	})
}

func TestNothingPastALimitIsStored(t *testing.T) {
	const request, response = "fwd=bypass; detail=request-size", "fwd=miss; detail=response-size"
	text := func(n int) string { return strings.Repeat("a", n) }
	list := func(format string, n int) (members string) {
		for i := range n {
			members += fmt.Sprintf(format, i)
		}
		return members
	}
	for name, tt := range map[string]struct {
		fits, over int
		via        string
		send       func(s *stdSite, n int) *Reply
	}{
		"path":          {16_000, 16 << 10, request, func(s *stdSite, n int) *Reply { return s.Do("GET", "/"+text(n)) }},
		"query":         {16_000, 16 << 10, request, func(s *stdSite, n int) *Reply { return s.Do("GET", "/?"+text(n)) }},
		"keyed header":  {16_000, 16 << 10, request, func(s *stdSite, n int) *Reply { return s.get("X-A: " + text(n)) }},
		"keyed headers": {256, 257, request, func(s *stdSite, n int) *Reply { return s.get(list("X-%d: a|", n)) }},
		"header in vary": {16_000, 16 << 10, "fwd=miss; detail=request-size", func(s *stdSite, n int) *Reply {
			s.answer(200, "Vary: User-Agent")
			return s.get("User-Agent: " + text(n))
		}},
		"names in vary": {32, 33, "fwd=miss; detail=vary", func(s *stdSite, n int) *Reply {
			s.answer(200, "Vary: "+list("Sec-%d,", n))
			return s.get()
		}},
		"response header": {65_000, 64 << 10, response, func(s *stdSite, n int) *Reply {
			s.answer(200, "X-A: "+text(n))
			return s.get().Has("X-A: " + text(n))
		}},
		"groups": {256, 257, response, func(s *stdSite, n int) *Reply {
			s.answer(200, "Cache-Groups: "+list(`"%d",`, n))
			return s.get()
		}},
		"body": {stdMaxBody, stdMaxBody + 1, response, func(s *stdSite, n int) *Reply {
			s.origin = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text(n)) }
			return s.get().Is(200, text(n))
		}},
	} {
		stdRun(t, name+" within", stdMinute, func(s *stdSite) {
			tt.send(s, tt.fits)
			tt.send(s, tt.fits).Via("hit")
		})
		stdRun(t, name+" past", stdMinute, func(s *stdSite) {
			tt.send(s, tt.over).Via(tt.via)
			tt.send(s, tt.over)
			if s.Calls.Load() != 2 {
				s.Error("it was stored")
			}
		})
	}
}

type stdDiscard struct{ http.ResponseWriter }

func (stdDiscard) Write(p []byte) (int, error) { return len(p), nil }

func TestOversizeInputIsNotCopied(t *testing.T) {
	const size = 4 << 20
	huge := strings.Repeat("a,", size/2)
	body := []byte(huge)
	for name, oversize := range map[string]func(*stdSite, *http.Request){
		"url":            func(_ *stdSite, r *http.Request) { r.RequestURI, r.URL.RawQuery = "/p?"+huge, huge },
		"keyed header":   func(_ *stdSite, r *http.Request) { r.Header.Set("X-A", huge) },
		"forwarded":      func(_ *stdSite, r *http.Request) { r.Header.Set("Forwarded", huge) },
		"header in vary": func(s *stdSite, r *http.Request) { r.Header.Set("Referer", huge); s.answer(200, "Vary: Referer") },
		"response header": func(s *stdSite, _ *http.Request) {
			s.origin = func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-A", huge)
				_, _ = io.WriteString(w, "a")
			}
		},
		"body": func(s *stdSite, _ *http.Request) {
			s.origin = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
		},
	} {
		stdRun(t, name, stdMinute, func(s *stdSite) {
			r := httptest.NewRequest(http.MethodGet, "/p", nil)
			oversize(s, r)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			s.Router().ServeHTTP(stdDiscard{httptest.NewRecorder()}, r)
			runtime.ReadMemStats(&after)
			if n := after.TotalAlloc - before.TotalAlloc; n > size/4 {
				s.Errorf("%d bytes were allocated", n)
			}
		})
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for _, tt := range []struct {
		field   string
		options core.Options
	}{
		{"Options.Redis", core.Options{Redis: (*redis.Client)(nil)}},
		{"Options.Redis", core.Options{Redis: ring}},
		{"Options.Version", core.Options{Version: strings.Repeat("a", 257)}},
		{"Options.Namespace", core.Options{Namespace: strings.Repeat("a", 257)}},
		{"Options.MaxBody", core.Options{MaxBody: 256<<20 + 1}},
		{"Origin.ClientBudget", core.Options{Origin: core.Origin{ClientBudget: 1}}},
	} {
		if c, err := core.New(tt.options); c != nil || err == nil || !strings.Contains(err.Error(), tt.field) {
			t.Errorf("bad %s: got %v", tt.field, err)
		}
	}
}
