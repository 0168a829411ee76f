package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"

	"github.com/glebarez/sqlite"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

const users, articles = 200, 1000

// sqliteDSN returns the address of a SQLite file that many connections can use.
func sqliteDSN(file string) string {
	return file + "?_pragma=foreign_keys(1)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_pragma=busy_timeout(5000)&_txlock=immediate"
}

// openGORM puts GORM on a pool of the "sqlite" or the "pgx" driver.
func openGORM(driver string, pool *sql.DB) (*gorm.DB, error) {
	var dialect gorm.Dialector = sqlite.Dialector{Conn: pool}
	if driver == "pgx" {
		dialect = postgres.New(postgres.Config{Conn: pool})
	}
	return gorm.Open(dialect, &gorm.Config{Logger: logger.Discard, TranslateError: true, CreateBatchSize: 100})
}

// authorOf returns who wrote one of the first articles.
func authorOf(article int64) int64 { return article%users + 1 }

// setUp creates the tables, and fills them unless that has been done.
func setUp(db *gorm.DB) error {
	if db.Migrator().HasTable(&User{}) {
		return nil
	}
	var (
		people     []User
		posts      []Article
		comments   []Comment
		favourites []Favourite
		follows    []Follow
	)
	random := rand.New(rand.NewPCG(1, 1))
	for id := int64(1); id <= users; id++ {
		people = append(people, User{Name: fmt.Sprint("User ", id), Session: fmt.Sprint("user-", id)})
		for i := range 5 {
			follows = append(follows, Follow{UserID: id, AuthorID: int64(i*users/5+random.IntN(users/5)) + 1})
			favourites = append(favourites, Favourite{UserID: id, ArticleID: int64(i*articles/5+random.IntN(articles/5)) + 1})
		}
	}
	for id := int64(1); id <= articles; id++ {
		posts = append(posts, Article{Title: fmt.Sprint("Article ", id), Body: "It begins here.", AuthorID: authorOf(id)})
		for range 2 {
			comments = append(comments, Comment{Body: "Well said.", ArticleID: id, AuthorID: random.Int64N(users) + 1})
		}
	}
	return db.Transaction(func(tx *gorm.DB) error {
		err := tx.AutoMigrate(&User{}, &Article{}, &Comment{}, &Favourite{}, &Follow{})
		for _, rows := range []any{people, posts, comments, favourites, follows} {
			if err == nil {
				err = tx.Create(rows).Error
			}
		}
		return err
	})
}
