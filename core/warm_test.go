package core_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/heap"
)

// shopBrowser is the header of a signed-in visitor's page load.
var shopBrowser = []string{
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
	"Accept-Encoding: gzip, deflate, br, zstd",
	"Accept-Language: en-GB,en;q=0.9",
	"Cookie: sid=a",
	"Priority: u=0, i",
	"Referer: https://search.example/",
	"Sec-Fetch-Mode: navigate",
	"Upgrade-Insecure-Requests: 1",
	"User-Agent: Mozilla/5.0",
}

// warm is a Warm that must succeed, of the shop's site unless o names another.
func (in *instance) warm(urls iter.Seq[string], o core.WarmOptions) core.WarmReport {
	in.shop.Helper()
	if o.Base == "" {
		o.Site = shopSite
	}
	report, err := in.Warm(in.shop.Context(), urls, o)
	if err != nil {
		in.shop.Fatalf("Warm: %v\n%+v", err, report)
	}
	return report
}

func TestWarmMakesABrowsersFirstRequestAHit(t *testing.T) {
	compress := func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Vary", "Accept-Encoding")
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		return false
	}
	for name, hook := range map[string]shopHook{"plain": func(http.ResponseWriter, *http.Request) bool { return false }, "compressed": compress} {
		test := func(s *shop, warming, serving *instance) {
			s.hook(hook)
			if got := warming.warm(shopPages(50), core.WarmOptions{}); got.Warmed != 50 {
				s.Fatalf("the first run: %+v", got)
			}
			for uri := range shopPages(50) {
				if got := serving.get(uri, shopBrowser...); !got.hit() {
					s.Fatalf("GET %s = %v", uri, got)
				}
			}
			if got := serving.warm(shopPages(60), core.WarmOptions{}); got.Fresh != 50 || got.Warmed != 10 || s.Calls.Load() != 60 {
				s.Fatalf("the second run: %+v", got)
			}
		}
		subtest(t, name+" alone", func(t *testing.T) {
			s := newShop(t)
			in := s.join()
			test(s, in, in)
		})
		subtest(t, name+" on another instance", func(t *testing.T) {
			s := newShop(t).withRedis()
			test(s, s.join(), s.join())
		})
	}
}

func TestWarmSpellsAURLAsABrowserDoes(t *testing.T) {
	for url, sent := range map[string]string{
		"/p/café?q=é ü#top":           "/p/caf%C3%A9?q=%C3%A9%20%C3%BC",
		"/p/a%2fb|c":                  "/p/a%2fb|c",
		"/p/1?next=http://x.example/": "/p/1?next=http://x.example/",
		"http://shop.example/p/1?a=/": "/p/1?a=/",
	} {
		in := newShop(t).join()
		in.warm(slices.Values([]string{url}), core.WarmOptions{})
		in.expect(sent, Hit)
	}
}

func TestWarmReportsWhatBecameOfEachURL(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		s.policy.Exists = func(r *http.Request) bool { return r.PathValue("id") != "filtered" }
		s.hook(func(w http.ResponseWriter, r *http.Request) bool {
			switch r.PathValue("id") {
			case "private":
				w.Header().Set("Cache-Control", "private")
			case "cookie":
				w.Header().Set("Set-Cookie", "a=b")
			case "broken":
				w.WriteHeader(http.StatusBadGateway)
			case "busy":
				w.WriteHeader(http.StatusTooManyRequests)
			case "panic":
				panic("boom")
			}
			return false
		})
		reasons := map[string]string{
			"/p/1":       "",
			"/p/missing": "404", "/p/filtered": "404",
			"/p/private": "private", "/p/cookie": "cookie", "/plain": "cached route", "/nowhere": "cached route",
			"/p/broken": "502", "/p/busy": "429", "/p/panic": "boom", "p/1": "want a path",
		}
		got, err := s.join().Warm(t.Context(), func(yield func(string) bool) {
			for url := range reasons {
				yield(url)
			}
		}, core.WarmOptions{Site: shopSite})
		if err == nil || got.Warmed != 1 || got.NotFound != 2 || got.Uncacheable != 4 || got.Failed != 4 || len(got.Problems) != 10 {
			t.Errorf("%v\n%+v", err, got)
		}
		for _, p := range got.Problems {
			if !strings.Contains(p.Reason, reasons[p.URL]) {
				t.Errorf("%s: %q, want it to mention %q", p.URL, p.Reason, reasons[p.URL])
			}
		}
	})
}

