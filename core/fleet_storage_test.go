package core_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
)

func TestFleetTreatsADamagedValueAsAMiss(t *testing.T) {
	t.Parallel()
	rewrite := func(edit func(string) string) func(*redistest.Server, string) {
		return func(s *redistest.Server, key string) {
			if s.Do("TYPE", key) == "string" {
				s.Do("SET", key, edit(s.Do("GET", key).(string)))
			}
		}
	}
	foreign := func(s *redistest.Server, key string) { s.Do("SET", key, `{"not":"ours"}`) }
	list := func(s *redistest.Server, key string) {
		s.Do("EVAL", "redis.call('DEL', KEYS[1]) return redis.call('RPUSH', KEYS[1], 'x')", 1, key)
	}
	for name, tt := range map[string]struct {
		keys   string
		damage func(*redistest.Server, string)
	}{
		"an empty entry":             {fleetEntries, rewrite(func(string) string { return "" })},
		"half an entry":              {fleetEntries, rewrite(func(v string) string { return v[:len(v)/2] })},
		"an entry one byte short":    {fleetEntries, rewrite(func(v string) string { return v[:len(v)-1] })},
		"an entry in a newer format": {fleetEntries, rewrite(func(v string) string { return string([]byte{v[0] + 1}) + v[1:] })},
		"a foreign entry":            {fleetEntries, foreign},
		"a list for an entry":        {fleetEntries, list},
		"foreign tokens":             {fleetTokens, foreign},
		"lists for tokens":           {fleetTokens, list},
		"everything foreign":         {fleetPrefix + "*", foreign},
		"lists for everything":       {fleetPrefix + "*", list},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			f := newFleet(t, server.Client())
			f.warm(fleetSale)
			f.awaitStores()
			for _, key := range f.keys(tt.keys) {
				tt.damage(server, key)
			}

			version := f.write(fleetSale)
			in := f.join(f.redis)
			in.expect(fleetSale, version)

			// The damage doesn't last: the entry is stored and invalidated as usual.
			f.warm(fleetSale)
			version = f.write(fleetSale)
			f.join(f.redis).invalidate(fleetByTag, fleetSale)
			in.await(fleetSale, version)
		})
	}
}

func TestFleetInvalidatesWhenRedisIsFull(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Real(t, "--maxmemory-policy", "noeviction")
		f := newFleet(t, server.Client())
		a, b := f.join(server.Client()), f.join(server.Client())
		f.warm(fleetSale, a, b)

		server.Do("CONFIG", "SET", "maxmemory", 1)
		a.expect("/new", 0)
		a.expectInMemory("/new")
		version := f.write(fleetSale)
		a.invalidate(form, fleetSale)
		a.expect(fleetSale, version)
		b.await(fleetSale, version)
		f.join(f.redis).expect(fleetSale, version)

		server.Do("CONFIG", "SET", "maxmemory", 0)
		f.join(f.redis).expect(fleetSale, version)
		f.awaitRedisUse(a)
	}, fleetHardForms, fleetSoftForms)
}

// Eviction can take any keys and leave the others.
func TestFleetRevivesNothingWhicheverKeysAreEvicted(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		f := newFleet(t, server.Client())
		in := f.join(server.Client())

		for _, evict := range []func(key string) bool{
			func(key string) bool { return key == fleetLog },
			func(key string) bool { return strings.HasPrefix(key, fleetPrefix+"t:") },
			func(key string) bool { return !strings.HasPrefix(key, fleetPrefix+"e:") },
		} {
			url := fleetNewURL() + "?tag=sale"
			f.warm(url, in)
			version := f.write(url)
			in.invalidate(form, url)
			for _, key := range f.keys("*") {
				if evict(key) {
					server.Do("DEL", key)
				}
			}
			f.warm("http://other.example" + url) // makes the same tokens anew
			f.join(f.redis).expect(url, version)
			in.expect(url, version)
		}
	}, fleetHardForms, fleetSoftForms)
}

func TestFleetStaysRightWhileRedisEvicts(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru")
	f := newFleet(t, server.Client())
	f.options.MaxRedis, f.padding = -1, strings.Repeat("x", 50<<10)
	a, b := f.join(server.Client()), f.join(server.Client())

	redistest.Eventually(t, "Redis has evicted many keys", func() bool {
		for range 20 {
			b.expect(fleetNewURL(), 0)
		}
		b.get(fleetSale)
		version := f.write(fleetSale)
		a.invalidate(fleetByTag, fleetSale)
		a.expect(fleetSale, version)
		b.await(fleetSale, version)
		return fleetInfo(server, "evicted_keys") > 300
	})
}

func TestFleetLosesNoInvalidationToAFlush(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t, server.Client())
		writer, slow := f.join(server.Client()), f.join(network.Client())
		f.warm(fleetSale, writer, slow)

		network.Cut() // so that the flush comes before it reads the log
		version := f.write(fleetSale)
		writer.invalidate(form, fleetSale)
		server.Do("FLUSHALL")
		network.Heal()

		writer.expect(fleetSale, version)
		slow.await(fleetSale, version)
	}, fleetHardForms)
}

func TestFleetStoresNoOvertakenFillAfterAFlush(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	filler, writer := f.join(network.Client()), f.join(server.Client())

	finish := f.startFill(filler, "/p")
	network.Cut()
	version := f.write("/p")
	writer.invalidate(fleetByURL, "/p")
	writer.Close() // so nobody can repeat the invalidation
	server.Do("FLUSHALL")
	network.Heal()
	f.awaitRedisUse(filler)
	finish()
	f.awaitRedisUse(filler) // stores go in order
	f.join(f.redis).expect("/p", version)
}

