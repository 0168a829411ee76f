package shadow

import (
	"encoding/json"
	"net/http"

	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/notes"
)

// A page is what a shadow entry has in place of a body. Its exported fields go
// to Redis. The others belong to the one goroutine that has its path.
type page struct {
	Version int
	Digest  digest.Digest // without its places in a trial
	Sum     uint64        // of those; zero if only a 304 has been seen
	Weight  int           // the bytes that it is charged, on top of its encoding

	doubt int      // how many more clients must get it, before it is taken for everyone's
	lead  int      // how many more of its hits were right than wrong
	last  sighting // the latest response that it was compared with
}

const pageVersion, maxDoubt = 1, 16

type sighting struct {
	sum    uint64
	client entry.ClientID
}

func (p *page) Size() int { return p.Weight }

// newEntry returns the entry for a visit's response. A whole one weighs what the real one would.
func newEntry(v *Visit, verdict judge.Verdict, whole bool) *entry.Entry {
	r, p := v.response, &page{Version: pageVersion}
	e := &entry.Entry{Status: r.Status, Age: verdict.Life.Age, Names: notes.AddTags(r.Tags, entry.Tags(verdict.Groups)), Decoded: p}
	if verdict.Life.Public {
		e.Flags |= entry.Public
	}
	if r.Status == http.StatusNotModified {
		e.Status = http.StatusOK
	} else {
		p.Digest, p.Sum = v.digest().Stored(), v.digest().Sum()
	}
	if !whole {
		p.Digest.Places, p.Weight = nil, 100
		return e
	}
	e.Fields = r.Fields.Without(func(name string) bool {
		return name != "Cache-Control" && name != "Cdn-Cache-Control" && name != "Expires" && name != "Date" // which set its lifetime
	})
	const perPlace = 60
	p.Weight = max(len(r.Body)+r.Fields.Size()-perPlace*len(p.Digest.Places), 2*perPlace*len(p.Digest.Places))
	e.Body, _ = json.Marshal(p) // it has only numbers and strings
	return e
}

func decodePage(body []byte) (entry.Decoded, error) {
	p := new(page)
	if json.Unmarshal(body, p) != nil || p.Version != pageVersion {
		return new(page), nil // it counts as a hit, and is not compared
	}
	return p, nil
}

func pageOf(e *entry.Entry) *page {
	decoded := e.Decoded
	if decoded == nil { // the store decodes only what has status 200
		decoded, _ = decodePage(e.Body)
	}
	return decoded.(*page)
}

// matches reports whether an anonymous request would have matched the visit's response and
// the page. It would have come within a second of one of them, though not within a millisecond.
func (p *page) matches(v *Visit) bool {
	return p.Sum == 0 || !v.comparable() || p.Digest.Exact == v.exact() || p.Sum == v.digest().Sum() && p.Digest.Fractions == v.digest().Fractions
}

// checked returns whether the page, which is another client's, would now have been shared.
// If not, it returns the doubt for the visit's own. The shadow sends no anonymous request, so
// it goes by whether clients agree; on a page that differs among them, two may do so by chance.
func (p *page) checked(v *Visit) (shared bool, doubt int) {
	if !p.matches(v) {
		return false, min(p.doubt+2, maxDoubt)
	}
	return p.doubt == 0, p.doubt - 1
}

// A comparison is of a would-be hit with what the handler has answered.
type comparison struct {
	compared, wrong bool
	places          []string
	// A wrong answer that is out of date stays wrong in the same way. These say that the one before this didn't:
	fleeting bool // another client has got something else again
	reverted bool // that is the stored page
}

func (p *page) compare(v *Visit) (c comparison) {
	if p.Sum == 0 {
		return c
	}
	sum := p.Sum
	if p.Digest.Exact != v.exact() {
		sum = v.digest().Sum()
	}
	if c.compared, c.wrong = true, sum != p.Sum; c.wrong && p.Digest.Places != nil {
		c.places = digest.Shown(digest.Differences(&p.Digest, v.digest()), &p.Digest, v.digest())
	}
	if last := p.last; last.sum != 0 && last.sum != p.Sum && last.sum != sum {
		c.fleeting, c.reverted = last.client != v.client, !c.wrong
	}
	p.last, p.lead = sighting{sum, v.client}, p.lead+1-2*one(c.wrong)
	return c
}
