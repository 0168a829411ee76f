package accesslog_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"golang.org/x/text/encoding/unicode"

	"github.com/seawall/seawall/core/accesslog"
)

// wantTop reads text however it may have been saved, and compares the ranking as it prints.
func wantTop(t *testing.T, text, want string) {
	t.Helper()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{
		"as it is": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "BOM": "\ufeff" + text, "UTF-16": utf16,
		"blank lines": "\n" + strings.ReplaceAll(text, "\n", "\n\n"), "no final newline": strings.TrimSpace(text),
	} {
		got, err := accesslog.Read(strings.NewReader(saved), accesslog.Options{})
		if err != nil || fmt.Sprint(got.Top) != want || got.Unreadable > 0 {
			t.Errorf("%q, %s: got %+v, %v; want %s", text, name, got, err, want)
			return
		}
	}
}

func wantError(t *testing.T, text, want string) {
	t.Helper()
	got, err := accesslog.Read(strings.NewReader(text), accesslog.Options{})
	if err == nil || !strings.Contains(err.Error(), want) || len(got.Top) > 0 {
		t.Errorf("%.80q: got %.200s, %v; want no URLs, and an error with %q", text, fmt.Sprint(got.Top), err, want)
	}
}

func TestReadsATable(t *testing.T) {
	for _, text := range []string{
		"url,count\n/b,3\n/products/7,1520\n",
		"URL;Hits\n/b;3\n/products/7;1.520\n;\n",
		"sep=;\nurl;count\n/b;3\n/products/7;1\u00a0520\n",
		"\"url\",\"count\"\n\"/b\",\"3\"\n\"/products/7\",\"1,520\"\n",
		"url\tcount\n/b\t3\n/products/7\t1,520\n",
		"url count\n/b 3\n/products/7 1520\n",
		"url, count\n/b, 3\n/products/7, 1520.0\n",
		"Rank,Page title,Page path,Views,\n2,\"B, b\",/b,3,\n1,Seven,/products/7,1520,\n",
		"referrer,url,requests\n/a,/b,3\n/a,/products/7,1520\n",
		"url,count\n/b,3\nurl,count\n/products/7,1520\n",
		"/b 3\ncount;url\n1520;/products/7\n",
		"/b\t3\n/products/7\t1,520\n",
		"/b 3\n/products/7 1'520\n",
		"\"/b\",3\n\"/products/7\";1520\n",
		"/b, 3\n/products/7; 1520\n",
		"3,/b\n1520;/products/7\n",
	} {
		wantTop(t, text, "[{/products/7 1520} {/b 3}]")
	}
	wantTop(t, "url,count\n\"/p?a=1,2\",5\n", "[{/p?a=1,2 5}]")
	wantTop(t, "url\n/map/48,2\n", "[{/map/48,2 1}]")
	wantTop(t, "/a\n/map/48,2\n/b\n", "[{/a 1} {/map/48,2 1} {/b 1}]")
	for _, text := range []string{"Yesterday\t\n/p\t15\n", "Yesterday,\nurl,count\n/p,15\n", "url,count\n,-\n/p,15\nTotal,15\n"} {
		if got := read(t, text, accesslog.Options{}); fmt.Sprint(got.Top) != "[{/p 15}]" || got.Unreadable == 0 {
			t.Errorf("%q: got %+v; want the row, and the rest unreadable", text, got)
		}
	}
	wantTop(t, "url,modified\n/a,2025-10-10\n", "[{/a 1}]")
}

func TestRefusesToGuessAtATable(t *testing.T) {
	for text, want := range map[string]string{
		"/products/7,1520\n/b,3\n":    `line 1: "/products/7,1520" may be a URL, or a URL and a count`,
		"\n/products/7;1520\n":        "line 2",
		"url,count\n/b,3\n/p,1,520\n": "line 3: it has 3 fields, and the header 2",
		"url,count\n/p,1,520\n/b,3\n": "line 2: it has 3 fields, and the header 2",
		"url,count\n/b,3\n/p,1.5K\n":  `line 3: the count is "1.5K"`,
		"/b\t3\n/p\t1,52\n":           `line 2: the count is "1,52"`,
		"/p\tn/a\n/b\t3\n":            `line 1: the count is "n/a"`,
		"url,rank\n/b,1\n":            `name it "count"`,
		"url,views,clicks\n/b,10,1\n": `name it "count"`,
		"url,count\r/b,3\r/p,4\r":     "LF or CRLF",
		"url|count\n/b|3\n/p|1520\n":  "may be a URL, or a URL and a count",
	} {
		wantError(t, text, want)
	}
}

func TestSaysThatALogIsCompressed(t *testing.T) {
	var zipped, deflated bytes.Buffer
	z := gzip.NewWriter(&zipped)
	d, _ := flate.NewWriter(&deflated, flate.BestSpeed)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		fmt.Fprintf(io.MultiWriter(z, d), "%s\"GET /p/%d HTTP/1.1\" 200 9\n", prefix, random.Uint64())
	}
	z.Close()
	d.Close()
	const chance = "\n/w\n" // which enough random bytes have somewhere
	wantError(t, zipped.String()+chance, "compressed with gzip")
	wantError(t, "/a\n"+zipped.String(), "line 2: it is compressed with gzip")
	wantError(t, "\x28\xb5\x2f\xfd"+chance, "compressed with zstd")
	wantError(t, deflated.String()+chance, "not text")
}

