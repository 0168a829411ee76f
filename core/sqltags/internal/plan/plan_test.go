package plan

import (
	"database/sql"
	"database/sql/driver"
	"slices"
	"strings"
	"testing"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

func shop(d lex.Dialect) *schema.Schema {
	var facts []schema.Fact
	for table := range strings.FieldsSeq("users orders lines log secrets parts parts_1 stamped") {
		facts = append(facts, schema.Fact{"table", table}, schema.Fact{"id", table, "id", "integer", "1000"})
	}
	return schema.New(d, append(facts, []schema.Fact{
		{"indexed", "users", "name", "text", "5"},
		{"indexed", "users", "token", "uuid", "0"},
		{"indexed", "orders", "user_id", "integer", "1000"},
		{"on delete", "users", "orders", "id", "user_id"},
		{"on update", "users", "orders", "id"},
		{"on delete", "orders", "lines", "id", "order_id"},
		{"view", "buyers", "SELECT u.name FROM users u JOIN orders o ON o.user_id = u.id"},
		{"view", "hidden", ""},
		{"policy", "secrets", "owner IN (SELECT id FROM users)"},
		{"partition", "parts_1", "parts"},
		{"trigger", "lines", "note()"},
		{"trigger", "stamped", "stamp()", "before"},
		{"routine", "note", "BEGIN INSERT INTO log (id) VALUES (1); END"},
		{"routine", "stamp", "BEGIN NEW.id := 2; RETURN NEW; END"},
		{"routine", "total", "SELECT total(1) + count(*) FROM lines", "read-only"},
		{"routine", "guess", "BEGIN EXECUTE q; END", "read-only"},
		{"routine", "anything", "BEGIN EXECUTE q; END"},
	}...))
}

// A text is SQL and its arguments.
type text struct {
	sql  string
	args []driver.NamedValue
}

func q(statement string, values ...any) (t text) {
	for _, v := range values {
		named, _ := v.(sql.NamedArg)
		if named.Name == "" {
			named.Value = v
		}
		t.args = append(t.args, driver.NamedValue{Name: named.Name, Value: named.Value})
	}
	t.sql = statement
	return t
}

// ends reports whether a write ends a read, which has found all that it asked for or not.
func ends(s *schema.Schema, write, read text, found bool) bool {
	tags, doubt := New(s, read.sql).Tags(nil, read.args)
	if !found && doubt.Tag != 0 {
		tags = append(tags, doubt.Tag)
	}
	return slices.ContainsFunc(New(s, write.sql).Invalidations(nil, write.args), func(n entry.Name) bool { return slices.Contains(tags, n) })
}

type (
	id      uint16
	oddType int
)

func (oddType) String() string { return "8" }

const token = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

var (
	user7   = q("SELECT * FROM users WHERE id = 7")
	allLog  = q("SELECT count(*) FROM log")
	orders7 = q("SELECT * FROM orders WHERE user_id = 7")
)

func TestWhatAWriteEndsAndLeaves(t *testing.T) {
	for _, tt := range []struct {
		write        text
		ends, leaves []text
	}{
		{q("UPDATE users SET bio = $1 WHERE id = $2", "x", 8), []text{
			q("SELECT * FROM users WHERE id = $1", id(8)), q("SELECT * FROM users WHERE id = $1", new("8")), q("SELECT 1 FROM users WHERE id = '08'"),
			q("SELECT 1 FROM users WHERE id = $1", 8.0), q("SELECT 1 FROM users WHERE id = $1", oddType(7)), q("SELECT 1 FROM users WHERE id = ANY($1)", []int{7, 8}),
			q("SELECT 1 FROM users WHERE id = $1", "an option", 8), q("SELECT 1 FROM users WHERE id = $1", sql.Named("a", 7)),
			q("SELECT 1 FROM users WHERE id = 7 + 1"), q("SELECT 1 FROM users WHERE id = 7 OR id = 8"), q("SELECT 1 FROM users WHERE NOT id = 7"),
			q("SELECT 1 FROM users WHERE ok BETWEEN false AND id = 7"), q("SELECT 1 FROM users WHERE id = 7 AND offset = 1 OR true"),
			q("SELECT 1 FROM users WHERE CASE WHEN a AND id = 7 AND b THEN false ELSE true END"), q("SELECT 1 FROM users WHERE (id = 7) IS NOT TRUE"),
			q("SELECT 1 FROM users WHERE id = 7 UNION SELECT 1 FROM log WHERE true"), q("SELECT 1 FROM users u(x, id) WHERE id = 7"),
			q("SELECT 1 FROM users a, users b WHERE a.id = 7"), q("SELECT 1 FROM users FULL JOIN log USING (id) WHERE id = 7"),
			q(`SELECT 1 FROM users "U", log u WHERE u.id = 7`), q("SELECT (SELECT max(bio) FROM users) FROM users WHERE id = 7"),
			q("SELECT 1 FROM log l JOIN users u ON u.id = l.id WHERE l.id = 7"), q("SELECT * FROM users WHERE name = 'ann'"),
			q("SELECT * FROM buyers"), q("SELECT * FROM hidden"), q("SELECT * FROM secrets WHERE id = 1"), q("SELECT * FROM unheard_of"),
			q(`SELECT 'C:\' FROM users -- '`), q("SELECT $a$ ' $a$, E'\\'' /* /* ' */ */ FROM public.USERS"), q("SELECT guess()"), q("FETCH 1 FROM c"), q("TABLE users"),
		}, []text{
			user7, allLog, orders7, q("SELECT * FROM users WHERE id = ANY($1)", []int64{7, 9}), q("SELECT * FROM users WHERE id = $1", sql.NullInt64{Int64: 7, Valid: true}),
			q(`SELECT "users"."id" FROM "users" WHERE ("users"."id" IN ($1,$2) AND a IS NULL) AND b BETWEEN 1 AND 2 ORDER BY 1 LIMIT $3`, 6, "7", 1),
			q("SELECT 1 FROM log l LEFT JOIN public.users AS u ON u.id = l.id WHERE u.id = 7"), q("SELECT 'users', total(1) -- users"),
			q("SELECT extract(year FROM at), a IS DISTINCT FROM b FROM log, unnest(x)"), q("WITH recent AS (SELECT 1 FROM log) SELECT * FROM recent"),
		}},
		{q("UPDATE users SET bio = '' WHERE name = 'Ann '"), []text{q("SELECT 1 FROM users WHERE name = 'ann'"), q("SELECT 1 FROM users WHERE name = 'ánn'"), user7},
			[]text{q("SELECT 1 FROM users WHERE name = 'bo'")}},
		{q("UPDATE users SET bio = '' WHERE name = 1"), []text{q("SELECT 1 FROM users WHERE name = '01'")}, nil},
		{q("UPDATE users SET bio = '' WHERE token = $1", strings.ToUpper(token)),
			[]text{q("SELECT 1 FROM users WHERE token = $1", token), q("SELECT 1 FROM users WHERE token = $1", "{"+token+"}")},
			[]text{q("SELECT 1 FROM users WHERE token = $1", "b"+token[1:])}},
		{q("UPDATE users SET id = 7 WHERE id = 8"), []text{user7, orders7}, nil},
		{q("UPDATE users SET (bio, name) = ('', 'bo') WHERE name = 'ann' AND id = 8"), []text{q("SELECT 1 FROM users WHERE name = 'bo'")}, []text{user7}},
		{q("INSERT INTO orders (user_id, n) VALUES ($1, 1), (9, 1) ON CONFLICT DO NOTHING RETURNING id", 8),
			[]text{q("SELECT * FROM orders WHERE user_id = 9"), q("SELECT count(*) FROM orders WHERE id = 1")},
			[]text{orders7, q("SELECT * FROM orders WHERE id = 1"), q("SELECT * FROM lines")}},
		{q("INSERT INTO orders (user_id) VALUES (5000)"), []text{orders7}, nil}, // it may be stored as the greatest that fits
		{q("INSERT INTO orders (user_id) VALUES (8) UNION SELECT 7"), []text{orders7}, nil},
		{q("INSERT INTO users (id) VALUES (8) ON CONFLICT (name) DO UPDATE SET bio = ''"), []text{user7}, nil},
		{q("INSERT INTO orders (id) VALUES (8) ON CONFLICT (id) DO UPDATE SET n = 1"), []text{orders7}, []text{q("SELECT * FROM lines")}},
		{q("INSERT INTO users (id) VALUES (8) ON DUPLICATE KEY UPDATE id = id"), nil, []text{user7}},
		{q("UPDATE stamped SET n = 1 WHERE id = 1"), []text{q("SELECT * FROM stamped WHERE id = 2")}, []text{user7}},
		{q("INSERT INTO stamped (id) VALUES (1)"), []text{q("SELECT count(*) FROM stamped WHERE id = 2")}, []text{user7}},
		{q("DELETE FROM users WHERE id = 8"), []text{q("SELECT * FROM orders WHERE user_id = 8"), q("SELECT * FROM orders WHERE id = 1"), q("SELECT total(1)"), allLog},
			[]text{user7, orders7}},
		{q("DELETE FROM users WHERE name = 'ann'"), []text{orders7}, nil},
		{q("DELETE FROM parts_1 WHERE id = 1"), []text{q("SELECT * FROM parts WHERE id = 1")}, []text{q("SELECT * FROM parts WHERE id = 2")}},
		{q("INSERT INTO parts (n) VALUES (1)"), []text{q("SELECT * FROM parts_1 WHERE id = 1")}, nil},
		{q("UPDATE buyers SET name = ''"), []text{user7, orders7}, []text{q("SELECT * FROM parts")}},
		{q("SELECT note()"), []text{allLog}, []text{user7}},
		{q("WITH x AS (DELETE FROM log RETURNING 1) SELECT 1"), []text{allLog}, []text{user7}},
		{q("COPY log FROM STDIN"), []text{allLog}, []text{user7}},
		{q("TRUNCATE log"), []text{allLog}, []text{user7}},
		{q("SELECT 1; DELETE FROM log; SELECT 2"), []text{allLog}, []text{user7}},
	} {
		s := shop(lex.PostgreSQL)
		for _, read := range tt.ends {
			if !ends(s, tt.write, read, true) {
				t.Errorf("%v\n\tleaves %v", tt.write, read)
			}
		}
		for _, read := range tt.leaves {
			if ends(s, tt.write, read, true) {
				t.Errorf("%v\n\tends %v", tt.write, read)
			}
		}
	}
}

func TestInsertEndsAReadThatMissedItsRow(t *testing.T) {
	if !ends(shop(lex.PostgreSQL), q("INSERT INTO users (bio) VALUES ('')"), user7, false) {
		t.Error("it doesn't")
	}
}

func TestStatementThatIsNotUnderstoodWritesEverything(t *testing.T) {
	for d, statements := range map[lex.Dialect][]string{
		lex.PostgreSQL: {
			"frobnicate", "EXECUTE p", "DO $$ $$", "ALTER TABLE log ADD x int", "UPDATE unheard_of SET a = 1", "UPDATE hidden SET a = 1", "SELECT anything()",
			"CALL unheard_of()", "TRUNCATE log CASCADE", "REFRESH MATERIALIZED VIEW m", "COMMIT PREPARED 'x'", "SELECT 'open", "SELECT (1", "SELECT 1)",
		},
		lex.MySQL:  {"SELECT 1 /*!, f() */", "LOAD DATA INFILE 'f' INTO TABLE log", "SET STATEMENT a = 1 FOR DELETE FROM log", "BEGIN NOT ATOMIC END"},
		lex.SQLite: {"DELETE FROM 'log'", "ATTACH 'f' AS other"},
	} {
		for _, sql := range statements {
			if !ends(shop(d), q(sql), q("SELECT * FROM parts WHERE id = 1"), true) {
				t.Errorf("%s leaves another table's rows", sql)
			}
		}
	}
}

func TestStatementsThatWriteNothing(t *testing.T) {
	for _, sql := range []string{
		"", "-- ping", ";", "SET search_path = users", "SET LOCAL a = 1", "SHOW ALL", "SAVEPOINT users", "RELEASE SAVEPOINT a", "ROLLBACK TO a", "BEGIN", "COMMIT",
		"SELECT pg_advisory_lock(1)", "SELECT GET_LOCK('a', 1)", "LOCK TABLE users", "PRAGMA foreign_keys", "VACUUM users", "PREPARE p AS DELETE FROM log",
		"SELECT * FROM users FOR UPDATE", "SELECT * FROM users FOR NO KEY UPDATE OF users", "SELECT replace(a, 1, 2), truncate(1, 2), insert(a), u.delete FROM users u",
		"COPY users TO STDOUT", "SELECT guess(), total(1) FROM hidden", `SELECT "delete", 'update' FROM log`,
	} {
		if New(shop(lex.PostgreSQL), sql).Writes() {
			t.Errorf("%q writes", sql)
		}
	}
}

func TestEachDialectsParametersAndComments(t *testing.T) {
	write := q("DELETE FROM log WHERE id = 8")
	for _, tt := range []struct {
		dialect lex.Dialect
		read    text
		ends    bool
	}{
		{lex.MySQL, q("SELECT ?, '?' # it's ?\nFROM `log` WHERE `log`.`id` = ?", 8, 7), false},
		{lex.MySQL, q("SELECT 1--1 FROM log"), true},
		{lex.MySQL, q(`SELECT 'O\'Brien' FROM log WHERE id = 7`), false},
		{lex.PostgreSQL, q("SELECT 1 FROM log WHERE id = ANY($1::bigint[]) AND true", []int{7}), false},
		{lex.PostgreSQL, q("SELECT 1 FROM log WHERE id = $1::int", 7), false},
		{lex.PostgreSQL, q("SELECT 1 FROM log WHERE id = $1::twice", 4), true},
		{lex.MySQL, q("SELECT 1 FROM log WHERE id = 7 AND a || b"), true},
		{lex.MySQL, q(`SELECT 'C:\\' FROM log WHERE id = "7"`), true},
		{lex.SQLite, q("SELECT ?2 FROM [log] WHERE id = ?1", 7, 8), false},
		{lex.SQLite, q("SELECT ?2 FROM log WHERE id = ?", 7, 7, 8), true},
		{lex.SQLite, q("SELECT :a FROM log WHERE id = ?", 7), true},
		{lex.SQLite, q("SELECT 1 /* /* */ FROM log"), true},
		{lex.PostgreSQL, q("SELECT a ? 'b' FROM log WHERE id = $1", 7), false},
		{lex.PostgreSQL, q("SELECT 1 --\rFROM log"), true},
	} {
		if got := ends(shop(tt.dialect), write, tt.read, true); got != tt.ends {
			t.Errorf("%v: ended is %t", tt.read, got)
		}
	}
}

func TestPlainWriteReadsOnlyWhatItReturns(t *testing.T) {
	for sql, reads := range map[string]bool{
		"INSERT INTO log (n) VALUES (1) RETURNING id":                 false,
		"UPDATE users SET n = n + 1 WHERE id = 7":                     false,
		"UPDATE users SET n = n + 1 WHERE id = 7 RETURNING n":         true,
		"INSERT INTO log (n) SELECT count(*) FROM users RETURNING id": true,
	} {
		if New(shop(lex.PostgreSQL), sql).Reads() != reads {
			t.Errorf("%s: want reads to be %t", sql, reads)
		}
	}
}

// Whatever the text: no panic, no read that a write of everything leaves, and no
// table that is read by name and isn't ended by the delete of all its rows.
func FuzzPlan(f *testing.F) {
	for _, sql := range []string{
		"SELECT a.id FROM users a JOIN orders o ON o.id = a.id WHERE a.id IN ($1, 2) AND (o.user_id = ANY($2)) ORDER BY 1",
		"INSERT OR REPLACE INTO users AS u (id, name) VALUES (?, 'a''b'), (2, E'\\'') ON CONFLICT DO NOTHING RETURNING id",
		"WITH x(a) AS (UPDATE ONLY s.users SET (a, b) = (1, 2) FROM `log` WHERE id = ?1) DELETE FROM [lines] WHERE id = 1; CALL note() /* */ -- \n$a$ $a$",
	} {
		f.Add(sql, "7")
	}
	schemas := []*schema.Schema{shop(lex.PostgreSQL), shop(lex.MySQL), shop(lex.SQLite)}
	f.Fuzz(func(t *testing.T, sql, arg string) {
		for _, s := range schemas {
			p, read := New(s, sql), q(sql, arg, []string{arg})
			p.Widened().Invalidations(p.Invalidations(nil, read.args), nil)
			if p.Reads() && !ends(s, q("frobnicate"), read, true) {
				t.Error("a write of everything leaves it")
			}
			tokens, sure := lex.Split(s.Syntax, sql)
			for i, token := range tokens {
				named := sure && token.IsName() && token.Text == "users" && !tokens.At(i+1).Is(".")
				if named && tokens[0].Is("select") && !tokens.Mentions(";") && !ends(s, q("DELETE FROM users"), read, true) {
					t.Error("the delete of all users leaves it")
				}
			}
		}
	})
}
