package background

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/key"
)

// A Target is what a background request asks for.
type Target struct {
	URI, Host string
	Secure    bool
	Proxied   bool        // it carries a proxy's headers
	Peer      string      // empty for a stranger
	Header    http.Header // a name with no values is a header that is not sent
	Body      *key.Body   // nil for a GET
}

// A background request has nobody's address. It comes through a proxy only if the
// app would not believe its headers otherwise, since an app that doesn't trust
// that proxy could take it for an insider.
const (
	stranger = "192.0.2.1" // reserved for documentation
	// standInProxy is link-local: of what echo trusts, the least likely on a list of insiders.
	standInProxy = "169.254.0.1:1"
)

// TargetOf returns the target for a request that is like r, and arrives with
// r's key k. Proxied says that r came through a proxy which the app believes.
func TargetOf(r *http.Request, rules *key.Rules, k key.Key, like key.Likeness, proxied bool) Target {
	t := Target{URI: r.RequestURI, Host: r.Host, Secure: r.TLS != nil, Header: rules.Header(r, k, like)}
	if t.URI == "" {
		t.URI = r.URL.RequestURI()
	}
	t.URI = rules.WithoutIgnored(t.URI)
	switch {
	case like == key.SameClient:
		t.Peer = r.RemoteAddr
	case proxied && rules.Public: // the page doesn't depend on the address, and the app may trust only its own proxy
		t.Peer = r.RemoteAddr
		t.forStranger()
	case proxied:
		t.forStranger()
	}
	return t
}

// With returns t, which has a header of its own, with a body if that isn't nil.
func (t Target) With(body *key.Body) Target {
	t.Body = body
	if body != nil {
		maps.Copy(t.Header, body.Header)
		t.Header["Content-Length"] = []string{strconv.Itoa(len(body.Bytes))}
	}
	return t
}

// size returns about how many bytes t holds, besides what is in its key.
func (t *Target) size() int {
	if t.Body == nil {
		return len(t.URI)
	}
	return len(t.URI) + cap(t.Body.Bytes)
}

// forStranger makes t a request that a proxy forwards for nobody.
func (t *Target) forStranger() {
	t.Proxied = true
	if t.Header["X-Forwarded-For"] == nil {
		t.Header["X-Forwarded-For"] = []string{stranger}
	}
}

func (t *Target) request(ctx context.Context, j *Job, privateProxies bool) (*http.Request, error) {
	u, err := url.ParseRequestURI(t.URI)
	if err != nil {
		return nil, err
	}
	peer := stranger + ":1"
	if t.Proxied && privateProxies {
		peer = standInProxy
	}
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: t.URI, Host: t.Host,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"User-Agent": {"seawall"}}, Body: http.NoBody,
		RemoteAddr: cmp.Or(t.Peer, peer),
		Response:   &http.Response{Body: Carrier{http.NoBody, j}},
	}
	for name, values := range t.Header.Clone() {
		r.Header[name] = values
		if len(values) == 0 {
			delete(r.Header, name)
		}
	}
	if t.Body != nil {
		r.Method, r.Body, r.ContentLength = t.Body.Method, t.Body.Reader(), int64(len(t.Body.Bytes))
	}
	if t.Secure {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: t.Host}
	}
	return r.WithContext(ctx), nil
}

// A Site turns the URLs that a user gives into targets.
type Site struct {
	base   *url.URL
	common Target
}

// NewSite checks the fields of a core.Site.
func NewSite(base string, h http.Header) (Site, error) {
	s := Site{&url.URL{Path: "/"}, Target{Header: http.Header{"Accept-Encoding": {"gzip, deflate, br, zstd"}}}}
	if base != "" {
		u, err := key.ParseURL(base)
		if err != nil || u.Host == "" || u.Path != "/" || u.RawQuery != "" {
			return s, fmt.Errorf("Site.Base is %q; want a scheme and host, such as https://shop.example", base)
		}
		s.base = u
	}
	for name, values := range h {
		name = http.CanonicalHeaderKey(name)
		kind := header.KindOf(name)
		if kind == header.Credential && len(values) > 0 || name == "Range" || name == "Host" {
			return s, fmt.Errorf("Site.Header has %s, which a background request can't send", name)
		}
		s.common.Header[name] = slices.Clone(values)
		if kind.FromProxy() && len(values) > 0 {
			s.common.forStranger()
		}
	}
	return s, nil
}

// Target returns the target for a path or an absolute URL.
func (s Site) Target(url string) (Target, error) {
	u, err := key.ParseURL(url)
	if err != nil {
		return Target{}, err
	}
	t := s.common
	t.URI, t.Host, t.Secure = requestURI(url), cmp.Or(u.Host, s.base.Host), cmp.Or(u.Scheme, s.base.Scheme) == "https"
	return t, nil
}

// requestURI returns a URL's path and query as a browser would send them. Keys
// have them byte for byte, and url.URL would escape more, such as | and ^.
func requestURI(url string) string {
	url, _, _ = strings.Cut(url, "#")
	if _, rest, absolute := strings.Cut(url, "://"); absolute && url[0] != '/' {
		url = "/" + strings.TrimPrefix(rest[strings.IndexAny(rest+"/", "/?"):], "/")
	}
	uri := make([]byte, 0, len(url))
	for _, b := range []byte(url) {
		if b <= ' ' || b > '~' || b == '"' || b == '<' || b == '>' {
			uri = fmt.Appendf(uri, "%%%02X", b)
		} else {
			uri = append(uri, b)
		}
	}
	return string(uri)
}

// MismatchError says that a target lacked headers which clients' keys depend on.
func MismatchError(headers []string) error {
	return fmt.Errorf("the route's keys depend on %s, so clients would not find the entry; "+
		"give the host in Site.Base, and other headers in Site.Header", strings.Join(headers, ", "))
}
