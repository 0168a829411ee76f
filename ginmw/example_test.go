package ginmw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/ginmw"
)

func ExampleNewWithConfig() {
	cache, _ := core.New(core.Options{})
	defer cache.Close()

	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.GET("/products/:id", ginmw.NewWithConfig(cache, ginmw.Config{
		Policy: core.Policy{TTL: time.Minute, Public: true},
		Exists: func(c *gin.Context) bool { return c.Param("id") == "7" },
	}), func(c *gin.Context) { c.String(http.StatusOK, "a kettle") })

	for _, url := range []string{"/products/7", "/products/7", "/products/8"} {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
		fmt.Println(w.Code, w.Header().Get("Cache-Status"))
	}
	// Output:
	// 200 seawall; fwd=miss; stored
	// 200 seawall; hit
	// 404 seawall; detail=filtered
}
