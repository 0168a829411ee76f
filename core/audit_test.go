package core_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

const audited = "fwd=bypass; detail=audit"

func audits(a *App) core.AuditStats { return a.Cache().Stats().Routes[0].Audit }

// verdicts returns the counts that aren't zero, as in "missed=1 same=2".
func verdicts(a *App) string {
	s := audits(a)
	var counts []string
	for i, n := range []uint64{s.Inconclusive, s.Missed, s.Outdated, s.PerClient, s.Same, s.Varies} {
		if n > 0 {
			counts = append(counts, fmt.Sprint([]string{"inconclusive", "missed", "outdated", "per-client", "same", "varies"}[i], "=", n))
		}
	}
	return strings.Join(counts, " ")
}

// checkEnds waits for a check that has found a difference.
func checkEnds() { time.Sleep(3 * time.Second) }

// priced answers with JSON that has a price, which the test can change.
func priced(price *atomic.Int64, tags ...string) Handler {
	return func(c Call) {
		core.Tag(c.R.Context(), tags...)
		c.Say(`{"name":"tea","offers":[{"price":`, price.Load(), `}]}`)
	}
}

func TestAuditIsATrickleThatLeavesTheFirstHitsAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		audit       float64
		gap         time.Duration
		least, most int64 // checks in the 6,000 hits after the first 10,000
	}{
		"one in a thousand":     {0, 100 * time.Millisecond, 5, 6},
		"one every ten seconds": {0, 4 * time.Millisecond, 3, 3},
		"another share":         {0.01, time.Millisecond, 25, 100},
		"off":                   {-1, 100 * time.Millisecond, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			Run(t, func(a *App) {
				a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: c.audit}, Text("page"))
				a.Attach()
				for range 10_000 {
					a.Fetch("/p")
				}
				synctest.Wait()
				if c.audit <= 0 {
					a.WantCalls(1)
				}
				before := a.Calls.Load()
				for range 6000 {
					a.Fetch("/p").Is(200, "page")
					time.Sleep(c.gap)
				}
				if checks := a.Calls.Load() - before; checks < c.least || checks > c.most {
					t.Errorf("%d checks, want %d to %d", checks, c.least, c.most)
				}
				a.Equal("checks that were the same", audits(a).Same, a.Calls.Load()-1)
			})
		})
	}
}

func TestAuditFindsAMissedInvalidationAndReplacesTheEntryEverywhere(t *testing.T) {
	Each(t, func(a *App) {
		var price atomic.Int64
		price.Store(4711)
		in, other := a, a.WithRedis().Instance()
		in.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, priced(&price, "product:7"))
		other.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: -1}, priced(&price, "product:7")) // it can't find out for itself
		in.Get("/p")
		old := other.Get("/p").Body
		price.Store(4712)
		in.Get("/p").Is(200, old).Via(Hit)
		checkEnds()

		a.Equal("verdicts", verdicts(in), "missed=1")
		f := audits(in).Findings[0]
		a.Equal("the finding", fmt.Sprint(f.PerClient, f.Differs, f.Tags), "false [$.offers[].price] [product:7]")
		lines := in.Logs.Lines("missed invalidation")
		if len(lines) != 1 || !strings.Contains(lines[0], "/p") || !strings.Contains(lines[0], "product:7") || strings.Contains(lines[0], "471") {
			a.Errorf("the log has %q", lines)
		}
		for _, each := range []*App{other, in} {
			each.Get("/p").Is(200, strings.Replace(old, "4711", "4712", 1))
		}
	})
}

func TestAuditTakesAnOldCopyForAMissOnlyWhereTheAppInvalidates(t *testing.T) {
	Run(t, func(a *App) {
		var price atomic.Int64
		a.Route("/p/{id}", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, priced(&price))
		change := func(url string) {
			a.Get(url)
			time.Sleep(5 * time.Second)
			a.Get(url)
			price.Add(1)
			a.Get(url)
			checkEnds()
		}
		change("/p/1")
		change("/p/1") // That the audit has expired it is no sign of the app's.
		a.Equal("outdated, missed, findings", fmt.Sprint(audits(a).Outdated, audits(a).Missed, len(audits(a).Findings)), "2 0 0")
		a.Equal("warnings", a.Logs.Count("level=WARN"), 0)

		a.Check(a.Cache().Invalidate(a.Context(), "/p/2"))
		a.Get("/p/2")
		change("/p/3")
		a.Equal("missed, findings", fmt.Sprint(audits(a).Missed, len(audits(a).Findings)), "1 1")
		time.Sleep(time.Hour)
		a.Equal("findings an hour later", len(audits(a).Findings), 0)
	})
}

