package sqltags_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/sqltags"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
	"github.com/seawall/seawall/nethttpmw"
)

var hourLong = core.Policy{TTL: time.Hour, Public: true}

func read(ctx context.Context, db *sql.DB, query string, args ...any) error {
	return db.QueryRowContext(ctx, query, args...).Scan(new(string))
}

// site opens a database, and has /t0/7 read row 7 of t0 and answer whatever came of that.
func site(a *App, f *fake) *sql.DB {
	db := f.open(a)
	a.Route("/", hourLong, func(c Call) {
		table, id, _ := strings.Cut(c.R.URL.Path[1:], "/")
		_ = read(c.R.Context(), db, "SELECT * FROM "+table+" WHERE id = $1", id)
		c.Say(c.N)
	})
	return db
}

func exec(a *App, db *sql.DB, statement string, args ...any) {
	a.Helper()
	_, err := db.ExecContext(a.Context(), statement, args...)
	a.Check(err)
}

func wantRefilled(a *App, pages []string, want ...string) {
	a.Helper()
	a.Equal("refilled", a.Refilled(pages...), want)
}

var pages = []string{"/t0/7", "/t0/8", "/t1/7"}

func TestWriteEndsThePagesThatReadItsRow(t *testing.T) {
	Each(t, func(a *App) {
		db := site(a, new(fake))
		a.Refilled(pages...)
		exec(a, db, "UPDATE t0 SET n = 1 WHERE id = $1", 7)
		wantRefilled(a, pages, "/t0/7")
		exec(a, db, "DELETE FROM t0")
		wantRefilled(a, pages, "/t0/7", "/t0/8")
		in, err := a.Attach().Inspect(a.Context(), "http://"+Host+"/t1/7", nil)
		a.Equal("the tables behind a page", fmt.Sprint(in.Tables, err), "[t1] <nil>")
	})
}

func TestTransactionIsInvalidatedWhenItMayHaveCommittedAndOnlyThen(t *testing.T) {
	for name, tt := range map[string]struct {
		end  func(*sql.Tx) error
		err  error
		want []string
	}{
		"commit":          {(*sql.Tx).Commit, nil, []string{"/t0/7"}},
		"unknown outcome": {(*sql.Tx).Commit, io.ErrUnexpectedEOF, []string{"/t0/7"}},
		"rollback":        {(*sql.Tx).Rollback, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(a *App) {
				db := site(a, &fake{before: failing("COMMIT", tt.err)})
				a.Refilled(pages...)
				tx, err := db.Begin()
				a.Check(err)
				_, err = tx.Exec("DELETE FROM t0 WHERE id = 7")
				a.Check(err)
				wantRefilled(a, pages)
				a.Equal("its end", tt.end(tx), tt.err)
				wantRefilled(a, pages, tt.want...)
			})
		})
	}
}

func failing(prefix string, err error) func(context.Context, string) error {
	return func(_ context.Context, statement string) error {
		if strings.HasPrefix(statement, prefix) {
			return err
		}
		return nil
	}
}

func TestWriteThatReturnsRowsIsInvalidatedWhenTheyEnd(t *testing.T) {
	Run(t, func(a *App) {
		db := site(a, new(fake))
		rows, err := db.Query("DELETE FROM t0 WHERE id = 7 RETURNING n")
		a.Check(err)
		a.Refilled(pages...) // it isn't committed yet
		a.Check(rows.Close())
		wantRefilled(a, pages, "/t0/7")
	})
}

