// Package tables is what a cache knows of the databases that sqltags watches.
package tables

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
)

// A Registry is safe for concurrent use.
type Registry struct {
	Strays notes.Strays
	// SchemaChanges counts the DDL that this instance has run or heard of.
	SchemaChanges atomic.Uint64

	labels sync.Map // each table's own name, by its entry.Name
}

// New returns an empty Registry.
func New(log *slog.Logger) *Registry {
	r := new(Registry)
	r.labels.Store(entry.AnyTable, "*")
	r.Strays.Report = func(tables []entry.Name) {
		log.Warn("seawall: a query ran without a request's context, so every response that was being built now depends on its tables; "+
			"pass the context, as with QueryContext or GORM's WithContext", "tables", r.Labels(tables))
	}
	return r
}

// Label notes what a table is called.
func (r *Registry) Label(name entry.Name, table string) { r.labels.Store(name, table) }

// Labels returns the known tables among names, sorted. A * stands for all.
func (r *Registry) Labels(names []entry.Name) (tables []string) {
	for _, name := range names {
		if table, ok := name.Table(); ok && name != entry.Database {
			if label, known := r.labels.Load(table); known {
				tables = append(tables, label.(string))
			}
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}
