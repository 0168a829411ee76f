package admin

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"strings"
)

var (
	//go:embed page/index.html
	markup string
	//go:embed page/style.css
	style string
	//go:embed page/lib page/panels page/main.js
	scripts embed.FS

	// Style and script are inline, so the page needn't know its own prefix.
	script = join("page/lib/*.js", "", "") + join("page/panels/*.js", "{\n", "}\n") + join("page/main.js", "", "")
	page   = strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(markup)
)

// join returns some scripts as one. Each panel is put in a block, so that its
// names are its own. It sees those in lib, and main.js starts what it has asked for.
func join(pattern, before, after string) string {
	var all strings.Builder
	names, _ := fs.Glob(scripts, pattern) // the pattern is well formed, and the files are embedded
	for _, name := range names {
		text, _ := scripts.ReadFile(name)
		all.WriteString(before + string(text) + after)
	}
	return all.String()
}

// Trusted Types make the browser refuse any attempt to turn a string into markup.
var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src " + hash(script) + "; style-src " + hash(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
}

// hash returns a CSP source for inline text. Browsers hash it without the
// carriage returns that a Windows checkout adds.
func hash(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		wrongMethod(w, http.MethodGet, http.MethodHead)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(w, page) // fails only if the client has left
}
