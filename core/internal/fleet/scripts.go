package fleet

import (
	"context"
	_ "embed" // for the scripts

	"github.com/redis/go-redis/v9"
)

// Scripts are sent whole, so that they work in a pipeline and after a restart.
var (
	logScript     = receiptsLua + logLua
	membersScript = receiptsLua + membersLua
	ledgerScript  = receiptsLua + ledgerLua

	//go:embed lua/receipts.lua
	receiptsLua string
	//go:embed lua/log.lua
	logLua string
	//go:embed lua/members.lua
	membersLua string
	//go:embed lua/ledger.lua
	ledgerLua string
	//go:embed lua/permissions.lua
	permissionsScript string
	//go:embed lua/catalog.lua
	catalogScript string
	//go:embed lua/evict.lua
	evictScript string
	//go:embed lua/token.lua
	tokenScript string
	//go:embed lua/stamp.lua
	stampScript string
	//go:embed lua/lock.lua
	lockScript string
	//go:embed lua/renew.lua
	renewScript string
	//go:embed lua/store.lua
	storeScript string
)

// A call is one run of a script, in a pipeline with others.
type call struct {
	script string
	keys   []string
	args   []any
	then   func(*redis.Cmd) // of a call that goes with the log's: it gets the reply, which may be an error
	cmd    *redis.Cmd
}

func (c *call) queue(ctx context.Context, p redis.Pipeliner) {
	c.cmd = p.Eval(ctx, c.script, c.keys, c.args...)
}

func queueAll(ctx context.Context, calls []*call) func(redis.Pipeliner) {
	return func(p redis.Pipeliner) {
		for _, c := range calls {
			c.queue(ctx, p)
		}
	}
}
