package main

import (
	"encoding/json"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/seawall/seawall/echomw"
	"github.com/seawall/seawall/ginmw"
	"github.com/seawall/seawall/nethttpmw"
)

// routers has the same shop on each framework.
var routers = map[string]func(*shop) http.Handler{"gin": ginRouter, "echo": echoRouter, "nethttp": muxRouter}

func ginRouter(s *shop) http.Handler {
	serve := func(h handler) gin.HandlerFunc {
		return func(c *gin.Context) { c.JSON(h(c.Request, c.Param("id"))) }
	}
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.Use(gin.Recovery())
	exists := func(c *gin.Context) bool { return s.ids.Exists(c.Request, c.Param("id")) }
	r.GET("/products/:id", ginmw.NewWithConfig(s.cache, ginmw.Config{Policy: productPolicy, Exists: exists}), serve(s.product))
	r.GET("/prices/:id", ginmw.New(s.cache, pricePolicy), serve(s.price))
	r.GET("/reviews/:id", ginmw.New(s.cache, reviewsPolicy), serve(s.reviews))
	r.GET("/my/products/:id", serve(s.myProduct))
	r.POST("/products", serve(s.addProduct))
	r.PUT("/prices/:id", serve(s.setPrice))
	r.GET("/db", serve(s.queries))
	r.GET("/metrics", gin.WrapH(s.metrics))
	r.Any("/admin/*rest", gin.WrapH(s.admin))
	return r
}

func echoRouter(s *shop) http.Handler {
	serve := func(h handler) echo.HandlerFunc {
		return func(c echo.Context) error { return c.JSON(h(c.Request(), c.Param("id"))) }
	}
	e := echo.New()
	exists := func(c echo.Context) bool { return s.ids.Exists(c.Request(), c.Param("id")) }
	e.GET("/products/:id", serve(s.product), echomw.NewWithConfig(s.cache, echomw.Config{Policy: productPolicy, Exists: exists}))
	e.GET("/prices/:id", serve(s.price), echomw.New(s.cache, pricePolicy))
	e.GET("/reviews/:id", serve(s.reviews), echomw.New(s.cache, reviewsPolicy))
	e.GET("/my/products/:id", serve(s.myProduct))
	e.POST("/products", serve(s.addProduct))
	e.PUT("/prices/:id", serve(s.setPrice))
	e.GET("/db", serve(s.queries))
	e.GET("/metrics", echo.WrapHandler(s.metrics))
	e.Any("/admin/*", echo.WrapHandler(s.admin))
	return e
}

func muxRouter(s *shop) http.Handler {
	serve := func(h handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			status, body := h(r, r.PathValue("id"))
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
		}
	}
	mux := http.NewServeMux()
	guarded := productPolicy
	guarded.Exists = func(r *http.Request) bool { return s.ids.Exists(r, r.PathValue("id")) }
	mux.Handle("GET /products/{id}", nethttpmw.New(s.cache, guarded)(serve(s.product)))
	mux.Handle("GET /prices/{id}", nethttpmw.New(s.cache, pricePolicy)(serve(s.price)))
	mux.Handle("GET /reviews/{id}", nethttpmw.New(s.cache, reviewsPolicy)(serve(s.reviews)))
	mux.Handle("GET /my/products/{id}", serve(s.myProduct))
	mux.Handle("POST /products", serve(s.addProduct))
	mux.Handle("PUT /prices/{id}", serve(s.setPrice))
	mux.Handle("GET /db", serve(s.queries))
	mux.Handle("GET /metrics", s.metrics)
	mux.Handle("/admin/", s.admin)
	return mux
}
