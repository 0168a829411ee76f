package redistest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	clusterShards = 3 // the fewest that can outvote a dead master
	clusterSlots  = 16384
)

// A Cluster is a Redis Cluster of three shards, with the slots split evenly.
type Cluster struct {
	Shards []Shard
	t      testing.TB
}

// StartCluster starts three masters with a replica each, or skips the test if
// no real server is installed. The args go to every node.
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	args = append([]string{
		"--cluster-enabled", "yes",
		"--cluster-node-timeout", "1000",
		"--cluster-replica-validity-factor", "0",
	}, args...)

	c := &Cluster{t: t}
	for i := range clusterShards {
		shard := Shard{Master: Real(t, args...), Replica: Real(t, args...)}
		add := []any{"CLUSTER", "ADDSLOTS"}
		for slot := range clusterSlots {
			if shardOfSlot(slot) == i {
				add = append(add, slot)
			}
		}
		shard.Master.Do(add...)
		c.Shards = append(c.Shards, shard)
	}

	nodes := c.nodes()
	for i, node := range nodes {
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	for i, node := range nodes {
		for _, other := range nodes[:i] { // quicker than gossip
			node.Do("CLUSTER", "MEET", loopback, other.port())
		}
	}
	for _, shard := range c.Shards {
		id := shard.Master.Do("CLUSTER", "MYID").(string)
		Eventually(t, "the replica knows its master", func() bool {
			return shard.Replica.admin.ClusterReplicate(t.Context(), id).Err() == nil
		})
	}
	for _, node := range nodes {
		Eventually(t, "every node knows every replica", func() bool {
			return node.clusterIsUp() && strings.Count(node.admin.ClusterNodes(t.Context()).Val(), "slave") == clusterShards
		})
	}
	for _, shard := range c.Shards {
		shard.Sync()
	}
	return c
}

// OneShard starts a server in cluster mode that has every slot, as a serverless
// offer looks to its clients. It works in a [Bubble].
func OneShard(t testing.TB) *Server {
	t.Helper()
	s := Real(t, "--cluster-enabled", "yes")
	add := []any{"CLUSTER", "ADDSLOTS"}
	for slot := range clusterSlots {
		add = append(add, slot)
	}
	s.Do(add...)
	s.check("form a cluster", outside(t, func() error {
		client := redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: patience})
		defer client.Close()
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if strings.Contains(client.ClusterInfo(context.Background()).Val(), "cluster_state:ok") {
				return nil
			}
		}
		return errors.New("it didn't come up")
	}))
	return s
}

func shardOfSlot(slot int) int { return slot * clusterShards / clusterSlots }

func (c *Cluster) nodes() []*Server {
	var nodes []*Server
	for _, shard := range c.Shards {
		nodes = append(nodes, shard.Master, shard.Replica)
	}
	return nodes
}

func (c *Cluster) liveNodes() []*Server {
	return slices.DeleteFunc(c.nodes(), func(s *Server) bool { return s.backend.(*process).cmd == nil })
}

func (s *Server) clusterIsUp() bool {
	return strings.Contains(s.admin.ClusterInfo(s.t.Context()).Val(), "cluster_state:ok")
}

// Client returns a new Cluster client with go-redis's default options. It is
// closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	var addrs []string
	for _, node := range c.nodes() {
		addrs = append(addrs, node.Addr)
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// ShardOf returns the shard that holds key.
func (c *Cluster) ShardOf(key string) Shard {
	c.t.Helper()
	slot := c.liveNodes()[0].Do("CLUSTER", "KEYSLOT", key).(int64)
	return c.Shards[shardOfSlot(int(slot))]
}

// Failover kills the shard's master and waits until its replica has taken
// over and the cluster is up.
func (c *Cluster) Failover(shard Shard) {
	c.t.Helper()
	shard.Master.backend.stop()
	shard.awaitPromotion()
	for _, node := range c.liveNodes() {
		Eventually(c.t, "the cluster is up", node.clusterIsUp)
	}
}

// A Migration is a slot on its way from one master to another.
type Migration struct {
	cluster  *Cluster
	slot     any
	from, to *Server
}

// Migrate begins to move key's slot to the next shard. No key has moved yet.
func (c *Cluster) Migrate(key string) *Migration {
	c.t.Helper()
	from := c.ShardOf(key)
	to := c.Shards[(slices.Index(c.Shards, from)+1)%len(c.Shards)]
	m := &Migration{c, from.Master.Do("CLUSTER", "KEYSLOT", key), from.Master, to.Master}
	m.to.Do("CLUSTER", "SETSLOT", m.slot, "IMPORTING", m.from.Do("CLUSTER", "MYID"))
	m.from.Do("CLUSTER", "SETSLOT", m.slot, "MIGRATING", m.to.Do("CLUSTER", "MYID"))
	return m
}

// Move moves the given keys, or all that are left.
func (m *Migration) Move(keys ...any) {
	m.cluster.t.Helper()
	if len(keys) == 0 {
		keys = m.from.Do("CLUSTER", "GETKEYSINSLOT", m.slot, 1<<20).([]any)
	}
	m.from.Do(append([]any{"MIGRATE", loopback, m.to.port(), "", 0, patience.Milliseconds(), "KEYS"}, keys...)...)
}

// Finish gives the slot to its new master.
func (m *Migration) Finish() {
	m.cluster.t.Helper()
	for _, master := range []*Server{m.to, m.from} {
		master.Do("CLUSTER", "SETSLOT", m.slot, "NODE", m.to.Do("CLUSTER", "MYID"))
	}
}