func TestPageThatSawAWriteOfItsOwnIsNotStoredIfThatIsRolledBack(t *testing.T) {
	Run(t, func(a *App) {
		db := new(fake).open(a)
		a.Route("/p/{id}", hourLong, func(c Call) {
			tx, err := db.BeginTx(c.R.Context(), nil)
			a.Check(err)
			_, err = tx.Exec("DELETE FROM t0 WHERE id = 7")
			a.Check(errors.Join(err, tx.QueryRow("SELECT * FROM t0 WHERE id = $1", c.R.PathValue("id")).Scan(new(string)), tx.Rollback()))
			c.Say(c.N)
		})
		a.Get("/p/7").Via(Unstored)
		a.Get("/p/8").Via(Stored)
		exec(a, db, "DELETE FROM t0 WHERE id = 8")
		a.Get("/p/8").Via(Stored)
		a.Equal("warnings", a.Logs.Count("level=WARN"), 0) // the transaction's context stands for its statements'
	})
}

type pgError string

func (e pgError) Error() string    { return "ERROR" }
func (e pgError) SQLState() string { return string(e) }

func TestOutageFailsAFillWhateverItsHandlerAnswers(t *testing.T) {
	for _, tt := range []struct {
		at     string
		err    error
		outage bool
	}{
		{"connect", errors.New("refused"), true},
		{"SELECT *", context.DeadlineExceeded, true},
		{"SELECT *", pgError("53300"), true},
		{"next", fmt.Errorf("wrapped: %w", pgError("57014")), true},
		{"close", io.ErrUnexpectedEOF, true},
		{"SELECT *", errors.New("Error 1205 (HY000): Lock wait timeout exceeded"), true},
		{"SELECT *", errors.New("Error 1226 (42000): User has exceeded"), true},
		{"SELECT *", errors.New("invalid connection"), true},
		{"SELECT *", errors.New("database is locked (5) (SQLITE_BUSY)"), true},
		{"next", io.EOF, false}, // no rows
		{"SELECT *", pgError("22P02"), false},
		{"SELECT *", errors.New("Error 1267 (HY000): Illegal mix of collations"), false},
		{"SELECT *", errors.New(`failed to encode args[0]: unable to encode "database is locked"`), false},
	} {
		Run(t, func(a *App) {
			f := new(fake)
			db := site(a, f)
			if tt.at != "connect" {
				a.Check(db.Ping())
			}
			f.before = failing(tt.at, tt.err)
			a.Equal(fmt.Sprint("failed by ", tt.err), a.Get("/t0/7").Is(200, "1").Came("fwd=miss; detail=failed"), tt.outage)
		})
	}
}

func TestRowsThatTimeOutFailTheirFill(t *testing.T) {
	Run(t, func(a *App) {
		db := new(fake).open(a)
		a.Route("/p", hourLong, func(c Call) {
			ctx, cancel := context.WithTimeout(c.R.Context(), Work)
			defer cancel()
			rows, err := db.QueryContext(ctx, "SELECT * FROM t0")
			a.Check(err)
			defer rows.Close()
			time.Sleep(2 * Work)
			c.Say(rows.Next())
		})
		a.Get("/p").Is(200, "false").Via("fwd=miss; detail=failed")
	})
}

func TestTransactionThatOutlastsAChangeOfTheSchemaEndsEverything(t *testing.T) {
	Run(t, func(a *App) {
		db := site(a, new(fake))
		tx, err := db.Begin()
		a.Check(err)
		_, err = tx.Exec("DELETE FROM t2")
		a.Check(err)
		exec(a, db, "CREATE TRIGGER")
		a.Refilled(pages...)
		wantRefilled(a, pages)
		a.Check(tx.Commit())
		wantRefilled(a, pages, pages...)
	})
}

func TestReadThatLostItsContextGivesItsTablesToEveryFillThenRunning(t *testing.T) {
	Each(t, func(a *App) {
		db := new(fake).open(a)
		a.Route("/careless", hourLong, func(c Call) { a.Check(read(context.Background(), db, "SELECT * FROM t0 WHERE id = 7")); c.Say(c.N) })
		a.Route("/p/{id}", hourLong, Slow(Numbered()))
		a.Get("/p/before")
		beside := a.Start(a.Request(http.MethodGet, "/p/beside"))
		synctest.Wait()
		a.Get("/careless")
		a.Await(beside)
		a.Get("/p/after")

		exec(a, db, "DELETE FROM t0 WHERE id = 8")
		wantRefilled(a, []string{"/p/before", "/careless", "/p/beside", "/p/after"}, "/careless", "/p/beside")
		a.Equal("log lines", []int{a.Logs.Count("without a request's context"), a.Logs.Count("tables=[t0]")}, "[1 1]")
	})
}

