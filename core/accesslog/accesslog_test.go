package accesslog_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/accesslog"
	"github.com/seawall/seawall/core/testdata/heap"
)

const prefix = `192.0.2.7 - - [10/Oct/2025:13:55:36 +0000] `

func read(t *testing.T, text string, o accesslog.Options) accesslog.Report {
	t.Helper()
	report, err := accesslog.Read(strings.NewReader(text), o)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestReadsALine(t *testing.T) {
	const skipped, unreadable = "skipped", "unreadable"
	for line, want := range map[string]string{
		prefix + `"GET http://shop.example/p?a=1 HTTP/1.1" 200 9`:                "/p?a=1 1",
		prefix + `"GET https://shop.example?a=/b HTTP/2.0" 200 9`:                "/?a=/b 1",
		prefix + `"GET /p HTTP/1.1" 200 9 "-" "x method=GET uri=/q status=200 "`: "/p 1",
		prefix + `"GET /p?a=1 HTTP/1.0" 200 -`:                                   "/p?a=1 1",
		prefix + `"GET /p HTTP/1.1" 206 9 "-" "x] \"GET /q\" 1" 0.003`:           "/p 1",
		`shop.example:443 ` + prefix + `"GET /p HTTP/1.1" 200 9`:                 "/p 1",
		`::1 - ann lee [10/Oct/2025:13:55:36 +0000] "GET /p HTTP/1.1" 200 9`:     "/p 1",
		prefix + `"GET /p?q=\"a\\b\" HTTP/1.1" 200 9`:                            `/p?q="a\b" 1`,
		prefix + `"GET /caf\xC3\xA9?q=\x22 HTTP/1.1" 200 9`:                      `/café?q=" 1`,

		prefix + `"HEAD /p HTTP/1.1" 200 0`:   skipped,
		prefix + `"GET /p HTTP/1.1" 302 0`:    skipped,
		prefix + `"GET /p HTTP/1.1" 404 0`:    skipped,
		prefix + `"GET /p HTTP/1.1" 500 0`:    skipped,
		prefix + `"GET /100% HTTP/1.1" 200 9`: skipped,
		prefix + `"GET /a\tb HTTP/1.1" 200 9`: skipped,
		prefix + `"-" 408 0`:                  skipped,
		prefix + `"" 400 0`:                   skipped,
		"/" + strings.Repeat("a", 3000):       skipped,
		"/p 0":                                skipped,

		prefix + `"GET /produ`:                          unreadable,
		prefix + `"GET /p\x4`:                           unreadable,
		prefix + `"GET /p HTTP/1.1"`:                    unreadable,
		prefix + `"GET /p HTTP/1.1" 20`:                 unreadable,
		prefix + `"GET /p HTTP/1.1" - 9`:                unreadable,
		`{"uri":"/p"}`:                                  unreadable,
		"shop.example/p":                                unreadable,
		"ftp://shop.example/p":                          unreadable,
		prefix + "\"GET /p HTTP/1.1\" 200 9\r" + prefix: unreadable,
		"/src/shop/main.go:12":                          unreadable,
		"/caf\xe9":                                      unreadable,
		"/p /q":                                         unreadable,
		"/p -1":                                         unreadable,
		"/p 1 2":                                        unreadable,

		"/p":                          "/p 1",
		`"/p?a=1,2"`:                  "/p?a=1,2 1",
		"\thttps://shop.example/p#a ": "https://shop.example/p 1",
		"https://shop.example/p\t15":  "https://shop.example/p 15",
		"     15 /p":                  "/p 15",
	} {
		got := unreadable
		if report, _ := accesslog.Read(strings.NewReader(line), accesslog.Options{}); report.Counted == 1 {
			got = fmt.Sprint(report.Top[0].URL, " ", report.Top[0].Requests)
		} else if report.Skipped == 1 {
			got = skipped
		}
		if got != want {
			t.Errorf("%.100s: got %s, want %s", line, got, want)
		}
	}
}

func TestReadsALogHoweverItWasSaved(t *testing.T) {
	file, err := os.ReadFile("testdata/combined.log")
	if err != nil {
		t.Fatal(err)
	}
	log := strings.ReplaceAll(string(file), "\r", "")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	want := accesslog.Report{Counted: 4, Skipped: 3, Top: []core.HotURL{
		{URL: "/products/7", Requests: 2}, {URL: "/search?q=caf%C3%A9&page=2", Requests: 1}, {URL: "/", Requests: 1},
	}}
	for name, text := range map[string]string{
		"as it is":         log,
		"CRLF":             strings.ReplaceAll(log, "\n", "\r\n"),
		"BOM and comment":  "\ufeff# yesterday\n" + log,
		"UTF-16":           utf16,
		"blank lines":      strings.ReplaceAll(log, "\n", "\n \n\n"),
		"no final newline": strings.TrimSpace(log),
	} {
		if got := read(t, text, accesslog.Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCountsUnreadableLinesAndNamesTheFirst(t *testing.T) {
	long := "/" + strings.Repeat("x", 300_000)
	got := read(t, "/a\n\n"+long+"\n/b\nnonsense\n"+long, accesslog.Options{})
	if got.Counted != 2 || got.Unreadable != 3 || got.FirstUnreadable != (accesslog.Line{Number: 3, Text: long[:200]}) {
		t.Errorf("got %+v", got)
	}
}

func TestErrors(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprintln(w, "/p")
	w.Close()
	if _, err := accesslog.Read(&zipped, accesslog.Options{}); err == nil || !strings.Contains(err.Error(), "line 1") {
		t.Errorf("a compressed log: %v", err)
	}
	if _, err := accesslog.Read(&zipped, accesslog.Options{Top: -1}); err == nil || !strings.Contains(err.Error(), "Options.Top") {
		t.Errorf("a negative Top: %v", err)
	}
	broken := errors.New("broken")
	got, err := accesslog.Read(io.MultiReader(strings.NewReader("/a\n/cut-sh"), iotest.ErrReader(broken)), accesslog.Options{})
	if urls := slices.Collect(got.URLs()); !errors.Is(err, broken) || !slices.Equal(urls, []string{"/a"}) {
		t.Errorf("a reader that fails: %v, %v", urls, err)
	}
	if got := read(t, "", accesslog.Options{Top: math.MaxInt}); len(got.Top) > 0 {
		t.Errorf("no input: %+v", got)
	}
}

func TestKeepChoosesBeforeTheTopIsTaken(t *testing.T) {
	got := read(t, "/app.js 90\n/products/1 2\n/products/2 3\n", accesslog.Options{
		Top: 1, Keep: func(url string) bool { return strings.HasPrefix(url, "/products/") },
	})
	if urls := slices.Collect(got.URLs()); !slices.Equal(urls, []string{"/products/2"}) || got.Skipped != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAListKeepsItsOrderHoweverLong(t *testing.T) {
	var list strings.Builder
	for i := 40_000; i > 0; i-- {
		fmt.Fprintf(&list, "/%d\n", i)
	}
	got := slices.Collect(read(t, list.String(), accesslog.Options{Top: 3}).URLs())
	if !slices.Equal(got, []string{"/40000", "/39999", "/39998"}) {
		t.Errorf("got %v", got)
	}
}

func TestFindsTheTopAmongEndlessURLsInBoundedMemory(t *testing.T) {
	const lines = 100_000
	r, w := io.Pipe()
	defer r.Close()
	grown := make(chan int64, 1)
	go func() {
		before, padding := heap.Live(), strings.Repeat("x", 200)
		for i := range lines {
			if i > 1000 && i%500 == 0 {
				fmt.Fprintf(w, "/hot/%d\n", i/500%10)
			}
			fmt.Fprintf(w, "/once/%d/%s\n", i, padding)
		}
		grown <- heap.Live() - before
		w.Close()
	}()
	got, err := accesslog.Read(r, accesslog.Options{Top: 10})
	if err != nil || len(got.Top) != 10 || slices.ContainsFunc(got.Top, func(h core.HotURL) bool { return !strings.HasPrefix(h.URL, "/hot/") }) {
		t.Errorf("got %v, %v", got.Top, err)
	}
	if n := <-grown; n > 16<<20 {
		t.Errorf("the heap grew by %d bytes", n)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(prefix + `"GET /a\x22\\ HTTP/1.1" 200 9` + "\n3 \"/p\"\n")
	f.Add("url;count\n\"/a\";1.520\n/b\n")
	f.Add("<urlset><url><loc>/a</loc></url></urlset>")
	f.Add("/a 1\n/b 5\n/c 3\n/d 0\n")
	f.Add(prefix + `"GET /a\x2` + "\n" + prefix + `"GET /a\` + "\n" + prefix + `"GET\x` + "\n\"\n7\n")
	f.Fuzz(func(t *testing.T, text string) {
		report, err := accesslog.Read(strings.NewReader(text), accesslog.Options{Top: 2})
		if len(report.Top) > 2 || int64(len(report.Top)) > report.Counted || (len(report.Top) > 0) != (report.Counted > 0 && err == nil) {
			t.Errorf("got %+v", report)
		}
		for i, hot := range report.Top {
			if hot.URL == "" || hot.Requests == 0 || i > 0 && hot.Requests > report.Top[i-1].Requests {
				t.Errorf("got the ranking %+v", report.Top)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const lines = 1_000_000
	var log bytes.Buffer
	ids := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, 1e6)
	for range lines {
		fmt.Fprintf(&log, "%s\"GET /products/%d HTTP/1.1\" 200 2326 \"-\" \"Mozilla/5.0 (X11; Linux x86_64)\"\n", prefix, ids.Uint64())
	}
	for b.Loop() {
		if _, err := accesslog.Read(bytes.NewReader(log.Bytes()), accesslog.Options{}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)*lines/b.Elapsed().Seconds(), "lines/s")
}