func TestAuditThatRacesAWriteProvesNothing(t *testing.T) {
	Run(t, func(a *App) {
		var price atomic.Int64
		a.WithRedis().Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, priced(&price, "tea"))
		fleet := a.Fleet(2)
		fleet[0].Get("/p")
		price.Add(1)
		fleet[0].Get("/p").Via(Hit)
		time.Sleep(1500 * time.Millisecond)
		a.Check(fleet[1].Cache().InvalidateTags(a.Context(), "tea"))
		checkEnds()
		a.Equal("verdicts", verdicts(fleet[0]), "inconclusive=1")

		t.Log("nor does one that can't hear of writes")
		checkEnds()
		fleet[0].Get("/p")
		fleet[0].Network().Cut()
		price.Add(1)
		fleet[0].Get("/p")
		checkEnds()
		a.Equal("verdicts", verdicts(fleet[0]), "inconclusive=2")
	})
}

func TestAuditRaisesNoFindingInAnHourOfPagesThatTellTheTime(t *testing.T) {
	t.Parallel()
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, page := range map[string]func(n int) string{
		"nanoseconds": func(int) string { return `{"at":"` + time.Now().Format(time.RFC3339Nano) + `"}` },
		"seconds":     func(int) string { return "<p>read at " + time.Now().Format(time.RFC1123) },
		"minutes":     func(int) string { return "<p>as of " + time.Now().Format(time.Kitchen) },
		"unix":        func(int) string { return fmt.Sprint(`{"now":`, time.Now().Unix(), `}`) },
		"ago":         func(int) string { return fmt.Sprintf("<p>posted %.0f minutes ago", time.Since(start).Minutes()) },
		"countdown":   func(int) string { return fmt.Sprintf(`{"left":%.0f}`, 1e5-time.Since(start).Seconds()) },
		"many fields": func(int) string {
			fields := []string{`"at":"` + time.Now().Format(time.DateTime) + `"`}
			for i := range 200 {
				fields = append(fields, fmt.Sprintf(`"%c%c":%d`, 'a'+i/26, 'A'+i%26, i))
			}
			return "{" + strings.Join(fields, ",") + "}"
		},
		"nonce": func(n int) string { return fmt.Sprint("<input value=", n, ">") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			Run(t, func(a *App) {
				a.Route("/p", core.Policy{TTL: 2 * time.Hour, Public: true, Audit: 1}, func(c Call) {
					core.Tag(c.R.Context(), "news")
					c.Say(page(c.N))
				})
				a.Attach()
				for i := range 360 {
					a.Fetch("/p", From(fmt.Sprint("203.0.113.", i%200)))
					time.Sleep(10 * time.Second)
				}
				if s := audits(a); s.Varies < 50 || s.Varies+s.Same != 359 || a.Logs.Count("level=WARN") > 0 {
					t.Errorf("%s; the log:\n%s", verdicts(a), a.Logs)
				}
			})
		})
	}
}

func TestAuditSeesAMissedInvalidationBesideATimestampAndARequestID(t *testing.T) {
	Run(t, func(a *App) {
		var price atomic.Int64
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, func(c Call) {
			core.Tag(c.R.Context(), "tea")
			c.Set(fmt.Sprint("X-Stock: ", price.Load()))
			c.Say(`{"id":`, c.N, `,"at":"`, time.Now().Format(time.DateTime), `","by":{"ann@example.com":`, price.Load(), `}}`)
		})
		a.Get("/p")
		time.Sleep(time.Minute)
		price.Add(1)
		a.Get("/p")
		checkEnds()
		a.Equal("what differs", audits(a).Findings[0].Differs, "[$.by.* the header X-Stock]")
	})
}

