package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/seawall/seawall/core"
)

// These are the two ways that sqltags is compared with.

// tagTables has each of db's reads depend on its table, and each write end that.
func tagTables(cache *core.Cache, db *gorm.DB) error {
	ends := func(tx *gorm.DB) {
		tables := []string{tx.Statement.Table}
		if tables[0] == "articles" && tx.Statement.BuildClauses[0] == "DELETE" {
			tables = append(tables, "comments", "favourites")
		}
		_ = tx.AddError(cache.InvalidateTags(tx.Statement.Context, tables...))
	}
	const commit = "gorm:commit_or_rollback_transaction"
	return errors.Join(
		db.Callback().Query().Before("gorm:query").Register("tag", func(tx *gorm.DB) { core.Tag(tx.Statement.Context, tx.Statement.Table) }),
		db.Callback().Create().After(commit).Register("invalidate", ends),
		db.Callback().Update().After(commit).Register("invalidate", ends),
		db.Callback().Delete().After(commit).Register("invalidate", ends),
	)
}

// A taggedStore has the tags and invalidations that a careful programmer would write.
type taggedStore struct {
	gormStore
	cache    *core.Cache
	omission string // an invalidation that is left out, such as "edit without article"
}

func tag(kind string, id int64) string { return fmt.Sprint(kind, ":", id) }

func tagArticles(ctx context.Context, articles ...Article) {
	for _, a := range articles {
		core.Tag(ctx, tag("article", a.ID), tag("user", a.AuthorID))
	}
}

func (s taggedStore) profile(ctx context.Context, id int64) (Profile, error) {
	core.Tag(ctx, tag("user", id), tag("followers", id))
	return s.gormStore.profile(ctx, id)
}

func (s taggedStore) article(ctx context.Context, id int64) (Article, error) {
	a, err := s.gormStore.article(ctx, id)
	tagArticles(ctx, a)
	if err != nil {
		core.Tag(ctx, "articles") // it may be the next one
	}
	return a, err
}

func (s taggedStore) latest(ctx context.Context, page int64) ([]Article, error) {
	articles, err := s.gormStore.latest(ctx, page)
	core.Tag(ctx, "articles")
	tagArticles(ctx, articles...)
	return articles, err
}

func (s taggedStore) feed(ctx context.Context, user int64) ([]Article, error) {
	articles, err := s.gormStore.feed(ctx, user)
	core.Tag(ctx, "articles", tag("follows", user))
	tagArticles(ctx, articles...)
	return articles, err
}

func (s taggedStore) comments(ctx context.Context, article int64) ([]Comment, error) {
	comments, err := s.gormStore.comments(ctx, article)
	core.Tag(ctx, tag("comments", article))
	for _, c := range comments {
		core.Tag(ctx, tag("user", c.AuthorID))
	}
	return comments, err
}

func (s taggedStore) favourites(ctx context.Context, user int64) ([]int64, error) {
	ids, err := s.gormStore.favourites(ctx, user)
	core.Tag(ctx, tag("favourites", user))
	for _, id := range ids {
		core.Tag(ctx, tag("withdrawn", id)) // SQLite may give its id to another
	}
	return ids, err
}

func (s taggedStore) follows(ctx context.Context, user int64) ([]int64, error) {
	core.Tag(ctx, tag("follows", user))
	return s.gormStore.follows(ctx, user)
}

func (s taggedStore) ends(ctx context.Context, write string, err error, tags ...string) error {
	if err != nil {
		return err
	}
	return s.cache.InvalidateTags(ctx, slices.DeleteFunc(tags, func(tag string) bool {
		kind, _, _ := strings.Cut(tag, ":")
		return write+" without "+kind == s.omission
	})...)
}

func (s taggedStore) publish(ctx context.Context, w write) error {
	return s.ends(ctx, "publish", s.gormStore.publish(ctx, w), "articles")
}

func (s taggedStore) edit(ctx context.Context, w write) error {
	return s.ends(ctx, "edit", s.gormStore.edit(ctx, w), tag("article", w.id))
}

func (s taggedStore) withdraw(ctx context.Context, w write) error {
	return s.ends(ctx, "withdraw", s.gormStore.withdraw(ctx, w), "articles", tag("article", w.id), tag("comments", w.id), tag("withdrawn", w.id))
}

func (s taggedStore) comment(ctx context.Context, w write) error {
	return s.ends(ctx, "comment", s.gormStore.comment(ctx, w), tag("comments", w.id))
}

func (s taggedStore) favourite(ctx context.Context, w write) error {
	return s.ends(ctx, "favourite", s.gormStore.favourite(ctx, w), tag("article", w.id), tag("favourites", w.user))
}

func (s taggedStore) unfavourite(ctx context.Context, w write) error {
	return s.ends(ctx, "unfavourite", s.gormStore.unfavourite(ctx, w), tag("article", w.id), tag("favourites", w.user))
}

func (s taggedStore) follow(ctx context.Context, w write) error {
	return s.ends(ctx, "follow", s.gormStore.follow(ctx, w), tag("followers", w.id), tag("follows", w.user))
}

func (s taggedStore) unfollow(ctx context.Context, w write) error {
	return s.ends(ctx, "unfollow", s.gormStore.unfollow(ctx, w), tag("followers", w.id), tag("follows", w.user))
}

func (s taggedStore) describe(ctx context.Context, w write) error {
	return s.ends(ctx, "describe", s.gormStore.describe(ctx, w), tag("user", w.user))
}
