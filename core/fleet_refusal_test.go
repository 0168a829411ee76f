package core_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/redistest"
)

// A restricted is a shop whose instances log in as the user of the manual's ACL.
type restricted struct {
	*shop
	password string
	dials    atomic.Int64
}

func newRestricted(t *testing.T, rules string, serverArgs ...string) *restricted {
	manual, err := os.ReadFile("../docs/production.md")
	if err != nil {
		t.Fatal(err)
	}
	r := &restricted{shop: newFleet(t).on(redistest.Real(t, serverArgs...)), password: "PASSWORD"}
	r.allow(regexp.MustCompile("ACL SETUSER seawall ([^`]*)").FindStringSubmatch(string(manual))[1] + rules)
	r.connect = func() redis.UniversalClient {
		return r.Redis.Proxy().Client(func(o *redis.Options) {
			dial := o.Dialer
			o.Username, o.Password = "seawall", r.password
			o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				r.dials.Add(1)
				return dial(ctx, network, addr)
			}
		})
	}
	return r
}

func (r *restricted) allow(rules string) {
	command := []any{"ACL", "SETUSER", "seawall"}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	r.Redis.Do(command...)
}

// expectRefusal checks that the instance has told of one refusal, once, in words that include these.
func (in *instance) expectRefusal(total bool, words ...string) {
	in.shop.Helper()
	r, warnings := in.Stats().Redis, in.app.Logs.Lines("level=WARN")
	if len(r.Refusals) != 1 || len(warnings) != 1 || r.Refusals[0].Total != total || r.Healthy == total {
		in.shop.Fatalf("healthy: %t; refusals: %+v; the log:\n%s", r.Healthy, r.Refusals, in.app.Logs)
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(r.Refusals[0]), word) || !strings.Contains(warnings[0], word) {
			in.shop.Errorf("%q is not in both %+v and %s", word, r.Refusals[0], warnings[0])
		}
	}
}

// expectSharing checks that two instances share entries, locks and invalidations.
func (s *shop) expectSharing(a, b *instance) {
	s.Helper()
	url := shopCold() + "?tag=sale"
	finish := s.startFill(a, url)
	waiter := b.start(url)
	time.Sleep(time.Millisecond)
	finish()
	if got := fleetAwait(s.TB, "the waiter is answered", waiter); !got.fromRedis() {
		s.Errorf("the waiter got %v", got)
	}
	for _, form := range []fleetForm{fleetByTag, fleetSoftForms["ExpireAll"]} {
		version := s.write(url)
		a.invalidate(form, url)
		b.await(url, version)
	}
}

func TestFleetNeedsNoMoreThanTheManualsACL(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRestricted(t, "")
		r.Options.MaxRedis, r.Options.Origin.Rate = 64<<10, 10_000
		a, b := r.join(), r.join()
		r.expectSharing(a, b)
		fleetFlood("/p", 150, a, b) // It evicts.
		r.Check(a.SetShare(t.Context(), 1))
		if forecast, err := a.Forecast(t.Context()); err != nil || !forecast.Fleet {
			t.Errorf("the forecast is %+v, %v", forecast, err)
		}
		r.Options.MaxRedis = 0
		c := r.join()
		time.Sleep(2 * time.Second)

		for _, in := range []*instance{a, b, c} {
			in.expectRedisWell()
		}
		r.Equal("what the server has refused", r.Redis.Do("ACL", "LOG"), "[]")
	})
}

func TestFleetNamesEachCommandThatItNeeds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRestricted(t, "")
		for command := range strings.FieldsSeq(`EVAL TIME DEL PEXPIRE PTTL GET GETRANGE SET APPEND HDEL HGET HGETALL HINCRBY HLEN HMGET HSET
			LINDEX LLEN LRANGE LTRIM RPUSH ZADD ZCARD ZRANDMEMBER ZRANGEBYSCORE ZREM ZREMRANGEBYSCORE`) {
			r.allow("-" + command)
			in := r.join()
			in.expectVersion("/p", 0)
			in.expectRefusal(true, command)
			r.Check(in.Close())
			r.allow("+" + command)
		}
	})
}

