package key

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/why"
)

// request parses "target|Name: value|..." as a server would. A few more parts
// stand for what surrounds the request: "tls", "cert", "strip /prefix",
// "query rewritten", "scope id" and "outer Name: value".
func request(t testing.TB, text string) (r *http.Request, scope string, outer http.Header) {
	t.Helper()
	parts := strings.Split(text, "|")
	wire := "GET " + parts[0] + " HTTP/1.1\r\n"
	for _, part := range parts[1:] {
		if part[0] < 'a' {
			wire += part + "\r\n"
		}
	}
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire + "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	outer = http.Header{}
	for _, part := range parts[1:] {
		switch verb, arg, _ := strings.Cut(part, " "); verb {
		case "tls":
			r.TLS = &tls.ConnectionState{}
		case "cert":
			r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}
		case "strip":
			r.URL.Path = strings.TrimPrefix(r.URL.Path, arg)
		case "query":
			r.URL.RawQuery = arg
		case "scope":
			scope = arg
		case "outer":
			name, value, _ := strings.Cut(arg, ": ")
			outer.Add(name, value)
		}
	}
	return r, scope, outer
}

func keyOf(t *testing.T, rules Rules, text string, vary ...string) Key {
	t.Helper()
	r, scope, outer := request(t, text)
	b, _, reason := rules.Append(nil, &Route{}, r, nil, scope, outer)
	if reason != why.None {
		t.Fatalf("%.80s has no key: %v", text, reason)
	}
	if vary != nil {
		b = AppendVariant(b, vary, r.Header)
	}
	return Key(b)
}

// checkClasses checks that requests have one key if, and only if, they are in one class.
func checkClasses(t *testing.T, rules Rules, classes [][]string, vary ...string) {
	t.Helper()
	seen := map[Key]string{}
	for _, class := range classes {
		k := keyOf(t, rules, class[0], vary...)
		if other, taken := seen[k]; taken {
			t.Errorf("%s and %s share a key", other, class[0])
		}
		seen[k] = class[0]
		for _, same := range class[1:] {
			if keyOf(t, rules, same, vary...) != k {
				t.Errorf("%s and %s have different keys", class[0], same)
			}
		}
	}
}

func TestEveryModeKeysTheWholeURL(t *testing.T) {
	classes := [][]string{
		{"/p", "/p?", "/p|Cookie: a=1|Authorization: x", "/p|outer Vary: accept-encoding|Accept-Encoding: br"},
		{"/P"}, {"/p/"}, {"//p"}, {"/%70"}, {"/f/a/b"}, {"/f/a%2Fb"}, {"/f/a%2fb"}, {"*"}, {"http:a"}, {"http:b"},
		{"/p|tls", "/p|cert"},
		{"/p|Host: a", "http://a/p"}, {"/|Host: a", "http://a/"}, {"http://a"}, {"/p|Host: b"}, {"/p|Host: a:81"},
		{"/p|Host: a|tls", "https://a/p|tls"}, {"https://a/p"}, {"http://a/p|tls"}, {"other://a/p"},
		{"/p?a=1&b=2", "/p?b=2&a=1"}, {"/p?a=1&a=2"}, {"/p?a=2&a=1"}, {"/p?a=1"}, {"/p?a=%31"}, {"/p?a"}, {"/p?a="},
		{"/p?a=1&%61=2"}, {"/p?%61=2&a=1"}, {"/p?b=1;a=1&a=2"}, {"/p?a=2&b=1;a=1"}, {"/p?a=1%26b=2"}, {"/p%3Fa=1"},
		{"/v1/p"}, {"/v1/p|strip /v1", "http:/v1/p|strip /v1"}, {"/v2/p|strip /v2"}, {"/p|query a=1"}, {"/p?a=1|query"},
		{"/p|scope a"}, {"/p|scope b"},
		{"/p|X-Forwarded-Host: a"}, {"/p|X-Forwarded-Host: b"}, {"/p|X-Forwarded-Proto: https"},
		{"/p|X-Forwarded-Prefix: /a"}, {"/p|X-Original-URL: /a"}, {"/p|X-HTTP-Method-Override: PUT"},
		{"/p|Origin: a"}, {"/p|Origin: b"},
		{"/p|outer Vary: x-a"}, {"/p|outer Vary: x-a|X-A: 1"}, {"/p|outer Vary: x-a|X-A: 2"},
	}
	checkClasses(t, Rules{}, classes)
	checkClasses(t, Rules{Public: true}, classes)
}

