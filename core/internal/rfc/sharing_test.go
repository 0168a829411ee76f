package rfc

import (
	"slices"
	"strings"
	"testing"

	"github.com/seawall/seawall/core/internal/why"
)

func TestPersonalResponsesAreRecognised(t *testing.T) {
	for lines, want := range map[string][2]why.Reason{ // unscoped, scoped
		"Cache-Control: public, no-cache|Vary: Accept":                {},
		"Cache-Control: public|Cache-Control: PRIVATE":                {why.Private, why.Private},
		`Cache-Control: private="X-User"`:                             {why.Private, why.Private},
		"Cache-Control: no-store, must-understand":                    {why.NoStore, why.NoStore},
		"Cache-Control: no-store|CDN-Cache-Control: max-age=60":       {why.NoStore, why.NoStore},
		"Cache-Control: max-age=60|CDN-Cache-Control: private":        {why.Private, why.Private},
		"Cache-Control: a; private|CDN-Cache-Control: max-age=60":     {why.Malformed, why.Malformed},
		"Content-Security-Policy: script-src 'self'":                  {},
		"Content-Security-Policy: script-src 'NONCE-abc'":             {why.Nonce, why.Nonce},
		"Content-Security-Policy-Report-Only: script-src 'nonce-abc'": {why.Nonce, why.Nonce},
		"Vary: Accept|Vary: Origin, *":                                {why.Vary, why.Vary},
		"Vary: Accept Cookie":                                         {why.Vary, why.Vary},
		"Vary: accept, cookie":                                        {why.Vary, why.None},
		"Vary: Authorization":                                         {why.Vary, why.None},
		"Vary: X-API-Key":                                             {why.Vary, why.None},
	} {
		if got := [2]why.Reason{Personal(responseOf(lines), false), Personal(responseOf(lines), true)}; got != want {
			t.Errorf("%s: got %q, want %q", lines, got, want)
		}
	}
}

func TestEncodingAndAllowedOriginImplyTheirVary(t *testing.T) {
	for lines, want := range map[string]string{
		"":                               "",
		"Vary: x-a,ACCEPT|Vary: X-B":     "X-A Accept X-B",
		"Content-Encoding: gzip":         "Accept-Encoding",
		"Access-Control-Allow-Origin: *": "",
		"Access-Control-Allow-Origin: https://a.example": "Origin",
	} {
		if got := strings.Join(Varies(responseOf(lines)), " "); got != want {
			t.Errorf("%s: got %q, want %q", lines, got, want)
		}
	}
}

func TestConnectionNamesFurtherHopByHopFields(t *testing.T) {
	for names, want := range map[string]bool{
		"Connection Keep-Alive Proxy-Connection Te Transfer-Encoding Upgrade X-Hop": true,
		"Proxy-Authenticate Proxy-Authentication-Info Proxy-Authorization":          true,
		"Content-Length Via X-Ho": false,
	} {
		for name := range strings.FieldsSeq(names) {
			if HopByHop(name, []string{"close", "a, x-hop"}) != want {
				t.Errorf("HopByHop(%s) is not %t", name, want)
			}
		}
	}
}

func TestEndlessMediaTypesAreStreams(t *testing.T) {
	for media, want := range map[string]bool{
		"Text/Event-Stream; charset=utf-8": true, "multipart/x-mixed-replace; boundary=x": true, "text/plain": false, "": false,
	} {
		if IsStream([]string{media}) != want {
			t.Errorf("IsStream(%s) is not %t", media, want)
		}
	}
}

func TestGroupsAreStringsWhoseParametersAreIgnored(t *testing.T) {
	for _, tt := range []struct {
		lines string
		want  []string
		ok    bool
	}{
		{"", nil, true},
		{`"a", "B"|"c,d"`, []string{"a", "B", "c,d"}, true},
		{`"a";x=1;y="p,q", ""`, []string{"a", ""}, true},
		{`"q\"b\\"`, []string{`q"b\`}, true},
		{`token, "a"`, []string{"a"}, false},
		{`"a" "b"`, nil, false},
		{`"open`, nil, false},
		{`"open\`, nil, false},
		{`"`, nil, false},
	} {
		if got, ok := Groups(strings.Split(tt.lines, "|")); !slices.Equal(got, tt.want) || ok != tt.ok {
			t.Errorf("%+v: got %q, %t", tt, got, ok)
		}
	}
}
