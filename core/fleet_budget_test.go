package core_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
)

// fleetLastingBytes returns the size of the entries that will outlive the next
// minute in Redis.
func fleetLastingBytes(f *fleet) (bytes int64) {
	f.awaitStores()
	for _, key := range f.keys(fleetEntries) {
		if f.redis.PTTL(f.t.Context(), key).Val() > time.Minute {
			bytes += f.redis.StrLen(f.t.Context(), key).Val()
		}
	}
	return bytes
}

// fleetFlood has the instances take turns at requests for n new queries of a path.
func fleetFlood(path string, n int, instances ...*fleetInstance) {
	for i := range n {
		instances[i%len(instances)].get(fmt.Sprint(path, "?x=", fleetURLs.Add(1)))
	}
}

func TestFleetSharesOneRedisBudget(t *testing.T) {
	t.Parallel()
	const budget, page = 4 << 20, 20 << 10
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	f.options.MaxRedis, f.padding = budget, strings.Repeat("x", page)
	a, b, c := f.join(server.Client()), f.join(server.Client()), f.join(server.Client())

	redistest.Eventually(t, "half the budget is used", func() bool {
		fleetFlood("/p", 30, a, b, c)
		return fleetLastingBytes(f) > budget/2
	})
	fleetFlood("/p", 3*budget/page, a, b, c)
	fleetFlood("/p", budget/page, f.join(server.Client()))
	if bytes := fleetLastingBytes(f); bytes > budget*5/4 {
		t.Errorf("Redis keeps %d bytes, with a budget of %d", bytes, budget)
	}

	t.Log("past the budget, an entry still reaches its waiters and memory")
	fleetTry(t, func() error {
		url := fleetNewURL()
		finish := f.startFill(a, url)
		f.write(url) // shows if the waiter calls the handler
		waiter := b.start(url)
		finish()
		if got := fleetAwait(t, "the waiter is answered", waiter); !got.is(0) {
			return fmt.Errorf("the waiter got %v", got)
		}
		a.expectInMemory(url)
		return nil
	})
}

func TestFleetRefillsOfOneKeyDoNotUseUpTheBudget(t *testing.T) {
	t.Parallel()
	const budget, page = 1 << 20, 20 << 10
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	f.options.MaxRedis, f.padding = budget, strings.Repeat("x", page)
	in := f.join(server.Client())

	for range 3 * budget / page {
		in.get("/p")
		f.awaitStores()
		in.invalidate(fleetByURL, "/p")
	}
	redistest.Eventually(t, "new entries are kept", func() bool {
		in.get(fleetNewURL())
		return fleetLastingBytes(f) > 3*page
	})
}

func TestFleetGivesNotFoundATenthOfTheBudget(t *testing.T) {
	t.Parallel()
	const budget, page = 4 << 20, 10 << 10
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	f.options.MaxRedis, f.padding = budget, strings.Repeat("x", page)
	f.policy.NotFoundTTL = time.Hour
	f.afterRead = func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			w.WriteHeader(http.StatusNotFound)
		}
	}
	a, b := f.join(server.Client()), f.join(server.Client())

	redistest.Eventually(t, "a 404 is kept", func() bool {
		fleetFlood("/missing", 1, a)
		return fleetLastingBytes(f) > 0
	})
	fleetFlood("/missing", budget/page, a, b)
	if bytes := fleetLastingBytes(f); bytes > budget/10*3/2 {
		t.Errorf("404s take %d bytes of a budget of %d", bytes, budget)
	}
	redistest.Eventually(t, "pages that exist get the rest", func() bool {
		fleetFlood("/p", 30, a, b)
		return fleetLastingBytes(f) > budget/2
	})
}

func TestFleetLeavesRoomForTheAppsOwnWrites(t *testing.T) {
	t.Parallel()
	const page = 100 << 10
	maxmemory := fleetSize(32<<20, 200<<20)
	server := redistest.Real(t, "--maxmemory", fmt.Sprint(maxmemory), "--maxmemory-policy", "noeviction")
	f := newFleet(t, server.Client())
	f.options.MaxMemory, f.padding = 16<<20, strings.Repeat("x", page)
	a, b := f.join(server.Client()), f.join(server.Client())

	var peak int
	session := strings.Repeat("s", page)
	for range fleetSize(3, 20) * maxmemory / page / 10 {
		fleetFlood("/p", 10, a, b)
		server.Do("SET", "app:session", session)
		peak = max(peak, fleetInfo(server, "used_memory"))
	}
	t.Logf("Redis peaked at %d%% of maxmemory", 100*peak/maxmemory)
	if refused := server.Info("errorstat_OOM"); refused != "" {
		t.Errorf("Redis was full: %s", refused)
	}
}