func TestHeadersAreKeyedUnlessKnownNotToChooseContent(t *testing.T) {
	checkClasses(t, Rules{}, [][]string{
		{
			"/", "/|User-Agent: a|Referer: b|Accept-Encoding: br|Sec-Fetch-Mode: cors|X-Forwarded-For: c",
			"/|X-Request-ID: a|Traceparent: b|X-B3-Spanid: c|CF-Ray: d|Connection: close",
			"/|Cache-Control: no-cache|Pragma: a|If-None-Match: b|If-Modified-Since: c|Range: d|If-Range: e",
		},
		{"/|X-A:"}, {"/|X-A: 1"}, {"/|X-B: 1"}, {"/|X-A: 1|X-A: 2"}, {"/|X-A: 2|X-A: 1"}, {"/|X-A: 12"},
		{"/|X-A: 1|X-B: 2", "/|X-B: 2|X-A: 1"}, {"/|X-A: 2|X-B: 1"}, {"/|Accept: a"}, {"/|Accept-Language: a"},
	})
}

func TestDefaultKeyHasTheClientsClass(t *testing.T) {
	const ua = "/|User-Agent: "
	checkClasses(t, Rules{}, [][]string{
		{"/", ua + "curl/8.5.0", ua + "Go-http-client/1.1"},
		{ua + "Mozilla/5.0 (Windows NT 10.0) Chrome/140", ua + "Mozilla/5.0 (Windows NT 6.1; rv:143.0) Firefox/143"},
		{ua + "Mozilla/5.0 (X11; Linux x86_64) Chrome/140"},
		{ua + "Mozilla/5.0 (Linux; Android 14) Chrome/140"},
		{ua + "Mozilla/5.0 (Linux; Android 14) Chrome/140 Mobile"},
		{ua + "Mozilla/5.0 (Linux; Android 6) Mobile (compatible; Googlebot/2.1)"},
		{ua + "Mozilla/5.0 (compatible; bingbot/2.0)", ua + "facebookexternalhit/1.1 (+http://www.facebook.com/externalhit_uatext.php)"},
	})
	for _, rules := range []Rules{{Public: true}, {IgnoreHeaders: Patterns{"User-Agent"}}} {
		checkClasses(t, rules, [][]string{{"/", ua + "Mozilla/5.0 (iPhone) Mobile"}})
	}
}

func TestClientIDTellsClientsApartAndNotTheirRequests(t *testing.T) {
	long := strings.Repeat("a", 5000)
	seen := map[entry.ClientID]string{}
	for _, class := range [][]string{
		{"/", "/other|X-Request-Id: 1|Accept: a|Cache-Control: no-cache"},
		{"/|cert"}, {"/|Referer: a"}, {"/|User-Agent: a"}, {"/|Cookie: _ga=a"}, {"/|Authorization: a"}, {"/|Forwarded: for=a"},
		{"/|X-Real-Ip: a|Sec-Gpc: 1", "/|Sec-Gpc: 1|X-Real-Ip: a"}, {"/|X-Real-Ip: a|X-Real-Ip: b"}, {"/|X-Real-Ip: ab"},
		{"/|Cookie: " + long + "a"}, {"/|Cookie: " + long + "b"}, {"/|Cookie: b" + long},
	} {
		for i, text := range class {
			r, _, _ := request(t, text)
			r.RemoteAddr = fmt.Sprint("[2001:db8::1]:", i)
			if r.TLS != nil {
				r.TLS.PeerCertificates[0].Raw = []byte("a")
			}
			id := new(Rules).ClientID(nil, r)
			if other, taken := seen[id]; taken != (i > 0) || taken && other != class[0] {
				t.Errorf("%.40s is taken for %.40q", text, other)
			}
			seen[id] = class[0]
		}
	}
}

