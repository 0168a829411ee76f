package fleet

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Classes of entry, which have their own budgets. The values are part of the stored format.
const pageClass, missingClass = 'p', 'n'

// smallBudget is for a Redis of unknown size. It fits the smallest that are rented out.
const smallBudget = 16 << 20

// The ledger estimates the bytes that the namespace holds. Each entry is
// booked under the second in which Redis will drop it, so nothing has to
// observe an expiry.
type ledger struct {
	conn       *conn
	configured int64 // Config.Budget

	pages, missing atomic.Int64
	surveyed       atomic.Int64 // the default budget, once known

	mu       sync.Mutex
	unbooked map[string]int64
	// sending is what Redis has not acknowledged. It keeps its number until then,
	// so that it is booked once however often it is sent.
	sending []any
	number  int64
}

func (l *ledger) budget() int64 {
	if l.configured < 0 {
		return math.MaxInt64 / 2
	}
	return cmp.Or(l.configured, l.surveyed.Load(), smallBudget)
}

// usage returns the bytes booked, and the budget or zero if there is no limit.
func (l *ledger) usage() (bytes, budget int64) {
	if l.configured >= 0 {
		budget = l.budget()
	}
	return l.pages.Load() + l.missing.Load(), budget
}

// room reports whether n more bytes of a class fit the budget and, if not,
// whether they fit the quarter more that entries on their way to waiters may use.
func (l *ledger) room(class byte, n int64) (fits, briefly bool) {
	excess := l.excess(n)
	return excess <= 0 && (class == pageClass || l.missingFits(n)), excess <= l.budget()/4
}

// missingFits reports whether n more bytes of "not found" fit its part of the budget.
func (l *ledger) missingFits(n int64) bool { return l.missing.Load()+n <= l.budget()/10 }

// excess returns by how much n more bytes would exceed the budget.
func (l *ledger) excess(n int64) int64 { return l.pages.Load() + l.missing.Load() + n - l.budget() }

// book notes n bytes more, or fewer, in Redis until the given second.
func (l *ledger) book(class byte, second, n int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unbooked == nil {
		l.unbooked = map[string]int64{}
	}
	l.unbooked[string(class)+strconv.FormatInt(second, 10)] += n
	l.total(class).Add(n)
}

func (l *ledger) total(class byte) *atomic.Int64 {
	if class == missingClass {
		return &l.missing
	}
	return &l.pages
}

func (l *ledger) call(due bool) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sending == nil && len(l.unbooked) > 0 {
		for field, n := range l.unbooked {
			l.sending = append(l.sending, field, n)
		}
		clear(l.unbooked)
		l.number++
	}
	if !due && l.sending == nil {
		return nil
	}
	args := append([]any{longest.Milliseconds(), l.conn.id, l.number}, l.sending...)
	return &call{script: ledgerScript, keys: l.conn.keys.fixed("ledger"), args: args, then: l.take}
}

func (l *ledger) take(cmd *redis.Cmd) {
	reply, err := cmd.Int64Slice()
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	totals := map[byte]int64{pageClass: reply[0], missingClass: reply[1]}
	for field, n := range l.unbooked { // what was booked meanwhile stays counted
		totals[field[0]] += n
	}
	l.sending = nil
	for class, n := range totals {
		l.total(class).Store(n)
	}
}

// keepUntil rounds the end of a life up, by at most a second or a sixteenth,
// so that the ledger has few fields however long entries live.
func keepUntil(nowMicros int64, life time.Duration) (second int64) {
	life = min(life, longest-longest/16)
	step := int64(1) << bits.Len64(uint64(life/time.Second/32))
	end := (nowMicros+life.Microseconds())/1e6 + 1
	return (end + step - 1) / step * step
}
