package integration_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/seawall/seawall/core/testdata/apptest"
	"github.com/seawall/seawall/example/blog/internal/dbtest"
)

// A trial is one world, and the reads of it that are cached.
type trial struct {
	*testing.T
	*world
	instances []*instance
	uncached  client
	reads     []statement
	compared  int
	history   []string // the last writes
}

// trials runs worlds until so many reads have been compared, and checks that enough of them were hits.
func trials(t *testing.T, s setup, instances, perWorld int, leastHits float64, step func(*trial)) {
	total, compared, loads := 2*perWorld, 0, int64(0)
	if *long {
		total = 100_000
	}
	fleet := newApp(t)
	if instances > 1 {
		fleet.WithRedis()
	}
	for n := uint64(0); compared < total && !t.Failed(); n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			tr := newTrial(t, s, fleet, instances, rand.New(rand.NewPCG(*seed, n)))
			for tr.compared < perWorld && !t.Failed() {
				loads += tr.loadsOf(step)
			}
			compared += tr.compared
		})
		if compared == 0 {
			t.SkipNow()
		}
	}
	hits := 1 - float64(loads)/float64(compared)
	t.Logf("%d reads compared, of which %.0f%% were hits", compared, 100*hits)
	if hits < leastHits && !t.Failed() {
		t.Errorf("want %.0f%% hits, or the comparison shows little", 100*leastHits)
	}
}

func newTrial(t *testing.T, s setup, fleet *apptest.App, instances int, r *rand.Rand) *trial {
	dsn := dbtest.New(t, s.driver)
	tr := &trial{T: t, world: newWorld(r, s.driver), uncached: s.plain(t, dsn)}
	for _, ddl := range tr.ddl {
		if _, err := tr.uncached.run(t.Context(), q(ddl)); err != nil {
			t.Fatalf("%s: %v", ddl, err)
		}
	}
	for range 100 {
		_, _ = tr.uncached.run(t.Context(), tr.insert()) // many conflict
	}
	for len(tr.reads) < 50 {
		read := tr.read()
		if _, err := tr.uncached.run(t.Context(), read); err == nil { // PostgreSQL refuses some spellings
			tr.reads = append(tr.reads, read)
		}
	}
	for range instances {
		a := newApp(t)
		a.Options.Namespace = t.Name()
		if fleet.Redis != nil {
			a.Options.Redis = fleet.Redis.Client()
		}
		tr.instances = append(tr.instances, s.open(a, dsn, tr.reads...))
	}
	return tr
}

// loadsOf runs a step and then compares every read. It returns how many of those were misses.
func (tr *trial) loadsOf(step func(*trial)) (loads int64) {
	step(tr)
	for _, in := range tr.instances {
		in.Calls.Store(0)
		for _, read := range tr.reads {
			got, err := in.reads.Get(tr.Context(), read.String())
			want, wantErr := tr.uncached.run(tr.Context(), read)
			tr.compared++
			if got != want || (err == nil) != (wantErr == nil) {
				tr.Fatalf("seed %d: %v\n got %s, %v\nwant %s\nafter:\n%s\nschema:\n%s", *seed, read, got, err, want, strings.Join(tr.history, "\n"), strings.Join(tr.ddl, "\n"))
			}
		}
		loads += in.Calls.Load()
	}
	tr.history = nil
	return loads
}

// change returns a write, or a transaction in one of the ways to have one.
func (tr *trial) change(in *instance) func() {
	ctx, statements, commit := tr.Context(), []statement{tr.write()}, !tr.oneIn(4)
	way := tr.IntN(10)
	if way < 4 {
		statements = append(statements, tr.write())
	}
	if way < 2 && tr.oneIn(2) {
		statements = append(statements, q("SAVEPOINT s"), tr.write(), q(pick(tr.world, "ROLLBACK TO SAVEPOINT s", "RELEASE SAVEPOINT s")))
	}
	end := q(map[bool]string{true: "COMMIT", false: "ROLLBACK"}[commit])
	switch way {
	case 2:
		statements = append(append([]statement{q("BEGIN")}, statements...), end)
	case 3: // a transaction that nothing announces
		statements = map[string][]statement{
			"sqlite": {q("SAVEPOINT s"), statements[0], statements[1], q("RELEASE s")},
			"mysql":  {q("SET autocommit = 0"), statements[0], statements[1], end, q("SET autocommit = 1")},
			"pgx":    statements,
		}[tr.driver]
	}
	tr.history = append(tr.history, fmt.Sprint("way ", way, ", commit ", commit, ": ", statements))
	return func() {
		switch way {
		case 0, 1:
			in.transact(ctx, statements, commit)
		case 2, 3:
			in.onOneConnection(ctx, statements)
		default:
			_, _ = in.run(ctx, statements[0]) // one that fails must leave the reads right too
		}
	}
}

func TestCachedReadsAreAsUncachedOnes(t *testing.T) {
	onEach(t, func(t *testing.T, s setup) {
		trials(t, s, 1, 2500, 0.5, func(tr *trial) { tr.change(tr.instances[0])() })
	})
}

// Each instance reads while both write, so that fills race with commits.
func TestCachedReadsAreAsUncachedOnesAfterConcurrentWriters(t *testing.T) {
	onEach(t, func(t *testing.T, s setup) {
		trials(t, s, 2, 1500, 0.5, func(tr *trial) {
			var writers, readers sync.WaitGroup
			done := make(chan struct{})
			for _, in := range tr.instances {
				first, second, from := tr.change(in), tr.change(in), tr.IntN(len(tr.reads))
				writers.Go(func() { first(); second() })
				readers.Go(func() { in.readUntil(done, tr.reads, from) })
			}
			writers.Wait()
			close(done)
			readers.Wait()
			// An invalidation that succeeds has delivered those before it, and heard of all that were delivered.
			for _, in := range append(tr.instances, tr.instances[0]) {
				apptest.Eventually(tr, "Redis has the invalidations", func() bool { return in.reads.Invalidate(tr.Context(), "nothing") == nil })
			}
		})
	})
}

func (in *instance) readUntil(done <-chan struct{}, reads []statement, from int) {
	for i := from; ; i++ {
		select {
		case <-done:
			return
		default:
			_, _ = in.reads.Get(in.Context(), reads[i%len(reads)].String())
			runtime.Gosched() // a hit never blocks
		}
	}
}
