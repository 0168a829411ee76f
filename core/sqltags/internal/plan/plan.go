// Package plan says what a statement reads and writes, as names to tag and to invalidate.
//
// It has no grammar. A statement reads every table that it mentions, with all
// that the catalogue says is behind that; and one with a verb that writes, writes
// them too. That can only err towards more. A few plain forms are then narrowed:
// to their one target, and to the values that they give its keys.
//
//	statement          a read has                    a write ends
//	any                Database                      AnyTable
//	on a whole table   the table                     the table, its Rows
//	on key = value     Rows, Unknown, the value      the table; of each key, the value or Unknown
//	on an id           also Absent, unless found     an insert: Absent in place of Unknown
//	not understood     AnyTable                      Database
package plan

import (
	"database/sql/driver"
	"slices"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

// A Control is what a statement does to its connection's transaction.
type Control uint8

// The controls.
const (
	Continues Control = iota
	Begins
	Commits
	RollsBack
	Savepoint // makes or releases one, which on SQLite may begin or end a transaction
	MayCommit // and begins none
	MayDoAnything
	SetsAutocommit
)

// A Plan is what one text does, whatever its arguments. It is not changed once it is made.
type Plan struct {
	Control Control
	Instant bool // a rollback doesn't undo all its writes

	reads, writes             []entry.Name // whatever the arguments
	args                      int
	narrowReads, narrowWrites []rows
}

// Reads reports whether the statement reads any table.
func (p *Plan) Reads() bool { return len(p.reads) > 0 }

// Writes reports whether it writes any.
func (p *Plan) Writes() bool { return len(p.writes) > 0 }

// Size returns about how many bytes p holds, besides its statement's text.
func (p *Plan) Size() int {
	size := 300 + 8*(cap(p.reads)+cap(p.writes))
	for _, r := range slices.Concat(p.narrowReads, p.narrowWrites) {
		for _, pin := range r.pins {
			size += 100 + 64*len(pin.values)
		}
	}
	return size
}

// Tags appends the names that end what the statement reads.
func (p *Plan) Tags(names []entry.Name, args []driver.NamedValue) (_ []entry.Name, doubt Doubt) {
	names = append(names, p.reads...)
	for _, r := range p.narrowReads { // one that is countable is the only one
		names, doubt = r.tags(names, p.positional(args))
	}
	return names, doubt
}

// Invalidations appends the names that the statement's writes end.
func (p *Plan) Invalidations(names []entry.Name, args []driver.NamedValue) []entry.Name {
	names = append(names, p.writes...)
	for _, r := range p.narrowWrites {
		names = r.invalidations(names, p.positional(args))
	}
	return names
}

// positional returns args if they are just what the statement's parameters say.
// A driver may take options among them, or bind them by name.
func (p *Plan) positional(args []driver.NamedValue) []driver.NamedValue {
	if len(args) != p.args || slices.ContainsFunc(args, func(a driver.NamedValue) bool { return a.Name != "" }) {
		return nil
	}
	return args
}

// Widened returns p for a schema that may have changed since it was read.
func (p *Plan) Widened() *Plan {
	wide := &Plan{Control: p.Control, Instant: p.Instant}
	if p.Reads() {
		wide.reads = []entry.Name{entry.AnyTable}
	}
	if p.Writes() {
		wide.writes = append(slices.Clip(p.writes), entry.Database)
	}
	return wide
}

// New returns the plan of sql, which may be several statements.
func New(s *schema.Schema, sql string) *Plan {
	a := newAccess(s)
	tokens, sure := lex.Split(s.Syntax, sql)
	statements := slices.DeleteFunc(tokens.Split(";"), func(s lex.Tokens) bool { return len(s) == 0 })
	switch {
	case !sure:
		a.notUnderstood()
		a.plan.Control = MayDoAnything
	case len(statements) == 1:
		a.plan.args, a.plan.Control = tokens.Args(), a.statement(statements[0], true)
	default:
		for _, statement := range statements {
			a.plan.Control = then(a.plan.Control, a.statement(statement, false))
		}
	}
	return a.finish()
}

// then returns the control of a text in which one statement follows others.
func then(before, next Control) Control {
	switch {
	case next == Continues:
		return before
	case before == SetsAutocommit || next == SetsAutocommit:
		return SetsAutocommit
	case next == Commits || next == RollsBack || next == MayCommit && before <= MayCommit:
		return MayCommit
	}
	return MayDoAnything
}

// statement notes what one statement does. Only one that is alone in its text is narrowed.
func (a *access) statement(s lex.Tokens, alone bool) Control {
	mysql := a.schema.Dialect == lex.MySQL
	switch first := s[0]; {
	case first.Is("select", "with", "values", "table", "(", "explain", "declare", "copy", "merge",
		"insert", "replace", "update", "delete"), first.Is("do") && mysql:
		if !alone || !a.narrow(s) {
			a.scan(s, asWritten)
		}
		return Continues
	case first.Is("begin", "start") && len(s) < 12 && !s.Mentions("atomic"):
		return Begins
	case first.Is("commit", "end", "rollback", "abort") && !s.Mentions("prepared"):
		return ending(s)
	case first.Is("savepoint", "release"):
		return Savepoint
	case first.Is("set") && !s.At(1).Is("statement"), first.Is("lock", "unlock"):
		if s.Mentions("(") { // it may have a subquery, or call a function
			a.scan(s, asWritten)
		}
		if s.Mentions("autocommit") {
			return SetsAutocommit
		} else if first.Is("set") {
			return Continues
		}
	case first.Is("show", "describe", "desc", "pragma", "reset", "discard", "use", "deallocate", "close",
		"listen", "unlisten", "notify"), first.Is("prepare") && !s.At(1).Is("transaction"):
		return Continues
	case first.Is("fetch", "move"):
		a.readsAll = true
		return Continues
	case first.Is("vacuum", "analyze", "checkpoint", "reindex"):
	case first.Is("truncate"), first.Is("call") && a.schema.Routines[s.At(s.LastName(1)).Text] != nil:
		a.scan(s, asWritten)
	default:
		a.notUnderstood()
		a.changesSchema = a.changesSchema || !first.Is("execute", "refresh", "load", "call", "xa")
	}
	if mysql { // where most such statements commit
		return MayCommit
	}
	return Continues
}

// ending returns the control of a COMMIT or a ROLLBACK.
func ending(s lex.Tokens) Control {
	switch {
	case s.Mentions("chain"):
		return MayDoAnything
	case s[0].Is("commit", "end"):
		return Commits
	case s.Mentions("to"):
		return Continues
	}
	return RollsBack
}
