package rfc

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/why"
)

// headerOf reads "Name: value" lines, separated by "|".
func headerOf(lines string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(lines, "|") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			h.Add(name, strings.TrimSpace(value))
		}
	}
	return h
}

func responseOf(lines string) *Header { return new(Header).Read(headerOf(lines)) }

func delta(seconds time.Duration) Delta { return Delta{true, seconds * time.Second} }

var directiveCases = map[string]Directives{
	"":                                    {},
	" , ,":                                {},
	"max-age=60":                          {MaxAge: delta(60)},
	"MAX-AGE=060,\tPublic":                {MaxAge: delta(60), Public: true},
	`max-age="60"`:                        {MaxAge: delta(60)},
	"max-age=1|s-maxage=2|min-fresh=3":    {MaxAge: delta(1), SMaxAge: delta(2), MinFresh: delta(3)},
	"stale-while-revalidate=4":            {StaleWhileRevalidate: delta(4)},
	"stale-if-error=5":                    {StaleIfError: delta(5)},
	"max-age=99999999999999999999999":     {MaxAge: delta(1<<30 - 1)},
	"max-age=99999999999999999999999x":    {MaxAge: delta(0)},
	"max-age=60, max-age=60":              {MaxAge: delta(60)},
	"max-age=60|max-age=61":               {MaxAge: delta(0)},
	"max-age=60, max-age=61, max-age=61":  {MaxAge: delta(0)},
	"max-age":                             {MaxAge: delta(0)},
	"max-age=-1":                          {MaxAge: delta(0)},
	"max-age=+1":                          {MaxAge: delta(0)},
	"max-age=1.5":                         {MaxAge: delta(0)},
	"max-age='60'":                        {MaxAge: delta(0)},
	"no-store, no-cache, private":         {NoStore: true, NoCache: true, Private: true},
	`private="X-A, X-B", no-cache=X-C`:    {Private: true, NoCache: true},
	"public=no":                           {},
	"must-revalidate":                     {MustRevalidate: true},
	"proxy-revalidate":                    {MustRevalidate: true},
	"must-understand, only-if-cached":     {MustUnderstand: true, OnlyIfCached: true},
	"immutable, no-transform, x-no-store": {},
	`x="max-age=9, \" no-store", public`:  {Public: true},
	`x="open, no-store`:                   {Malformed: true},
	`x="open|no-store`:                    {Malformed: true, NoStore: true},
	`x="a"b`:                              {Malformed: true},
	"max-age=60; private":                 {Malformed: true},
	"max-age=60 private":                  {Malformed: true},
	"max-age = 60":                        {Malformed: true},
	"max-age=":                            {Malformed: true},
}

func TestDirectivesAreReadStrictly(t *testing.T) {
	for lines, want := range directiveCases {
		if got := ParseDirectives(strings.Split(lines, "|")); got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", lines, got, want)
		}
	}
}

func TestMembersSplitOutsideQuotes(t *testing.T) {
	got := slices.Collect(Members([]string{` a ,, "b,\",c";d ,e`, "", `"f,g`}))
	if want := []string{"a", `"b,\",c";d`, "e", `"f,g`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// No header panics, outlasts the policy, or hides a no-store that follows it.
func FuzzDirectives(f *testing.F) {
	for lines := range directiveCases {
		f.Add(lines, "10", "Sun, 06 Nov 2039 08:49:37 GMT")
	}
	f.Fuzz(func(t *testing.T, text, age, date string) {
		lines := strings.Split(text, "|")
		if d := ParseDirectives([]string{text + ",no-store"}); !d.NoStore && !d.Malformed {
			t.Errorf("%q hides a no-store", text)
		}
		if d := ParseDirectives(lines); !d.Malformed && d != ParseDirectives([]string{strings.Join(lines, ",")}) {
			t.Errorf("%q reads differently on one line", lines)
		}
		limits := Limits{TTL: time.Hour, Logical: true, MaxStale: time.Minute, StaleIfError: time.Second}
		for _, h := range []*Header{
			{CacheControl: lines, Age: []string{age}, Expires: []string{date}},
			{CDNCacheControl: lines, Date: []string{date}, Vary: []string{age}},
		} {
			life, reason := Live(200, h, now, limits)
			if life.Age < 0 || life.Fresh > limits.TTL || life.Fresh < -life.Age || min(life.Stale, life.Backup) < 0 ||
				life.Stale > limits.MaxStale || life.Backup > limits.StaleIfError || reason != why.None && life != (Lifetime{}) {
				t.Errorf("%q: %+v, %v", *h, life, reason)
			}
			Personal(h, false)
			Varies(h)
		}
		Groups(lines)
		AcceptedCodings(lines).Decode(lines)
		NotModified(http.Header{"If-None-Match": lines}, age, date)
		NotModified(http.Header{"If-Modified-Since": lines}, age, date)
	})
}
