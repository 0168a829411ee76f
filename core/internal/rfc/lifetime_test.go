package rfc

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/why"
)

var now = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

func at(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }

const s = time.Second

type liveCase struct {
	header string
	limits Limits
	want   Lifetime
}

func checkLive(t *testing.T, status int, cases []liveCase) {
	t.Helper()
	for _, tt := range cases {
		if got, reason := Live(status, responseOf(tt.header), now, tt.limits); got != tt.want || reason != why.None {
			t.Errorf("%s under %+v:\n got %+v %v\nwant %+v", tt.header, tt.limits, got, reason, tt.want)
		}
	}
}

func TestFreshnessComesFromTheMostSpecificHeader(t *testing.T) {
	expires := "|Expires: " + at(30*s)
	checkLive(t, 200, []liveCase{
		{header: expires, want: Lifetime{Fresh: 30 * s}},
		{header: "Cache-Control: max-age=10" + expires, want: Lifetime{Fresh: 10 * s}},
		{header: "Cache-Control: max-age=10|Expires: 0", want: Lifetime{Fresh: 10 * s}},
		{header: "Cache-Control: max-age=0" + expires},
		{header: "Cache-Control: max-age=10, s-maxage=20" + expires, want: Lifetime{Fresh: 20 * s, Public: true}},
		{header: "Cache-Control: public, max-age=10", want: Lifetime{Fresh: 10 * s, Public: true}},
		{header: "Cache-Control: must-revalidate, max-age=10", want: Lifetime{Fresh: 10 * s}},
		{header: "Cache-Control: max-age=10, no-cache"},
		{header: "Cache-Control: max-age=10|Pragma: no-cache", want: Lifetime{Fresh: 10 * s}},
		{header: "CDN-Cache-Control: max-age=600|Cache-Control: s-maxage=5, no-cache", want: Lifetime{Fresh: 600 * s}},
		{header: "CDN-Cache-Control: no-cache|Cache-Control: max-age=5"},
		{header: "CDN-Cache-Control: none" + expires, limits: Limits{TTL: 60 * s}, want: Lifetime{Fresh: 60 * s}},
		{header: "CDN-Cache-Control:|Cache-Control: max-age=5", want: Lifetime{Fresh: 5 * s}},
		{header: "CDN-Cache-Control: ,|Cache-Control: max-age=5", want: Lifetime{Fresh: 5 * s}},
		{header: "CDN-Cache-Control:|CDN-Cache-Control: max-age=1|Cache-Control: max-age=5", want: Lifetime{Fresh: s}},
	})
}

func TestDatesAreReadInAnyFormatButOnlyInGMT(t *testing.T) {
	minute := Lifetime{Fresh: 60 * s}
	checkLive(t, 200, []liveCase{
		{header: "Expires: Tue, 01 Jan 2030 12:01:00 GMT", want: minute},
		{header: "Expires: tue, 01 JAN 2030 12:01:00 gmt", want: minute},
		{header: "Expires: Tuesday, 01-Jan-30 12:01:00 GMT", want: minute},
		{header: "Expires: Tue Jan  1 12:01:00 2030", want: minute},
		{header: "Expires: Fri, 31 Dec 9999 23:59:59 GMT", want: Lifetime{Fresh: 1 << 30 * s}},
		{header: "Expires: Tue, 01 Jan 2030 12:01:00 UTC"},
		{header: "Expires: Tuesday, 01-Jan-30 12:01:00 EST"},
		{header: "Expires: " + at(-s)},
		{header: "Expires: " + at(s) + "|Expires: " + at(s)},
		{header: "Expires: 0", limits: Limits{TTL: time.Hour}},
		{header: "Expires:", limits: Limits{TTL: time.Hour}},
	})
}

func TestAgeOnArrivalIsTakenOffTheLifetime(t *testing.T) {
	const minute = "Cache-Control: max-age=60|"
	checkLive(t, 200, []liveCase{
		{header: minute + "Age: 10", want: Lifetime{Age: 10 * s, Fresh: 50 * s}},
		{header: minute + "Age: 1.5", want: Lifetime{Fresh: 60 * s}},
		{header: minute + "Age: -1", want: Lifetime{Fresh: 60 * s}},
		{header: minute + "Age: 10, 50|Age: x", want: Lifetime{Age: 10 * s, Fresh: 50 * s}},
		{header: minute + "Age: 70", want: Lifetime{Age: 70 * s, Fresh: -10 * s}},
		{header: minute + "Age: 10|Date: " + at(-20*s), want: Lifetime{Age: 20 * s, Fresh: 40 * s}},
		{header: minute + "Age: 30|Date: " + at(-20*s), want: Lifetime{Age: 30 * s, Fresh: 30 * s}},
		{header: minute + "Date: " + at(time.Hour), want: Lifetime{Fresh: 60 * s}},
		{header: minute + "Date: yesterday", want: Lifetime{Fresh: 60 * s}},
		{header: "Date: " + at(-20*s) + "|Expires: " + at(30*s), want: Lifetime{Age: 20 * s, Fresh: 30 * s}},
		{header: "Date: " + at(time.Hour) + "|Expires: " + at(time.Hour+30*s), want: Lifetime{Fresh: 30 * s}},
	})
}

