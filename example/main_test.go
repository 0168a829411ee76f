package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/testdata/apptest"
)

var quiet = slog.New(slog.DiscardHandler)

// open runs the shop until the test ends, and returns the URL that it prints.
func open(t *testing.T, c config) string {
	t.Helper()
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- run(t.Context(), c, out, quiet)
		out.Close()
	}()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if base := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text()); base != "" {
			go func() { _, _ = io.Copy(io.Discard, printed) }()
			return base
		}
	}
	t.Fatal("the shop printed no address")
	return ""
}

// ask returns a response as "status [Cache-Status] body".
func ask(t *testing.T, method, url, form string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(form))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%d [%s] %s", response.StatusCode, response.Header.Get("Cache-Status"), body)
}

func TestShopOnEachFramework(t *testing.T) {
	for framework := range routers {
		t.Run(framework, func(t *testing.T) {
			t.Parallel()
			base := open(t, config{framework: framework, warm: true})
			for _, step := range []struct{ method, path, form, want string }{
				{"GET", "/products/7", "", `200 [seawall; hit] {"id":7,"name":"Product 7"}`},
				{"GET", "/prices/7", "", `200 [seawall; fwd=miss; stored] {"cents":759}`},
				{"GET", "/prices/7", "", `200 [seawall; hit] {"cents":759}`},
				{"GET", "/db", "", `"queries":2002`}, // the filter's load, the warm-up and the price
				{"PUT", "/prices/7", "cents=999", `200 []`},
				{"GET", "/prices/7", "", `{"cents":999}`},
				{"PUT", "/prices/7", "cents=free", `400 []`},
				{"GET", "/prices/07", "", `404 [`},
				{"GET", "/products/999998", "", `404 [`}, // the filter checks its first refusal with the database
				{"GET", "/products/999999", "", `404 [seawall; detail=filtered]`},
				{"GET", "/prices/2001", "", `404 [seawall; fwd=miss; stored]`},
				{"POST", "/products", "name=Bucket&cents=250", `201 [] {"id":2001`},
				{"GET", "/products/2001", "", `"name":"Bucket"`},
				{"GET", "/prices/2001", "", `{"cents":250}`},
				{"GET", "/reviews/7", "", `came a day early`},
				{"GET", "/admin/", "", `<title>seawall</title>`},
				{"GET", "/admin/state.json", "", `"fleet":{`},
				{"GET", "/metrics", "", `seawall_requests_total{outcome="memory"`},
			} {
				if got := ask(t, step.method, base+step.path, step.form); !strings.Contains(got, step.want) {
					t.Errorf("%s %s = %.200s; want %s", step.method, step.path, got, step.want)
				}
			}
		})
	}
}

func TestSignedInPageMakesNoQueryOnceWarmAndIsRightAfterAWrite(t *testing.T) {
	for framework, router := range routers {
		apptest.On(t, framework, func(a *apptest.App) {
			s, err := newShop(newDatabase(), nil, quiet)
			a.Check(err)
			a.Cleanup(func() { s.cache.Close() })
			a.Root = router(s)
			a.Check(s.ids.Wait(a.Context()))
			visit := func(cents int, queries int64) {
				a.Helper()
				before := s.db.queries.Load()
				for session, user := range map[string]string{"ann": "Ann", "bo": "Bo"} {
					got := strings.TrimSpace(a.Get("/my/products/7", "Cookie: session="+session).Body)
					a.Equal("the page", got, fmt.Sprintf(`{"cents":%d,"name":"Product 7","user":%q}`, cents, user))
				}
				a.Equal("queries", s.db.queries.Load()-before, queries)
			}
			visit(759, 3)
			visit(759, 0)
			a.Equal("the write", a.Do("PUT", "/prices/7?cents=999").Status, 200)
			visit(999, 1)
			visit(999, 0)
			a.Equal("a stranger", a.Get("/my/products/7", "Cookie: session=cy").Status, 401)
			a.Equal("a missing product", a.Get("/my/products/9999", "Cookie: session=bo").Status, 404)
			for _, page := range []string{"/admin/state.json", "/metrics"} {
				time.Sleep(2 * time.Second)
				a.Equal(page+" has the group", strings.Contains(a.Get(page, "Host: localhost").Body, `"sessions"`), true)
			}
		})
	}
}

