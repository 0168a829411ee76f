package core_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
)

var fleetSeed = flag.Uint64("history-seed", 1, "seeds the history test's reads, writes and faults")

// Writers raise versions and invalidate, readers on four instances check each
// answer, the network and Redis misbehave, and instances are paused or replaced
// by another build. Some keys are values, which are read by themselves and through
// pages. The seed fixes what each actor does next; the scheduler still decides how
// they interleave.
func TestFleetHistoryHasNoStaleRead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		h := newFleetHistory(t, server)
		reads := int64(size(30_000, 1_000_000))

		var actors sync.WaitGroup
		var streams uint64
		repeat := func(step func(*rand.Rand)) {
			streams++
			rng := rand.New(rand.NewPCG(*fleetSeed, streams))
			actors.Go(func() {
				for h.reads.Load() < reads && !t.Failed() {
					step(rng)
				}
			})
		}
		for _, m := range h.members {
			repeat(func(rng *rand.Rand) { h.write(rng, m) })
			for range 3 {
				repeat(func(rng *rand.Rand) { h.read(rng, m) })
			}
		}
		repeat(h.misbehave)
		actors.Wait()

		t.Logf("seed %d: %d reads (%d from memory, %d from Redis), %d invalidations, %d faults (%d pauses, %d deploys)",
			*fleetSeed, h.reads.Load(), h.memoryHits.Load(), h.redisHits.Load(), h.invalidations.Load(), h.faults.Load(),
			h.pauses.Load(), h.deploys.Load())
		if !t.Failed() && (h.pauses.Load() == 0 || h.deploys.Load() == 0) {
			t.Error("there was no pause or no deploy, so the run shows nothing about it")
		}
		if !t.Failed() && (h.memoryHits.Load() == 0 || h.redisHits.Load() == 0) {
			t.Error("a layer was never hit, so the run shows nothing about it")
		}
	})
}

const (
	fleetHistoryKeys = 96
	fleetHistoryTags = 24
	fleetValueKeys   = 32 // the first so many
)

// fleetBuilds are values of Options.Version.
var fleetBuilds = []string{"", "v2", "v3"}

type fleetHistory struct {
	*shop
	members []*fleetMember
	start   time.Time

	reads, memoryHits, redisHits, invalidations, faults, pauses, deploys atomic.Int64

	// state guards what follows, and each member's bookkeeping.
	state sync.Mutex
	acked []fleetAck // in order of time
}

// A fleetAck says that an invalidation returned nil after a key reached a version.
type fleetAck struct {
	at           time.Duration
	key, version int
}

// A fleetMember is a place in the fleet, which one process after another takes.
type fleetMember struct {
	id      int
	network *redistest.Proxy

	process    *fleetProcess
	resumed    chan struct{} // It is nil unless the process is paused.
	troubled   bool
	soundSince time.Duration
	due        int                   // how many of the acks are in oldest
	oldest     [fleetHistoryKeys]int // the oldest version that it may still serve
}

// A fleetProcess is an instance of one build.
type fleetProcess struct {
	*instance
	build string
	rows  *values.Group[fleetRow]
	busy  sync.WaitGroup // It counts the requests and invalidations under way.
}

func newFleetHistory(t *testing.T, server *redistest.Server) *fleetHistory {
	h := &fleetHistory{shop: newFleet(t).on(server), start: time.Now()}
	// A slow handler leaves room for an invalidation to overtake it.
	h.afterRead = func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Build", r.Context().Value(fleetBuildKey{}).(string))
		time.Sleep(time.Duration(h.Calls.Load()%8) * time.Millisecond)
	}
	for id := range 4 {
		m := &fleetMember{id: id, network: server.Proxy()}
		m.process = h.launch(m, fleetBuilds[0])
		h.members = append(h.members, m)
	}
	return h
}

type fleetBuildKey struct{}

// A fleetRow is a key's version, as a value.
type fleetRow struct {
	Version int
	Build   string
}

// launch starts a process whose handler says what build it is, also to a background request.
func (h *fleetHistory) launch(m *fleetMember, build string) *fleetProcess {
	a := h.Instance()
	a.Redis, a.Options.Redis, a.Options.Version = nil, m.network.Client(), build
	if build != "v3" {
		a.Options.Settle = -1 // which would soon put right what the test is looking for
	}
	rows, err := values.New(a.Cache(), values.Options{Name: "rows", TTL: time.Hour}, func(ctx context.Context, url string) (fleetRow, error) {
		row := fleetRow{h.versionOf(url), build}
		if _, tag, tagged := strings.Cut(url, "tag="); tagged {
			core.Tag(ctx, tag)
		}
		time.Sleep(time.Duration(h.Calls.Add(1)%8) * time.Millisecond)
		return row, nil
	})
	h.Check(err)
	a.Route("/built/", h.policy, func(c Call) {
		row, err := rows.Get(c.R.Context(), strings.TrimPrefix(c.R.RequestURI, "/built"))
		time.Sleep(time.Duration(c.N%4) * time.Millisecond)
		c.W.Header().Set("Build", row.Build)
		c.Say(row.Version, " ", err)
	})
	a.Route(h.pattern, h.policy, func(c Call) {
		c.R = c.R.WithContext(context.WithValue(c.R.Context(), fleetBuildKey{}, build))
		h.handle(c)
	})
	return &fleetProcess{instance: &instance{a.Attach(), h.shop, a}, build: build, rows: rows}
}

