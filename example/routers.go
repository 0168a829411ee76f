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
	r.GET("/products/:id", ginmw.New(s.cache, productPolicy), serve(s.product))
	r.GET("/prices/:id", ginmw.New(s.cache, pricePolicy), serve(s.price))
	r.PUT("/prices/:id", serve(s.setPrice))
	r.GET("/db", serve(s.queries))
	return r
}

func echoRouter(s *shop) http.Handler {
	serve := func(h handler) echo.HandlerFunc {
		return func(c echo.Context) error { return c.JSON(h(c.Request(), c.Param("id"))) }
	}
	e := echo.New()
	e.GET("/products/:id", serve(s.product), echomw.New(s.cache, productPolicy))
	e.GET("/prices/:id", serve(s.price), echomw.New(s.cache, pricePolicy))
	e.PUT("/prices/:id", serve(s.setPrice))
	e.GET("/db", serve(s.queries))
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
	mux.Handle("GET /products/{id}", nethttpmw.New(s.cache, productPolicy)(serve(s.product)))
	mux.Handle("GET /prices/{id}", nethttpmw.New(s.cache, pricePolicy)(serve(s.price)))
	mux.Handle("PUT /prices/{id}", serve(s.setPrice))
	mux.Handle("GET /db", serve(s.queries))
	return mux
}