type outerKey struct{}

// Middleware often binds an ORM's session to the context that it sees.
func TestReadWithOuterMiddlewaresContextBelongsToItsOwnConnectionsFill(t *testing.T) {
	Each(t, func(a *App) {
		db := new(fake).open(a)
		a.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), outerKey{}, r.Context())))
			})
		})
		a.Route("/p/{id}", hourLong, Slow(func(c Call) {
			a.Check(read(c.R.Context().Value(outerKey{}).(context.Context), db, "SELECT * FROM t0 WHERE id = $1", c.R.PathValue("id")))
			time.Sleep(Work)
			c.Say(c.N)
		}))
		a.Together(3, "/p/1#")
		exec(a, db, "DELETE FROM t0 WHERE id = 11")
		wantRefilled(a, []string{"/p/10", "/p/11", "/p/12"}, "/p/11")
	})
}

func TestGinContextLeadsToItsOwnFillOrToNone(t *testing.T) {
	On(t, "gin", func(a *App) {
		db := new(fake).open(a)
		reader := func(table string) func(*gin.Context) {
			return func(c *gin.Context) {
				a.Check(read(c, db, "SELECT * FROM "+table))
				time.Sleep(Work)
				c.String(200, table)
			}
		}
		a.Route("/cached", hourLong, reader("t0"))
		a.Route("/plain", reader("t1"))
		cached := a.Start(a.Request(http.MethodGet, "/cached"))
		synctest.Wait()
		a.Get("/plain")
		a.Await(cached)
		exec(a, db, "DELETE FROM t1")
		a.Get("/cached").Via(Hit)
		exec(a, db, "DELETE FROM t0")
		a.Get("/cached").Via(Stored)
	})
}

func TestTooManyTagsCollapseAndNeverMakeAPageUncacheable(t *testing.T) {
	type reads struct {
		tables, rows, ownTags int
		survives              string // a write
	}
	Table(t, map[string]reads{
		"rows":           {1, 5000, 0, "DELETE FROM t1"},
		"rows of each":   {20, 50, 0, "DELETE FROM t20"},
		"beside its own": {1, 40, 240, "DELETE FROM t1"},
		"tables":         {300, 1, 0, "SELECT 1"},
	}, func(a *App, tt reads) {
		f := new(fake)
		f.tables.Store(300)
		db := f.open(a)
		rows, err := values.New(a.Cache(), values.Options{Name: "rows"}, func(ctx context.Context, table string) (_ int, err error) {
			for id := 1; id <= tt.rows && err == nil; id++ {
				err = read(ctx, db, "SELECT * FROM t"+table+" WHERE id = $1", id)
			}
			return 0, err
		})
		a.Check(err)
		a.Route("/p", hourLong, func(c Call) {
			for i := range tt.ownTags {
				core.Tag(c.R.Context(), fmt.Sprint(i))
			}
			for i := range min(tt.tables, 20) {
				_, err := rows.Get(c.R.Context(), fmt.Sprint(i))
				a.Check(err)
			}
			for i := 20; i < tt.tables; i++ {
				a.Check(read(c.R.Context(), db, fmt.Sprint("SELECT * FROM t", i)))
			}
			c.Say("page")
		})
		for _, table := range []int{0, tt.tables - 1} {
			for _, id := range []int{1, tt.rows} {
				a.Get("/p").Via(Stored)
				exec(a, db, tt.survives)
				a.Get("/p").Via(Hit)
				exec(a, db, fmt.Sprint("DELETE FROM t", table, " WHERE id = $1"), id)
			}
		}
		a.Get("/p").Via(Stored)
	})
}

