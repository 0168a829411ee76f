package schema

import (
	"database/sql/driver"
	"encoding/binary"
	"hash/fnv"
	"reflect"
	"strconv"
	"strings"

	"github.com/seawall/seawall/core/internal/entry"
)

// A Type is how a column compares its values.
type Type string

// The types.
const (
	Integer Type = "integer"
	Text    Type = "text" // under a collation by which ASCII strings differ unless case or trailing spaces are all that does
	UUID    Type = "uuid"
)

// A Key is a column that is indexed or part of the primary key, so that a
// statement often says which of its values it is about.
type Key struct {
	Column string
	// Unknown is the name that every read by this key has, and that a write ends if it can't tell its values.
	Unknown entry.Name
	// Absent is set if no two rows have one value. A new row then can't change a read
	// that found all it asked for, so an insert ends this in place of Unknown,
	// and only the other reads have it.
	Absent entry.Name

	table   entry.Name
	seed    uint64
	typ     Type
	limit   uint64 // the greatest integer or length that is stored as it is given
	members int    // how many of the tables of that name have it
	rank    int    // in ranks
}

func newKey(t *Table, column string, typ Type, limit uint64) *Key {
	seed := uint64(entry.NameOf("column", column))
	return &Key{Column: column, Unknown: t.Name.Part(seed), table: t.Name, seed: seed, typ: typ, limit: limit}
}

// IsOfType reports whether a cast to one of PostgreSQL's types leaves k's values as they are.
func (k *Key) IsOfType(name string) bool {
	switch name {
	case "smallint", "int", "integer", "bigint", "int2", "int4", "int8":
		return k.typ == Integer
	case "text", "varchar":
		return k.typ == Text
	}
	return name == "uuid" && k.typ == UUID
}

// Matches reports whether k and other are sure to take the same values for equal.
func (k *Key) Matches(other *Key) bool { return other != nil && k.typ == other.typ && k.typ != Text }

// Name returns the name of the rows that have a value in the column. Values that
// the database takes for equal have one name. Where that can't be made sure of,
// as for '01' in a column of integers, it reports false.
func (k *Key) Name(value any) (entry.Name, bool) {
	var buffer [72]byte
	b := binary.BigEndian.AppendUint64(buffer[:0], k.seed)
	switch v := plain(value).(type) {
	case int64:
		if k.typ != Integer || v < 1 || uint64(v) > k.limit { // MySQL puts a new id in place of 0, and clamps what is out of range
			return 0, false
		}
		b = strconv.AppendInt(b, v, 10)
	case string:
		if !k.fits(v) {
			return 0, false
		}
		b = append(b, strings.ToLower(strings.TrimRight(v, " "))...)
	default:
		return 0, false
	}
	h := fnv.New64a()
	h.Write(b)
	return k.table.Part(h.Sum64() * 0x9e3779b97f4a7c15 >> 32), true // FNV alone leaves near values near
}

// plain returns an argument as the driver will send it, or nil if only the driver knows.
func plain(value any) driver.Value {
	switch value.(type) {
	case nil, int64, string:
		return value
	case driver.Valuer:
	default:
		if reflect.TypeOf(value).NumMethod() > 0 { // pgx has interfaces of its own
			return nil
		}
	}
	converted, _ := driver.DefaultParameterConverter.ConvertValue(value)
	return converted
}

func (k *Key) fits(s string) bool {
	switch k.typ {
	case Integer:
		n, err := strconv.ParseUint(s, 10, 53) // MySQL compares a string with a number as floats
		return err == nil && s[0] != '0' && n <= k.limit
	case UUID:
		return len(s) == 36 && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-'
	}
	return uint64(len(s)) <= k.limit && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
