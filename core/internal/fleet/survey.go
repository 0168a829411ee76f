package fleet

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// A survey does the work that addresses each server, not a key. It has its own
// goroutine, since these calls may block for as long as the client likes.
type survey struct {
	conn    *conn
	log     *log
	ledger  *ledger
	samples chan chan<- sample
}

func (s *survey) run(first chan<- struct{}) {
	next := time.NewTimer(s.findBudget())
	defer next.Stop()
	close(first)
	for {
		select {
		case <-next.C:
			next.Reset(s.findBudget())
		case reply := <-s.samples:
			reply <- s.sample()
		case <-s.conn.ctx.Done():
			return
		}
	}
}

// A shardedClient can address each master. Through any other client, one server stands for all.
type shardedClient interface {
	ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
}

// eachMaster calls visit for each server that holds keys, one call at a time.
func (s *survey) eachMaster(visit func(redis.Cmdable) error) error {
	cluster, ok := s.conn.Client.(shardedClient)
	if !ok {
		return visit(s.conn.Client)
	}
	var mu sync.Mutex
	return cluster.ForEachMaster(s.conn.ctx, func(_ context.Context, master *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		return visit(master)
	})
}

// findBudget sets the default budget, and returns when to do so again.
func (s *survey) findBudget() time.Duration {
	if s.ledger.configured != 0 {
		return longest
	}
	if s.conn.refusals.has(checkConnection) {
		return time.Second // asking would only cost Redis another connection
	}
	var masters, smallest int64
	unknown := false
	err := s.eachMaster(func(server redis.Cmdable) error {
		info, err := server.Info(s.conn.ctx, "memory").Result()
		if err != nil && !denied(err) {
			return err
		}
		_, rest, _ := strings.Cut(info, "\nmaxmemory:")
		field, _, _ := strings.Cut(rest, "\n")
		limit, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if limit > 0 && (smallest == 0 || limit < smallest) {
			smallest = limit
		}
		masters, unknown = masters+1, unknown || err != nil
		return nil
	})
	switch {
	case err != nil:
		return time.Second
	case unknown:
		s.ledger.surveyed.Store(smallBudget)
	case smallest == 0:
		s.ledger.surveyed.Store(4 << 30)
	default:
		s.ledger.surveyed.Store(smallest * masters / 2)
	}
	s.conn.refusals.set(checkInfo, noInfo, unknown)
	return 10 * time.Second
}

// An Expiry is when a sampled entry stops being fresh, and how many entries it stands for.
type Expiry struct {
	At     clock.Time
	Weight float64
}

type sample struct {
	expiries []Expiry
	err      error
}

func (s *survey) Sample(ctx context.Context) ([]Expiry, error) {
	if !s.conn.breaker.closed() {
		return nil, ErrAway
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	reply := make(chan sample, 1)
	for requests := s.samples; ; requests = nil {
		select {
		case requests <- reply:
		case result := <-reply:
			return result.expiries, result.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *survey) sample() (result sample) {
	v, cleared := s.log.view.Load(), s.log.stamps.cleared()
	result.err = s.eachMaster(func(server redis.Cmdable) error {
		headers, weight, err := s.sampleHeaders(server)
		for _, h := range headers {
			// A variant index is charged nothing, and is no page.
			if h.class == pageClass && h.charge > 0 && h.epoch == v.epoch && h.seq >= cleared {
				result.expiries = append(result.expiries, Expiry{v.toLocal(h.expires), weight})
			}
		}
		return err
	})
	if denied(result.err) {
		s.conn.refusals.set(checkScan, noScan, true)
		result.err = ErrRefused
	} else if result.err == nil {
		s.conn.refusals.set(checkScan, noScan, false)
	}
	return result
}

// sampleHeaders reads the start of a SCAN, whose order is that of a hash. It
// uses no MATCH, because scaling needs the number of keys looked at.
func (s *survey) sampleHeaders(server redis.Cmdable) (headers []header, weight float64, err error) {
	const pageSize, pages = 500, 40
	var cursor uint64
	seen := 0
	for range pages {
		var keys []string
		if keys, cursor, err = server.Scan(s.conn.ctx, cursor, "", pageSize).Result(); err != nil {
			return nil, 0, err
		}
		seen += len(keys)
		pipe := server.Pipeline()
		for _, key := range keys {
			if suffix, ok := strings.CutPrefix(key, s.conn.keys.entryAt("")); ok && !strings.HasPrefix(suffix, shadowStart) {
				pipe.GetRange(s.conn.ctx, key, 0, headerSize-1)
			}
		}
		cmds, err := pipe.Exec(s.conn.ctx)
		if fatal(err) {
			return nil, 0, err
		}
		for _, cmd := range cmds {
			if h, ok := decodeHeader([]byte(cmd.(*redis.StringCmd).Val())); ok {
				headers = append(headers, h)
			}
		}
		if cursor == 0 {
			return headers, 1, nil
		}
	}
	total, err := server.DBSize(s.conn.ctx).Result()
	return headers, float64(total) / float64(max(seen, 1)), err
}