func TestRedisFlagJoinsCopiesInOneFleet(t *testing.T) {
	c := config{framework: "gin", redis: apptest.New(t).WithRedis().Redis.Addr}
	for _, base := range []string{open(t, c), open(t, c)} {
		apptest.Eventually(t, "the copies have met", func() bool {
			return strings.Contains(ask(t, "GET", base+"/metrics", ""), "\nseawall_fleet_instances 2\n")
		})
	}
}

func TestTwoCopiesShareEntriesThroughRedis(t *testing.T) {
	apptest.Run(t, func(a *apptest.App) {
		a.WithRedis()
		for _, how := range []string{apptest.Stored, apptest.RedisHit} {
			s, err := newShop(newDatabase(), a.Redis.Client(), quiet)
			a.Check(err)
			a.Cleanup(func() { s.cache.Close() })
			instance := a.Instance()
			instance.Root = routers["gin"](s)
			instance.Get("/products/7").Via(how)
		}
	})
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, c := range map[string]config{
		"-framework":   {framework: "rails"},
		"-stage":       {framework: "gin", stage: "breakdown,flood"},
		"needs -redis": {framework: "gin", stage: "redis-away"},
		"-port":        {framework: "gin", port: -1},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := run(ctx, c, io.Discard, quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("run(%+v) = %v; want an error with %q", c, err, want)
		}
	}
}

func TestAdminIsForLoopbackNamesOnly(t *testing.T) {
	for host, want := range map[string]bool{"127.0.0.1:8080": true, "localhost": true, "localhost.example:8080": false} {
		if got := local(&http.Request{Host: host}); got != want {
			t.Errorf("local(%s) = %v", host, got)
		}
	}
}

// direct is a transport that calls a handler, as a test with a fake clock needs.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), nil
}

// staged returns a warm shop that is called without a network.
func staged(t *testing.T) (*stage, http.Handler) {
	t.Helper()
	s, err := newShop(newDatabase(), nil, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.cache.Close() })
	router := muxRouter(s)
	s.cache.Attach(router)
	if _, err := s.prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	return &stage{shop: s, base: "http://localhost", transport: direct{router}, out: io.Discard}, router
}

func TestRampReopensTheShopUnderItsOwnTraffic(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st, _ := staged(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer st.tasks.Wait()
		defer cancel()
		st.sendOrdinary(ctx)
		if err := st.cache.SetShare(ctx, 0); err != nil {
			t.Fatal(err)
		}
		time.Sleep(15 * time.Second) // the prices expire
		if report, err := st.cache.Ramp(ctx, core.RampOptions{Hold: 2 * time.Second}); err != nil || report.Share != 1 {
			t.Errorf("%+v, %v", report, err)
		}
	})
}

func TestEachSceneShowsAsItsFailure(t *testing.T) {
	program, _ := chooseScenes("all", false)
	for _, sc := range append(program, scenes[0]) {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				st, router := staged(t)
				within := 10 * time.Second
				if sc.name == "capacity" {
					within = 22 * time.Second // it is the one that has to last
				}
				ctx, cancel := context.WithTimeout(t.Context(), calm+within)
				defer cancel()
				st.play(ctx, []scene{sc})

				w := httptest.NewRecorder()
				router.ServeHTTP(w, httptest.NewRequest("GET", "http://localhost/admin/state.json", nil))
				var state struct{ Episodes []struct{ Kind string } }
				if err := json.Unmarshal(w.Body.Bytes(), &state); err != nil {
					t.Fatal(err)
				}
				kinds := []string{}
				for _, e := range state.Episodes {
					kinds = append(kinds, e.Kind)
				}
				if want := strings.TrimPrefix(sc.name, "steady"); strings.Join(slices.Compact(kinds), " ") != want {
					t.Errorf("diagnosed %q; want %q", kinds, want)
				}
			})
		})
	}
}
