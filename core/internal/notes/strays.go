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

// ginContextKey is the key under which a *gin.Context returns itself.
const ginContextKey = "_gin-gonic/gin/contextkey"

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

	mu   sync.Mutex
	last map[entry.Name]uint64 // the count at which each table was last read so
	open map[net.Addr][]*Book  // by connection
}

// connection returns what a request's context shares with just those of its connection, or nil.
func connection(ctx context.Context) net.Addr {
	if addr, ok := ctx.Value(http.LocalAddrContextKey).(net.Addr); ok && reflect.TypeOf(addr).Comparable() {
		return addr // a TCP connection has a pointer of its own
	}
	return nil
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
	if conn == nil && ctx.Value(ginContextKey) != nil {
		return // it would lead to its Book, if it had one
	}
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

// since returns the tables that anybody may have read after a count.
func (s *Strays) since(count uint64) (tables []entry.Name) {
	if s == nil || s.count.Load() == count {
		return nil
	}
	s.mu.Lock()
	for table, last := range s.last {
		if last > count {
			tables = append(tables, table)
		}
	}
	s.mu.Unlock()
	s.reported.Do(func() { s.Report(tables) })
	return tables
}
