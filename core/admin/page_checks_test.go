//go:build unix

package admin_test

import (
	"fmt"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestPageShowsAuditsAndShadowsInChromium(t *testing.T) {
	t.Parallel()
	b, g := openTab(t), newRig(t, core.Options{}, hourly)
	const markup = "<img/src=x/onerror=alert(1)>"
	var price atomic.Int64
	g.mux.Handle("/priced", g.Endpoint(core.Policy{Name: "priced", TTL: time.Hour, Public: true, Audit: 1}, func(c Call) {
		core.Tag(c.R.Context(), markup)
		c.Say(`{"price":`, price.Load(), `}`)
	}))
	g.mount("trial", core.Policy{TTL: time.Hour, Shadow: true})
	server := httptest.NewServer(g.mux)
	defer server.Close()
	b.open(server.URL + "/admin/")
	b.await("#audits-none", "No hit has been checked")

	g.get("/priced")
	price.Add(1)
	g.get("/priced")
	for i := range 200 {
		g.get("/trial/1", fmt.Sprint("Cookie: session=", i))
	}
	b.await("#findings", "Missed invalidation")
	b.await("#findings", "1 of 1 checks")
	b.await("#findings", "What differed: $.price.")
	b.await("#findings", "The entry's tags: "+markup)
	b.await("#audits", "100% (1)")
	b.await("#shadows", "the same for 199 different clients: Policy.Public would take hits from 0% to 100%")
	b.screenshot("checks")
	if len(b.problems) > 0 {
		t.Errorf("the page has met %q", b.problems)
	}
}