func TestTTLOnlyShortensWhatTheResponseSays(t *testing.T) {
	ttl := Limits{TTL: 60 * s}
	checkLive(t, 200, []liveCase{
		{"", ttl, Lifetime{Fresh: 60 * s}},
		{"Cache-Control: max-age=10", ttl, Lifetime{Fresh: 10 * s}},
		{"Cache-Control: max-age=600", ttl, Lifetime{Fresh: 60 * s}},
		{"Cache-Control: max-age=600|Age: 590", ttl, Lifetime{Age: 590 * s, Fresh: 10 * s}},
		{"Age: 590", ttl, Lifetime{Age: 590 * s, Fresh: 60 * s}},
		{"Cache-Control: max-age=ten", ttl, Lifetime{}},
		{"Cache-Control: no-cache", ttl, Lifetime{}},
	})
}

func TestStaleSpansAreTheShorterOfPolicyAndResponse(t *testing.T) {
	const own = "stale-while-revalidate=20, stale-if-error=30"
	both := Limits{TTL: 60 * s, Logical: true, MaxStale: 25 * s, StaleIfError: 25 * s}
	checkLive(t, 200, []liveCase{
		{"Cache-Control: max-age=10, " + own, Limits{}, Lifetime{Fresh: 10 * s, Stale: 20 * s, Backup: 30 * s}},
		{"Cache-Control: " + own, both, Lifetime{Fresh: 60 * s, Stale: 20 * s, Backup: 25 * s}},
		{"Cache-Control: " + own, Limits{TTL: s, MaxStale: -1, StaleIfError: -1}, Lifetime{Fresh: s}},
		{"", both, Lifetime{Fresh: 60 * s, Stale: 25 * s, Backup: 25 * s}},
		{"", Limits{TTL: s, StaleIfError: 5 * s}, Lifetime{Fresh: s, Backup: 5 * s}},
		{"", Limits{TTL: s, Logical: true}, Lifetime{Fresh: s, Stale: s}},
		{"", Limits{TTL: s, Logical: true, MaxStale: -1}, Lifetime{Fresh: s}},
		{"Cache-Control: max-age=10", Limits{Logical: true}, Lifetime{Fresh: 10 * s, Stale: 10 * s}},
		{"Cache-Control: stale-while-revalidate=0, stale-if-error=x", both, Lifetime{Fresh: 60 * s}},
		{"Cache-Control: must-revalidate, " + own, both, Lifetime{Fresh: 60 * s}},
		{"Cache-Control: proxy-revalidate", both, Lifetime{Fresh: 60 * s}},
		{"Cache-Control: no-cache, " + own, both, Lifetime{}},
		{"Cache-Control: s-maxage=10", both, Lifetime{Fresh: 10 * s, Public: true}},
		{"Cache-Control: s-maxage=10, stale-if-error=5", both, Lifetime{Fresh: 10 * s, Backup: 5 * s, Public: true}},
		{"Cache-Control: max-age=0", both, Lifetime{}},
		{"Cache-Control: max-age=0, stale-while-revalidate=5", both, Lifetime{Stale: 5 * s}},
	})
}

func TestNotFoundIsShortAndNeverStale(t *testing.T) {
	for _, status := range []int{404, 410} {
		checkLive(t, status, []liveCase{
			{"", Limits{TTL: time.Hour, Logical: true, StaleIfError: time.Hour}, Lifetime{Fresh: 120 * s}},
			{"", Limits{TTL: 10 * s}, Lifetime{Fresh: 10 * s}},
			{"", Limits{NotFoundTTL: time.Hour}, Lifetime{Fresh: time.Hour}},
			{"Cache-Control: max-age=3600", Limits{}, Lifetime{Fresh: 120 * s}},
			{"Cache-Control: max-age=5, stale-if-error=9, stale-while-revalidate=9", Limits{}, Lifetime{Fresh: 5 * s}},
		})
	}
}

func TestResponsesWithoutALifetimeSayWhy(t *testing.T) {
	ttl := Limits{TTL: time.Hour}
	for _, tt := range []struct {
		status int
		header string
		limits Limits
		want   why.Reason
	}{
		{200, "", Limits{}, why.Lifetime},
		{200, "Cache-Control: public|Last-Modified: " + at(-time.Hour), Limits{}, why.Lifetime},
		{404, "", Limits{}, why.Lifetime},
		{404, "Cache-Control: max-age=5", Limits{NotFoundTTL: -1}, why.Status},
		{302, "Cache-Control: public", ttl, why.Status},
		{299, "Cache-Control: max-age=5, must-understand", ttl, why.Status},
		{302, "Cache-Control: max-age=5, must-understand", ttl, why.None},
		{200, "Cache-Control: max-age=5; private", ttl, why.Malformed},
		{200, "CDN-Cache-Control: max-age=5 5|Cache-Control: max-age=5", ttl, why.Malformed},
	} {
		if _, got := Live(tt.status, responseOf(tt.header), now, tt.limits); got != tt.want {
			t.Errorf("%d with %q: got %q, want %q", tt.status, tt.header, got, tt.want)
		}
	}
}

func TestOnlySomeStatusesAreStoredUnasked(t *testing.T) {
	unasked := []int{200, 203, 204, 300, 301, 308, 404, 405, 410, 414}
	never := []int{206, 304, 401, 403, 407, 408, 412, 416, 428, 429, 431}
	for status := range 1000 {
		_, bare := Live(status, &Header{}, now, Limits{TTL: s})
		if want := slices.Contains(unasked, status); (bare == why.None) != want {
			t.Errorf("%d under a TTL: stored is not %t", status, want)
		}
		_, explicit := Live(status, responseOf("Cache-Control: max-age=5"), now, Limits{})
		if want := status >= 200 && status < 500 && !slices.Contains(never, status); (explicit == why.None) != want {
			t.Errorf("%d with max-age: stored is not %t", status, want)
		}
	}
}
