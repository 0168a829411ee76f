package fleet

import (
	"context"

	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	limiterredis "github.com/ulule/limiter/v3/drivers/store/redis"
)

func (m *members) Count(a *Allowance, name string, n int64, rate limiter.Rate) (limiter.Context, error) {
	return m.counters.Increment(context.WithValue(m.conn.ctx, allowanceKey{}, a), name, n, rate)
}

type allowanceKey struct{}

func newCounters(c *conn) limiter.Store {
	// It can only fail in ScriptLoad, which doesn't.
	store, _ := limiterredis.NewStoreWithOptions(counterClient{c.Client, c}, limiter.StoreOptions{Prefix: c.keys.prefix + "c"})
	return store
}

// counterClient sends the limiter's scripts through the conn, so that they
// have deadlines, and whole, so that the store can be built while Redis is away.
type counterClient struct {
	limiterredis.Client
	conn *conn
}

func (counterClient) ScriptLoad(_ context.Context, script string) *redis.StringCmd {
	return redis.NewStringResult(script, nil)
}

func (c counterClient) EvalSha(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	words := []any{"eval", script, len(keys)}
	for _, key := range keys {
		words = append(words, key)
	}
	cmd := redis.NewCmd(ctx, append(words, args...)...)
	cmd.SetFirstKeyPos(3)
	if err := c.conn.ask(ctx.Value(allowanceKey{}).(*Allowance), keys, func(p redis.Pipeliner) {
		_ = p.Process(ctx, sentOnce{cmd}) // a pipeline only queues it
	}); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return cmd
}

// sentOnce keeps the client from retrying a command. The limiter's script would count again.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }
