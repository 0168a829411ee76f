package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/seawall/seawall/example/blog/internal/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// open runs the blog until the test ends, and returns the URL that it prints.
func open(t *testing.T, postgres string) string {
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- run(t.Context(), 0, postgres, out)
		out.Close()
	}()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	first, _ := bufio.NewReader(printed).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, printed) }()
	return regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(first)
}

func TestBlogOnEachDatabase(t *testing.T) {
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			var postgres string
			if database == "PostgreSQL" {
				postgres = dbtest.New(t, "pgx")
			}
			base := open(t, postgres)
			for _, step := range []struct{ request, session, want string }{
				{"GET /articles/7", "", `200 [seawall; fwd=miss; stored] {"id":7`},
				{"PUT /me?text=Hi", "user-8", `200 [] "done"`},
				{"GET /articles/7", "", `"bio":"Hi"`},
				{"PUT /me?text=Hi", "", `401 [`},
				{"GET /feed", "user-1", `200 [seawall; fwd=bypass; detail=credentials] [{"id":`},
				{"GET /articles/1001", "", `404 [`},
				{"POST /articles?text=New", "user-1", `200 [`},
				{"GET /articles/1001", "", `"favourites":0,"favourited":false`},
				{"PUT /favourites/1001", "user-2", `200 [`},
				{"GET /articles/1001", "user-2", `"favourites":1,"favourited":true`},
				{"POST /articles/1001/comments?text=First", "user-2", `200 [`},
				{"GET /articles/1001/comments", "", `"body":"First"`},
				{"DELETE /articles/1001", "user-2", `404 [`},
				{"DELETE /articles/1001", "user-1", `200 [`},
				{"GET /articles/1001/comments", "", `] []`},
				{"POST /articles/1001/comments?text=Late", "user-2", `404 [`},
				{"GET /articles/x", "", `404 [`},
				{"GET /profiles/9", "", `200 [`},
				{`POST /admin/lookup.json {"url": "/profiles/9", "headers": {"User-Agent": "Go-http-client/1.1"}}`, "", `"tables":["follows","users"]`},
			} {
				method, rest, _ := strings.Cut(step.request, " ")
				path, body, _ := strings.Cut(rest, " ")
				r := must(http.NewRequestWithContext(t.Context(), method, base+path, strings.NewReader(body)))
				if body != "" {
					r.Header.Set("Content-Type", "application/json")
				}
				if step.session != "" {
					r.AddCookie(&http.Cookie{Name: "session", Value: step.session})
				}
				response := must(http.DefaultClient.Do(r))
				got := fmt.Sprintf("%d [%s] %s", response.StatusCode, response.Header.Get("Cache-Status"), must(io.ReadAll(response.Body)))
				response.Body.Close()
				if !strings.Contains(got, step.want) {
					t.Errorf("%s = %.300s; want %s", step.request, got, step.want)
				}
			}
		})
	}
}
