package fleet

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// survey does the work that addresses each server, not a key. It has its own
// goroutine, since these calls may block for as long as the client likes.
func (f *Fleet) survey(first chan<- struct{}) {
	next := time.NewTimer(f.surveyBudget())
	defer next.Stop()
	close(first)
	for {
		select {
		case <-next.C:
			next.Reset(f.surveyBudget())
		case reply := <-f.samples:
			reply <- f.sample()
		case <-f.ctx.Done():
			return
		}
	}
}

// eachMaster calls visit for each server that holds keys, one call at a time.
func (f *Fleet) eachMaster(visit func(redis.Cmdable) error) error {
	cluster, ok := f.Client.(*redis.ClusterClient)
	if !ok {
		return visit(f.Client)
	}
	var mu sync.Mutex
	return cluster.ForEachMaster(f.ctx, func(_ context.Context, master *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		return visit(master)
	})
}

// surveyBudget sets the default budget, and returns when to do so again.
func (f *Fleet) surveyBudget() time.Duration {
	if f.Budget != 0 {
		return longest
	}
	var masters, smallest int64
	err := f.eachMaster(func(server redis.Cmdable) error {
		info, err := server.Info(f.ctx, "memory").Result()
		if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
			return err
		}
		_, rest, _ := strings.Cut(info, "\nmaxmemory:")
		field, _, _ := strings.Cut(rest, "\r")
		if limit, _ := strconv.ParseInt(field, 10, 64); limit > 0 && (smallest == 0 || limit < smallest) {
			smallest = limit
		}
		masters++
		return nil
	})
	switch {
	case err != nil:
		return time.Second
	case smallest == 0:
		f.ledger.surveyed.Store(4 << 30)
	default:
		f.ledger.surveyed.Store(smallest * masters / 2)
	}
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

// Sample returns the expiries of the pages among a bounded sample of keys.
func (f *Fleet) Sample(ctx context.Context) ([]Expiry, error) {
	if !f.Usable() {
		return nil, ErrAway
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	reply := make(chan sample, 1)
	for requests := f.samples; ; requests = nil {
		select {
		case requests <- reply:
		case s := <-reply:
			return s.expiries, s.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *Fleet) sample() (s sample) {
	v := f.view.Load()
	f.stamps.mu.RLock()
	cleared := f.stamps.all.hard
	f.stamps.mu.RUnlock()
	s.err = f.eachMaster(func(server redis.Cmdable) error {
		headers, weight, err := f.sampleHeaders(server)
		for _, h := range headers {
			if h.class == pageClass && h.epoch == v.epoch && h.seq >= cleared {
				s.expiries = append(s.expiries, Expiry{v.toLocal(h.expires), weight})
			}
		}
		return err
	})
	return s
}

// sampleHeaders reads the start of a SCAN, whose order is that of a hash. It
// uses no MATCH, because scaling needs the number of keys looked at.
func (f *Fleet) sampleHeaders(server redis.Cmdable) (headers []header, weight float64, err error) {
	const pageSize, pages = 500, 40
	var cursor uint64
	seen := 0
	for range pages {
		var keys []string
		if keys, cursor, err = server.Scan(f.ctx, cursor, "", pageSize).Result(); err != nil {
			return nil, 0, err
		}
		seen += len(keys)
		pipe := server.Pipeline()
		for _, key := range keys {
			if strings.HasPrefix(key, f.prefix+"e:") {
				pipe.GetRange(f.ctx, key, 0, headerSize-1)
			}
		}
		cmds, err := pipe.Exec(f.ctx)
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
	total, err := server.DBSize(f.ctx).Result()
	return headers, float64(total) / float64(max(seen, 1)), err
}