func TestPublicKeysOriginUnlessOuterMiddlewareAnsweredIt(t *testing.T) {
	checkClasses(t, Rules{Public: true}, [][]string{
		{"/", "/|X-Tenant: 1|Accept: a", "/|Origin: a|outer Access-Control-Allow-Origin: a"}, {"/|Origin: a"},
	})
}

func TestIgnoredPartsLeaveTheKey(t *testing.T) {
	rules := Rules{IgnoreHost: true, IgnoreHeaders: Patterns{"X-A", "X-Debug-*", "Origin"}, IgnoreQuery: Patterns{"ref", "utm_*"}}
	checkClasses(t, rules, [][]string{
		{"/", "/|Host: a|X-Forwarded-Host: b", "/|X-A: 1|X-Debug-B: 2|Origin: c", "/?ref=1&utm_a&utm_=2"},
		{"/?a=1", "/?utm_b=2&a=1"}, {"/?refs=1"}, {"/?ref=1;a=2"}, {"/|X-Ab: 1"}, {"/|X-Forwarded-Proto: https"},
		{"/|X-A: 1|outer Vary: X-A"}, {"/|X-A: 2|outer Vary: X-A"},
	})
}

func TestForwardedIsKeyedWithoutItsAddresses(t *testing.T) {
	const f = "/|Forwarded: "
	checkClasses(t, Rules{Public: true}, [][]string{
		{f + "for=a", f + `for="[2001:db8::1]:80"`}, {f + "For=a; by=b; host=h", f + "For=c; by=d; host=h"},
		{f + "for=a;host=h", f + "for=b;host=h"}, {f + "for=a;host=i"}, {f + "for=a;proto=https"}, {f + "for=a,host=h"},
		{f + `for="a;host=h"`}, {f + `for="a;host=i"`}, {f + "for=a host=h"}, {f + "for=a host=i"},
		{f + `host="h;for=a;"`}, {f + `host="h;for=b;"`}, {f + `host="h\";for=a;"`}, {f + `host="h\";for=b;"`},
	})
}

func TestVariantsNormaliseOnlyKnownSyntax(t *testing.T) {
	checkClasses(t, Rules{Public: true}, [][]string{
		{"/", "/|Accept-Encoding: identity", "/|Accept-Encoding: gzip;q=0", "/|X-B: 1"},
		{"/|Accept-Encoding: gzip, br", "/|Accept-Encoding: BR;q=0.5, other|Accept-Encoding: gzip"},
		{"/|Accept-Encoding: gzip"}, {"/|Accept-Encoding: gzip, br, zstd, deflate"}, {"/|Accept-Encoding: *"},
		{"/|Accept-Language: en-GB, de", "/|Accept-Language: en-gb|Accept-Language: DE"}, {"/|Accept-Language: de, en-GB"},
		{"/|Accept: a/b, c/d", "/|Accept: a/b,c/d"}, {"/|Accept: a/bc/d"}, {"/|Accept:"}, {"/|Accept: a;x=A"}, {"/|Accept: a;x=a"},
		{"/|X-A:"}, {"/|X-A: a,b"}, {"/|X-A: a, b"}, {"/|X-A: A,b"},
	}, "Accept", "Accept-Encoding", "Accept-Language", "X-A")
}

func TestRouteCoversNamePatternAndRules(t *testing.T) {
	route := func(k Rules) Route { return k.Route("", "", false) }
	var zero Rules
	routes := []Route{
		route(zero), zero.Route("a", "", false), zero.Route("", "a", false), zero.Route("", "", true),
		route(Rules{Public: true}), route(Rules{IgnoreHost: true}),
		route(Rules{IgnoreHeaders: Patterns{"a", "b"}}), route(Rules{IgnoreQuery: Patterns{"a", "b"}}),
	}
	for i, r := range routes {
		if first := slices.Index(routes, r); first != i {
			t.Errorf("routes %d and %d are the same", first, i)
		}
	}
	if route(Rules{IgnoreQuery: Patterns{"b", "a"}}) != routes[7] {
		t.Error("the order of ignored names matters")
	}
}

