package entry

// The name of a database table, or of a part of one, has 24 bits that mark it
// as such, 20 of its table and 20 of its part. So whoever has too many parts can
// put their table in their place, without knowing which that is.
const (
	tableMark Name = 0x53514c << 40
	markBits  Name = 0xffffff << 40
	partBits  Name = 1<<20 - 1
)

// These stand for no one table.
const (
	AnyTable = tableMark     // every write ends it
	Database = tableMark | 1 // every read has it, and a write that isn't understood ends it
	Schema   = tableMark | 2 // nothing has it: it tells the fleet to read its catalogue again
)

// TableName returns the name that every write to a table ends.
func TableName(table string) Name {
	return tableMark | max(NameOf("table", table)&partBits, 1)<<20
}

// Table returns the name of the table that n is, or is a part of.
func (n Name) Table() (table Name, ok bool) { return n &^ partBits, n&markBits == tableMark }

// Rows returns the part of a table that every read of some of its rows has, and
// that a write ends if its rows are unknown.
func (n Name) Rows() Name { return n | 1 }

// Part returns the part of a table that a hash stands for.
func (n Name) Part(hash uint64) Name { return n | max(Name(hash)&partBits, 2) }

// Covers reports whether all that ends other ends n too.
func (n Name) Covers(other Name) bool {
	table, ok := other.Table()
	return n == other || ok && (n == table || n == AnyTable)
}
