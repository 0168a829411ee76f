package rfc

import (
	"net/http"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/why"
)

// Personal returns what in a response's header, cookies aside, says that it
// is meant for one client. A scoped route may vary on credentials.
func Personal(h *Header, scoped bool) why.Reason {
	for _, lines := range [...][]string{h.CacheControl, h.CDNCacheControl} {
		if lines != nil {
			switch d := ParseDirectives(lines); {
			case d.Private:
				return why.Private
			case d.NoStore:
				return why.NoStore
			case d.Malformed:
				return why.Malformed
			}
		}
	}
	if slices.ContainsFunc(h.SecurityPolicy, hasNonce) || slices.ContainsFunc(h.ReportOnlyPolicy, hasNonce) {
		return why.Nonce
	}
	for name := range Members(h.Vary) {
		if name == "*" || !IsToken(name) || !scoped && header.KindOf(http.CanonicalHeaderKey(name)) == header.Credential {
			return why.Vary
		}
	}
	return why.None
}

func hasNonce(policy string) bool { return strings.Contains(strings.ToLower(policy), "'nonce-") }

// Varies returns the canonical names of the request headers that chose a
// response: those in its Vary, and those that its other fields imply.
func Varies(h *Header) []string {
	var names []string
	for name := range Members(h.Vary) {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	if len(h.ContentEncoding) > 0 {
		names = append(names, "Accept-Encoding")
	}
	if origin := First(h.AllowOrigin); origin != "" && origin != "*" {
		names = append(names, "Origin")
	}
	return names
}

// HopByHop reports whether the canonical name is of a field that belongs to
// one connection, given the lines of its Connection field (§3.1).
func HopByHop(name string, connection []string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade",
		"Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization":
		return true
	}
	return HasMember(connection, name)
}

// HasMember reports whether a list field has the member, in any case.
func HasMember(lines []string, member string) bool {
	for m := range Members(lines) {
		if strings.EqualFold(m, member) {
			return true
		}
	}
	return false
}

// IsStream reports whether the lines of a Content-Type name a media type that never ends.
func IsStream(contentType []string) bool {
	t := First(contentType)
	return hasPrefixFold(t, "text/event-stream") || hasPrefixFold(t, "multipart/x-mixed-replace")
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// Groups reads a list of strings, such as Cache-Groups (RFC 9875 §2). It
// reports false if a member is no string.
func Groups(lines []string) (groups []string, ok bool) {
	ok = true
	for member := range Members(lines) {
		end := quotedLen(member)
		if member[0] != '"' || end == len(member) || end+1 < len(member) && member[end+1] != ';' {
			ok = false
			continue
		}
		groups = append(groups, unescaper.Replace(member[1:end]))
	}
	return groups, ok
}

var unescaper = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
