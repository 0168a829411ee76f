package admin

import (
	"errors"
	"net/http"
	"strings"

	"github.com/seawall/seawall/core/internal/key"
)

const maxInvalidations = 10_000

type invalidateRequest struct {
	URLs []string `json:"urls"`
	Tags []string `json:"tags"`
	All  bool     `json:"all"`
	Soft bool     `json:"soft"`
}

// A taken is a line, as it was understood. How many entries it covered is not known.
type taken struct {
	Line  int    `json:"line"`
	As    string `json:"as"` // "path", with all its queries; "query", with that one alone; or "tag"
	Text  string `json:"text"`
	Doubt string `json:"doubt,omitzero"` // why the operator may have meant something else
}

// invalidate does nothing if one line is bad, since the lines may belong together.
func (h *handler) invalidate(r *http.Request, q invalidateRequest) (any, error) {
	if n := len(q.URLs) + len(q.Tags); n > maxInvalidations {
		return nil, badRequest("there are %d lines; want at most %d", n, maxInvalidations)
	}
	var urls, tags []string
	var took []taken
	for number, line := range numbered(q.URLs) {
		t, err := takeURL(number, line)
		if err != nil {
			return nil, badRequest("nothing was invalidated: line %d is %q: %w", number, excerpt(line), err)
		}
		urls, took = append(urls, line), append(took, t)
	}
	for number, line := range numbered(q.Tags) {
		tags, took = append(tags, q.Tags[number-1]), append(took, taken{number, "tag", excerpt(line), doubtAboutTag(line)})
	}
	if q.All == (len(took) > 0) {
		return nil, badRequest("want urls or tags, or else all")
	}

	c, ctx := h.cache, r.Context()
	byURL, byTag, all := c.Invalidate, c.InvalidateTags, c.InvalidateAll
	if q.Soft {
		byURL, byTag, all = c.Expire, c.ExpireTags, c.ExpireAll
	}
	h.log.Info("seawall: admin: invalidating", "urls", len(urls), "tags", len(tags), "all", q.All, "soft", q.Soft, "from", r.RemoteAddr)
	var errs []error
	if q.All {
		errs = append(errs, all(ctx))
	}
	if len(urls) > 0 {
		errs = append(errs, byURL(ctx, urls...))
	}
	if len(tags) > 0 {
		errs = append(errs, byTag(ctx, tags...))
	}
	return object{"urls": len(urls), "tags": len(tags), "all": q.All, "took": list(took[:min(len(took), maxListed)])}, errors.Join(errs...)
}

func takeURL(number int, line string) (taken, error) {
	if err := checkURL(line); err != nil {
		return taken{}, err
	}
	u, err := key.ParseURL(line)
	if err != nil || strings.Contains(line, "*") { // in its query
		return taken{}, errPattern
	}
	t := taken{Line: number, As: "path", Text: excerpt(u.RequestURI())}
	if u.RawQuery != "" || u.ForceQuery {
		t.As = "query"
	}
	return t, nil
}

// doubtAboutTag doesn't refuse, since an app's tag can be any text.
func doubtAboutTag(tag string) string {
	switch _, err := key.ParseURL(tag); {
	case err == nil:
		return "it looks like a URL, whose page stays cached unless it has this tag"
	case strings.Contains(tag, "*"):
		return "a tag has no wildcards, so the * stands for itself"
	case strings.ContainsAny(tag, " \t,;"):
		return "the whole line is one tag"
	}
	return ""
}
