package plan

import (
	"slices"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

// maxTables is the most tables that a statement is taken to write. Past that it writes everything.
const maxTables = 64

// An access gathers what a text reaches, through the catalogue too.
type access struct {
	schema *schema.Schema
	plan   Plan

	read, written                      map[*schema.Table]bool // wholly
	readsAll, writesAll, changesSchema bool

	followed map[body]bool
}

// A body is SQL from the catalogue, as it is reached.
type body struct {
	sql  string
	mode mode
}

// A mode says whether SQL writes the tables that it mentions.
type mode uint8

const (
	asWritten mode = iota // if it has a verb that writes
	readOnly
	through // always: it is a view that is being written
)

// A change is what a write may do to existing rows.
type change struct {
	deletes bool
	deleted []pin                    // which, if that is known
	sets    func(column string) bool // nil if it updates no row
}

var anyChange = change{deletes: true, sets: func(string) bool { return true }}

func newAccess(s *schema.Schema) *access {
	return &access{schema: s, read: map[*schema.Table]bool{}, written: map[*schema.Table]bool{}, followed: map[body]bool{}}
}

func (a *access) notUnderstood() { a.readsAll, a.writesAll = true, true }

// scan notes all that s mentions.
func (a *access) scan(s lex.Tokens, m mode) {
	writes := m == through || m == asWritten && writingVerbs(s) > 0
	mentioned := false
	for i, token := range s {
		if !token.IsName() || s.At(i+1).Is(".") {
			continue
		}
		if t := a.schema.Tables[token.Text]; t != nil {
			mentioned = true
			if writes {
				a.write(t)
			}
			a.readWhole(t, m)
		}
		if s.At(i+1).Is("(") || s[0].Is("call") || s.At(i-1).Is("call") {
			a.call(token.Text, m)
		}
	}
	if a.hasUnknownTable(s) || writes && (!mentioned || s.Mentions("truncate") && s.Mentions("cascade")) {
		a.readsAll, a.writesAll = true, a.writesAll || writes
	}
}

func (a *access) call(name string, m mode) {
	for _, r := range a.schema.Routines[name] {
		if r.ReadOnly || m == readOnly {
			a.follow(r.Body, readOnly)
		} else {
			a.follow(r.Body, asWritten)
		}
	}
}

// follow scans SQL from the catalogue.
func (a *access) follow(sql string, m mode) {
	if a.followed[body{sql, m}] {
		return
	}
	a.followed[body{sql, m}] = true
	s, sure := lex.Split(a.schema.Syntax, sql)
	if !sure || len(s) == 0 || s.Mentions("execute", "prepare", "create", "alter", "drop", "rename", "refresh", "copy") {
		a.readsAll, a.writesAll = true, a.writesAll || m != readOnly
		return
	}
	if a.schema.Dialect == lex.SQLite && s[0].Is("trigger") {
		_, s = s.Cut("begin") // what comes before says which writes set it off
	}
	a.scan(s, m)
}

func (a *access) readWhole(t *schema.Table, m mode) {
	a.read[t] = true
	a.readBehind(t, m)
}

// readBehind notes what a read of t reads besides its rows.
func (a *access) readBehind(t *schema.Table, m mode) {
	for _, sql := range slices.Concat(t.Views, t.Policies) {
		if sql == "" || m == readOnly {
			a.follow(sql, readOnly)
		} else {
			a.follow(sql, asWritten) // it may call a function that writes
		}
	}
}

// write notes a write of unknown rows.
func (a *access) write(t *schema.Table) {
	if !a.written[t] {
		a.written[t] = true
		a.setOff(t, anyChange)
	}
}

// setOff notes what a change to t writes besides its own rows.
func (a *access) setOff(t *schema.Table, c change) {
	a.plan.Instant = a.plan.Instant || t.Instant
	for _, sql := range t.Views {
		a.follow(sql, through)
	}
	for _, sql := range t.Triggers {
		a.follow(sql, asWritten)
	}
	for _, cascade := range t.OnUpdate {
		if c.sets != nil && c.sets(cascade.Column) {
			a.write(cascade.Child)
		}
	}
	for _, cascade := range t.OnDelete {
		if c.deletes {
			a.cascade(cascade, c.deleted)
		}
	}
}

// cascade notes what a delete of some rows does to those that refer to them.
func (a *access) cascade(c schema.Cascade, deleted []pin) {
	for _, p := range deleted {
		if key := c.Child.Key(c.From); p.key.Column == c.Column && p.key.Matches(key) {
			a.writeRows(rows{table: c.Child, pins: []pin{{key, p.values}}}, anyChange)
			return
		}
	}
	a.write(c.Child)
}

// writeRows notes a write of some rows.
func (a *access) writeRows(found rows, c change) {
	switch t := found.table; {
	case t.Replaces:
		found, c = rows{table: t}, anyChange
	case t.Rewrites && found.inserted:
		found.pins = nil
	case t.Rewrites && c.sets != nil:
		found.pins, c.sets = nil, anyChange.sets
	}
	a.plan.narrowWrites = append(a.plan.narrowWrites, found)
	a.setOff(found.table, c)
}

// finish returns the plan.
func (a *access) finish() *Plan {
	p := a.plan
	if a.readsAll {
		p.reads, p.narrowReads = []entry.Name{entry.AnyTable}, nil
	} else if len(a.read)+len(p.narrowReads) > 0 {
		for t := range a.read {
			p.reads = append(p.reads, t.Name)
		}
		p.reads = append(p.reads, entry.Database)
	}

	if a.changesSchema {
		p.writes = []entry.Name{entry.Schema}
	}
	if a.writesAll || len(a.written) > maxTables {
		p.writes, p.narrowWrites = append(p.writes, entry.Database, entry.AnyTable), nil
	} else if len(a.written)+len(p.narrowWrites) > 0 {
		for t := range a.written {
			p.writes = append(p.writes, t.Name, t.Name.Rows())
		}
		p.writes = append(p.writes, entry.AnyTable)
	}
	return &p
}
