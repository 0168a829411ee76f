package load

import (
	"context"
	"reflect"
	"sync"

	"github.com/seawall/seawall/core/internal/key"
)

// A caller is whoever waits for a get.
type caller struct {
	present context.Context // ends when it leaves, and has none of its values
	gone    context.CancelFunc

	mu    sync.Mutex
	ctx   context.Context // nil once it has left: a framework recycles its own contexts
	trace map[any]any     // what has been read from ctx
}

func newCaller(ctx context.Context) *caller {
	c := &caller{ctx: ctx}
	c.present, c.gone = context.WithCancel(context.Background())
	return c
}

func (c *caller) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ctx = nil
	c.gone()
}

// traced is a context with the caller's OpenTelemetry span, and none of its other
// values. It goes by the package of a key's type, so as not to link that package.
type traced struct {
	context.Context
	*caller
}

func (t traced) Value(k any) any {
	if k == nil || reflect.TypeOf(k).PkgPath() != "go.opentelemetry.io/otel/trace" {
		return t.Context.Value(k)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx != nil {
		if t.trace == nil {
			t.trace = map[any]any{}
		}
		t.trace[k] = t.ctx.Value(k)
	}
	return t.trace[k]
}

// A parent is the load whose loader has been given a context. It is zero outside one.
type parent struct {
	key   key.Key
	depth int // how many loads there are, counting this one, that each asked for the next
}

type parentKey struct{}

func parentOf(ctx context.Context) parent {
	p, _ := ctx.Value(parentKey{}).(parent)
	return p
}

// loaderContext returns open, which ends with the cache, as the get's loader is to see it.
func (r *get) loaderContext(open context.Context) context.Context {
	if r.caller != nil {
		open = traced{open, r.caller}
	}
	return context.WithValue(open, parentKey{}, parent{r.lookup.Key, r.parent.depth + 1})
}
