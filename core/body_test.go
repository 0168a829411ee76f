package core_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/ginmw"
)

const maxRequestBody = 64 << 10

// finding returns p with the POSTs that start with "find" as reads.
func finding(p core.Policy) core.Policy {
	p.IsRead = func(_ *http.Request, body []byte) bool { return strings.HasPrefix(string(body), "find") }
	return p
}

// echoBody answers with the number of the call, and the body that it got.
func echoBody(c Call) {
	body, err := io.ReadAll(c.R.Body)
	c.Say(c.N, " ", string(body))
	if err != nil {
		c.Say(" ", err)
	}
}

func post(a *App, body string, headers ...string) *Reply { return send(a, "POST", body, headers...) }

func send(a *App, method, body string, headers ...string) *Reply {
	return a.Await(a.Start(WithBody(a.Request(method, "/q", headers...), body)))[0]
}

func TestReadIsCachedByItsMethodBodyAndContentType(t *testing.T) {
	Table(t, map[string]core.Policy{"default": checked, "public": everyones}, func(a *App, p core.Policy) {
		a.Route("/q", finding(p), echoBody)
		for _, via := range []string{Stored, Hit} {
			post(a, "find a").Is(200, "1 find a").Via(via)
			post(a, "find a ").Is(200, "2 find a ").Via(via)
			post(a, "find a", "Content-Type: text/csv").Is(200, "3 find a").Via(via)
			post(a, "find a", "Content-Encoding: br").Is(200, "4 find a").Via(via)
			send(a, "QUERY", "find a").Is(200, "5 find a").Via(via)
			send(a, "QUERY", "").Is(200, "6 ").Via(via)
			a.Get("/q").Is(200, "7 ").Via(via)
		}
		a.Equal("calls in Stats", a.Cache().Stats().Routes[0].Origin.Calls, 7)
	})
}

func TestQueryIsAReadWithoutAskingAndAPostIsNot(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/q", checked, echoBody)
		send(a, "QUERY", "a").Is(200, "1 a").Via(Stored)
		send(a, "QUERY", "a").Is(200, "1 a").Via(Hit)
		post(a, "a").Is(200, "2 a").Via("fwd=method")
	})
}

func TestAnyOtherPostIsAWrite(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/q", finding(everyones), echoBody)
		post(a, "find a").Via(Stored)
		post(a, "drop a").Is(200, "2 drop a").Via("fwd=method")
		post(a, "drop a").Is(200, "3 drop a")
		send(a, "PUT", "find a").Is(200, "4 find a").Via("fwd=method")
		post(a, "find a").Is(200, "5 find a").Via(Stored)
		a.Check(a.Cache().Invalidate(a.Context(), "/q"))
		post(a, "find a").Is(200, "6 find a")
	})
}

func TestIdenticalPostsMakeOneCallInTheFleetAndLeaveNoTrace(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(checked) // a mount further out, which takes them for writes
		a.Route("/q", finding(everyones), Slow(Numbered()))
		fleet := a.WithRedis().Fleet(4)
		var pending []<-chan *Reply
		for i := range 200 {
			pending = append(pending, fleet[i%4].Start(WithBody(a.Request("POST", "/q"), "find secret")))
		}
		a.Equal("answers", Tally(a.Await(pending...)), Counts{"200 1": 200})
		time.Sleep(promise)
		post(fleet[0], "find secret").Via(Hit)
		for _, in := range fleet {
			a.Equal("invalidations heard", in.Cache().Stats().Redis.InvalidationLag.Counts, make([]uint64, 16))
			a.Equal("hot URLs", in.Cache().Hot(10), []core.HotURL{})
			a.Equal("log lines with the body", in.Logs.Count("secret"), 0)
		}
		keys := a.Redis.Client().Keys(a.Context(), "*").Val()
		a.Equal("keys with the body", len(keys) == 0 || strings.Contains(fmt.Sprint(keys), "secret"), false)
	})
}

func TestBackgroundRequestsReplayTheBody(t *testing.T) {
	typed := func(c Call) {
		echoBody(c)
		c.Say(" ", c.R.Method, " ", c.R.Header.Get("Content-Type"), " ", core.IsBackground(c.R))
	}
	const json = "Content-Type: application/json"
	Each(t, func(a *App) {
		a.Route("/q", finding(core.Policy{TTL: time.Minute, Public: true, Refresh: core.Logical}), typed)
		post(a, "find a", json, "Cookie: sid=ann").Is(200, "1 find a POST application/json true")
		time.Sleep(time.Minute)
		post(a, "find a", json).Via(Stale)
		post(a, "find a", json).Is(200, "2 find a POST application/json true").Via(Hit)
	})
}

func TestPostIsSharedByTheRulesOfAGet(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/q", finding(checked), func(c Call) {
			body, _ := io.ReadAll(c.R.Body)
			c.Say(string(body))
			if string(body) == "find me" {
				c.Say(" ", c.R.Header.Get("Referer"), c.R.Header.Get("Authorization"))
			}
		})
		for i := range 5 {
			post(a, "find all", From(fmt.Sprint("198.51.100.", i))).Is(200, "find all")
		}
		a.WantCalls(2)
		post(a, "find me", "Referer: ann").Is(200, "find me ann")
		post(a, "find me", "Referer: bo").Is(200, "find me bo")
		post(a, "find me", "Authorization: cy").Is(200, "find me cy").Via("fwd=bypass; detail=credentials")
		post(a, "find all").Via(Hit) // the signed-in read has invalidated nothing

		a.Check(a.Cache().SetShare(a.Context(), 0))
		post(a, "find more").Via(Shed)
	})
}