func TestFleetDoesWithoutWhatItCan(t *testing.T) {
	t.Parallel()
	for rules, named := range map[string]string{
		"resetchannels": "seawall:shop:bus", "-subscribe": "SUBSCRIBE", "-publish": "PUBLISH",
		"-incrby": "INCRBY", "-scan": "SCAN", "-info": "MaxRedis", "-ping": "", "+@all -mget": "",
	} {
		subtest(t, rules, func(t *testing.T) {
			r := newRestricted(t, rules)
			a, b := r.join(), r.join()
			r.expectSharing(a, b)
			if _, err := a.Forecast(t.Context()); err != nil {
				t.Error(err)
			}
			r.Check(b.Close())
			before := r.dials.Load()
			time.Sleep(11 * time.Second)
			if n := r.dials.Load() - before; n > 1 {
				t.Errorf("%d new connections in 11 s", n)
			}
			if named == "" {
				a.expectRedisWell()
			} else {
				a.expectRefusal(false, named)
			}
		})
	}
}

func TestFleetWaitsQuietlyUntilItIsLetIn(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ refuse, named, lift string }{
		"a command": {"-time", "TIME", "+time"},
		"the keys":  {"resetkeys ~app:*", "seawall:shop:*", "allkeys"},
		"the login": {"resetpass >other", "WRONGPASS", ">PASSWORD"},
	} {
		subtest(t, name, func(t *testing.T) {
			r := newRestricted(t, tt.refuse)
			in := r.join()
			time.Sleep(20 * time.Second)
			before := r.dials.Load()
			for range 60 {
				in.get(shopCold()).After(0)
				time.Sleep(time.Second)
			}
			if n := r.dials.Load() - before; n > 20 {
				t.Errorf("%d connections in a minute", n)
			}
			in.expectRefusal(true, tt.named)

			r.allow(tt.lift)
			r.within(20*time.Second, "Redis is in use", func() bool { s := in.Stats().Redis; return s.Healthy && len(s.Refusals) == 0 })
			r.expectSharing(in, r.join())
		})
	}
}

func TestFleetKeepsToASmallBudgetIfRedisHidesItsSize(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const maxmemory, pageSize = 32 << 20, 500 << 10
		r := newRestricted(t, "+@all -@dangerous", "--maxmemory", fmt.Sprint(maxmemory), "--maxmemory-policy", "noeviction")
		r.Options.MaxMemory, r.padding = 4<<20, strings.Repeat("x", pageSize)
		in := r.join()
		fleetFlood("/p", maxmemory/pageSize*9/8, in)
		r.Redis.Do("SET", "app:session", r.padding)
		in.expectRefusal(false, "INFO", "Options.MaxRedis")

		r.Options.MaxRedis = 8 << 20
		r.join().expectRedisWell()
	})
}

func TestFleetSaysOnceThatRedisIsFull(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).on(redistest.Real(t, "--maxmemory-policy", "noeviction"))
		f.Options.MaxRedis = 1 << 20
		in := f.join()
		for range 2 {
			f.Redis.Do("CONFIG", "SET", "maxmemory", 1)
			in.get(shopCold())
			in.expectRefusal(false, "full")
			f.Redis.Do("CONFIG", "SET", "maxmemory", 0)
			time.Sleep(11 * time.Second)
			f.Equal("refusals", in.Stats().Redis.Refusals, "[]")
		}

		t.Log("one that has had no request knows too")
		f.Redis.Do("CONFIG", "SET", "maxmemory", 1)
		f.join().expectRefusal(false, "full")
	})
}

// An opaqueClient hides its client's type, as one that adds tracing does.
type opaqueClient struct{ redis.UniversalClient }

func TestFleetWorksOnOneShardThroughAnyClient(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).on(redistest.OneShard(t))
		f.Options.MaxRedis = 64 << 10
		a, b := f.join(), f.joinThrough(opaqueClient{f.connect()})
		f.expectSharing(a, b)
		f.expectSharing(b, a)
		fleetFlood("/p", 150, a, b) // It evicts.
		a.expectRedisWell()
		b.expectRedisWell()
		f.Equal("errors across slots", f.Redis.Info("errorstat_CROSSSLOT"), "")
	})
}
