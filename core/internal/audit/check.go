package audit

import (
	"context"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/store"
)

// Most checks take one call, whose answer is the same as the hit. One that isn't
// has four explanations, and more calls tell them apart:
//
//   - The page never holds still. Then answers to one asker differ among themselves.
//   - It depends on who asks. Then they agree, and another asker's differs from them.
//   - A write has just happened. Then its invalidation arrives within the grace.
//   - The copy is out of date. That is what remains.

// grace is how long an invalidation may follow its write, and still be in time.
const grace = 2 * time.Second

// An Ask gets the origin's answer, or nil if it has failed or has no room.
type Ask func(context.Context) *entry.Entry

// A Check compares one hit with the origin. Set its fields, and then call Run.
type Check struct {
	Number uint64 // counts the route's checks
	// Notes goes with each call, so that it gets no cached values.
	Notes notes.Audit

	// Digest says how entries are compared. Default: as responses.
	Digest func(*entry.Entry) *digest.Digest
	// Again asks in the background, each time as the same asker, and stores the
	// answer. If it is nil, the check waits for more of the key's clients to come.
	Again Ask
	// AsClient, if set, asks as the hit's own client.
	AsClient Ask
	// ClientFirst says to begin with AsClient, and so to find out whether the page depends on who asks.
	ClientFirst bool
	// Client is the hit's client. Only a check without Again needs it.
	Client Client
	// Covers are names that end the copy on every instance, and not much else.
	Covers []entry.Name
	// Unshare, if set, is called if the page depends on who asks.
	Unshare func(context.Context)

	route   *Route
	hit     store.Copy
	answers []*digest.Digest // so far, beginning with the hit's
	names   []entry.Name     // of those
}

// evidence is what a check has gathered, besides the hit.
type evidence struct {
	steady []*digest.Digest // answers to one asker, the last of them after the grace
	other  *digest.Digest   // an answer to someone else, or nil
}

// Run carries the check out, on a goroutine of its own.
func (c *Check) Run() {
	if c.Digest == nil {
		c.Digest = digest.Of
	}
	c.route.auditor.Tasks.Go(func(ctx context.Context) {
		defer c.route.busy.Store(false)
		verdict, places := c.examine(ctx)
		if verdict >= Outdated {
			c.replace(ctx, verdict)
		}
		c.route.conclude(verdict, places, c.answers, c.names)
	})
}

func (c *Check) ask(ctx context.Context, ask Ask) *digest.Digest {
	if ask == nil || !c.route.auditor.Origin.HasRoom() {
		return nil
	}
	c.Notes.Restart()
	e := ask(ctx)
	if e == nil {
		return nil
	}
	c.names = notes.AddTags(c.names, e.Names)
	return c.take(e)
}

func (c *Check) take(answer *entry.Entry) *digest.Digest {
	d := c.Digest(answer)
	c.answers = append(c.answers, d)
	return d
}

func (c *Check) examine(ctx context.Context) (Verdict, []string) {
	c.names = slices.Clone(c.hit.Names)
	served, opening := c.take(c.hit.Entry), c.Again
	if c.ClientFirst {
		opening = c.AsClient
	}
	first := c.ask(ctx, opening)
	switch {
	case first == nil:
		return Inconclusive, nil
	case first.Exact == served.Exact:
		return Same, nil
	case digest.Differences(served, first) == nil:
		return Varies, nil
	}

	gather := c.gather
	if c.Again == nil {
		gather = c.gatherFromClients
	}
	ev := gather(ctx, first)
	if slices.Contains(ev.steady, nil) || c.raced() {
		return Inconclusive, nil
	}
	return c.weigh(served, ev)
}

func (c *Check) gather(ctx context.Context, first *digest.Digest) (ev evidence) {
	if c.ClientFirst {
		ev.other, first = first, c.ask(ctx, c.Again)
	} else {
		ev.other = c.ask(ctx, c.AsClient)
	}
	second := c.ask(ctx, c.Again)
	clock.Sleep(ctx, max(grace, c.route.auditor.Store.Settle))
	ev.steady = []*digest.Digest{first, second, c.ask(ctx, c.Again)}
	return ev
}

// raced reports whether the copy has been invalidated since the hit, or might have been.
func (c *Check) raced() bool {
	s := c.route.auditor.Store
	return s.Fleet.CatchUp(new(fleet.Allowance)) != nil || s.Memory.Invalidated(c.names, c.hit.Since)
}

func (c *Check) weigh(served *digest.Digest, ev evidence) (Verdict, []string) {
	first, last := ev.steady[0], ev.steady[len(ev.steady)-1]
	restless := digest.Differences(first, ev.steady[1])
	changing := slices.Concat(restless, digest.Differences(first, last))
	differences := func(a, b *digest.Digest) []string {
		return slices.DeleteFunc(digest.Differences(a, b), func(place string) bool { return slices.Contains(changing, place) })
	}
	outdated := differences(served, last)
	if c.Again != nil { // so the first two came in a row
		defer c.route.learnNoise(restless, outdated)
	}
	if ev.other != nil {
		places := c.route.withoutNoise(differences(ev.other, first))
		if c.ClientFirst && c.Again != nil { // a write may have come between the client's answer and the others
			places = slices.DeleteFunc(places, func(place string) bool { return slices.Contains(outdated, place) })
		}
		if len(places) > 0 {
			return PerClient, places
		}
	}
	switch places := c.route.withoutNoise(outdated); {
	case len(places) == 0:
		return Varies, nil
	case c.route.isInvalidated(c.names):
		return Missed, places
	default:
		return Outdated, places
	}
}

// replace ends a wrong copy on every instance, along with the values that had made it wrong.
func (c *Check) replace(ctx context.Context, verdict Verdict) {
	if verdict != PerClient {
		c.route.auditor.Store.Withdraw(ctx, fleet.Expire, slices.Concat(c.Covers, c.Notes.Outdated())...)
	} else if c.Unshare != nil {
		c.Unshare(ctx)
	}
}