func TestAuditFindingHidesKeysThatAreData(t *testing.T) {
	type change struct{ before, after, want string }
	Table(t, map[string]change{
		"a field":                    {`{"offer":{"price":1,"stock":2}}`, `{"offer":{"price":3,"stock":2}}`, "[$.offer.price]"},
		"a key that came":            {`{"likes":{"ann":1}}`, `{"likes":{"ann":1,"bo":1}}`, "[$.likes.*]"},
		"a key that went":            {`{"n":1,"ann":{"bo":1}}`, `{"n":1}`, "[$.*]"},
		"a list's first":             {`{"likes":[]}`, `{"likes":[{"ann":1}]}`, "[$.likes $.likes[].*]"},
		"keys of like objects":       {`{"ann":{"age":1},"bo":{"age":2}}`, `{"ann":{"age":3},"bo":{"age":2}}`, "[$.*.age]"},
		"a key among other data":     {`{"ann":1,"bo1984":2}`, `{"ann":3,"bo1984":2}`, "[$.*]"},
		"a key beside a noisy one":   {`{"x509":"#","price":1}`, `{"x509":"#","price":2}`, "[$.*]"},
		"an object like a noisy one": {`{"request":{"id":"#"},"product":{"id":1}}`, `{"request":{"id":"#"},"product":{"id":2}}`, "[$.*.id]"},
		"a field beside one such":    {`{"@id":1,"name":2,"price":3}`, `{"@id":1,"name":2,"price":4}`, "[$.price]"},
	}, func(a *App, c change) {
		page := func(body string) Handler { // # differs on every call
			return func(c Call) { Text(strings.ReplaceAll(body, "#", fmt.Sprint("r", c.N)), `Cache-Groups: "p"`)(c) }
		}
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(page(c.before), page(c.after)))
		a.Get("/p")
		a.Get("/p")
		checkEnds()
		if audits(a).Missed != 1 {
			a.Fatal(verdicts(a))
		}
		a.Equal("what differs", audits(a).Findings[0].Differs, c.want)
		a.Equal("log lines with a name", a.Logs.Count("ann"), 0)
	})
}

// oneInFive shows a banner to the visitors at every fifth address.
func oneInFive(c Call) {
	host, _, _ := strings.Cut(c.R.RemoteAddr, ":")
	c.Say(`{"banner":`, strings.HasSuffix(host, "0") || strings.HasSuffix(host, "5"), `}`)
}

func TestAuditFindsAPageThatDiffersForOneVisitorInFive(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a := New(t)
		a.Route("/p", core.Policy{TTL: time.Hour}, oneInFive)
		a.Attach()
		a.Fetch("/p", From("203.0.113.1"))
		a.Fetch("/p", From("203.0.113.2"))
		// Which hits are checked is random. The chance that 150 checks all miss is one in 10^14.
		random, start := rand.New(rand.NewPCG(1, 1)), time.Now()
		for hits := 0; hits%100 != 0 || audits(a).PerClient == 0; hits++ {
			a.Fetch("/p", From(fmt.Sprint("203.0.113.", random.IntN(250))))
			if hits > 170_000 {
				t.Fatalf("not found: %s", verdicts(a))
			}
			time.Sleep(10 * time.Millisecond)
		}
		t.Logf("found after %v: %s", time.Since(start), verdicts(a))
		a.Equal("what differs", audits(a).Findings[0].Differs, "[$.banner]")
	})
}

func TestAuditStopsTheFleetSharingAKeyThatDependsOnItsClientForOneTTL(t *testing.T) {
	Each(t, func(a *App) {
		a.WithRedis().Route("/p", core.Policy{TTL: time.Minute, Audit: 1}, oneInFive)
		fleet := a.Fleet(2)
		visit := func(in *App, n int) *Reply { return in.Get("/p", From(fmt.Sprint("203.0.113.", n))) }
		visit(fleet[0], 1)
		visit(fleet[0], 2)
		visit(fleet[0], 3).Via(Hit)
		visit(fleet[0], 5).Is(200, `{"banner":true}`).Via(audited)
		checkEnds()
		a.Equal("verdicts", verdicts(fleet[0]), "per-client=1 same=1")

		for n := 11; n < 60; n++ {
			visit(fleet[n%2], n).Is(200, fmt.Sprint(`{"banner":`, n%5 == 0, `}`))
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		visit(fleet[0], 1)
		visit(fleet[0], 2)
		visit(fleet[0], 3).Via(Hit)
	})
}

func TestAuditOnlyReportsAPublicPageThatDependsOnItsUser(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Mirror("Cookie", "Cache-Control: public, max-age=600"))
		a.Get("/p")
		a.Get("/p", "Cookie: session=ann").Is(200, "").Via(Hit)
		a.Get("/p", "Cookie: session=ann").Is(200, "session=ann").Via(audited).Has("Cache-Control: private, max-age=600")
		a.Get("/p").Is(200, "").Via(Hit)
		checkEnds()
		a.Equal("verdicts", verdicts(a), "per-client=1 same=1")
		a.Get("/p", "Cookie: session=bo").Is(200, "").Via(Hit)
	})
}

