package core

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
)

// A Site says how clients' requests look when they reach the app, so that Warm
// and Pin fill the keys that clients will ask for.
type Site struct {
	// Base is the scheme and host for URLs that have none, as the app sees
	// them: behind a proxy that ends TLS, the scheme is http. Default: none,
	// which suits only Policy.IgnoreHost.
	Base string

	// Header has the request headers that a route's keys depend on, such as
	// X-Forwarded-Proto or Accept-Language. A nil value says that clients don't
	// send that header. Accept-Encoding defaults to a browser's.
	Header http.Header
}

// parse returns the site's base URL, and the header of its requests.
func (s Site) parse() (base *url.URL, header http.Header, err error) {
	base = &url.URL{Path: "/"}
	if s.Base != "" {
		if base, err = key.ParseURL(s.Base); err != nil || base.Host == "" || base.Path != "/" || base.RawQuery != "" {
			return nil, nil, fmt.Errorf("seawall: Site.Base is %q; want a scheme and host, such as https://shop.example", s.Base)
		}
	}
	header = http.Header{"Accept-Encoding": {"gzip, deflate, br, zstd"}}
	for name, values := range s.Header {
		name = http.CanonicalHeaderKey(name)
		if rfc.IsCredential(name) || name == "Range" || name == "Host" {
			return nil, nil, fmt.Errorf("seawall: Site.Header has %s, which a background request can't send", name)
		}
		header[name] = slices.Clone(values)
	}
	return base, header, nil
}

func targetOf(base *url.URL, header http.Header, s string) (target, error) {
	u, err := key.ParseURL(s)
	if err != nil {
		return target{}, err
	}
	return target{uri: requestURI(s), host: cmp.Or(u.Host, base.Host), secure: cmp.Or(u.Scheme, base.Scheme) == "https", header: header}, nil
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

// entrance returns the root for requests that no client has prompted.
func (c *Cache) entrance() (root, error) {
	r, ok := c.background.root(c.background.server.Load())
	switch {
	case c.closed():
		return r, errClosed
	case !ok:
		return r, errNoRoot
	}
	return r, nil
}

func (c *Cache) newJob(kind jobKind, site Site, url string) (*job, error) {
	root, noRoot := c.entrance()
	base, header, badSite := site.parse()
	if err := errors.Join(noRoot, badSite); err != nil {
		return nil, err
	}
	t, err := targetOf(base, header, url)
	if err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	return &job{cache: c, kind: kind, root: root, target: t}, nil
}

// missingHeaders returns the headers that clients' keys on this route depend
// on, and that the job's request was not given.
func (x *exchange) missingHeaders(k key.Key) []string {
	names, known := x.route.headers.usual()
	if !known {
		names = slices.DeleteFunc([]string{"Accept", "Accept-Language"}, func(name string) bool { return !x.keys.Covers(name) })
	}
	for name := range k.Headers() {
		names = append(names, name)
	}
	t := &x.job.target
	names = slices.DeleteFunc(names, func(name string) bool {
		_, given := t.header[name]
		return given || name != "User-Agent" && x.Request.Header[name] != nil // from outer middleware
	})
	if t.host == "" && !x.policy.IgnoreHost {
		names = append(names, "Host")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func missingError(names []string) error {
	return fmt.Errorf("the route's keys depend on %s, so clients would not find the entry; "+
		"give the host in Site.Base, and other headers in Site.Header", strings.Join(names, ", "))
}
