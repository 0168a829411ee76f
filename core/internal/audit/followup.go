package audit

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
)

// No background request has credentials, so a page under a scope can be checked
// only with its clients' own requests. If the first has got something else than
// the copy, the check follows the key for two more: one of another client, if one
// comes, and one of the same client after the grace.

// patience is how long a check waits for its client to come back.
const patience = time.Minute

// A Client is who has made a request, and for what.
type Client struct {
	Primary, Key key.Key
	ID           entry.ClientID
}

type followUp struct {
	primary     key.Key
	check       *Check
	repeatFrom  clock.Time
	same, other reply
}

// A reply is one that a check waits for.
type reply struct {
	taken  atomic.Bool
	answer chan *entry.Entry
}

// FollowUp reports whether a check wants the origin's answer to this client's
// request, which is to be made with these notes. The caller must then call tell once.
func (r *Route) FollowUp(client func() Client) (_ *notes.Audit, tell func(*entry.Entry)) {
	f := r.followUp.Load()
	if f == nil {
		return nil, nil
	}
	c, wanted := client(), &f.other
	if c.ID == f.check.Client.ID {
		wanted = &f.same
	}
	if c.Key != f.check.Client.Key || wanted == &f.same && r.now() < f.repeatFrom || wanted.taken.Swap(true) {
		return nil, nil
	}
	f.check.Notes.Restart()
	return &f.check.Notes, func(e *entry.Entry) { wanted.answer <- e }
}

func (c *Check) gatherFromClients(ctx context.Context, first *digest.Digest) evidence {
	f := &followUp{primary: c.Client.Primary, check: c, repeatFrom: c.route.now().Add(max(grace, c.route.auditor.Store.Settle))}
	f.same.answer, f.other.answer = make(chan *entry.Entry, 1), make(chan *entry.Entry, 1)
	c.route.followUp.Store(f)
	defer c.route.followUp.Store(nil)

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ev := evidence{steady: []*digest.Digest{first, c.ask(ctx, f.same.await)}}
	if len(f.other.answer) > 0 {
		ev.other = c.ask(context.WithoutCancel(ctx), f.other.await)
	}
	return ev
}

func (r *reply) await(ctx context.Context) *entry.Entry {
	select {
	case e := <-r.answer:
		return e
	case <-ctx.Done():
		return nil
	}
}
