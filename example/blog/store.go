package main

import (
	"context"
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/seawall/seawall/core/values"
)

const pageSize = 10

// A store is the blog's queries. None of them tags or invalidates anything.
type store interface {
	session(ctx context.Context, cookie string) (userID int64, err error)
	profile(ctx context.Context, id int64) (Profile, error)
	article(ctx context.Context, id int64) (Article, error)
	latest(ctx context.Context, page int64) ([]Article, error)
	feed(ctx context.Context, userID int64) ([]Article, error)
	comments(ctx context.Context, articleID int64) ([]Comment, error)
	favourites(ctx context.Context, userID int64) (articleIDs []int64, err error)
	follows(ctx context.Context, userID int64) (authorIDs []int64, err error)

	// Each write is by a user, and is of the thing with the id, if it has one.
	publish(ctx context.Context, w write) error
	edit(ctx context.Context, w write) error
	withdraw(ctx context.Context, w write) error
	comment(ctx context.Context, w write) error
	favourite(ctx context.Context, w write) error
	unfavourite(ctx context.Context, w write) error
	follow(ctx context.Context, w write) error
	unfollow(ctx context.Context, w write) error
	describe(ctx context.Context, w write) error
}

type write struct {
	user, id int64
	text     string
}

type gormStore struct{ db *gorm.DB }

func (s gormStore) session(ctx context.Context, cookie string) (int64, error) {
	var u User
	err := s.db.WithContext(ctx).Take(&u, "session = ?", cookie).Error
	return u.ID, found(err)
}

func (s gormStore) profile(ctx context.Context, id int64) (p Profile, err error) {
	db := s.db.WithContext(ctx)
	if err := db.Take(&p.User, id).Error; err != nil {
		return p, found(err)
	}
	err = db.Model(&Follow{}).Where("author_id = ?", id).Count(&p.Followers).Error
	return p, err
}

func (s gormStore) article(ctx context.Context, id int64) (Article, error) {
	articles, err := s.articles(s.db.WithContext(ctx).Where("id = ?", id))
	if err == nil && len(articles) == 0 {
		err = values.ErrNotFound
	}
	return append(articles, Article{})[0], err
}

func (s gormStore) latest(ctx context.Context, page int64) ([]Article, error) {
	return s.articles(s.db.WithContext(ctx).Offset(int(page-1) * pageSize))
}

func (s gormStore) feed(ctx context.Context, userID int64) ([]Article, error) {
	authors, err := s.follows(ctx, userID)
	if err != nil || len(authors) == 0 {
		return []Article{}, err
	}
	return s.articles(s.db.WithContext(ctx).Where("author_id IN ?", authors))
}

// articles returns a page of those that a query selects, with their authors and counts.
func (s gormStore) articles(query *gorm.DB) (articles []Article, err error) {
	if err := query.Preload("Author").Order("id DESC").Limit(pageSize).Find(&articles).Error; err != nil || len(articles) == 0 {
		return articles, err
	}
	byID, ids := map[int64]*Article{}, make([]int64, len(articles))
	for i := range articles {
		ids[i], byID[articles[i].ID] = articles[i].ID, &articles[i]
	}
	var counts []struct{ ArticleID, N int64 }
	err = s.db.WithContext(query.Statement.Context).Model(&Favourite{}).
		Select("article_id, count(*) AS n").Where("article_id IN ?", ids).Group("article_id").Find(&counts).Error
	for _, count := range counts {
		byID[count.ArticleID].Favourites = count.N
	}
	return articles, err
}

func (s gormStore) comments(ctx context.Context, articleID int64) (comments []Comment, err error) {
	err = s.db.WithContext(ctx).Preload("Author").Order("id DESC").Limit(pageSize).Find(&comments, "article_id = ?", articleID).Error
	return comments, err
}

func (s gormStore) favourites(ctx context.Context, userID int64) (ids []int64, err error) {
	err = s.db.WithContext(ctx).Model(&Favourite{}).Where("user_id = ?", userID).Pluck("article_id", &ids).Error
	return ids, err
}

func (s gormStore) follows(ctx context.Context, userID int64) (ids []int64, err error) {
	err = s.db.WithContext(ctx).Model(&Follow{}).Where("user_id = ?", userID).Pluck("author_id", &ids).Error
	return ids, err
}

func (s gormStore) publish(ctx context.Context, w write) error {
	return s.db.WithContext(ctx).Create(&Article{Title: w.text, AuthorID: w.user}).Error
}

func (s gormStore) edit(ctx context.Context, w write) error {
	return changed(s.db.WithContext(ctx).Model(&Article{ID: w.id}).Where("author_id = ?", w.user).Update("body", w.text))
}

func (s gormStore) withdraw(ctx context.Context, w write) error {
	return changed(s.db.WithContext(ctx).Where("author_id = ?", w.user).Delete(&Article{ID: w.id}))
}

func (s gormStore) comment(ctx context.Context, w write) error {
	return found(s.db.WithContext(ctx).Create(&Comment{Body: w.text, ArticleID: w.id, AuthorID: w.user}).Error)
}

func (s gormStore) favourite(ctx context.Context, w write) error {
	return found(s.db.WithContext(ctx).Clauses(clause.OnConflict{DoNothing: true}).Create(&Favourite{UserID: w.user, ArticleID: w.id}).Error)
}

func (s gormStore) unfavourite(ctx context.Context, w write) error {
	return s.db.WithContext(ctx).Delete(&Favourite{}, "user_id = ? AND article_id = ?", w.user, w.id).Error
}

func (s gormStore) follow(ctx context.Context, w write) error {
	return s.db.WithContext(ctx).Clauses(clause.OnConflict{DoNothing: true}).Create(&Follow{UserID: w.user, AuthorID: w.id}).Error
}

func (s gormStore) unfollow(ctx context.Context, w write) error {
	return s.db.WithContext(ctx).Delete(&Follow{}, "user_id = ? AND author_id = ?", w.user, w.id).Error
}

func (s gormStore) describe(ctx context.Context, w write) error {
	return s.db.WithContext(ctx).Model(&User{ID: w.user}).Update("bio", w.text).Error
}

func found(err error) error {
	if errors.Is(err, gorm.ErrRecordNotFound) || errors.Is(err, gorm.ErrForeignKeyViolated) {
		return values.ErrNotFound
	}
	return err
}

func changed(result *gorm.DB) error {
	if result.Error == nil && result.RowsAffected == 0 {
		return values.ErrNotFound
	}
	return result.Error
}
