package echomw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/echomw"
)

// A returned "not found" is cached like a written one.
func ExampleNew() {
	cache, _ := core.New(core.Options{})
	defer cache.Close()

	e := echo.New()
	e.GET("/products/:id", func(echo.Context) error {
		return echo.NewHTTPError(http.StatusNotFound, "no such product")
	}, echomw.New(cache, core.Policy{TTL: time.Minute, Public: true}))

	for range 2 {
		w := httptest.NewRecorder()
		e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/8", nil))
		fmt.Print(w.Header().Get("Cache-Status"), ": ", w.Body)
	}
	// Output:
	// seawall; fwd=miss; stored: {"message":"no such product"}
	// seawall; hit: {"message":"no such product"}
}
