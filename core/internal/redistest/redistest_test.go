package redistest

import (
	"errors"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func onBothBackends(t *testing.T, test func(*testing.T, *Server)) {
	t.Run("miniredis", func(t *testing.T) { test(t, startMini(t)) })
	t.Run("redis-server", func(t *testing.T) { test(t, Real(t)) })
}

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
	p := Start(t).Proxy()
	for name, fault := range map[string]func(){
		"cut":       p.Cut,
		"blackhole": p.Blackhole,
		"delay":     func() { p.Delay(time.Minute) },
	} {
		fault()
		if answers(p.Addr, 50*time.Millisecond) {
			t.Errorf("%s: a command was answered", name)
		}
		p.Heal()
		if !answers(p.Addr, patience) {
			t.Errorf("%s: no answer after Heal", name)
		}
	}
}

func TestProxyCutsSubscriptionsAlone(t *testing.T) {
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
	if !answers(p.Addr, patience) {
		t.Error("commands are cut too")
	}
}

func TestProxyRecordsAPipelineAsOneTrip(t *testing.T) {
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
	send() // opens the connections
	got := p.Record(send)
	if want := []Trip{{{"GET", "a"}}, {{"GET", "b"}, {"GET", "c"}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("trips = %v, want %v", got, want)
	}
}

func TestProxyHoldsAReplyThatTheServerHasSent(t *testing.T) {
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