func TestAuditKeepsNobodyWaitingWhereThePolicySaysSo(t *testing.T) {
	Table(t, map[string]core.Policy{"logical": {Refresh: core.Logical}, "early": {EarlyRefresh: true}}, func(a *App, p core.Policy) {
		p.TTL, p.Audit = time.Hour, 1
		a.Route("/p", p, Slow(oneInFive))
		a.Get("/p", From("203.0.113.1"))
		a.Get("/p", From("203.0.113.2"))
		for _, visitor := range []string{"203.0.113.3", "203.0.113.5"} {
			a.Get("/p", From(visitor)).Via(Hit).After(0)
			checkEnds()
		}
		a.Equal("verdicts", verdicts(a), "per-client=1 same=1")
	})
}

func TestAuditSkipsWhatOnlyAClientCouldCheckIfNoneMayWait(t *testing.T) {
	scope := func(*http.Request) string { return "ann" }
	Run(t, func(a *App) {
		a.Route("/logical", core.Policy{TTL: time.Hour, Audit: 1, Scope: scope, Refresh: core.Logical}, Text("page"))
		a.Route("/slow", core.Policy{TTL: time.Hour, Audit: 1, Scope: scope}, func(c Call) { time.Sleep(2 * time.Second); c.Say("page") })
		for _, url := range []string{"/logical", "/slow"} {
			a.Get(url)
			a.Get(url).Via(Hit)
		}
		for _, route := range a.Cache().Stats().Routes {
			a.Equal("skipped checks of "+route.Name, route.Audit.Skipped, 1)
		}
	})
}

func TestAuditTakesNoWriteDuringItsCheckForADifferenceBetweenClients(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("v1"), Text("v1"), Text("v2"), Text("v3")))
		a.Get("/p")
		a.Get("/p")
		a.Get("/p").Is(200, "v2")
		checkEnds()
		a.Equal("verdicts", verdicts(a), "outdated=1 same=1")
	})
}

func TestAuditEndsTheCopyOfAPageThatIsNoLongerForSharing(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("page"), Text("page", "Cache-Control: private")))
		a.Get("/p")
		a.Get("/p").Via(Hit)
		a.Get("/p").Via("fwd=miss; detail=private")
	})
}

func TestAuditGivesTheCopyToAClientWhoseCheckFails(t *testing.T) {
	hangs := func(c Call) { <-c.R.Context().Done(); c.Say("too late") }
	Table(t, map[string]Handler{"500": Status(500), "429": Status(429), "hangs": hangs}, func(a *App, fails Handler) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("page"), fails))
		for range 4 {
			a.Get("/p").Is(200, "page").Within(5 * time.Second)
			time.Sleep(2 * time.Minute)
		}
		a.WantCalls(4)
		a.Equal("verdicts", verdicts(a), "inconclusive=3")
	})
}

func TestAuditLeavesAPanicInAClientsCheckToTheAppsRecovery(t *testing.T) {
	Each(t, func(a *App) {
		panics := func(Call) { panic("oops") }
		a.Route("/p", Recovery(a), core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("page"), Text("page"), panics, Text("page")))
		a.Get("/p")
		a.Get("/p").Via(Hit)
		a.Get("/p").Is(500, "recovered oops")
		a.Get("/p").Is(200, "page").Via(Hit)
		a.Equal("verdicts", verdicts(a), "inconclusive=1 same=2")
	})
}