func TestWarmThatStoresNothingIsAnError(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden, http.StatusInternalServerError} {
		s := newShop(t)
		s.answer(status)
		got, err := s.join().Warm(t.Context(), shopPages(150), core.WarmOptions{Site: shopSite})
		if err == nil || !strings.Contains(err.Error(), fmt.Sprint("status ", status)) || len(got.Problems) != 100 {
			t.Errorf("status %d: %v, with %d problems", status, err, len(got.Problems))
		}
	}
}

func TestWarmNamesTheHeadersThatItWasNotGiven(t *testing.T) {
	for name, test := range map[string]struct {
		public  bool
		vary    string
		traffic []string // a client's header, seen before
		missing []string
	}{
		"not Public":       {missing: []string{"Accept", "Accept-Language"}},
		"Vary":             {public: true, vary: "X-Plan", missing: []string{"X-Plan"}},
		"seen in traffic":  {traffic: []string{"X-Tenant: 1"}, missing: []string{"X-Tenant"}},
		"set by the proxy": {public: true, traffic: []string{"X-Forwarded-Proto: https"}, missing: []string{"X-Forwarded-Proto"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.policy.Public = test.public
			s.hook(func(w http.ResponseWriter, _ *http.Request) bool { w.Header().Set("Vary", test.vary); return false })
			in := s.join()
			if test.traffic != nil {
				in.get(shopCold(), test.traffic...)
			}
			for range 2 { // finding its own entries is no success either
				got, err := in.Warm(t.Context(), shopPages(3), core.WarmOptions{Site: shopSite})
				if err == nil || !strings.Contains(err.Error(), test.missing[0]) || got.Mismatched != 3 || !slices.Equal(got.MissingHeaders, test.missing) {
					t.Errorf("%v\n%+v", err, got)
				}
			}

			site, header := core.Site{Base: shopSite.Base, Header: http.Header{"User-Agent": nil}}, []string{}
			for _, name := range test.missing {
				site.Header[strings.ToLower(name)], header = []string{"x"}, append(header, name+": x")
			}
			in.warm(shopPages(3), core.WarmOptions{Site: site})
			in.expect("/p/1", Hit, header...)
		})
	}
}

func TestWarmNeedsAHostUnlessThePolicyIgnoresIt(t *testing.T) {
	for _, ignore := range []bool{false, true} {
		s := newShop(t)
		s.policy.IgnoreHost = ignore
		if got, err := s.join().Warm(t.Context(), shopPages(1), core.WarmOptions{}); (err == nil) != ignore {
			t.Errorf("IgnoreHost %t: %v\n%+v", ignore, err, got)
		}
	}
}

func TestWarmNamesABadOption(t *testing.T) {
	in := newShop(t).join()
	expect := func(o core.WarmOptions, want string) {
		t.Helper()
		if _, err := in.Warm(t.Context(), shopPages(1), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want an error about %s", o, err, want)
		}
	}
	expect(core.WarmOptions{Concurrency: -1}, "WarmOptions.Concurrency")
	expect(core.WarmOptions{Concurrency: 513}, "WarmOptions.Concurrency")
	expect(core.WarmOptions{Site: core.Site{Base: "shop.example"}}, "Site.Base is")
	expect(core.WarmOptions{Site: core.Site{Base: "http://shop.example/v1"}}, "Site.Base is")
	expect(core.WarmOptions{Site: core.Site{Header: http.Header{"cookie": {"sid=a"}}}}, "Site.Header has")
	in.Attach(nil)
	expect(core.WarmOptions{}, "Attach")
	_ = in.Close()
	expect(core.WarmOptions{}, "closed")
}

func TestWarmKeepsToItsLimitsAndTheOrigins(t *testing.T) {
	for name, test := range map[string]struct {
		options core.WarmOptions
		origin  core.Origin
		peak    int64
		seconds float64
	}{
		"by default":           {peak: 8, seconds: 2.5},
		"Concurrency":          {options: core.WarmOptions{Concurrency: 2}, peak: 2, seconds: 10},
		"Rate":                 {options: core.WarmOptions{Rate: 8}, peak: 1, seconds: 25},
		"Origin.MaxConcurrent": {origin: core.Origin{MaxConcurrent: 4}, peak: 4, seconds: 5},
		"Origin.Rate":          {origin: core.Origin{Rate: 5}, peak: 1, seconds: 40},
	} {
		Bubble(t, func(t *testing.T) {
			s := newShop(t)
			s.Options.Origin = test.origin
			s.slow(100 * time.Millisecond)
			start := time.Now()
			got := s.join().warm(shopPages(200), test.options)
			if took := time.Since(start).Seconds(); got.Warmed != 200 || s.peak.Load() != test.peak || took < 0.99*test.seconds || took > 1.1*test.seconds {
				t.Errorf("%s: %d warmed, %d at once, in %.2f s", name, got.Warmed, s.peak.Load(), took)
			}
		})
	}
}