func TestAppendReportsTraitsAndRefusals(t *testing.T) {
	rules := Rules{IgnoreHeaders: Patterns{"X-Api-Key"}}
	for text, want := range map[string]struct {
		traits Traits
		reason why.Reason
	}{
		"/|tls|X-API-Key: a":       {},
		"/|cert":                   {traits: SignedIn},
		"/|Authorization: a":       {traits: SignedIn},
		"/|Cookie: a|Range: b":     {traits: SignedIn | Ranged},
		"/|If-None-Match: a":       {traits: Conditional},
		"/|If-Modified-Since: a":   {traits: Conditional},
		"/|Cache-Control: a":       {traits: HasDirectives},
		"/|Pragma: a":              {traits: HasDirectives},
		"/|Upgrade: websocket":     {reason: why.Upgrade},
		"/|Upgrade: h2c":           {},
		"/|If-Match: a":            {reason: why.Request},
		"/|If-Unmodified-Since: a": {reason: why.Request},
		"http://user:secret@a/":    {reason: why.Request},
	} {
		r, _, _ := request(t, text)
		if _, traits, reason := rules.Append(nil, &Route{}, r, nil, "", nil); traits != want.traits || reason != want.reason {
			t.Errorf("%s: got %b, %q; want %+v", text, traits, reason, want)
		}
	}
}

func TestOversizeRequestsAreRefusedInBoundedSpace(t *testing.T) {
	fits, huge := strings.Repeat("a", MaxSize-100), strings.Repeat("a", 1<<20)
	for _, prefix := range []string{"/", "/?", "/|Host: ", "/|scope ", "/|query ", "/|X-A: ", "/|Forwarded: host=", "/|X-"} {
		suffix := ""
		if prefix == "/|X-" {
			suffix = ": 1"
		}
		keyOf(t, Rules{}, prefix+fits+suffix)
		for _, long := range []string{huge[:MaxSize], huge} {
			r, scope, _ := request(t, prefix+long+suffix)
			if b, _, reason := new(Rules).Append(nil, &Route{}, r, nil, scope, nil); reason != why.RequestSize || len(b) > 3*MaxSize {
				t.Errorf("%s and %d bytes: %q, with %d bytes of key", prefix, len(long), reason, len(b))
			}
		}
	}
	keyOf(t, Rules{}, "/|Referer: "+huge+"|Forwarded: for="+huge)

	r, _, _ := request(t, "/")
	for i := range 257 {
		r.Header.Set(fmt.Sprint("X-", i), "")
	}
	if _, _, reason := new(Rules).Append(nil, &Route{}, r, nil, "", nil); reason != why.RequestSize {
		t.Errorf("257 keyed headers: %q", reason)
	}
	for _, name := range []string{"Accept", "X-A"} {
		if b := AppendVariant(nil, []string{name}, http.Header{name: {huge, huge, huge, huge}}); len(b) <= MaxSize || len(b) > 3*MaxSize {
			t.Errorf("a variant by a huge %s has %d bytes", name, len(b))
		}
	}
}