func TestAuditGoesOnAfterAClientsCheckThatNeverReturns(t *testing.T) {
	Run(t, func(a *App) {
		released := make(chan struct{})
		hangs := func(Call) { <-released }
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("page"), Text("page"), hangs, Text("page")))
		a.Get("/p")
		a.Get("/p")
		stuck := a.Start(a.Request(http.MethodGet, "/p"))
		time.Sleep(10 * time.Second)
		a.Get("/p").Via(Hit)
		close(released)
		a.Await(stuck)
		a.Equal("verdicts", verdicts(a), "inconclusive=1 same=2")
	})
}

func TestAuditKeepsTheAnswerOfAClientThatIsSlowToReadIt(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Audit: 1, Scope: func(*http.Request) string { return "ann" }}, Text("page"))
		a.Get("/p")
		gone := make(chan struct{})
		holding{gone: gone}.ask(a, "/p")
		time.Sleep(time.Minute)
		close(gone)
		checkEnds()
		a.Equal("checks that found the same", audits(a).Same, 1)
	})
}

func TestAuditLeavesAnOriginAloneThatHasNoRoom(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Text("page"))
		a.Route("/slow", core.Policy{TTL: time.Hour}, Slow(Text("page")))
		a.Get("/p")
		a.Check(a.Cache().SetShare(a.Context(), 0.9))
		a.Get("/p").Via(Hit)
		a.Get("/p").Via(Hit)
		a.WantCalls(1)

		a.Check(a.Cache().SetShare(a.Context(), 1))
		a.Get("/p")
		slow := a.Start(a.Request(http.MethodGet, "/slow"))
		synctest.Wait()
		a.Get("/p").Via(Hit).After(0) // It was this client's turn to be checked in line.
		a.Await(slow)
		a.WantCalls(3)
	})
}

func TestAuditDoesNotTrustAnETag(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(File("old", `Etag: "1"`), File("new", `Etag: "1"`)))
		a.Get("/p")
		a.Get("/p").Is(200, "old")
		checkEnds()
		a.Get("/p").Is(200, "new")
	})
}

func TestAuditEndsTheCopyOfAPageThatHasBeenWithdrawn(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("page", `Cache-Groups: "docs"`), Status(403)))
		a.Get("/p")
		a.Get("/p").Is(200, "page")
		checkEnds()
		f := audits(a).Findings[0]
		a.Equal("the finding", fmt.Sprint(f.Differs, f.Tags), "[the status] [docs]")
		a.Equal("the status", a.Get("/p").Via("fwd=stale; detail=status").Status, 403)
	})
}

func TestAuditChecksAScopedPageWithItsClientsOwnRequests(t *testing.T) {
	Table(t, Same("missed=1", "per-client=1"), func(a *App, want string) {
		var price atomic.Int64
		tenant := core.Policy{TTL: time.Hour, Audit: 1, Scope: func(*http.Request) string { return "acme" }}
		a.Route("/p", tenant, func(c Call) {
			core.Tag(c.R.Context(), "tea")
			if want == "per-client=1" {
				c.Say(c.R.Header.Get("Authorization"))
			}
			c.Say(price.Load())
		})
		a.Get("/p", "Authorization: ann")
		if want == "missed=1" {
			price.Add(1)
		}
		own := a.Get("/p", "Authorization: bo").Via(audited).Body
		a.Get("/p", "Authorization: bo").Is(200, own).Via(Hit)
		a.Get("/p", "Authorization: cy").Via(audited)
		a.Get("/p", "Authorization: di").Via(Hit)
		checkEnds()
		a.Get("/p", "Authorization: bo").Is(200, own).Via(audited)
		a.Equal("verdicts", verdicts(a), want)
	})
}

func TestAuditLooksThroughTheCachedPartsOfAPage(t *testing.T) {
	Run(t, func(a *App) {
		var price atomic.Int64
		a.Route("/page", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, func(c Call) {
			c.Say(a.Serve(a.Request(http.MethodGet, "/part").WithContext(c.R.Context())).Body)
		})
		a.Route("/part", core.Policy{TTL: time.Hour, Public: true}, priced(&price, "tea"))
		a.Get("/page")
		price.Add(1)
		a.Get("/page")
		checkEnds()
		a.Equal("verdicts", verdicts(a), "missed=1")
	})
}