func invalidations(a *App) (n uint64) {
	for _, count := range a.Cache().Stats().Redis.InvalidationLag.Counts {
		n += count
	}
	return n
}

func TestLargeTransactionEndsItsTable(t *testing.T) {
	Run(t, func(a *App) {
		db := site(a, new(fake))
		a.Refilled(pages...)
		before := invalidations(a)
		tx, err := db.Begin()
		for id := 7; id < 5000 && err == nil; id++ {
			_, err = tx.Exec("DELETE FROM t0 WHERE id = $1", id)
		}
		a.Check(errors.Join(err, tx.Commit()))
		a.Equal("invalidations", invalidations(a)-before, 3)
		wantRefilled(a, pages, "/t0/7", "/t0/8")
	})
}

func TestBurstOfWritesSharesItsInvalidations(t *testing.T) {
	Run(t, func(a *App) {
		db := site(a.WithRedis(), new(fake))
		a.Refilled(pages...)
		a.Network().Delay(5 * time.Millisecond)
		Spread(200, 200, func(int) { exec(a, db, "DELETE FROM t0 WHERE id = 7") })
		if n := invalidations(a); n > 12 {
			a.Errorf("200 writes at once made %d invalidations", n)
		}
		wantRefilled(a, pages, "/t0/7")
	})
}

func TestWriteSucceedsWithoutRedisAndShowsItNoArgument(t *testing.T) {
	Run(t, func(a *App) {
		db, other := site(a.WithRedis(), new(fake)), New(a.TB)
		other.Redis = a.Redis
		site(other, new(fake))
		sent := a.Network().Record(func() {
			a.Get("/t0/424242")
			exec(a, db, "UPDATE t0 SET n = 'secret' WHERE id = $1", 424242)
			time.Sleep(time.Second)
		})
		if all := fmt.Sprint(sent) + a.Logs.String(); len(sent) == 0 || strings.Contains(all, "secret") || strings.Contains(all, "424242") {
			a.Errorf("Redis or the log has an argument: %.500s", all)
		}

		other.Refilled(pages...)
		a.Refilled(pages...)
		a.Network().Blackhole()
		began := time.Now()
		exec(a, db, "DELETE FROM t0 WHERE id = 7")
		a.Equal("the write took 100 ms at most", time.Since(began) <= 100*time.Millisecond, true)
		wantRefilled(a, pages, "/t0/7")
		a.Network().Heal()
		time.Sleep(2 * time.Second)
		wantRefilled(other, pages, "/t0/7")
	})
}

func TestCatalogueIsReadAgainAfterDDLAnywhereAndEachMinute(t *testing.T) {
	Run(t, func(a *App) {
		f, other := new(fake), New(a.TB)
		db := site(a.WithRedis(), f)
		other.Redis = a.Redis
		site(other, f)
		all := append(slices.Clone(pages), "/t3/7")
		a.Refilled(all...)
		other.Refilled("/t0/9")
		time.Sleep(time.Second)
		exec(a, db, "DELETE FROM t1")
		wantRefilled(a, all, "/t1/7", "/t3/7") // what isn't known may be a view of anything
		f.catalogues.Store(0)

		f.tables.Add(1)
		exec(a, db, "CREATE TABLE t3 (id int)")
		time.Sleep(time.Second)
		other.Refilled("/t0/9")
		a.Refilled("/t0/10")
		a.Equal("readings after DDL", f.catalogues.Load(), 2)
		time.Sleep(5 * time.Second)
		a.Refilled(all...)
		exec(a, db, "DELETE FROM t1")
		wantRefilled(a, all, "/t1/7")

		time.Sleep(time.Minute)
		a.Refilled(all...)
		exec(a, db, "SELECT 1")
		wantRefilled(a, all) // it is the same
		time.Sleep(time.Minute)
		f.tables.Add(1)
		exec(a, db, "SELECT 1")
		wantRefilled(a, all, all...) // something else has changed it, and nobody knows what that has written
	})
}