func TestReadsASitemap(t *testing.T) {
	const open = `<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">`
	for _, text := range []string{
		`<?xml version="1.0" encoding="UTF-8"?>` + open + `<url><loc>https://s.example/a?x=1&amp;y=2</loc></url><url><loc>https://s.example/b</loc></url></urlset>`,
		open + "\n<url>\n<loc>\n  https://s.example/a?x=1&#38;y=2\n</loc>\n<priority>1</priority></url>\n<url><loc>https://s.example/b</loc></url>\n</urlset>\n",
		`<?xml version="1.0" encoding="utf-16"?><!-- made --><s:urlset xmlns:s="x"><s:url><s:loc><![CDATA[https://s.example/a?x=1&y=2]]></s:loc>` +
			`<image:image><image:loc>https://s.example/a.png</image:loc></image:image></s:url>` + strings.Repeat("<!-- long -->", 10_000) +
			`</s:urlset><urlset><url><loc>https://s.example/b</loc></url></urlset>`,
	} {
		wantTop(t, text, "[{https://s.example/a?x=1&y=2 1} {https://s.example/b 1}]")
	}
	for text, want := range map[string]string{
		`<sitemapindex><sitemap><loc>https://s.example/1.xml</loc></sitemap></sitemapindex>`: "index of sitemaps",
		"<!doctype html><html>\n/a\n</html>":                                                 "<html>",
		open + "<url><loc>https://s.example/a</loc></url>\n<url>":                            "line 2",
		open + "<url><loc>" + strings.Repeat("x", 1<<20):                                     "over 64 KiB",
		open + strings.Repeat("<a>", 1000):                                                   "nested",
	} {
		wantError(t, text, want)
	}
	wantTop(t, "<134>"+prefix+`"GET /p HTTP/1.1" 200 9`, "[{/p 1}]") // from syslog
}

func TestReadsWhatTheRoutersLog(t *testing.T) {
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/gone" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "page")
	})
	onGin := func(colour func()) func(io.Writer) http.Handler {
		return func(out io.Writer) http.Handler {
			colour()
			gin.DefaultWriter = out // which gets its lines for debugging too
			gin.SetMode(gin.DebugMode)
			r := gin.New()
			r.Use(gin.Logger()).Any("/*rest", gin.WrapH(page))
			return r
		}
	}
	onEcho := func(logger echo.MiddlewareFunc) http.Handler {
		e := echo.New()
		e.Any("/*", echo.WrapHandler(page), logger)
		return e
	}
	onChi := func(colour bool) func(io.Writer) http.Handler {
		return func(out io.Writer) http.Handler {
			chimiddleware.IsTTY = colour
			return chimiddleware.RequestLogger(&chimiddleware.DefaultLogFormatter{Logger: log.New(out, "", log.LstdFlags)})(page)
		}
	}
	for name, router := range map[string]func(io.Writer) http.Handler{
		"gin": onGin(gin.DisableConsoleColor), "gin in colour": onGin(gin.ForceConsoleColor),
		"chi": onChi(false), "chi in colour": onChi(true),
		"chi with ids": func(out io.Writer) http.Handler { return chimiddleware.RequestID(onChi(false)(out)) },
		"echo's Logger": func(out io.Writer) http.Handler {
			return onEcho(echomiddleware.LoggerWithConfig(echomiddleware.LoggerConfig{Output: out})) //nolint:staticcheck // Apps still use it.
		},
		"echo's RequestLogger": func(out io.Writer) http.Handler {
			log.SetOutput(out)
			return onEcho(echomiddleware.RequestLogger())
		},
		"echo's RequestLogger as text": func(out io.Writer) http.Handler {
			slog.SetDefault(slog.New(slog.NewTextHandler(out, nil)))
			return onEcho(echomiddleware.RequestLogger())
		},
		"echo's RequestLogger as JSON": func(out io.Writer) http.Handler {
			slog.SetDefault(slog.New(slog.NewJSONHandler(out, nil)))
			return onEcho(echomiddleware.RequestLogger())
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer log.SetFlags(log.Flags())
			defer log.SetOutput(log.Writer())
			defer slog.SetDefault(slog.Default())
			var out strings.Builder
			h := router(&out)
			for _, line := range []string{"GET /p/7", "GET http://shop.example/p/7", "GET /caf%C3%A9%20100%25|x?q=a%20b&r=\"", "POST /p/8", "GET /gone"} {
				method, url, _ := strings.Cut(line, " ")
				r := httptest.NewRequest(method, url, nil)
				r.Header.Set("User-Agent", `[x] "GET /agent HTTP/1.1" 200 9 `)
				h.ServeHTTP(httptest.NewRecorder(), r)
			}
			if strings.Contains(out.String(), "\x1b[") != strings.Contains(name, "colour") {
				t.Errorf("the log is %q", out.String())
			}
			text := out.String()[max(strings.Index(out.String(), "[GIN-debug] GET"), 0):] // after its warning of several lines
			wantTop(t, text, `[{/p/7 2} {/caf%C3%A9%20100%25|x?q=a%20b&r=" 1}]`)
		})
	}
}
