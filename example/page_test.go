//go:build unix

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/seawall/seawall/core/testdata/apptest"
	"github.com/seawall/seawall/core/testdata/chromium"
)

func TestSwitchAndRampOnTwoShopsInChromium(t *testing.T) {
	t.Parallel()
	a := chromium.Start(t)
	b := a.NewTab()
	outlastsTheTest := strings.Repeat("steady,", 3) + "steady"
	c := config{framework: "gin", redis: apptest.New(t).WithRealRedis().Redis.Addr, warm: true, stage: outlastsTheTest}
	shops := []string{open(t, c), open(t, c)}
	a.Open(shops[0] + "/admin/")
	b.Open(shops[1] + "/admin/")
	both := func(status, box string) {
		t.Helper()
		for _, page := range []*chromium.Tab{a, b} {
			page.Await("#share", status)
			page.Until(fmt.Sprintf(`document.querySelector("[name=share]").value === %q`, box))
		}
	}
	// The shop's traffic reads no reviews, so each of these is a miss.
	unread := 0
	missesGet := func(status string) {
		t.Helper()
		for _, shop := range shops {
			unread++
			if got := ask(t, "GET", fmt.Sprint(shop, "/reviews/", unread), ""); !strings.HasPrefix(got, status) {
				t.Errorf("a miss got %.100s; want %s", got, status)
			}
		}
	}

	a.Press("#switch [value=close]")
	both("closed", "0")
	missesGet("503")
	b.Await("#findings", "the emergency switch is on")
	b.Open(shops[1] + "/admin/?again")
	both("closed", "0")
	b.Fill("#switch [name=share]", "100")
	b.Press("#switch [value=set]")
	both("open to all", "100")
	missesGet("200")

	a.Fill("#switch [name=hold]", "100")
	a.Press("#switch [value=ramp]")
	for page, who := range map[*chromium.Tab]string{a: "This instance", b: "Another instance"} {
		for _, text := range []string{"step 1 of 5, at 1% on the way to 100%", "waiting for the origin to stay well for 1m40s", who, "gives up at"} {
			page.Await("#ramp", text)
		}
	}
	both("open to 1% of clients", "1")
	b.Screenshot("ramping")
	b.Press("#switch [value=stop]")
	a.Await("#ramp", "someone else set the share")

	// The prices give the whole ramp origin calls to judge by, whenever they were to expire.
	var prices strings.Builder
	for id := range hotPrices {
		fmt.Fprintf(&prices, "/prices/%d\n", id+1)
	}
	b.Fill("#invalidate textarea", prices.String())
	b.Press("#invalidate [value=urls]")
	b.Await("#invalidate output", "the path /prices/1")
	b.Fill("#switch [name=hold]", "1")
	b.Press("#switch [value=ramp]")
	b.Await("#ramp", "the ramp reached its last step")
	b.Await("#ramp", "At 100%: ")
	b.Expect(`/of [1-9]\d* origin calls/.test(document.querySelector("#ramp").innerText)`, true)
	t.Log(b.Eval(`document.querySelector("#ramp").innerText`))
	both("open to all", "100")
	a.Until(`document.querySelector("#ramp").innerText === ""`)
	b.Screenshot("ramped")
	missesGet("200")
	for _, shop := range shops {
		if state := ask(t, "GET", shop+"/admin/state.json?history=0", ""); strings.Contains(state, `"kind":"capacity"`) {
			t.Errorf("opening the origin was diagnosed as too little capacity: %s", state)
		}
	}
}