func TestWarmTellsItsProgressAndStopsWhenAsked(t *testing.T) {
	for name, closing := range map[string]bool{"canceled": false, "closed": true} {
		Bubble(t, func(t *testing.T) {
			in := newShop(t).join()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			time.AfterFunc(5505*time.Millisecond, func() {
				if closing {
					_ = in.Close()
				} else {
					cancel()
				}
			})
			var told []int
			got, err := in.Warm(ctx, shopPages(1e9), core.WarmOptions{
				Site: shopSite, Rate: 100, Progress: func(r core.WarmReport) { told = append(told, r.Warmed) },
			})
			if err == nil || !strings.Contains(err.Error(), name) || errors.Is(err, context.Canceled) == closing || got.Warmed != 550 || got.Failed > 0 {
				t.Errorf("%s: %v\n%+v", name, err, got)
			}
			if len(told) != 6 || !slices.IsSorted(told) || told[5] != got.Warmed {
				t.Errorf("progress: %v", told)
			}
		})
	}
}

func TestWarmGoesOnAfterAHandlerThatHangs(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.hook(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.PathValue("id") == "0" {
				<-t.Context().Done()
			}
			return false
		})
		got, _ := s.join().Warm(t.Context(), shopPages(5), core.WarmOptions{Site: shopSite, Concurrency: 1})
		if got.Failed != 1 || got.Warmed != 4 {
			t.Errorf("%+v", got)
		}
	})
}

// A short TTL gives few URLs about the density of 1.2 million at 30 minutes.
func TestWarmSpreadsExpiriesEvenly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s, n := newShop(t), size(4000, 1_200_000)
		s.Options.MaxMemory = 4 << 30
		s.policy.TTL = time.Duration(size(10, 1800)) * time.Second
		in := s.join()
		report := in.warm(shopPages(n), core.WarmOptions{})

		seconds := map[int64]int{}
		for uri := range shopPages(n) {
			seconds[in.freshUntil(uri).Unix()]++
		}
		peak, even := 0, float64(n)/(0.2*s.policy.TTL.Seconds())
		for _, count := range seconds {
			peak = max(peak, count)
		}
		t.Logf("%d URLs over %d seconds: at most %d in one, %.3f times the even share", n, len(seconds), peak, float64(peak)/even)
		if float64(peak) > 1.1*even || report.PeakExpiries != peak {
			t.Errorf("the peak is %d, reported as %d; the even share is %.0f", peak, report.PeakExpiries, even)
		}
	})
}

func (in *instance) freshUntil(uri string) time.Time {
	in.shop.Helper()
	found, err := in.Inspect(in.shop.Context(), shopSite.Base+uri, nil)
	if err != nil || found.Layer == "" {
		in.shop.Fatalf("Inspect(%s) = %+v, %v", uri, found, err)
	}
	return found.FreshUntil
}

func TestWarmGivesAKeyTheSameLifetimeEachTime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := newShop(t).join(), newShop(t).join()
		a.warm(shopPages(20), core.WarmOptions{})
		b.warm(shopPages(40), core.WarmOptions{})
		for uri := range shopPages(20) {
			if !a.freshUntil(uri).Equal(b.freshUntil(uri)) {
				t.Errorf("%s expires at %v, and at %v", uri, a.freshUntil(uri), b.freshUntil(uri))
			}
		}
	})
}

func TestWarmSuggestsAJitterThatFitsTheRate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const rate = 200
		run := func(jitter float64) core.WarmReport {
			s := newShop(t)
			s.Options.Origin.Rate, s.policy.TTL, s.policy.Jitter = rate, time.Minute, jitter
			// Lifetimes shrink as the run goes on, so that all would expire together.
			start := time.Now()
			s.hook(func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("Cache-Control", fmt.Sprint("max-age=", 60-int(time.Since(start).Seconds())))
				return false
			})
			return s.join().warm(shopPages(1000), core.WarmOptions{})
		}
		first := run(0.01)
		if first.PeakExpiries <= rate || first.FittingJitter <= 0.01 || first.FittingJitter > 0.2 {
			t.Fatalf("with too little jitter: %+v", first)
		}
		if second := run(first.FittingJitter); second.PeakExpiries > rate || second.FittingJitter != 0 {
			t.Errorf("with a jitter of %v: %+v", first.FittingJitter, second)
		}
	})
}

func TestWarmSaysWhenTheEntriesDoNotFit(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		s.Options.MaxMemory, s.Options.MaxRedis, s.padding = 100<<10, 100<<10, strings.Repeat("x", 1000)
		got, err := s.join().Warm(t.Context(), shopPages(1000), core.WarmOptions{Site: shopSite})
		if s.Redis == nil && got.Evicted == 0 || s.Redis != nil && (got.LocalOnly < 800 || err == nil) {
			t.Errorf("%v\n%+v", err, got)
		}
	})
}