func (h *fleetHistory) paused(m *fleetMember) bool {
	h.state.Lock()
	defer h.state.Unlock()
	return m.resumed != nil
}

// enter returns m's process once that is running. The caller owes it a call of busy.Done.
func (h *fleetHistory) enter(m *fleetMember) *fleetProcess {
	for {
		h.state.Lock()
		process, resumed := m.process, m.resumed
		if resumed == nil {
			process.busy.Add(1)
		}
		h.state.Unlock()
		if resumed == nil {
			return process
		}
		<-resumed
	}
}

func fleetHistoryTag(key int) string { return fmt.Sprint("t", key%fleetHistoryTags) }

// fleetHistoryURL leaves a third of the keys untagged, since those are read in fewer steps.
func fleetHistoryURL(key int) string {
	if key >= fleetHistoryKeys*2/3 {
		return fmt.Sprint("/k/", key)
	}
	return fmt.Sprintf("/k/%d?tag=%s", key, fleetHistoryTag(key))
}

func (h *fleetHistory) read(rng *rand.Rand, m *fleetMember) {
	h.check(m, rng.IntN(fleetHistoryKeys))
	time.Sleep(2 * time.Millisecond)
}

func (h *fleetHistory) check(m *fleetMember, key int) {
	process := h.enter(m)
	defer process.busy.Done()
	oldest := h.oldestAllowed(m, key)
	url := fleetHistoryURL(key)
	if key < fleetValueKeys && h.reads.Load()%2 == 0 {
		if row, err := process.rows.Get(h.Context(), url); err != nil || row.Version < oldest || row.Build != process.build {
			h.Errorf("read %d: instance %d, of build %q, got %v, %v for %s, want version %d or later", h.reads.Load(), m.id, process.build, row, err, url, oldest)
		}
		h.reads.Add(1)
		return
	} else if key < fleetValueKeys {
		url = "/built" + url
	}
	got := process.get(url)
	if build := got.Header.Get("Build"); build != process.build {
		h.Errorf("read %d: instance %d, of build %q, answered with %v", h.reads.Load(), m.id, process.build, got)
	}
	if got.Status != http.StatusOK || got.version < oldest {
		h.Errorf("read %d: instance %d answered %s with %v, want version %d or later", h.reads.Load(), m.id, url, got, oldest)
	}
	h.reads.Add(1)
	switch got.How() {
	case Hit:
		h.memoryHits.Add(1)
	case RedisHit:
		h.redisHits.Add(1)
	}
}

// oldestAllowed is the promise. An instance is bound at once by its own
// invalidations, and by the others' once it has had a second in reach of Redis.
// A pause is no excuse.
func (h *fleetHistory) oldestAllowed(m *fleetMember, key int) int {
	h.state.Lock()
	defer h.state.Unlock()
	if horizon := time.Since(h.start) - promise; !m.troubled && m.soundSince <= horizon {
		for ; m.due < len(h.acked) && h.acked[m.due].at <= horizon; m.due++ {
			ack := h.acked[m.due]
			m.oldest[ack.key] = max(m.oldest[ack.key], ack.version)
		}
	}
	return m.oldest[key]
}

// write changes a key once or twice. The second change races with a refill of
// the first, on any instance, and then the key rests, so that a stale entry
// would last long enough to be seen.
func (h *fleetHistory) write(rng *rand.Rand, m *fleetMember) {
	key := rng.IntN(fleetHistoryKeys)
	h.change(rng, m, key)
	if rng.IntN(2) == 0 {
		var refill sync.WaitGroup
		reader := h.members[rng.IntN(len(h.members))]
		if h.paused(reader) {
			reader = m
		}
		time.Sleep(time.Millisecond)
		refill.Go(func() { h.check(reader, key) })
		fleetNap(rng, 6*time.Millisecond)
		h.change(rng, m, key)
		refill.Wait()
	}
	h.check(m, key)
	fleetNap(rng, 150*time.Millisecond)
}

