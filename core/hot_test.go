package core_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/accesslog"
)

func (in *instance) ask(uri string, times int, header ...string) {
	for range times {
		in.get(uri, header...)
	}
}

func (in *instance) expectHot(n int, uris ...string) {
	in.shop.Helper()
	got := in.Hot(n)
	if !slices.EqualFunc(got, uris, func(h core.HotURL, uri string) bool { return h.URL == shopSite.Base+uri }) {
		in.shop.Errorf("Hot(%d) = %v, want %v", n, got, uris)
	}
}

func TestHotRanksWhatClientsAskFor(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		s.policy.Public, s.policy.IgnoreQuery = false, []string{"utm_*"}
		in := s.join()
		in.ask("/p/1", 10)
		in.ask("/p/2?b=2&a=1&utm_source=mail", 30)
		in.ask("/p/3", 10, "Accept-Language: de")
		in.ask("/p/3", 10, "Accept-Language: fr")
		in.ask("/p/missing", 50)
		in.ask("/p/private", 50, "Cookie: sid=a")
		in.warm(slices.Values([]string{"/p/warmed"}), core.WarmOptions{Site: core.Site{Base: shopSite.Base, Header: http.Header{"Accept-Language": {"de"}}}})

		in.expectHot(10, "/p/2?a=1&b=2", "/p/3", "/p/1")
		in.expectHot(1, "/p/2?a=1&b=2")
		in.expectHot(-1)
		if got := in.Hot(1)[0].Requests; got != 30 {
			t.Errorf("the hottest has %d requests, want 30", got)
		}
	})
}

func TestHotLeavesOutScopedURLs(t *testing.T) {
	s := newShop(t)
	s.policy = core.Policy{TTL: time.Minute, Scope: shopByHeader}
	in := s.join()
	in.ask("/p/orders", 10, "X-Client: ann")
	in.expectHot(10)
}

func TestHotOutlastsEntriesAndFavoursRecentTraffic(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.policy.TTL = time.Minute
		in := s.join()
		in.ask("/p/old", 200)
		time.Sleep(5 * time.Minute)
		in.ask("/p/new", 50)
		in.expectHot(2, "/p/old", "/p/new")
		for range 4 { // 150 requests in all, against 200
			time.Sleep(31 * time.Minute)
			in.ask("/p/new", 25)
		}
		in.expectHot(1, "/p/new")
	})
}

func TestHotFindsTheTopAmongMoreURLsThanMemoryHolds(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Options.MaxMemory = 256 << 10
	in, n := s.join(), size(3000, 1_000_000)
	for i := range n {
		in.get(shopCold())
		if i%10 == 0 {
			in.get(shopPage(i / 10 % 10))
		}
	}
	got := in.Hot(10)
	for i := range 10 {
		if !slices.ContainsFunc(got, func(h core.HotURL) bool { return h.URL == shopSite.Base+shopPage(i) }) {
			t.Fatalf("%s is not in %v", shopPage(i), got)
		}
	}
	if all := len(in.Hot(n)); all > 1<<15 {
		t.Errorf("it holds %d URLs", all)
	}
}

func TestHotListRestoresTheKeysAfterRedisIsLost(t *testing.T) {
	bubble(t, func(t *testing.T) {
		uris := []string{"/p/1", "/p/a%2Fb?q=x+y&r=%26", "/p/caf%C3%A9", "/p/a|b^c?f[0]={1}"}
		s := newShop(t).withRedis()
		a := s.join()
		for _, uri := range uris {
			a.ask(uri, 3)
		}
		var saved bytes.Buffer
		for _, hot := range a.Hot(100) {
			fmt.Fprintln(&saved, hot.URL, hot.Requests)
		}
		s.Redis.RestartEmpty()
		time.Sleep(promise) // The instance learns of the loss.

		list, err := accesslog.Read(&saved, accesslog.Options{})
		if err != nil || !slices.Equal(list.Top, a.Hot(100)) {
			t.Errorf("read back %v, %v; want %v", list.Top, err, a.Hot(100))
		}
		if _, err := a.Warm(t.Context(), list.URLs(), core.WarmOptions{}); err != nil { // its own copies must not count
			t.Fatal(err)
		}
		b := s.join()
		for _, uri := range uris {
			if got := b.get(uri); !got.hit() {
				t.Fatalf("GET %s = %v", uri, got)
			}
		}
	})
}
