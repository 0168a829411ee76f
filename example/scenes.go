package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A scene is a failure, played on top of the ordinary traffic.
type scene struct {
	name, story string
	play        func(context.Context, *stage) // until the context ends
}

var scenes = []scene{
	{"steady", "Ordinary traffic, 400 requests a second.", func(context.Context, *stage) {}},

	{"penetration", "A scan for ids that don't exist. Products have a filter, and prices don't.", func(ctx context.Context, s *stage) {
		s.send(ctx, 800, "", func() string {
			return fmt.Sprint([]string{"/products/", "/prices/"}[rand.N(2)], maxProducts+1+rand.N(1_000_000_000))
		})
	}},

	{"breakdown", "A flash sale: one price is slow to read, changes every 3 s, and everyone wants it.", func(ctx context.Context, s *stage) {
		s.db.locked.Store(1)
		defer s.db.locked.Store(0)
		s.tasks.Go(func() { s.send(ctx, 600, "", func() string { return "/prices/1" }) })
		for pause(ctx, 3*time.Second) {
			s.warn(s.cache.Invalidate(context.WithoutCancel(ctx), "/prices/1"))
		}
	}},

	{"avalanche", "An import ends the life of every product page at once.", func(ctx context.Context, s *stage) {
		s.warn(s.cache.InvalidateTags(ctx, "catalogue"))
	}},

	{"origin-failing", "The database is down.", func(ctx context.Context, s *stage) {
		s.db.down.Store(true)
		<-ctx.Done()
		s.db.down.Store(false)
	}},

	{"redis-away", "The shop can't reach Redis.", func(ctx context.Context, s *stage) {
		s.redis.cut.Store(true)
		<-ctx.Done()
		s.redis.cut.Store(false)
	}},

	{"uncacheable", "Signed-in customers read reviews, whose policy is not Public.", func(ctx context.Context, s *stage) {
		s.send(ctx, 200, "session=customer", anyOf("/reviews/", 20))
	}},

	{"capacity", "Visitors read 80 MB of reviews through a cache of 16 MB.", func(ctx context.Context, s *stage) {
		s.send(ctx, 200, "", anyOf("/reviews/", firstProducts))
	}},
}

func anyOf(prefix string, ids int) func() string {
	return func() string { return fmt.Sprint(prefix, 1+rand.N(ids)) }
}

func sceneNames() (names []string) {
	for _, s := range scenes {
		names = append(names, s.name)
	}
	return names
}

// chooseScenes reads the -stage flag.
func chooseScenes(list string, redis bool) (chosen []scene, err error) {
	lacksRedis := func(s scene) bool { return s.name == "redis-away" && !redis }
	switch list {
	case "":
		return nil, nil
	case "all":
		return slices.DeleteFunc(slices.Clone(scenes[1:]), lacksRedis), nil // each begins with steady traffic
	}
	for name := range strings.SplitSeq(list, ",") {
		at := slices.Index(sceneNames(), name)
		if at < 0 {
			return nil, fmt.Errorf("-stage has %q; want all, or some of %s", name, strings.Join(sceneNames(), ","))
		}
		if lacksRedis(scenes[at]) {
			return nil, errors.New("-stage redis-away needs -redis")
		}
		chosen = append(chosen, scenes[at])
	}
	return chosen, nil
}
