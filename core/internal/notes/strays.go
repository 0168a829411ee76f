package notes

import (
	"context"
	"net"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/entry"
)

// Strays gives the tags of a read whose context has no Book to every Book that
// it might belong to.
//
// A context from outer middleware still tells its connection, which narrows that
// down to the work on this connection. Any other could be anybody's.
type Strays struct {
	// Watched is set once there may be strays.
	Watched atomic.Bool
	// Report is called once, when a Book first gets tables that could be anybody's.
	Report   func(tables []entry.Name)
	reported sync.Once

	count atomic.Uint64 // of the reads that could be anybody's

	mu     sync.Mutex
	last   map[entry.Name]uint64 // the count at which each table was last read so
	failed uint64                // and at which the last failed
	open   map[net.Addr][]*Book  // by connection
}

// connection returns what a request's context shares with just those of its connection, or nil.
func connection(ctx context.Context) net.Addr {
	addr, ok := ctx.Value(http.LocalAddrContextKey).(net.Addr)
	if !ok {
		if request := behind(ctx); request != nil {
			addr, ok = request.Value(http.LocalAddrContextKey).(net.Addr)
		}
	}
	if !ok || !reflect.TypeOf(addr).Comparable() {
		return nil
	}
	return addr // a TCP connection has a pointer of its own
}

// Watch has b, for work under ctx, get the strays from now until stop is called.
func (s *Strays) Watch(ctx context.Context, b *Book) (stop func()) {
	b.strays, b.began = s, s.count.Load()
	conn := connection(ctx)
	if conn == nil || !s.Watched.Load() {
		return func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[net.Addr][]*Book{}
	}
	s.open[conn] = append(s.open[conn], b)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.open[conn] = slices.DeleteFunc(s.open[conn], func(other *Book) bool { return other == b }); len(s.open[conn]) == 0 {
			delete(s.open, conn)
		}
	}
}

// Add takes the tags of a read under ctx.
func (s *Strays) Add(ctx context.Context, tags []entry.Name) {
	conn := connection(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn != nil {
		for _, b := range s.open[conn] {
			b.Add(Notes{Tags: tags})
		}
		return
	}
	if s.last == nil {
		s.last = map[entry.Name]uint64{}
	}
	count := s.count.Add(1)
	for _, tag := range tags {
		if tag != entry.Database {
			tag, _ = tag.Table()
		}
		s.last[tag] = count
	}
}

// Fail takes a failure under ctx, if that could be anybody's.
func (s *Strays) Fail(ctx context.Context) {
	if connection(ctx) == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failed = s.count.Add(1)
	}
}

// since returns the tables that anybody may have read after a count, and whether anybody may have failed.
func (s *Strays) since(count uint64) (tables []entry.Name, failed bool) {
	if s == nil || s.count.Load() == count {
		return nil, false
	}
	s.mu.Lock()
	for table, last := range s.last {
		if last > count {
			tables = append(tables, table)
		}
	}
	failed = s.failed > count
	s.mu.Unlock()
	if tables != nil {
		s.reported.Do(func() { s.Report(tables) })
	}
	return tables, failed
}
