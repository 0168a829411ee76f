package redistest

import (
	"errors"
	"net"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func onBothBackends(t *testing.T, test func(*testing.T, *Server)) {
	t.Run("miniredis", func(t *testing.T) { test(t, startMini(t)) })
	t.Run("redis-server", func(t *testing.T) { test(t, Real(t)) })
}

func inBubbles(t *testing.T, test func(*testing.T, *Server)) {
	t.Run("miniredis", func(t *testing.T) { Bubble(t, func(t *testing.T) { test(t, startMini(t)) }) })
	t.Run("redis-server", func(t *testing.T) { Bubble(t, func(t *testing.T) { test(t, Real(t)) }) })
}

func TestServerInABubbleKeepsTheBubblesTime(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *Server) {
		start := time.Now()
		s.Do("SET", "plain", "v", "PX", 3)
		s.Do("EVAL", "redis.call('SET', KEYS[1], 'v') return redis.call('pexpire', KEYS[1], ARGV[1])", 1, "scripted", 3)
		_ = outside(t, func() error { time.Sleep(10 * time.Millisecond); return nil })
		time.Sleep(2 * time.Millisecond)
		if a, b := s.Do("PTTL", "plain"), s.Do("PTTL", "scripted"); a != int64(1) || b != int64(1) {
			t.Errorf("after 2 of 3 ms, the keys have %v and %v ms left", a, b)
		}
		time.Sleep(time.Millisecond)
		if n := s.Do("DBSIZE"); n != int64(0) {
			t.Errorf("after 3 ms, %v keys are left", n)
		}
		now := s.Do("EVAL", "local t = redis.call('TIME') return t[1] * 1000 + t[2] / 1000", 0)
		if now != start.UnixMilli()+3 || time.Since(start) != 3*time.Millisecond {
			t.Errorf("a script's time is %v, after %v", now, time.Since(start))
		}
	})
}

func TestMessagesArriveBeforeABubbleSettles(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *Server) {
		sub := s.Client().Subscribe(t.Context(), "news")
		defer sub.Close()
		messages := sub.Channel()
		synctest.Wait()
		for n := 1; n <= 50; n++ {
			s.Do("EVAL", "return redis.call('PUBLISH', 'news', 'hello')", 0)
			synctest.Wait()
			if len(messages) != n {
				t.Fatalf("%d of %d messages have arrived", len(messages), n)
			}
		}
	})
}

// pings reports whether c gets an answer within its timeouts.
func pings(t *testing.T, c *redis.Client) bool { return c.Ping(t.Context()).Err() == nil }

// answers reports whether a GET sent to addr is answered within wait.
func answers(addr string, wait time.Duration) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(wait))
	_, _ = conn.Write(appendCommand(nil, Command{"GET", "k"}))
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}

func TestKeysExpireInRealTime(t *testing.T) {
	onBothBackends(t, func(t *testing.T, s *Server) {
		s.Do("SET", "k", "v", "PX", 20)
		Eventually(t, "the key expires", func() bool { return s.Do("EXISTS", "k") == int64(0) })
	})
}

func TestRestartKeepsDataAndRestartEmptyDoesNot(t *testing.T) {
	onBothBackends(t, func(t *testing.T, s *Server) {
		s.Do("SET", "k", "v")
		s.Kill()
		if answers(s.Addr, patience) {
			t.Error("a killed server answers")
		}
		s.Restart()
		if got := s.Do("GET", "k"); got != "v" {
			t.Errorf("after Restart, k = %v", got)
		}
		s.RestartEmpty()
		if got := s.Do("DBSIZE"); got != int64(0) {
			t.Errorf("after RestartEmpty, %v keys", got)
		}
	})
}

func TestFrozenServerAnswersOnlyAfterThaw(t *testing.T) {
	onBothBackends(t, func(t *testing.T, s *Server) {
		s.Freeze()
		if answers(s.Addr, 50*time.Millisecond) {
			t.Error("a frozen server answers")
		}
		s.Thaw()
		if !answers(s.Addr, patience) {
			t.Error("a thawed server doesn't answer")
		}
		s.Freeze() // cleanup must cope
	})
}

func TestProxyFaultsLastUntilHealed(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *Server) {
		p := s.Proxy()
		c := p.Client()
		for name, fault := range map[string][2]func(){
			"cut":       {p.Cut, p.Heal},
			"blackhole": {p.Blackhole, p.Heal},
			"delay":     {func() { p.Delay(time.Minute) }, p.Heal},
			"frozen":    {s.Freeze, s.Thaw},
			"killed":    {s.Kill, s.Restart},
		} {
			fault[0]()
			if pings(t, c) {
				t.Errorf("%s: a command was answered", name)
			}
			fault[1]()
			if start := time.Now(); !pings(t, c) || time.Since(start) > 0 {
				t.Errorf("%s: no prompt answer once it has ended", name)
			}
		}
	})
}

func TestProxyCutsSubscriptionsAlone(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		p := Start(t).Proxy()
		sub := p.Client().Subscribe(t.Context(), "news")
		defer sub.Close()
		if _, err := sub.Receive(t.Context()); err != nil {
			t.Fatal(err)
		}
		p.CutSubscriptions()
		for range 2 { // go-redis subscribes again after the first error
			if msg, err := sub.Receive(t.Context()); err == nil {
				t.Errorf("received %v", msg)
			}
		}
		if !pings(t, p.Client()) {
			t.Error("commands are cut too")
		}
	})
}

func TestProxyRecordsAPipelineAsOneTrip(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		p := Start(t).Proxy()
		c, ctx := p.Client(), t.Context()
		send := func() {
			c.Get(ctx, "a")
			_, _ = c.Pipelined(ctx, func(p redis.Pipeliner) error {
				p.Get(ctx, "b")
				p.Get(ctx, "c")
				return nil
			})
		}
		got := p.Record(send)
		if want := []Trip{{{"GET", "a"}}, {{"GET", "b"}, {"GET", "c"}}}; !reflect.DeepEqual(got, want) {
			t.Errorf("trips = %v, want %v", got, want)
		}
	})
}

func TestProxyHoldsAReplyThatTheServerHasSent(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		s := Start(t)
		p := s.Proxy()
		c := p.Client()
		s.Do("SET", "k", "old")
		caught, release := p.HoldReply(func(cmd Command) bool { return cmd[0] == "GET" })
		reply := make(chan string)
		go func() { reply <- c.Get(t.Context(), "k").Val() }()
		<-caught
		s.Do("SET", "k", "new")
		release()
		if got := <-reply; got != "old" {
			t.Errorf("reply = %q, want old", got)
		}
	})
}

func TestFailoverLosesOnlyWhatWasNotReplicated(t *testing.T) {
	check := func(t *testing.T, c redis.UniversalClient, shard Shard, failover func()) {
		ctx := t.Context()
		err := c.Set(ctx, "k", "replicated", 0).Err()
		shard.Sync()
		shard.StopReplication()
		if err := errors.Join(err, c.Set(ctx, "k", "lost", 0).Err()); err != nil {
			t.Fatal(err)
		}
		failover()
		if got := shard.Replica.Do("GET", "k"); got != "replicated" {
			t.Errorf("k = %v on the new master", got)
		}
	}
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		s := StartSentinel(t)
		check(t, s.Client(), s.Shard, s.Failover)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		c := StartCluster(t)
		shard := c.ShardOf("k")
		check(t, c.Client(), shard, func() { c.Failover(shard) })
	})
}