func TestAppendAllocatesNothing(t *testing.T) {
	rules := Rules{IgnoreQuery: Patterns{"utm_*"}, IgnoreHeaders: Patterns{"X-Debug-*"}}
	r, scope, outer := request(t, "/v1/a%20b?z=1&utm_a=2&a=3|strip /v1|scope a|Host: a|Accept: a/b|Accept-Language: en-GB|"+
		"Accept-Encoding: gzip, br;q=0.5|Cookie: a|Origin: a|Forwarded: for=a;host=b|User-Agent: a|outer Vary: Origin, Accept-Encoding")
	buf, vary := make([]byte, 0, 1024), []string{"Accept-Encoding", "Accept-Language"}
	if n := testing.AllocsPerRun(100, func() {
		b, _, _ := rules.Append(buf, &Route{}, r, nil, scope, outer)
		AppendVariant(b, vary, r.Header)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestKeyTellsWhatItIsFor(t *testing.T) {
	rules := Rules{IgnoreQuery: Patterns{"ref"}}
	const page = "/a%20b?z=1&ref=2&a=3|tls|Host: h"
	k := keyOf(t, rules, page+"|X-A: 1|Forwarded: for=a|Referer: b", "X-B")
	if got := k.URL(); got != "https://h/a%20b?a=3&z=1" {
		t.Errorf("URL is %s", got)
	}
	if got := keyOf(t, Rules{IgnoreHost: true}, "/p|Host: h").URL(); got != "/p" {
		t.Errorf("URL without its host is %s", got)
	}
	if k.Resource() != keyOf(t, rules, page).Resource() || k.Resource() == keyOf(t, rules, page) {
		t.Error("the resource is not the key without headers")
	}
	if k.Scoped() || !keyOf(t, rules, page+"|scope a").Scoped() {
		t.Error("Scoped is wrong")
	}
	if h := maps.Collect(k.Headers()); len(h) != 3 || h["X-A"] == "" || h["X-B"] != "" {
		t.Errorf("headers are %q", h)
	}
	for name, want := range map[string][2]bool{"X-A": {true, true}, "X-B": {true, true}, "X-C": {false, true}, "Referer": {}, "Forwarded": {}} {
		if got := [2]bool{k.Has(name), rules.Covers(name)}; got != want {
			t.Errorf("%s: Has and Covers are %v", name, got)
		}
	}
	if public := (Rules{Public: true}); public.Covers("X-A") || public.Covers("Origin") || !public.Covers("X-Forwarded-Host") {
		t.Error("Covers is wrong under Public")
	}
}

func TestKeyedHeadersReproduceTheKey(t *testing.T) {
	for _, text := range []string{
		"/|X-A: 1|X-A: 2|Accept-Encoding: br|Cookie: secret|Referer: secret|X-Forwarded-For: secret",
		"/|Forwarded: for=secret; host=a;, by=secret|Forwarded: proto=https",
		"/|outer Vary: Origin",
		"/|User-Agent: Mozilla/5.0 (Linux; Android 14; secret) Mobile Safari/537.36",
	} {
		vary := []string{"Accept-Encoding", "X-Absent"}
		k := keyOf(t, Rules{}, text, vary...)
		r, _, outer := request(t, text)
		r.Header = new(Rules).Header(r, k, KeyOnly)
		b, _, _ := new(Rules).Append(nil, &Route{}, r, nil, "", outer)
		if Key(AppendVariant(b, vary, r.Header)) != k || strings.Contains(fmt.Sprint(r.Header), "secret") {
			t.Errorf("%s: replayed with %q", text, r.Header)
		}
	}
}

func TestNamesReachEverySpellingOfAURL(t *testing.T) {
	rules := Rules{IgnoreQuery: Patterns{"ref"}}
	for _, tt := range []struct {
		request, invalidated string
		want                 bool
	}{
		{"/a%2fb%20c?x=1|Host: h", "/a/b c", true},
		{"/p", "https://other/%70#top", true},
		{"/", "http://h", true},
		{"http://h/p", "/p", true},
		{"/v1/p|strip /v1", "/v1/p", true},
		{"/v1/p?a=1|strip /v1", "/p?a=1", true},
		{"/p?b=x+y&%61=1&ref=2&", "/p?a=%31&b=x%20y", true},
		{"/p?a=%zz", "/p?a=%zz", true},
		{"/p", "/p?", true},
		{"/p?a=1", "/p?", false},
		{"/p?a=1&b=2", "/p?a=1", false},
		{"/p?a=1&b=2", "/p?a=1%26b=2", false},
		{"/p/", "/p", true},
		{"//P?a=1", "/p/?a=1", true},
		{"/p/q", "/p", false},
		{"/%2570", "/p", false},
	} {
		r, _, _ := request(t, tt.request)
		var urls URLNames
		urls.Ignore(rules.IgnoreQuery)
		names, err := urls.Parse(tt.invalidated)
		if err != nil {
			t.Fatal(err)
		}
		if slices.ContainsFunc(rules.Names(r), func(name entry.Name) bool { return slices.Contains(names, name) }) != tt.want {
			t.Errorf("%+v: got the opposite", tt)
		}
	}
	if PathName("/p") == entry.Tags([]string{"/p"})[0] {
		t.Error("a tag has a path's name")
	}
}

func TestParseURLWantsAPathOrAnHTTPURL(t *testing.T) {
	for _, s := range []string{"", "p", "*", "?a=1", "host:443", "ftp://h/p", "/%zz", "/\n"} {
		if u, err := ParseURL(s); err == nil {
			t.Errorf("%q is read as %#v", s, u)
		}
	}
}

func TestTargetOfARequestWithoutAPathIsNoPath(t *testing.T) {
	for _, uri := range []string{"*", "host:443"} {
		if path, _ := Target(&http.Request{RequestURI: uri}); path != uri {
			t.Errorf("%s has the path %s", uri, path)
		}
	}
}

// parts are what must tell requests apart, in a form that owes nothing to Append.
type parts struct {
	host, path, seenPath, scope string
	query, seenQuery            map[string][]string
	keyed, selected             []string
	name                        string
}

// fuzzedKey reads a request from parts separated by "|".
func fuzzedKey(t *testing.T, text string) (Key, parts, bool) {
	f := append(strings.Split(text, "|"), make([]string, 9)...)
	byName := func(query string) map[string][]string {
		pairs := map[string][]string{}
		for pair := range strings.SplitSeq(query, "&") {
			name, _, _ := strings.Cut(pair, "=")
			pairs[name] = append(pairs[name], pair)
		}
		return pairs
	}
	path, query, _ := strings.Cut("/"+f[1], "?")
	p := parts{f[0], path, "/" + f[2], f[4], byName(query), byName(f[3]), strings.Split(f[6], "\n"), strings.Fields(f[7]), "X-Fuzz" + f[5]}
	r, _, _ := request(t, "/")
	r.Host, r.RequestURI, r.URL.Path, r.URL.RawQuery = p.host, "/"+f[1], p.seenPath, f[3]
	r.Header = http.Header{p.name: p.keyed, "User-Agent": p.selected, "Forwarded": {f[8]}}

	b, _, reason := new(Rules).Append(nil, &Route{}, r, nil, p.scope, nil)
	k := Key(AppendVariant(b, []string{"User-Agent"}, r.Header))
	if reason != why.None || len(k) > MaxSize {
		return "", p, false
	}
	if got := k.resource(); got.host != p.host || got.path != p.path || got.scope != p.scope || !k.Has(p.name) || !k.Has("User-Agent") {
		t.Errorf("%q decodes as %+v", text, got)
	}
	r.Header = new(Rules).Header(r, k, KeyOnly)
	if again, _, _ := new(Rules).Append(nil, &Route{}, r, nil, p.scope, nil); string(again) != string(b) {
		t.Errorf("%q is replayed under another key", text)
	}
	return k, p, true
}

// Requests that differ in a keyed part never share a key, and any bytes decode without a panic.
func FuzzKeys(f *testing.F) {
	f.Add("h|p?a=1&b=2|p|a=1&b=2|s|a|1|x|for=a", "h|p?b=2&a=1|p|b=2&a=1|s|a|1|x|for=b")
	f.Add("hp||||", "h|p|p||")
	f.Add("||||||1\n2|x y", "||||||12|x y")
	f.Add("||||\x00||\x01a", "0123456789abh\xff\xff\x7f")
	f.Fuzz(func(t *testing.T, a, b string) {
		ka, pa, okA := fuzzedKey(t, a)
		kb, pb, okB := fuzzedKey(t, b)
		if okA && okB && ka == kb && !reflect.DeepEqual(pa, pb) {
			t.Errorf("%q and %q share a key", a, b)
		}
		for _, k := range []Key{Key(b), ka[:min(len(ka), len(b))]} {
			k.Resource().URL()
			new(Rules).Header(&http.Request{}, k, KeyOnly)
		}
	})
}
