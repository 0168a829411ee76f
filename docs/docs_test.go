// Package docs_test holds the manual to the code.
package docs_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/seawall/seawall"

var (
	goBlock = regexp.MustCompile("(?ms)^```go\r?\n(.*?)^```")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	unused  = regexp.MustCompile(`(?m)^(#.*|.*(declared and not used|imported and not used).*)\n`)
)

// A block that is not a whole file is compiled in place of %s, and may leave variables unused.
const fragment = `package fragment

import (
	"bytes"; "context"; "crypto/subtle"; "database/sql"; "encoding/json"; "errors"; "fmt"; "iter"; "log"; "log/slog"; "net"; "net/http"
	"net/http/httptest"; "net/http/httputil"; "net/netip"; "net/url"; "os"; "slices"; "strconv"; "strings"; "testing"; "time"

	"github.com/gin-gonic/gin"; "github.com/labstack/echo/v4"; "github.com/redis/go-redis/v9"
	"github.com/prometheus/client_golang/prometheus"; "github.com/prometheus/client_golang/prometheus/promhttp"

	"MODULE/core"; "MODULE/core/accesslog"; "MODULE/core/admin"; "MODULE/core/bloom"; "MODULE/core/metrics"; "MODULE/core/sqltags"; "MODULE/core/values"
	"MODULE/core/tracing"; "go.opentelemetry.io/otel"; "MODULE/echomw"; "MODULE/ginmw"; "MODULE/nethttpmw"
)

func _(ctx context.Context, cache *core.Cache, rdb *redis.Client, db *sql.DB, mux *http.ServeMux, handler http.Handler,
	r *gin.Engine, e *echo.Echo, product gin.HandlerFunc, t *testing.T) error {
	{
%s
	}
	return nil
}
`

func pages(t *testing.T) map[string]string {
	t.Helper()
	names, _ := filepath.Glob("*.md") // the pattern is valid
	texts := map[string]string{}
	for _, name := range append(names, "../README.md", "../CHANGELOG.md") {
		texts[name] = read(t, name)
	}
	return texts
}

func read(t *testing.T, name string) string {
	t.Helper()
	b, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestCodeCompilesAndItsTestsPass(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	app := t.TempDir()
	write(t, filepath.Join(app, "go.sum"), read(t, "../go.sum"))
	write(t, filepath.Join(app, "go.mod"), strings.Replace(read(t, "../go.mod"), module, "manual", 1)+
		fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, root))

	for page, text := range pages(t) {
		for i, block := range goBlock.FindAllStringSubmatch(text, -1) {
			code, kind, file := block[1], "files", "main.go"
			if !strings.HasPrefix(code, "package ") {
				code, kind = fmt.Sprintf(strings.ReplaceAll(fragment, "MODULE", module), code), "fragments"
			} else if strings.Contains(code, "func Test") {
				file = "main_test.go"
			}
			write(t, filepath.Join(app, kind, fmt.Sprintf("%s-%d", filepath.Base(page), i+1), file), code)
		}
	}

	run := func(args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = app, append(os.Environ(), "GOWORK=off")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := run("test", "./files/..."); err != nil || !strings.Contains(out, "ok ") {
		t.Errorf("whole files: %v\n%s", err, out)
	}
	// Every fragment leaves imports unused, so the compiler must complain, and only of that.
	if out, _ := run("build", "-gcflags=-e", "./fragments/..."); out == "" || unused.ReplaceAllString(out, "") != "" {
		t.Errorf("fragments:\n%s", unused.ReplaceAllString(out, ""))
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for page, text := range texts {
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(m[1], filepath.Base(page)))
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(m[2], "-", "[ -]") + `\r?$`)
			if text := read(t, target); m[2] != "" && !heading.MatchString(text) {
				t.Errorf("%s: %s has no heading for #%s", page, target, m[2])
			}
		}
		if !strings.HasPrefix(page, "..") && !strings.Contains(texts["../README.md"], "(docs/"+page+")") {
			t.Errorf("the README doesn't list %s", page)
		}
	}
}