// The migration has given t3 a key, which only the new instance would go by.
func TestInstanceThatStartsHasTheOthersReadTheirCatalogues(t *testing.T) {
	Run(t, func(a *App) {
		f, next := new(fake), New(a.TB)
		old := site(a.WithRedis(), f)
		a.Refilled(pages...)
		f.tables.Add(1)
		next.Redis = a.Redis
		site(next, f)
		next.Refilled("/t3/7")
		time.Sleep(time.Second)
		a.Check(old.Ping())
		a.Equal("readings", f.catalogues.Load(), 3)
	})
}

func TestWriteThatTheAppGaveUpOnIsInvalidatedAgainLater(t *testing.T) {
	Table(t, Same(context.Canceled, driver.ErrBadConn), func(a *App, cause error) {
		a.Options.Settle = -1
		db := site(a, &fake{before: failing("DELETE", cause)})
		a.Refilled(pages...)
		_, err := db.Exec("DELETE FROM t0 WHERE id = 7")
		a.Equal("the error", err, cause)
		for _, pause := range []time.Duration{0, 6 * time.Second, 20 * time.Second, time.Minute} {
			time.Sleep(pause)
			wantRefilled(a, pages, "/t0/7")
		}
		time.Sleep(10 * time.Minute)
		wantRefilled(a, pages)
	})
}

func TestConnectionThatFailsForAWaiterFailsItsFill(t *testing.T) {
	Run(t, func(a *App) {
		f := new(fake)
		db := site(a, f)
		db.SetMaxOpenConns(1)
		held, err := db.Conn(a.Context())
		a.Check(err)
		waiter := a.Start(a.Request(http.MethodGet, "/t0/7"))
		synctest.Wait()
		f.before = failing("connect", errors.New("refused"))
		_ = held.Raw(func(any) error { return driver.ErrBadConn })
		a.Await(waiter)[0].Via("fwd=miss; detail=failed")
	})
}

func TestPageFromAnOldTransactionOfSomeoneElsesIsNotStored(t *testing.T) {
	Run(t, func(a *App) {
		tx, err := new(fake).open(a).Begin()
		a.Check(err)
		a.Route("/p/{id}", hourLong, func(c Call) {
			a.Check(tx.QueryRowContext(c.R.Context(), "SELECT * FROM t0").Scan(new(string)))
			c.Say(c.N)
		})
		a.Get("/p/early").Via(Stored)
		time.Sleep(5 * time.Second)
		a.Get("/p/late").Via(Unstored)
		a.Check(tx.Rollback())
	})
}

func TestCommitRepeatsOnlyWhatMayHaveBeenInATransaction(t *testing.T) {
	for between, want := range map[string][]string{
		"SELECT 1 / BEGIN; COMMIT":                 nil,
		"SET autocommit = 0 / COMMIT":              {"/t0/7"},
		"SET autocommit = 0 / START TRANSACTION":   {"/t0/7"},
		"SAVEPOINT s / RELEASE s":                  {"/t0/7"},
		"BEGIN; SELECT 1 / SELECT 1; COMMIT":       {"/t0/7"},
		"SELECT 'its DSN has turned it off' / END": pages,
	} {
		Run(t, func(a *App) {
			db := site(a, new(fake))
			db.SetMaxOpenConns(1)
			before, after, _ := strings.Cut(between, " / ")
			exec(a, db, before)
			exec(a, db, "DELETE FROM t0 WHERE id = 7")
			a.Refilled(pages...)
			exec(a, db, after)
			a.Equal(between, a.Refilled(pages...), want)
		})
	}
}