// change raises key's version and invalidates it in one of the seven ways.
func (h *fleetHistory) change(rng *rand.Rand, m *fleetMember, key int) {
	process := h.enter(m)
	defer process.busy.Done()
	url, ctx := fleetHistoryURL(key), h.Context()
	version := h.shop.write(url)
	byURL, byTag, all := (*core.Cache).Invalidate, (*core.Cache).InvalidateTags, (*core.Cache).InvalidateAll
	if rng.IntN(4) == 0 { // under this policy, nothing expired is served either
		byURL, byTag, all = (*core.Cache).Expire, (*core.Cache).ExpireTags, (*core.Cache).ExpireAll
	}

	var err error
	switch n := rng.IntN(400); {
	case n == 0:
		err = all(process.Cache, ctx)
	case n < 130 && url != fleetPath(url):
		err = byTag(process.Cache, ctx, fleetHistoryTag(key))
	case key < fleetValueKeys:
		err = process.rows.Invalidate(ctx, url)
	case n < 260:
		err = byURL(process.Cache, ctx, url)
	default:
		err = byURL(process.Cache, ctx, fleetPath(url))
	}
	h.invalidations.Add(1)

	h.state.Lock()
	defer h.state.Unlock()
	m.oldest[key] = max(m.oldest[key], version) // even if Redis wasn't reached
	if err == nil {
		h.acked = append(h.acked, fleetAck{time.Since(h.start), key, version})
	}
}

func (h *fleetHistory) misbehave(rng *rand.Rand) {
	fleetNap(rng, 300*time.Millisecond)
	m, ctx := h.members[rng.IntN(len(h.members))], h.Context()
	// A pause and a deploy come first, so that a short run has them whatever its seed.
	const pause, deploy, kinds = 9, 10, 11
	kind := rng.IntN(kinds)
	switch h.faults.Add(1) {
	case 1:
		kind = pause
	case 2:
		kind = deploy
	}
	if kind >= pause { // These take long, and meanwhile another instance hears of invalidations late.
		deaf := h.members[(m.id+1)%len(h.members)].network
		deaf.CutSubscriptions()
		defer deaf.Heal()
	}
	switch kind {
	case 0:
		h.disturb(rng, m, true, m.network.Cut)
	case 1:
		h.disturb(rng, m, true, m.network.Blackhole)
	case 2: // so slow that writes land after their callers gave up
		h.disturb(rng, m, true, func() { m.network.Delay(80 * time.Millisecond) })
	case 3, 4:
		h.disturb(rng, m, false, func() { m.network.Delay(3 * time.Millisecond) })
	case 5:
		h.disturb(rng, m, false, m.network.CutSubscriptions)
	case 6:
		h.client.FlushAll(ctx)
	case 7:
		h.client.Del(ctx, fleetLog)
	case 8: // eviction
		for range 50 {
			h.client.Del(ctx, h.client.RandomKey(ctx).Val())
		}
	case pause:
		h.pause(m, time.Duration(rng.Int64N(int64(promise)))+promise)
	case deploy:
		h.deploy(m, fleetBuilds[(slices.Index(fleetBuilds, m.process.build)+1+rng.IntN(2))%len(fleetBuilds)])
	}
}

// pause stops m's process. Requests for every key are waiting as it resumes.
func (h *fleetHistory) pause(m *fleetMember, d time.Duration) {
	h.pauses.Add(1)
	h.drain(m)
	resume := m.process.Suspend()
	time.Sleep(d)

	h.reopen(m, m.process)
	time.AfterFunc(time.Millisecond, resume) // The requests get to run before the cache's own goroutines do.
	Spread(fleetHistoryKeys, fleetHistoryKeys, func(key int) { h.check(m, key) })
	time.Sleep(time.Millisecond)
}

// deploy replaces m's process by one of another build. Builds come back, as after a rollback.
func (h *fleetHistory) deploy(m *fleetMember, build string) {
	h.deploys.Add(1)
	next := h.launch(m, build)
	h.drain(m)
	_ = m.process.Close() // It never fails.
	h.reopen(m, next)
}

// drain holds up m's new requests, and waits until the fleet no longer depends on its
// process: only the instance that made an invalidation can repeat it after a flush.
func (h *fleetHistory) drain(m *fleetMember) {
	h.state.Lock()
	m.resumed = make(chan struct{})
	h.state.Unlock()
	m.process.busy.Wait()
	time.Sleep(promise / 2) // for it to deliver what it has, and the others to read that
}

// reopen lets m's requests go on, to the given process.
func (h *fleetHistory) reopen(m *fleetMember, process *fleetProcess) {
	h.state.Lock()
	defer h.state.Unlock()
	close(m.resumed)
	m.process, m.resumed = process, nil
}

// disturb applies a fault to m's network for a while. One that puts Redis out
// of reach excuses m from the promised second.
func (h *fleetHistory) disturb(rng *rand.Rand, m *fleetMember, outOfReach bool, fault func()) {
	setTroubled := func(troubled bool) {
		h.state.Lock()
		defer h.state.Unlock()
		m.troubled, m.soundSince = troubled, time.Since(h.start)
	}
	if outOfReach {
		setTroubled(true)
		defer setTroubled(false)
	}
	fault()
	fleetNap(rng, 400*time.Millisecond)
	m.network.Heal()
}

func fleetNap(rng *rand.Rand, most time.Duration) { time.Sleep(time.Duration(rng.Int64N(int64(most)))) }
