package redistest

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Shard is a master and its replica, in the roles they started with.
type Shard struct {
	Master, Replica *Server
}

// Sync waits until the replica has all that the master has now.
func (s Shard) Sync() {
	t := s.Master.t
	t.Helper()
	Eventually(t, "the replica is connected", func() bool { return s.Replica.Info("master_link_status") == "up" })
	// WAIT covers only what its own connection wrote, and all before that.
	Eventually(t, "the replica has caught up", func() bool {
		var wait *redis.Cmd
		_, err := s.Master.admin.Pipelined(t.Context(), func(p redis.Pipeliner) error {
			p.Eval(t.Context(), "redis.call('SET', KEYS[1], 1) return redis.call('DEL', KEYS[1])", []string{s.Master.ownKey()})
			wait = p.Do(t.Context(), "WAIT", 1, 100)
			return nil
		})
		return err == nil && wait.Val() == int64(1)
	})
}

// ownKey returns a key that s accepts, even as a Cluster node.
func (s *Server) ownKey() string {
	for i := range 100 {
		key := fmt.Sprint("redistest:", i)
		if s.admin.Exists(s.t.Context(), key).Err() == nil {
			return key
		}
	}
	return "redistest:"
}

// StopReplication cuts the replica off from its master for good, so that a
// failover loses every later write. The replica can still be promoted.
func (s Shard) StopReplication() {
	s.Master.t.Helper()
	s.Replica.Do("CONFIG", "SET", "masterauth", "refused")
	s.Replica.Do("CLIENT", "KILL", "TYPE", "master")
}

func (s Shard) awaitPromotion() {
	s.Master.t.Helper()
	Eventually(s.Master.t, "the replica is promoted", func() bool { return s.Replica.Info("role") == "master" })
}

// Info returns one field of INFO, or "" if the server doesn't report it.
func (s *Server) Info(field string) string {
	for line := range strings.Lines(s.admin.Info(s.t.Context(), "all").Val()) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

const masterName = "main"

// A Sentinel is a shard that one sentinel watches.
type Sentinel struct {
	Shard
	sentinel *Server
}

// StartSentinel starts a master, a replica and a sentinel, or skips the test
// if no real server is installed. The args go to the master and the replica.
func StartSentinel(t testing.TB, args ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{Shard: Shard{Master: Real(t, args...), Replica: Real(t, args...)}}
	s.Replica.Do("REPLICAOF", loopback, s.Master.port())
	s.Sync()

	config := fmt.Sprintf(`sentinel monitor %[1]s %[2]s %[3]s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, masterName, loopback, s.Master.port())
	s.sentinel = startProcess(t, config, []string{"--sentinel"})
	Eventually(t, "the sentinel has heard from the replica", func() bool {
		return strings.Contains(fmt.Sprint(s.sentinel.Do("SENTINEL", "REPLICAS", masterName)), "master-link-status:ok")
	})
	return s
}

// Client returns a new failover client with go-redis's default options. It is
// closed when the test ends.
func (s *Sentinel) Client() *redis.Client {
	c := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: masterName, SentinelAddrs: []string{s.sentinel.Addr}})
	s.sentinel.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Failover kills the master and waits until the sentinel names the replica in
// its place.
func (s *Sentinel) Failover() {
	t := s.sentinel.t
	t.Helper()
	s.Master.backend.stop()
	s.awaitPromotion()
	Eventually(t, "the sentinel names the new master", func() bool {
		return strings.Contains(fmt.Sprint(s.sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", masterName)), s.Replica.port())
	})
}
