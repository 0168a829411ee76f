package key

import (
	"net/http"
	"strings"

	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A scan is one pass over a request's header. It is most of what a hit costs, so
// its state is here, where the loop needn't save and restore it for each header.
type scan struct {
	*Rules
	request *http.Request
	outer   http.Header

	traits    Traits
	refusal   why.Reason
	userAgent string
}

// appendHeaders adds the client's class, if the key has one, and then the keyed headers, sorted by name.
func (s *scan) appendHeaders(b []byte) []byte {
	keyed := s.keyed(make([]field, 0, 16))
	if len(keyed) > maxKeyed {
		s.refusal = why.RequestSize
	}
	if s.refusal != why.None {
		return b
	}
	if s.checked() {
		b = s.appendClass(b, s.userAgent)
	}
	for i := range keyed {
		if f := &keyed[i]; f.name == "Forwarded" {
			b = appendForwarded(b, f.lines)
		} else {
			b = appendLines(b, f.name, f.lines)
		}
	}
	return b
}

// checked reports whether neither the policy nor a scope says who shares the response.
func (s *scan) checked() bool { return !s.Public && s.traits&Scoped == 0 }

// keyed appends the keyed headers to fields, up to one more than maxKeyed.
func (s *scan) keyed(fields []field) []field {
	left := len(s.request.Header)
	for name, lines := range s.request.Header {
		if !s.Public || mayMatterToPublic(name) {
			switch kind := header.KindOf(name); {
			case kind != header.Client:
				if s.takes(name, lines, kind) && len(fields) <= maxKeyed {
					fields = insert(fields, field{name, lines})
				}
			case name == "User-Agent":
				s.userAgent = rfc.First(lines)
			}
		}
		left--
		if left == 0 { // the map would go on through its empty slots
			break
		}
	}
	return fields
}

// takes notes what a header says of its request, and reports whether it is keyed.
func (s *scan) takes(name string, lines []string, kind header.Kind) bool {
	switch kind {
	case header.Transport:
		trait, reason := transportTrait(name, lines)
		s.traits |= trait
		if reason != why.None {
			s.refusal = reason
		}
		return false
	case header.Credential:
		if s.checked() && s.signsIn(name, lines) {
			// A response that says public speaks of the usual credentials, and may depend on another.
			s.traits |= SignedIn
			if !usualCredential(name) {
				s.refusal = why.Credentials
			}
		}
	}
	if !s.keys(name, kind, s.traits&Scoped != 0, s.outer) || repeatsURL(name, lines, s.request) {
		return false
	}
	if kind.FromProxy() {
		s.traits |= Forwarded
	}
	return true
}

// maxKeyed is the most headers in a key.
const maxKeyed = 256

type field struct {
	name  string
	lines []string
}

// insert keeps fields sorted by name. There are seldom more than three.
func insert(fields []field, f field) []field {
	fields = append(fields, f)
	for i := len(fields) - 1; i > 0 && fields[i-1].name > f.name; i-- {
		fields[i-1], fields[i] = f, fields[i-1]
	}
	return fields
}

// transportTrait returns what a header about the connection or caching says of its request.
func transportTrait(name string, lines []string) (Traits, why.Reason) {
	switch name {
	case "Upgrade":
		// Some clients offer h2c with every request, and no handler takes it up.
		if len(lines) != 1 || lines[0] != "h2c" {
			return 0, why.Upgrade
		}
	case "If-Match", "If-Unmodified-Since":
		return 0, why.Request
	case "If-None-Match", "If-Modified-Since":
		return Conditional, why.None
	case "Range":
		return Ranged, why.None
	case "Cache-Control", "Pragma":
		return HasDirectives, why.None
	}
	return 0, why.None
}

// signsIn reports whether a credential header counts as one.
func (k *Rules) signsIn(name string, lines []string) bool {
	if k.IgnoreHeaders.Match(name) {
		return false
	}
	if name == "Cookie" {
		_, found := k.sessionCookie(lines)
		return found
	}
	return true
}

// Covers reports whether keys have the header even if no Vary names it.
func (k *Rules) Covers(name string) bool {
	return name != "Forwarded" && k.keys(name, header.KindOf(name), false, http.Header{"Access-Control-Allow-Origin": {"*"}})
}

func (k *Rules) keys(name string, kind header.Kind, scoped bool, outer http.Header) (keyed bool) {
	switch kind {
	case header.Scheme, header.URL: // these restate the request line, so they are part of the URL
		keyed = true
	case header.Host:
		keyed = !k.IgnoreHost
	case header.Other:
		// CORS middleware often says Vary only to requests that it allows, so
		// another's answer would reach an allowed origin without its permission.
		keyed = !k.Public || name == "Origin" && outer["Access-Control-Allow-Origin"] == nil
	case header.Credential:
		// A scope stands for the usual credentials. It may not have thought of the rest.
		keyed = scoped && !k.Public && !usualCredential(name)
	}
	return keyed && !k.IgnoreHeaders.Match(name)
}

func usualCredential(name string) bool {
	switch name {
	case "Authorization", "Cookie", "X-Api-Key", "Proxy-Authorization", "Client-Cert", "X-Forwarded-Client-Cert":
		return true
	}
	return false
}

// repeatsURL reports whether a gateway's header says no more than r's own request line.
func repeatsURL(name string, lines []string, r *http.Request) bool {
	if len(lines) != 1 || len(name) < len("X-Rewrite-Url") || name[0] != 'X' || !header.RepeatsURL(name) {
		return false
	}
	value := lines[0]
	if scheme, rest, absolute := strings.Cut(value, "://"); absolute && value[0] != '/' {
		var sameHost bool
		if value, sameHost = strings.CutPrefix(rest, r.Host); !sameHost || scheme != schemeOf(r) {
			return false
		}
	}
	path, query := Target(r)
	theirPath, theirQuery, hasQuery := strings.Cut(value, "?")
	return theirPath == path && (theirQuery == query || !hasQuery && strings.HasSuffix(name, "-Path"))
}

func schemeOf(r *http.Request) string {
	if lines := r.Header["X-Forwarded-Proto"]; len(lines) == 1 {
		return lines[0]
	} else if r.TLS != nil {
		return "https"
	}
	return "http"
}

// appendForwarded adds a Forwarded field without its addresses.
func appendForwarded(b []byte, lines []string) []byte {
	b = appendPart(b, "Forwarded")
	start := len(b)
	b = append(b, 0, 0, 0)
	for _, line := range lines {
		if from := len(b); from <= MaxSize {
			b = closePart(appendAnonymous(append(b, 0, 0, 0), line), from)
		}
	}
	return closePart(b, start)
}

// appendAnonymous adds a line of Forwarded with "unknown" for each address
// (RFC 7239 §6.2). It stops soon after b exceeds MaxSize.
func appendAnonymous(b []byte, line string) []byte {
	for line != "" && len(b) <= MaxSize {
		end := strings.IndexAny(line[1:], ",;") + 1
		if end == 0 {
			end = len(line)
		}
		pair := line[:end] // with the separator before it
		if strings.Count(pair, `"`)%2 != 0 || strings.Contains(pair, `\`) {
			// Parsers disagree about where this value ends, so it could hide a host.
			return append(b, line[:min(len(line), MaxSize)]...)
		}
		name, value, _ := strings.Cut(pair, "=")
		bare := strings.TrimLeft(name, ",; \t")
		if (strings.EqualFold(bare, "for") || strings.EqualFold(bare, "by")) && !strings.Contains(value, "=") {
			b = append(append(b, name[:min(len(name), MaxSize)]...), "=unknown"...)
		} else {
			b = append(b, pair[:min(len(pair), MaxSize)]...)
		}
		line = line[end:]
	}
	return b
}

// appendLines adds a header exactly. It stops soon after b exceeds MaxSize.
func appendLines(b []byte, name string, lines []string) []byte {
	if len(b) > MaxSize {
		return b
	}
	b = appendPart(b, name[:min(len(name), MaxSize)])
	start := len(b)
	b = append(b, 0, 0, 0)
	for _, line := range lines {
		if len(b) <= MaxSize {
			b = appendPart(b, line[:min(len(line), MaxSize)])
		}
	}
	return closePart(b, start)
}

// appendSelector adds a header that a Vary names. Those whose syntax is known
// are normalised (RFC 9111 §4.1); any other must match exactly.
func appendSelector(b []byte, name string, lines []string) []byte {
	switch {
	case name == "Accept-Encoding":
		return append(appendPart(b, name), 1, byte(rfc.AcceptedCodings(lines)))
	case name != "Accept" && name != "Accept-Language" || len(lines) == 0:
		return appendLines(b, name, lines)
	}
	b = appendPart(b, name)
	start := len(b)
	b = append(b, 0, 0, 0, '=')
	for member := range rfc.Members(lines) {
		if len(b) > MaxSize {
			break
		}
		from := len(b)
		b = append(append(b, member[:min(len(member), MaxSize)]...), '\n')
		for i := from; i < len(b) && name == "Accept-Language"; i++ {
			if 'A' <= b[i] && b[i] <= 'Z' {
				b[i] += 'a' - 'A'
			}
		}
	}
	return closePart(b, start)
}