func TestFleetKeepsAnEntryThroughManyOtherInvalidations(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	writer := f.join(server.Client())
	f.warm(fleetSale, writer)
	before := fleetInfo(server, "used_memory")

	const batch = 20
	fleetSpread(fleetSize(20_000, 1_000_000)/(2*batch), func(i int) {
		err := errors.Join(
			writer.Invalidate(t.Context(), fleetNames("/other/", i*batch, batch)...),
			writer.InvalidateTags(t.Context(), fleetNames("other", i*batch, batch)...))
		if err != nil {
			time.Sleep(50 * time.Millisecond) // they are delivered later, unless too many pile up
		}
	})
	writer.invalidate(fleetByURL, "/last")

	f.failing.Store(true) // only Redis can answer
	f.join(f.redis).await(fleetSale, 0)
	writer.expectInMemory(fleetSale)
	grown := fleetInfo(server, "used_memory") - before
	t.Logf("Redis grew by %d KiB", grown>>10)
	if grown > 16<<20 {
		t.Errorf("the invalidations left %d bytes in Redis", grown)
	}
}

func TestFleetRevivesNothingOnceTheLogHasMovedOn(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	writer := f.join(server.Client())

	f.warm("/evicted")
	writer.invalidate(fleetByURL, "/evicted")
	for _, token := range f.keys(fleetTokens) {
		server.Do("DEL", token)
	}
	f.warm("http://other.example/evicted") // makes the same tokens anew
	f.warm("/invalidated")
	writer.invalidate(fleetByURL, "/invalidated")
	f.warm("/expired")
	writer.invalidate(fleetSoftForms["Expire"], "/expired")

	network := server.Proxy()
	network.CutSubscriptions()
	deaf := f.join(network.Client())
	overtaken, _, finish := f.startLockedFill(deaf)
	writer.invalidate(fleetByURL, overtaken)
	finish()
	f.awaitStores()
	writer.overflowLog()

	newcomer := f.join(f.redis)
	f.awaitRedisUse(newcomer)
	for _, url := range []string{"/evicted", "/invalidated", "/expired", overtaken} {
		newcomer.expect(url, f.write(url))
	}
}

func TestFleetLeavesLittleInRedisOnceEntriesExpire(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	f.policy.TTL = 300 * time.Millisecond
	in := f.join(server.Client())

	entries := fleetSize(2000, 1_000_000)
	fleetSpread(entries, func(i int) { in.expect(fmt.Sprintf("/p/%d?tag=all&tag=t%d", i, i), 0) })
	redistest.Eventually(t, "the writes have begun to expire", func() bool { return fleetInfo(server, "expired_keys") > 0 })
	redistest.Eventually(t, "only a few keys are left", func() bool { return len(f.keys("*")) <= 5 })

	var bytes int64
	for _, key := range f.keys("*") {
		bytes += f.redis.MemoryUsage(t.Context(), key, 0).Val()
	}
	expired := fleetInfo(server, "expired_keys")
	t.Logf("%d keys expired; %q are left, in %d bytes", expired, f.keys("*"), bytes)
	if bytes > 16<<10 {
		t.Errorf("%d bytes are left", bytes)
	}
	if expired < entries/10 {
		t.Errorf("only %d keys expired, so few of the %d entries were stored", expired, entries)
	}
}

func TestFleetNeverScansRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := newFleet(t, server.Client())
	a, b := f.join(server.Client()), f.join(server.Client())
	for _, forms := range []map[string]fleetForm{fleetHardForms, fleetSoftForms} {
		for _, form := range forms {
			f.warm(fleetSale, b)
			version := f.write(fleetSale)
			a.invalidate(form, fleetSale)
			b.await(fleetSale, version)
		}
	}
	// These counters include what scripts call.
	for _, command := range []string{"keys", "scan", "flushdb", "flushall"} {
		if stats := server.Info("cmdstat_" + command); stats != "" {
			t.Errorf("%s: %s", command, stats)
		}
	}
}

func TestFleetSendsRedisNoCredentialOrScope(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-hunter2"
	for name, configure := range map[string]func(*fleet){
		"Scope":  func(f *fleet) { f.policy.Scope = func(*http.Request) string { return secret } },
		"Public": func(f *fleet) { f.policy.Public = true },
		"a public response": func(f *fleet) {
			f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Control", "public") }
		},
		"Scope and Vary": func(f *fleet) {
			f.policy.Scope = func(*http.Request) string { return secret }
			f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "Authorization, Cookie") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			network := server.Proxy()
			f := newFleet(t, server.Client())
			configure(f)

			trips := network.Record(func() {
				redistest.Eventually(t, "the response is in Redis", func() bool {
					r := httptest.NewRequest(http.MethodGet, "/me", nil)
					for _, name := range []string{"Authorization", "Cookie", "X-API-Key", "X-Gateway-Token"} {
						r.Header.Set(name, secret)
					}
					in := f.join(network.Client())
					defer in.Close()
					in.do(r)
					return len(f.keys(fleetEntries)) > 0
				})
				fleetMust(t, func(ctx context.Context) error { return f.join(network.Client()).Invalidate(ctx, "/me") })
			})
			for _, trip := range trips {
				for _, cmd := range trip {
					if cmd.Mentions(secret) || cmd.Mentions(hex.EncodeToString([]byte(secret))) || cmd.Mentions(base64.StdEncoding.EncodeToString([]byte(secret))) {
						t.Errorf("sent %.200q", cmd)
					}
				}
			}
		})
	}
}

func fleetInfo(server *redistest.Server, field string) int {
	n, _ := strconv.Atoi(server.Info(field))
	return n
}
