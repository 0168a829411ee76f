package main

// A User signs in with a cookie that has their Session.
type User struct {
	ID      int64  `json:"id"`
	Name    string `json:"name"`
	Bio     string `json:"bio"`
	Session string `json:"-" gorm:"uniqueIndex"`
}

// An Article takes its comments and favourites with it when it is deleted.
type Article struct {
	ID       int64  `json:"id"`
	Title    string `json:"title"`
	Body     string `json:"body"`
	AuthorID int64  `json:"-" gorm:"index"`
	Author   User   `json:"author"`

	Favourites int64 `json:"favourites" gorm:"-"`
	Favourited bool  `json:"favourited" gorm:"-"` // by whoever asks
}

// A Comment is on an article.
type Comment struct {
	ID        int64    `json:"id"`
	Body      string   `json:"body"`
	ArticleID int64    `json:"-" gorm:"index"`
	Article   *Article `json:"-" gorm:"constraint:OnDelete:CASCADE"`
	AuthorID  int64    `json:"-"`
	Author    User     `json:"author"`
}

// A Favourite is a user's mark on an article.
type Favourite struct {
	UserID    int64    `gorm:"primaryKey;autoIncrement:false"`
	ArticleID int64    `gorm:"primaryKey;autoIncrement:false;index"`
	Article   *Article `gorm:"constraint:OnDelete:CASCADE"`
}

// A Follow puts an author's articles in a user's feed.
type Follow struct {
	UserID   int64 `gorm:"primaryKey;autoIncrement:false"`
	AuthorID int64 `gorm:"primaryKey;autoIncrement:false;index"`
}

// A Profile is a user as others see them.
type Profile struct {
	User
	Followers int64 `json:"followers"`
	Following bool  `json:"following"` // whoever asks is
}
