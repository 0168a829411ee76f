//go:build unix

package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/chromium"
)

func TestPageShowsAuditsAndShadowsInChromium(t *testing.T) {
	t.Parallel()
	b, g := chromium.Start(t), newRig(t, core.Options{}, hourly)
	const markup = "<img/src=x/onerror=alert(1)>"
	var price atomic.Int64
	g.mux.Handle("/priced", g.Endpoint(core.Policy{Name: "priced", TTL: time.Hour, Public: true, Audit: 1}, func(c Call) {
		core.Tag(c.R.Context(), markup)
		c.Say(`{"price":`, price.Load(), `}`)
	}))
	g.mount("trial", core.Policy{TTL: time.Hour, Shadow: true})
	server := httptest.NewServer(g.mux)
	defer server.Close()
	b.Open(server.URL + "/admin/")
	b.Await("#audits-none", "No hit has been checked")

	g.get("/priced")
	price.Add(1)
	g.get("/priced")
	for i := range 200 {
		g.get("/trial/1", fmt.Sprint("Cookie: session=", i))
	}
	b.Await("#findings", "Missed invalidation")
	b.Await("#findings", "1 of 1 checks")
	b.Await("#findings", "What differed: $.price.")
	b.Await("#findings", "The entry's tags: "+markup)
	b.Await("#audits", "100% (1)")
	b.Await("#shadows", "the same for 199 different clients: Policy.Public would take hits from 0% to 100%")

	b.Expect(`document.querySelector("#audits-skipped").hidden`, true)
	g.mount("mine", core.Policy{TTL: time.Hour, Refresh: core.Logical, Audit: 1, Scope: func(*http.Request) string { return "ann" }})
	g.get("/mine/1")
	g.get("/mine/1")
	b.Await("#audits [data-key=mine]", "Not audited")
	b.Await("#audits-skipped", "only a client's own request could make it")
	b.Screenshot("checks")
	if len(b.Problems) > 0 {
		t.Errorf("the page has met %q", b.Problems)
	}
}