func TestWarmSaysWhenRedisIsAway(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		in := s.join()
		s.Redis.Kill()
		if got, err := in.Warm(t.Context(), shopPages(20), core.WarmOptions{Site: shopSite}); err == nil || got.LocalOnly != 20 {
			t.Errorf("%v\n%+v", err, got)
		}
		in.expect("/p/1", Hit)
	})
}

func TestWarmMakesUpForAHiccupOfRedis(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		proxy := s.Redis.Proxy()
		in := s.joinThrough(proxy.Client())
		s.hook(func(http.ResponseWriter, *http.Request) bool {
			if s.Calls.Load() == 10 {
				proxy.Cut()
				time.AfterFunc(700*time.Millisecond, proxy.Heal)
			}
			return false
		})
		if got, err := in.Warm(t.Context(), shopPages(50), core.WarmOptions{Site: shopSite, Concurrency: 1}); err != nil || got.Warmed != 50 {
			t.Fatalf("%+v: %v", got, err)
		}
		if got := s.join().warm(shopPages(50), core.WarmOptions{}); got.Fresh != 50 || s.Calls.Load() > 65 {
			t.Fatalf("after %d origin calls, Redis has %d entries", s.Calls.Load(), got.Fresh)
		}
	})
}

func TestWarmWritesToRedisInBatches(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		const n = 200
		proxy := s.Redis.Proxy()
		in, writes := s.joinThrough(proxy.Client()), 0
		s.padding = "the body"
		proxy.Delay(time.Millisecond)
		var report core.WarmReport
		for _, trip := range proxy.Record(func() { report = in.warm(shopPages(n), core.WarmOptions{Concurrency: 32}) }) {
			for _, command := range trip {
				if command.Mentions(s.padding) {
					writes++
					break
				}
			}
		}
		t.Logf("%d entries in %d round trips", n, writes)
		if report.LocalOnly > 0 || writes == 0 || writes > n/4 {
			t.Fatalf("%d round trips wrote %d entries", writes, n-report.LocalOnly)
		}
	})
}

// BenchmarkWarm shows how time and memory grow with the number of URLs. Its
// handler takes no time, and its pages have 100 bytes.
func BenchmarkWarm(b *testing.B) {
	for _, layer := range []string{"memory", "redis"} {
		for _, n := range []int{120_000, 1_200_000} {
			b.Run(fmt.Sprint(layer, "/", n), func(b *testing.B) {
				for b.Loop() {
					s := newShop(b)
					s.Options.MaxMemory, s.padding = 4<<30, strings.Repeat("x", 98)
					if layer == "redis" {
						s.withRedis().Options.MaxMemory = 64 << 20
					}
					in, before, start := s.join(), heap.Live(), time.Now()
					// In real time Redis can miss a deadline, which the local-only metric shows.
					report, err := in.Warm(b.Context(), shopPages(n), core.WarmOptions{Site: shopSite, Concurrency: 64})
					if report.Warmed != n {
						b.Fatalf("Warm: %v", err)
					}
					b.ReportMetric(float64(time.Since(start).Microseconds())/float64(n), "µs/URL")
					b.ReportMetric(float64(heap.Live()-before)/1e6, "heap-MB")
					b.ReportMetric(float64(report.PeakExpiries)/(float64(n)/360), "peak/even")
					b.ReportMetric(float64(report.LocalOnly), "local-only")
					if s.Redis != nil {
						b.Log("Redis holds", s.Redis.Info("used_memory_human"))
					}
				}
			})
		}
	}
}

func TestWarmCountsItsOwnEvictedEntries(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.Options.MaxMemory, s.padding = 1<<20, strings.Repeat("x", 2000)
		in := s.join()
		warm := func(urls ...string) {
			t.Helper()
			got, err := in.Warm(t.Context(), slices.Values(urls), core.WarmOptions{Site: shopSite})
			s.Check(err)
			gone := slices.DeleteFunc(urls, func(url string) bool { return opsInspect(t, in, url, nil).Layer != "" })
			if off := got.Evicted - len(gone); max(off, -off) > 5 {
				t.Errorf("%d are gone, and the report is %+v", len(gone), got)
			}
		}
		urls := slices.Collect(shopPages(1600))
		s.hook(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == urls[1500] { // meanwhile a crawler's pages push each other out
				for range 500 {
					in.get(shopCold())
				}
			}
			return false
		})
		warm(urls[1500:]...)
		warm(urls[:1500]...)
	})
}
