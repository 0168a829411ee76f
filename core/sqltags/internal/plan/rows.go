package plan

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strconv"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

// maxValues is the most values that narrow a statement by one key.
const maxValues = 32

// rows are those of a table that a statement is about.
type rows struct {
	table *schema.Table
	pins  []pin // all of these hold; the one with the fewest values is first

	inserted  bool // of a write: they are all new
	countable bool // of a read: it returns each of them as one row, and no others
}

// A Doubt is a tag that a read has unless it returns so many rows. The zero value is none.
type Doubt struct {
	Tag  entry.Name
	Rows int64
}

// A pin says that a key has one of some values.
type pin struct {
	key    *schema.Key
	values []operand
}

// An operand is a constant or an argument.
type operand struct {
	constant any // an int64 or a string
	arg      int
	array    bool // each of the argument's elements
}

// tags appends what a read of the rows has: the names of one key's values, or else of the table.
func (r *rows) tags(names []entry.Name, args []driver.NamedValue) (_ []entry.Name, doubt Doubt) {
	for _, p := range r.pins {
		more, ok := p.names(names, args)
		switch {
		case !ok:
			continue
		case p.key.Absent != 0 && r.countable:
			doubt = Doubt{p.key.Absent, int64(len(more) - len(names))}
		case p.key.Absent != 0:
			more = append(more, p.key.Absent)
		}
		return append(more, p.key.Unknown, r.table.Name.Rows()), doubt
	}
	return append(names, r.table.Name), doubt
}

// invalidations appends what a write of the rows ends. Readers may have gone by any key.
func (r *rows) invalidations(names []entry.Name, args []driver.NamedValue) []entry.Name {
	names = append(names, r.table.Name)
	start, narrowed := len(names), false
	for _, key := range r.table.Keys {
		var known bool
		if i := slices.IndexFunc(r.pins, func(p pin) bool { return p.key == key }); i >= 0 {
			names, known = r.pins[i].names(names, args)
		}
		switch {
		case known:
			narrowed = true
		case r.inserted && key.Absent != 0:
			names, narrowed = append(names, key.Absent), true
		default:
			names = append(names, key.Unknown)
		}
	}
	if !narrowed {
		return append(names[:start], r.table.Name.Rows())
	}
	return names
}

// names appends the names of the values. If one has none, it leaves names as they were and reports false.
func (p *pin) names(names []entry.Name, args []driver.NamedValue) ([]entry.Name, bool) {
	more := names
	add := func(value any) bool {
		name, ok := p.key.Name(value)
		more = append(more, name)
		return ok
	}
	for _, o := range p.values {
		value := o.constant
		if 0 < o.arg && o.arg <= len(args) {
			value = args[o.arg-1].Value
		}
		if o.array && !eachElement(value, add) || !o.array && !add(value) {
			return names, false
		}
	}
	return more, true
}

// eachElement reports whether array is a short slice, and do accepts all of it.
func eachElement(array any, do func(any) bool) bool {
	v := reflect.ValueOf(array)
	if v.Kind() != reflect.Slice || v.Type().NumMethod() > 0 || v.Type().Elem().Kind() == reflect.Uint8 || v.Len() > maxValues {
		return false
	}
	for i := range v.Len() {
		if !do(v.Index(i).Interface()) {
			return false
		}
	}
	return true
}

// whereRows returns the rows of r that a condition, with the clauses after it,
// is about. Alone says that r is the only table, so that a bare column is its own.
func whereRows(r reference, where lex.Tokens, alone bool) rows {
	found := rows{table: r.Table}
	for _, term := range conjuncts(where) {
		if term.At(1).Is(".") && term[0].IsName() && term[0].Text == r.alias {
			term = term[2:]
		} else if !alone {
			continue
		}
		if key := keyOf(r.Table, term.At(0)); key != nil {
			if values := comparedWith(key, term[1:]); values != nil {
				found.pins = append(found.pins, pin{key, values})
			}
		}
	}
	slices.SortStableFunc(found.pins, func(a, b pin) int { return len(a.values) - len(b.values) })
	return found
}