func TestReplayThatIsNoLongerAReadNeverReachesTheHandler(t *testing.T) {
	Each(t, func(a *App) {
		p := everyones
		p.IsRead = func(r *http.Request, _ []byte) bool { return r.Header.Get("Authorization") == "reader" }
		a.Route("/q", p, echoBody)
		post(a, "a", "Authorization: reader").Is(200, "1 a").Via(Bypassed)
		a.WantCalls(1)
	})
}

func TestPostIsNeverAskedToConfirmItsCopy(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/q", finding(everyones), File("result", `ETag: "1"`))
		post(a, "find a").Via(Stored)
		time.Sleep(time.Minute)
		post(a, "find a").Is(200, "result")
	})
}

func TestHandlerGetsTheWholeBodyWhoeverHasReadIt(t *testing.T) {
	drain := func(r *http.Request) bool { _, _ = io.Copy(io.Discard, r.Body); return true }
	Each(t, func(a *App) {
		a.Route("/q", core.Policy{
			TTL: time.Minute, Exists: drain, Scope: func(r *http.Request) string { return fmt.Sprint(drain(r)) },
			IsRead: func(r *http.Request, body []byte) bool { clear(body); return drain(r) },
		}, echoBody)
		post(a, "one").Is(200, "1 one").Via(Stored)
		post(a, "two").Is(200, "2 two").Via(Stored)
	})
}

// Every such request would look like one with an empty body.
func TestBodyThatOuterMiddlewareHasReadIsNotCached(t *testing.T) {
	Table(t, Same(int64(3), -1), func(a *App, length int64) {
		a.Use(Before(func(_ http.ResponseWriter, r *http.Request) bool { return r.ParseForm() == nil }))
		a.Route("/q", core.Policy{TTL: time.Minute, IsRead: func(*http.Request, []byte) bool { return true }},
			func(c Call) { c.Say(c.R.FormValue("q")) })
		for _, q := range []string{"a", "b"} {
			r := WithBody(a.Request("POST", "/q", "Content-Type: application/x-www-form-urlencoded"), "q="+q)
			r.ContentLength = length
			a.Await(a.Start(r))[0].Is(200, q)
		}
		a.Equal("log lines", a.Logs.Count("reason=request-body"), 1)
	})
}

// meter counts the bytes that have been read.
type meter struct {
	io.Reader
	n int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.n += n
	return n, err
}

func TestBodyPastTheLimitPassesUncachedAndUnread(t *testing.T) {
	type request struct {
		method       string
		size, length int
		read         int // before the handler
		via          string
	}
	Table(t, map[string]request{
		"at the limit":   {"POST", maxRequestBody, maxRequestBody, maxRequestBody, Stored},
		"chunked, under": {"POST", maxRequestBody - 1, -1, maxRequestBody - 1, Stored},
		"declared":       {"POST", maxRequestBody + 1, maxRequestBody + 1, 0, "fwd=method"},
		"chunked":        {"POST", 4 * maxRequestBody, -1, maxRequestBody, "fwd=method"},
		"a query":        {"QUERY", 4 * maxRequestBody, -1, maxRequestBody, "fwd=method"},
	}, func(a *App, tt request) {
		text := "find" + strings.Repeat("x", tt.size-4)
		body := &meter{Reader: strings.NewReader(text)}
		a.Route("/q", finding(everyones), func(c Call) { a.Equal("bytes read", body.n, tt.read); echoBody(c) })
		r := a.Request(tt.method, "/q")
		r.Body, r.ContentLength = io.NopCloser(body), int64(tt.length)
		a.Serve(r).Is(200, "1 "+text).Via(tt.via)
	})
}

func TestBodyThatBreaksOffDoesSoForTheHandlerToo(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/q", finding(everyones), echoBody)
		r := a.Request("POST", "/q")
		r.Body, r.ContentLength = io.NopCloser(iotest.TimeoutReader(strings.NewReader("find a"))), -1
		a.Serve(r).Is(200, "1 find a timeout").Via("fwd=method")
	})
}

func TestMountOnAPostLeavesTheGetOfThatPathCached(t *testing.T) {
	On(t, "gin", func(a *App) {
		r, answer := gin.New(), func(c *gin.Context) { c.String(200, "%d", a.Calls.Add(1)) }
		r.Use(ginmw.New(a.Cache(), everyones))
		r.GET("/q", answer)
		r.POST("/q", ginmw.New(a.Cache(), finding(everyones)), answer)
		a.Root = r
		post(a, "find a").Via(Stored)
		a.Get("/q").Via(Stored)
	})
}

func TestReplayIsNotRunByAMountFurtherInThatTakesItForAWrite(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(finding(everyones))
		a.Route("/q", everyones, echoBody)
		post(a, "find a", "Cookie: sid=ann").Is(200, "1 find a")
		a.WantCalls(1)
	})
}

func TestReplayInvalidatesNothingAtAMountFurtherOut(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(everyones)
		a.Route("/q", Before(func(w http.ResponseWriter, r *http.Request) bool {
			if core.IsBackground(r) {
				w.WriteHeader(http.StatusFound)
			}
			return !core.IsBackground(r)
		}), finding(everyones), echoBody)
		post(a, "find a").Via(Stored)
		post(a, "find b", "Cookie: sid=ann").Is(200, "2 find b")
		post(a, "find a").Via(Hit)
	})
}

func TestRestOfAChunkedBodyIsNotTakenForTheWhole(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(Before(func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Set("X-Q", Read(r.Body, 1)); return true }))
		a.Route("/q", core.Policy{TTL: time.Minute, Public: true, IsRead: func(*http.Request, []byte) bool { return true }}, Mirror("X-Q"))
		for _, q := range []string{"a", "b"} {
			r := WithBody(a.Request("POST", "/q"), q+"\n")
			r.ContentLength = -1
			a.Serve(r).Is(200, q)
		}
	})
}
