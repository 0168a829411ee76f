package bloom

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// A trickle picks the refused requests that go to the origin anyway. A scan's
// ids seldom repeat and a real page's does, so repeats have a turn of their own.
type trickle struct {
	refused        [4096]atomic.Uint64 // recent hashes
	firsts, repeat turn
}

func (t *trickle) admits(h uint64) bool {
	if t.refused[h%uint64(len(t.refused))].Swap(h) == h {
		return t.repeat.take(time.Second)
	}
	return t.firsts.take(10 * time.Second)
}

// A turn is the time at which it was last taken.
type turn struct{ atomic.Pointer[time.Time] }

func (t *turn) take(every time.Duration) bool {
	last := t.Load()
	return (last == nil || time.Since(*last) >= every) && t.CompareAndSwap(last, new(time.Now()))
}

// check takes the origin's answer for an id that the filter would have refused.
// A redirect or a 401 may be the same for any id, so it proves nothing.
func (f *Filter) check(id string, status int) {
	h := hash(id)
	if found := status/100 == 2 || status == http.StatusNotModified; !found || f.set.mayHave(h) {
		return // it doesn't exist, or was added meanwhile
	}
	f.log.Error("seawall: the filter refused an id that exists, and is off until it is rebuilt; "+
		"call Filter.Add for each new id, and give Exists ids as Load spells them", "id", id[:min(len(id), 128)])
	f.set.Lost()
	f.set.Joined(h)
	// The other instances' filters came from the same Load and the same Adds.
	f.hub.Go(func(ctx context.Context) {
		_ = f.hub.Announce(ctx, f.alarms, []uint64{f.self}) // after an error it is delivered later
	})
}

// alarm hears of instances that have found the filter wrong.
type alarm struct{ *Filter }

func (a alarm) Joined(instance uint64) {
	if instance != a.self {
		a.set.Lost()
	}
}

func (alarm) Lost() {} // the set hears of that itself
