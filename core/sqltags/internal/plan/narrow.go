package plan

import (
	"slices"
	"strings"

	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

// narrow notes what s does if it has one of the plain forms, and reports whether it has.
func (a *access) narrow(s lex.Tokens) bool {
	switch verbs := writingVerbs(s); {
	case s[0].Is("select") && verbs == 0 && !s.Has("union", "intersect", "except", "minus"):
		a.narrowSelect(s)
		return true
	case verbs != 1:
		return false
	case s[0].Is("insert"):
		return a.narrowInsert(s)
	case s[0].Is("update"):
		return a.narrowUpdate(s)
	}
	return s[0].Is("delete") && a.narrowDelete(s)
}

// A reference is a table as a statement names it.
type reference struct {
	*schema.Table            // nil if it is something else
	alias         string     // what qualifies its columns
	name          *lex.Token // in the statement
}

// reference reads a table and its alias from the start of s.
func (a *access) reference(s lex.Tokens) (r reference, rest lex.Tokens) {
	at := s.LastName(0)
	if !s.At(0).IsName() || !s.At(at).IsName() {
		return r, s
	}
	r, rest = reference{a.schema.Tables[s[at].Text], s[at].Text, &s[at]}, s[at+1:]
	if rest.At(0).Is("as") {
		rest = rest[1:]
	}
	if alias := rest.At(0); alias.IsName() && !alias.Is("where", "set", "on", "using", "values", "value", "select", "default", "returning",
		"inner", "left", "right", "full", "cross", "natural", "use", "force", "ignore", "indexed", "not", "for", "order", "limit") {
		r.alias, rest = alias.Text, rest[1:]
	}
	return r, rest
}

// narrowSelect narrows each table in FROM whose key WHERE gives a value. Whatever
// the joins, every row that is left comes from one of that table's with that value.
func (a *access) narrowSelect(s lex.Tokens) {
	s = slices.Clone(s) // a narrowed table's name is struck out
	defer a.scan(s, asWritten)
	_, rest := s.Cut("from")
	if s.At(len(s) - len(rest) - 2).Is("distinct") {
		return
	}
	from, where := rest.Cut("where")
	var references []reference
	for _, item := range from.Split(",", "join", "straight_join") {
		r, after := a.reference(item)
		if r.alias != "" && slices.ContainsFunc(references, func(other reference) bool { return other.alias == r.alias }) {
			return // they differ in case or schema
		}
		if after.At(0).Is("(") { // a function, or new names for the columns
			r.Table = nil
		}
		references = append(references, r)
	}
	for _, r := range references {
		if r.Table == nil {
			continue
		}
		if found := whereRows(r, where, len(references) == 1); len(found.pins) > 0 {
			found.countable = len(references) == 1 && rowForRow(s)
			a.plan.narrowReads = append(a.plan.narrowReads, found)
			a.readBehind(r.Table, asWritten)
			*r.name = lex.Token{Kind: lex.Word, Text: "dual", Depth: r.name.Depth}
		}
	}
}

// rowForRow reports whether a SELECT has no groups and no functions, which may be aggregates or return sets.
func rowForRow(s lex.Tokens) bool {
	for i, token := range s {
		if token.Is("group", "having") || token.Is("(") && !s.At(i-1).Is("where", "and", "in", "any", "(") {
			return false
		}
	}
	return true
}

// narrowInsert takes INSERT INTO table (columns) VALUES (row), ….
func (a *access) narrowInsert(s lex.Tokens) bool {
	r, rest := a.reference(s[skipModifiers(s, 1):])
	if r.Table == nil {
		return false
	}
	found, c := rows{table: r.Table, inserted: true}, change{}
	_, assignments := s.Cut("update")
	if replaces := s.At(2).Is("replace"); replaces || changesAny(assignments) { // it may change rows that it gives no value of
		found.inserted, c = false, change{deletes: replaces, sets: anyChange.sets}
	} else if columns, rest, ok := rest.Brackets(); ok && rest.At(0).Is("values", "value") {
		found.pins = valuesPins(r.Table, columns.Split(","), rest[1:])
	}
	a.plainWrite(s, found, c)
	return true
}

// changesAny reports false of no assignments, and of id = id, which is how MySQL is told to do nothing.
func changesAny(s lex.Tokens) bool {
	s, _ = s.Cut("returning")
	return len(s) > 0 && (len(s) != 3 || !s[0].IsName() || s[0] != s[2])
}

// narrowUpdate takes UPDATE table SET … WHERE ….
func (a *access) narrowUpdate(s lex.Tokens) bool {
	r, rest := a.reference(s[skipModifiers(s, 1):])
	if r.Table == nil || !rest.At(0).Is("set") || s.At(2).Is("replace") {
		return false
	}
	assignments, where := rest.Cut("where")
	set := map[string]bool{}
	for _, assignment := range assignments.Split(",") {
		columns, _ := assignment.Cut("=")
		for _, column := range columns {
			set[strings.ToLower(column.Text)] = true // SQLite takes a string for a name
		}
	}
	if set["rowid"] || set["_rowid_"] || set["_rowid"] || set["oid"] { // other names for the primary key
		return false
	}
	found := whereRows(r, where, !assignments.Has("from"))
	found.pins = slices.DeleteFunc(found.pins, func(p pin) bool { return set[p.key.Column] })
	a.plainWrite(s, found, change{sets: func(column string) bool { return set[column] }})
	return true
}

// narrowDelete takes DELETE FROM table WHERE ….
func (a *access) narrowDelete(s lex.Tokens) bool {
	if !s.At(1).Is("from") {
		return false
	}
	r, rest := a.reference(s[skipModifiers(s, 2):])
	if r.Table == nil || len(rest) > 0 && !rest[0].Is("where", "returning", "order", "limit") {
		return false
	}
	_, where := rest.Cut("where")
	found := whereRows(r, where, true)
	a.plainWrite(s, found, change{deletes: true, deleted: found.pins})
	return true
}

// plainWrite notes a statement whose one verb writes the given rows.
func (a *access) plainWrite(s lex.Tokens, found rows, c change) {
	a.writeRows(found, c)
	a.scan(s[1:], asWritten) // without its verb, it only reads what it mentions

	// A page that logs its visit must not end with the log.
	if ownValues := s[0].Is("insert") && !s.Mentions("select", "conflict"); ownValues || !s.Has("returning") {
		clear(a.read)
		a.readsAll = false
	}
}