// conjuncts returns terms that all hold if the condition at the start of s does.
func conjuncts(s lex.Tokens) (terms []lex.Tokens) {
	// A clause's keyword may be a column's name, so these are looked for past it too.
	if s.Has("or", "xor", "|", "case", "select") || s.Has("@") && s.Has(":") {
		return nil
	}
	s, _ = s.Cut("group", "order", "limit", "offset", "fetch", "for", "having", "window", "returning", "lock", "into")
	inBetween := false
	for _, term := range s.Split("and") {
		switch inside, after, ok := term.Brackets(); {
		case inBetween:
		case ok && len(after) == 0:
			terms = append(terms, conjuncts(inside)...)
		default:
			terms = append(terms, term)
		}
		inBetween = term.Has("between")
	}
	return terms
}

func keyOf(t *schema.Table, column lex.Token) *schema.Key {
	if !column.IsName() || column.Is("user", "current_user", "current_role", "session_user") {
		return nil
	}
	return t.Key(column.Text)
}

// comparedWith returns the values if s is all of "= value", "IN (value, …)" or "= ANY($1)".
func comparedWith(key *schema.Key, s lex.Tokens) []operand {
	if s.At(0).Is("in") {
		if inside, after, ok := s[1:].Brackets(); ok && len(after) == 0 {
			return operands(key, inside.Split(","))
		}
	}
	if !s.At(0).Is("=") {
		return nil
	}
	if !s.At(1).Is("any") {
		return operands(key, []lex.Tokens{s[1:]})
	}
	if inside, after, ok := s[2:].Brackets(); ok && len(after) == 0 {
		if array := withoutCast(key, inside); len(array) == 1 && array[0].Kind == lex.Param {
			return []operand{{arg: array[0].Arg, array: true}}
		}
	}
	return nil
}

// withoutCast returns a value without its ::type or ::type[], if that is the key's own.
func withoutCast(key *schema.Key, s lex.Tokens) lex.Tokens {
	if (len(s) == 4 || len(s) == 6 && s[4].Is("[")) && s[1].Is(":") && s[2].Is(":") && key.IsOfType(s[3].Text) {
		return s[:1]
	}
	return s
}

// operands returns nil unless the items are few, and each is a plain value.
func operands(key *schema.Key, items []lex.Tokens) (values []operand) {
	for _, item := range items {
		if item = withoutCast(key, item); len(item) != 1 || len(values) == maxValues {
			return nil
		}
		switch t := item[0]; t.Kind {
		case lex.Param:
			values = append(values, operand{arg: t.Arg})
		case lex.String:
			values = append(values, operand{constant: t.Text})
		case lex.Number:
			n, err := strconv.ParseInt(t.Text, 10, 64)
			if err != nil {
				return nil
			}
			values = append(values, operand{constant: n})
		default:
			return nil
		}
	}
	return values
}

// valuesPins returns what the rows after VALUES give the keys among columns.
func valuesPins(t *schema.Table, columns []lex.Tokens, s lex.Tokens) (pins []pin) {
	s, _ = s.Cut("on", "returning")
	cells := make([][]lex.Tokens, len(columns))
	for _, row := range s.Split(",") {
		inside, after, ok := row.Brackets()
		values := inside.Split(",")
		if !ok || len(after) > 0 || len(values) != len(columns) {
			return nil
		}
		for i, value := range values {
			cells[i] = append(cells[i], value)
		}
	}
	for i, column := range columns {
		if len(column) != 1 || column[0].Is("rowid", "_rowid_", "_rowid", "oid") {
			return nil
		}
		if key := keyOf(t, column[0]); key != nil {
			if values := operands(key, cells[i]); values != nil {
				pins = append(pins, pin{key, values})
			}
		}
	}
	return pins
}
