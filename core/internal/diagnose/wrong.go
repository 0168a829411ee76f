package diagnose

import (
	"fmt"
	"strings"
	"time"
)

// A Wrong is what a route's audits have lately found.
type Wrong struct {
	Route                 string
	PerClient             bool // otherwise it is a missed invalidation
	Ago                   time.Duration
	Differs, Tags, Tables []string
	Found, Checks         uint64 // since the instance began
}

func wrongAnswers(w Wrong) *Finding {
	f := &Finding{
		Kind:  MissedInvalidation,
		Title: "Missed invalidation: hits are out of date",
		Evidence: []string{
			fmt.Sprintf("%s of %s checks against the origin found this, the last %s ago.", count(float64(w.Found)), count(float64(w.Checks)), w.Ago.Round(time.Second)),
			"What differed: " + strings.Join(w.Differs, ", ") + ".",
		},
		Advice: "Find the write that changes this, and have it invalidate one of the entry's tags or its URL. The entry that was checked has been replaced.",
		Urgent: true,
	}
	if len(w.Tags) > 0 {
		f.Evidence = append(f.Evidence, "The entry's tags: "+strings.Join(w.Tags, ", ")+".")
	}
	if len(w.Tables) > 0 {
		f.Evidence = append(f.Evidence, "Its tables: "+strings.Join(w.Tables, ", ")+". A write from outside the app is not seen.")
	}
	if w.PerClient {
		f.Kind, f.Title = PerClient, "Differs by client: some get a page that isn't theirs"
		f.Advice = "Move the rule that tells clients apart before the cache, or name what it goes by in Vary or Policy.Scope. " +
			"Under Policy.Public or a scope the page is still shared; otherwise that key is not, for one TTL."
	}
	return f
}
