package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var omissions = []string{
	"comment without comments", "favourite without article", // the short run has only these
	"publish without articles", "edit without article", "describe without user",
	"withdraw without articles", "withdraw without article", "withdraw without comments", "withdraw without withdrawn",
	"favourite without favourites", "unfavourite without article", "unfavourite without favourites",
	"follow without followers", "follow without follows", "unfollow without followers", "unfollow without follows",
}

// A stream is a hundred reads a second of one kind.
type stream struct {
	routes []string // that its answers come from: a page's own, or for a user its values'
	path   func(traffic) string

	sampled, wrong int
}

func newStreams() []*stream {
	article := func(t traffic) uint64 { return articles - t.articles.Uint64() }
	return []*stream{
		{routes: []string{"GET /articles/{id}"}, path: func(t traffic) string { return fmt.Sprint("/articles/", article(t)) }},
		{routes: []string{"GET /articles/{id}/comments"}, path: func(t traffic) string { return fmt.Sprint("/articles/", article(t), "/comments") }},
		{routes: []string{"GET /latest/{id}"}, path: func(t traffic) string { return fmt.Sprint("/latest/", t.pages.Uint64()+1) }},
		{routes: []string{"GET /profiles/{id}"}, path: func(t traffic) string { return fmt.Sprint("/profiles/", t.users.Uint64()+1) }},
		{routes: []string{"feeds", "favourites"}, path: func(traffic) string { return "/feed" }},
	}
}

func (s *stream) next(t traffic) *http.Request {
	path := s.path(t)
	r := &http.Request{
		Method: http.MethodGet, URL: &url.URL{Path: path}, RequestURI: path, Host: "blog.example", Header: http.Header{},
		RemoteAddr: fmt.Sprint("10.0.0.", t.IntN(250), ":1234"), Body: http.NoBody,
	}
	if path == "/feed" {
		r.AddCookie(&http.Cookie{Name: "session", Value: fmt.Sprint("user-", t.Int64N(users)+1)})
	}
	return r
}

// runStreams sends the streams and three writes a second, for so long. It checks one
// read in a hundred against an instance that caches nothing, and returns when each route first had a finding.
func runStreams(t *testing.T, way string, streams []*stream, length time.Duration) map[string]time.Duration {
	dsn := sqliteDSN(filepath.Join(t.TempDir(), "blog.db"))
	cached, uncached := start(t, dsn, way, 2*time.Hour), start(t, dsn, "nothing", -1)
	traffic, found := newTraffic(), map[string]time.Duration{}
	for tick := range length / (100 * time.Millisecond) {
		for tick%10 < 3 {
			if r := traffic.next(t.Context()); r.Method != http.MethodGet {
				cached.answer(r)
				break
			}
		}
		for _, s := range streams {
			for i := range 10 {
				if r := s.next(traffic); i > 0 || tick%10 > 0 {
					cached.ServeHTTP(httptest.NewRecorder(), r)
				} else if s.sampled++; cached.answer(r) != uncached.answer(r) {
					s.wrong++
				}
			}
		}
		time.Sleep(100 * time.Millisecond)
		if tick%50 == 49 {
			for _, route := range cached.cache.Stats().Routes {
				if len(route.Audit.Findings) > 0 && found[route.Name] == 0 {
					found[route.Name] = (tick + 1) * 100 * time.Millisecond
				}
			}
		}
	}
	var same uint64
	for _, route := range cached.cache.Stats().Routes {
		same += route.Audit.Same
	}
	if same < 10 {
		t.Errorf("only %d checks found a page right, so a lack of findings shows nothing", same)
	}
	return found
}

func TestAuditsFindEachOmissionThatMakesAFifthOfARoutesHitsWrong(t *testing.T) {
	for i, omission := range omissions {
		streams := newStreams()
		if !*long && i >= 2 {
			break
		} else if !*long {
			streams = streams[:2]
		}
		t.Run(omission, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				found := runStreams(t, "hand-written, "+omission, streams, 10*time.Minute)
				for _, s := range streams {
					after := found[s.routes[max(slices.IndexFunc(s.routes, func(route string) bool { return found[route] > 0 }), 0)]]
					if s.wrong > 0 {
						t.Logf("%s: %d%% wrong; found after %v", s.routes, 100*s.wrong/s.sampled, after)
					}
					if 5*s.wrong >= s.sampled && after == 0 {
						t.Errorf("%s has no finding", s.routes)
					}
				}
				if !*long && len(found) == 0 {
					t.Error("nothing was found")
				}
			})
		})
	}
}

func TestAuditsRaiseNoFindingWhenNothingIsLeftOut(t *testing.T) {
	streams, length := newStreams()[:2], 5*time.Minute
	if *long {
		streams, length = newStreams(), time.Hour
	}
	synctest.Test(t, func(t *testing.T) {
		if found := runStreams(t, "hand-written", streams, length); len(found) > 0 {
			t.Errorf("findings after %v", found)
		}
	})
}