func TestGinContextLeadsToAFillRoundItsWholeEngine(t *testing.T) {
	Run(t, func(a *App) {
		db, engine := new(fake).open(a), gin.New()
		engine.GET("/p", func(c *gin.Context) { c.String(200, "%v", read(c, db, "SELECT * FROM t0 WHERE id = 7")) })
		a.Root = nethttpmw.New(a.Cache(), hourLong)(engine)
		a.Get("/p").Via(Stored)
		exec(a, db, "DELETE FROM t0 WHERE id = 8")
		a.Get("/p").Via(Hit)
		exec(a, db, "DELETE FROM t0 WHERE id = 7")
		a.Get("/p").Via(Stored)
	})
}

func TestWithoutACatalogueEveryWriteEndsEveryRead(t *testing.T) {
	Run(t, func(a *App) {
		db := site(a, &fake{before: failing("WITH rel", errors.New("permission denied"))})
		a.Refilled(pages...)
		wantRefilled(a, pages)
		exec(a, db, "DELETE FROM t2 WHERE id = 1")
		wantRefilled(a, pages, pages...)
		a.Equal("log lines", a.Logs.Count("permission denied"), 1)
	})
}

type (
	resetter  struct{ err *error }
	validator struct{ valid *bool }
	checker   struct{}
)

func (r resetter) ResetSession(context.Context) error { return *r.err }
func (v validator) IsValid() bool                     { return *v.valid }

func (checker) CheckNamedValue(v *driver.NamedValue) error {
	if _, ok := v.Value.([]int); ok {
		return nil
	}
	return driver.ErrSkip
}

// Each kind of driver goes through the same steps with sqltags and without.
func TestAppSeesWhatItWouldWithoutSqltags(t *testing.T) {
	var broken error
	var valid bool
	r, v := resetter{&broken}, validator{&valid}
	for name, dress := range map[string]func(fakeConn) driver.Conn{
		"bare": nil,
		"resets": func(c fakeConn) driver.Conn {
			return struct {
				fakeConn
				resetter
				checker
			}{c, r, checker{}}
		},
		"validates": func(c fakeConn) driver.Conn {
			return struct {
				fakeConn
				validator
			}{c, v}
		},
		"both": func(c fakeConn) driver.Conn {
			return struct {
				fakeConn
				resetter
				validator
			}{c, r, v}
		},
	} {
		Run(t, func(a *App) {
			story := func(open func(*fake) *sql.DB) (told []any) {
				f := &fake{dress: dress}
				db := open(f)
				defer db.Close()
				broken, valid = nil, true
				for _, arg := range []any{int8(1), []int{1}, sql.Named("a", 1)} {
					var kind string
					err := db.QueryRow("SELECT $1", arg).Scan(&kind)
					told = append(told, kind, err)
				}
				_, err := db.BeginTx(a.Context(), &sql.TxOptions{ReadOnly: true})
				ctx, cancel := context.WithCancel(a.Context())
				_, _ = db.BeginTx(ctx, nil)
				cancel()
				synctest.Wait()
				told = append(told, err, db.Ping(), f.connects.Load())
				broken, valid = driver.ErrBadConn, false
				_ = db.Ping()
				broken, valid = nil, true
				return append(told, db.Ping(), f.connects.Load() > 1)
			}
			a.Equal(name, story(func(f *fake) *sql.DB { return f.open(a) }), story(func(f *fake) *sql.DB { return sql.OpenDB(f) }))
		})
	}
}

func TestUnwrapGivesTheDriversOwnConnection(t *testing.T) {
	Run(t, func(a *App) {
		f := new(fake)
		conn, err := f.open(a).Conn(a.Context())
		a.Check(err)
		defer conn.Close()
		a.Check(conn.Raw(func(c any) error { a.Equal("it is", sqltags.Unwrap(c) == any(fakeConn{f}), true); return nil }))
		_, err = sqltags.Open(a.Cache(), "unheard-of", "")
		a.Equal("an unknown driver is named", strings.Contains(fmt.Sprint(err), `"unheard-of"`), true)
	})
}
