// Package schema reads from a database's catalogue what a statement's text
// doesn't show: its views, triggers, cascades, partitions, functions and keys.
//
// Everything goes by its bare name in lower case. Those of one name in several
// schemas count as one, and so does a table with its partitions.
package schema

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
)

// maxKeys is the most columns of a table that reads are narrowed by. Each costs every write a name.
const maxKeys = 6

// A Schema is not changed once it is built.
type Schema struct {
	lex.Syntax
	Tables      map[string]*Table
	Routines    map[string][]Routine
	Fingerprint [sha256.Size]byte
}

// A Table is a table or a view.
type Table struct {
	Label string
	Name  entry.Name
	Keys  []*Key

	// These are SQL, or empty if the catalogue doesn't show it.
	Views    []string // what it stands for
	Policies []string // what else a read of it reads
	Triggers []string // what a write to it sets off

	OnDelete, OnUpdate []Cascade

	Rewrites bool // a trigger may change a row as it is written
	Replaces bool // any write may delete the rows that it conflicts with
	Instant  bool // a write takes effect at once, in a transaction too

	members int  // how many tables it counts for
	family  bool // some of them are partitions or heirs
}

// A Cascade is a foreign key that changes its table when the one that it refers to changes.
type Cascade struct {
	Child  *Table
	Column string // that it refers to
	From   string // the child's own column, if the rows that it changes are found by that
}

// A Routine is a function or a procedure.
type Routine struct {
	Body     string // empty if it isn't SQL, or the catalogue doesn't show it
	ReadOnly bool
}

// A Fact is a row from the catalogue: its kind, what it is about, and what else
// the kind needs. The queries in this package's SQL files say what that is.
type Fact [5]string

// New returns the Schema that facts describe.
func New(d lex.Dialect, facts []Fact) *Schema {
	slices.SortFunc(facts, func(a, b Fact) int { return slices.Compare(a[:], b[:]) })
	s := &Schema{Syntax: lex.Syntax{Dialect: d, Escapes: d == lex.MySQL}, Tables: map[string]*Table{}, Routines: map[string][]Routine{}, Fingerprint: sha256.Sum256(fmt.Appendf(nil, "%q", facts))}
	s.joinFamilies(facts)
	for _, f := range facts {
		s.add(f)
	}
	for _, t := range s.Tables {
		t.Keys = slices.DeleteFunc(t.Keys, func(k *Key) bool { return k.members != t.members || t.Views != nil })
		slices.SortStableFunc(t.Keys, func(a, b *Key) int { return cmp.Compare(a.rank, b.rank) })
		t.Keys = t.Keys[:min(len(t.Keys), maxKeys)]
		// An index may have another collation than its column, and an heir doesn't share its parent's.
		if len(t.Keys) > 0 && t.Keys[0].rank == 0 && t.Keys[0].typ != Text && !t.family {
			t.Keys[0].Absent = t.Name.Part(t.Keys[0].seed >> 32)
		}
	}
	return s
}

func (s *Schema) table(name string) *Table {
	name = strings.ToLower(name)
	if s.Tables[name] == nil {
		s.Tables[name] = &Table{Label: name, Name: entry.TableName(name)}
	}
	return s.Tables[name]
}

// joinFamilies has the name of each partition stand for the table at its root.
func (s *Schema) joinFamilies(facts []Fact) {
	parents := map[string]string{}
	root := func(name string) string {
		for name = strings.ToLower(name); parents[name] != ""; {
			name = parents[name]
		}
		return name
	}
	for _, f := range facts {
		if f[0] == "partition" && root(f[1]) != root(f[2]) {
			parents[root(f[1])] = root(f[2])
		}
	}
	for name := range parents {
		t := s.table(root(name))
		s.Tables[name], t.family = t, true
	}
}

func (s *Schema) add(f Fact) {
	kind, name := f[0], strings.ToLower(f[1])
	switch kind {
	case "routine":
		s.Routines[name] = append(s.Routines[name], Routine{Body: f[2], ReadOnly: f[3] == "read-only"})
		return
	case "no escapes":
		s.Escapes = false
		return
	}
	switch t := s.table(name); kind {
	case "table":
		t.members++
		t.Instant, t.Replaces = t.Instant || f[2] == "instant", t.Replaces || f[2] == "replaces"
	case "view":
		t.Views = append(t.Views, f[2])
	case "policy":
		t.Policies = append(t.Policies, f[2])
	case "trigger":
		t.Triggers, t.Rewrites = append(t.Triggers, f[2]), t.Rewrites || f[3] == "before"
	case "on delete":
		t.OnDelete = append(t.OnDelete, Cascade{s.table(f[2]), strings.ToLower(f[3]), strings.ToLower(f[4])})
	case "on update":
		t.OnUpdate = append(t.OnUpdate, Cascade{Child: s.table(f[2]), Column: strings.ToLower(f[3])})
	case "id", "primary", "indexed":
		limit, _ := strconv.ParseUint(f[4], 10, 64) // with none, no value fits
		t.addKey(strings.ToLower(f[2]), Type(f[3]), limit, slices.Index(ranks, kind))
	}
}

// Key returns a column's key, or nil.
func (t *Table) Key(column string) *Key {
	if i := slices.IndexFunc(t.Keys, func(k *Key) bool { return k.Column == column }); i >= 0 {
		return t.Keys[i]
	}
	return nil
}

// ranks are the kinds of key, the best first.
var ranks = []string{"id", "primary", "indexed"}

func (t *Table) addKey(column string, typ Type, limit uint64, rank int) {
	i := slices.IndexFunc(t.Keys, func(k *Key) bool { return k.Column == column && k.typ == typ })
	if i < 0 {
		i, t.Keys = len(t.Keys), append(t.Keys, newKey(t, column, typ, limit))
	}
	k := t.Keys[i]
	k.members, k.limit, k.rank = k.members+1, min(k.limit, limit), max(k.rank, rank)
}
