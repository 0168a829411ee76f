package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/values"
	"github.com/seawall/seawall/nethttpmw"
)

var errSignIn = errors.New("sign in with a cookie such as session=user-7")

// A blog caches whole pages for its visitors. A signed-in user's pages say what
// they have marked, so for them it caches the values that pages are made of.
type blog struct {
	sessions            *values.Group[int64]
	profiles            *values.Group[Profile]
	articles            *values.Group[Article]
	latest, feeds       *values.Group[[]Article]
	comments            *values.Group[[]Comment]
	favourites, follows *values.Group[[]int64]
}

// newBlog returns the blog's routes, which keep what they read for ttl.
func newBlog(cache *core.Cache, s store, ttl time.Duration) (*http.ServeMux, error) {
	var b blog
	var errs [8]error
	named := func(name string) values.Options {
		return values.Options{Name: name, TTL: ttl, NotFoundTTL: min(ttl, 0)}
	}
	b.sessions, errs[0] = values.New(cache, named("sessions"), s.session)
	b.profiles, errs[1] = values.New(cache, named("profiles"), byNumber(s.profile))
	b.articles, errs[2] = values.New(cache, named("articles"), byNumber(s.article))
	b.latest, errs[3] = values.New(cache, named("latest"), byNumber(s.latest))
	b.feeds, errs[4] = values.New(cache, named("feeds"), byNumber(s.feed))
	b.comments, errs[5] = values.New(cache, named("comments"), byNumber(s.comments))
	b.favourites, errs[6] = values.New(cache, named("favourites"), byNumber(s.favourites))
	b.follows, errs[7] = values.New(cache, named("follows"), byNumber(s.follows))

	mux, cached := http.NewServeMux(), nethttpmw.New(cache, core.Policy{TTL: ttl})
	mux.Handle("GET /latest/{id}", cached(serve(&b, b.showLatest)))
	mux.Handle("GET /feed", cached(serve(&b, b.showFeed)))
	mux.Handle("GET /articles/{id}", cached(serve(&b, b.showArticle)))
	mux.Handle("GET /articles/{id}/comments", cached(serve(&b, b.showComments)))
	mux.Handle("GET /profiles/{id}", cached(serve(&b, b.showProfile)))
	for pattern, do := range map[string]func(context.Context, write) error{
		"POST /articles": s.publish, "PUT /articles/{id}": s.edit, "DELETE /articles/{id}": s.withdraw,
		"POST /articles/{id}/comments": s.comment, "PUT /me": s.describe,
		"PUT /favourites/{id}": s.favourite, "DELETE /favourites/{id}": s.unfavourite,
		"PUT /follows/{id}": s.follow, "DELETE /follows/{id}": s.unfollow,
	} {
		mux.Handle(pattern, serve(&b, writing(do)))
	}
	return mux, errors.Join(errs[:]...)
}

// byNumber makes a loader of a query that takes a number.
func byNumber[T any](query func(context.Context, int64) (T, error)) func(context.Context, string) (T, error) {
	return func(ctx context.Context, key string) (none T, _ error) {
		n, err := strconv.ParseInt(key, 10, 32)
		if err != nil || n < 1 {
			return none, values.ErrNotFound
		}
		return query(ctx, n)
	}
}

// A visit is a request, and who sent it.
type visit struct {
	*http.Request
	user int64 // zero if nobody is signed in
}

// marked returns the ids in the user's list.
func (v visit) marked(lists *values.Group[[]int64]) ([]int64, error) {
	if v.user == 0 {
		return nil, nil
	}
	return lists.Get(v.Context(), strconv.FormatInt(v.user, 10))
}

func (b *blog) showLatest(v visit) ([]Article, error) {
	articles, err := b.latest.Get(v.Context(), v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return articles, b.markFavourites(v, articles)
}

func (b *blog) showFeed(v visit) ([]Article, error) {
	if v.user == 0 {
		return nil, errSignIn
	}
	articles, err := b.feeds.Get(v.Context(), strconv.FormatInt(v.user, 10))
	if err != nil {
		return nil, err
	}
	return articles, b.markFavourites(v, articles)
}

func (b *blog) showArticle(v visit) (Article, error) {
	article, err := b.articles.Get(v.Context(), v.PathValue("id"))
	one := []Article{article}
	if err == nil {
		err = b.markFavourites(v, one)
	}
	return one[0], err
}

// markFavourites may change the articles, since each Get returns a copy.
func (b *blog) markFavourites(v visit, articles []Article) error {
	ids, err := v.marked(b.favourites)
	for i := range articles {
		articles[i].Favourited = slices.Contains(ids, articles[i].ID)
	}
	return err
}

func (b *blog) showComments(v visit) ([]Comment, error) {
	return b.comments.Get(v.Context(), v.PathValue("id"))
}

func (b *blog) showProfile(v visit) (Profile, error) {
	profile, err := b.profiles.Get(v.Context(), v.PathValue("id"))
	if err != nil {
		return profile, err
	}
	ids, err := v.marked(b.follows)
	profile.Following = slices.Contains(ids, profile.ID)
	return profile, err
}

func writing(do func(context.Context, write) error) func(visit) (string, error) {
	return func(v visit) (string, error) {
		id, err := strconv.ParseInt(v.PathValue("id"), 10, 32)
		switch {
		case v.user == 0:
			return "", errSignIn
		case v.PathValue("id") != "" && (err != nil || id < 1):
			return "", values.ErrNotFound
		}
		return "done", do(v.Context(), write{v.user, id, v.FormValue("text")})
	}
}

// serve finds out who is signed in, and sends what show returns as JSON.
func serve[T any](b *blog, show func(visit) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body T
		v, err := b.signIn(r)
		if err == nil {
			body, err = show(v)
		}
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
		case errors.Is(err, errSignIn):
			http.Error(w, err.Error(), http.StatusUnauthorized)
		case errors.Is(err, values.ErrNotFound):
			http.NotFound(w, r)
		default:
			http.Error(w, "try again soon", http.StatusServiceUnavailable)
		}
	}
}

func (b *blog) signIn(r *http.Request) (v visit, err error) {
	v.Request = r
	if cookie, absent := r.Cookie("session"); absent == nil {
		if v.user, err = b.sessions.Get(r.Context(), cookie.Value); errors.Is(err, values.ErrNotFound) {
			err = errSignIn
		}
	}
	return v, err
}
