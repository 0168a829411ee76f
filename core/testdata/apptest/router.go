package apptest

import (
	"io"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/echomw"
	"github.com/seawall/seawall/ginmw"
	"github.com/seawall/seawall/nethttpmw"
)

func init() { gin.SetMode(gin.ReleaseMode) }

// methods are those that a route takes on gin and echo.
var methods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "PROPFIND", "QUERY"}

// Router returns what the server serves, and builds it the first time.
func (a *App) Router() http.Handler {
	a.building.Do(func() {
		if a.Root == nil {
			build := map[string]func() http.Handler{"gin": a.gin, "echo": a.echo, "nethttp": a.serveMux, "chi": a.chi}
			a.Root = build[a.Framework]()
		}
	})
	return a.Root
}

// Endpoint returns a route's layers as one handler, for a Root that a test builds itself.
func (a *App) Endpoint(layers ...Layer) http.Handler {
	last := len(layers) - 1
	return a.endpoint(route{layers: layers[:last], handler: layers[last]})
}

func (a *App) gin() http.Handler {
	convert := func(layer Layer) gin.HandlerFunc {
		switch l := layer.(type) {
		case core.Policy:
			return ginmw.New(a.Cache(), l)
		case func(*gin.Context):
			return l
		case Middleware:
			return func(c *gin.Context) {
				l(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					c.Request = r
					if w != c.Writer {
						c.Writer = ginWriter{c.Writer, w}
					}
					c.Next()
				})).ServeHTTP(c.Writer, c.Request)
				c.Abort()
			}
		}
		return layer.(gin.HandlerFunc)
	}
	engine := gin.New()
	engine.Use(convertAll(a.global, convert)...)
	for _, rt := range a.routes {
		engine.Match(methods, rt.spell(":id", "*rest"), append(convertAll(rt.layers, convert), func(c *gin.Context) {
			n := int(a.Calls.Add(1))
			if native, ok := rt.handler.(func(*gin.Context)); ok {
				native(c)
				return
			}
			c.Request.SetPathValue("id", c.Param("id"))
			rt.handler.(Handler)(Call{c.Writer, c.Request, n})
		})...)
	}
	return engine
}

// ginWriter sends gin's writes through a net/http middleware's writer.
type ginWriter struct {
	gin.ResponseWriter
	through http.ResponseWriter
}

func (w ginWriter) WriteHeader(code int)              { w.through.WriteHeader(code) }
func (w ginWriter) Write(p []byte) (int, error)       { return w.through.Write(p) }
func (w ginWriter) WriteString(s string) (int, error) { return io.WriteString(w.through, s) }

func (a *App) echo() http.Handler {
	convert := func(layer Layer) echo.MiddlewareFunc {
		switch l := layer.(type) {
		case core.Policy:
			return echomw.New(a.Cache(), l)
		case Middleware:
			return echo.WrapMiddleware(l)
		}
		return layer.(echo.MiddlewareFunc)
	}
	e := echo.New()
	e.Logger.SetOutput(io.Discard)
	e.Use(convertAll(a.global, convert)...)
	for _, rt := range a.routes {
		e.Match(methods, rt.spell(":id", "*"), func(c echo.Context) error {
			n := int(a.Calls.Add(1))
			if native, ok := rt.handler.(func(echo.Context) error); ok {
				return native(c)
			}
			c.Request().SetPathValue("id", c.Param("id"))
			rt.handler.(Handler)(Call{c.Response(), c.Request(), n})
			return nil
		}, convertAll(rt.layers, convert)...)
	}
	return e
}

func (a *App) serveMux() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range a.routes {
		mux.Handle(rt.pattern, a.endpoint(rt))
	}
	return chi.Chain(convertAll(a.global, a.standard)...).Handler(mux)
}

func init() { chi.RegisterMethod("QUERY") }

func (a *App) chi() http.Handler {
	mux := chi.NewRouter()
	mux.Use(convertAll(a.global, a.standard)...)
	for _, rt := range a.routes {
		mux.Handle(rt.spell("{id}", "*"), a.endpoint(rt))
	}
	return mux
}

func (a *App) standard(layer Layer) Middleware {
	if p, ok := layer.(core.Policy); ok {
		return nethttpmw.New(a.Cache(), p)
	}
	return layer.(Middleware)
}

func (a *App) endpoint(rt route) http.Handler {
	return chi.Chain(convertAll(rt.layers, a.standard)...).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rt.handler.(Handler)(Call{w, r, int(a.Calls.Add(1))})
	})
}

// spell returns the pattern with a framework's own parameter and wildcard.
func (rt route) spell(param, wildcard string) string {
	if strings.HasSuffix(rt.pattern, "/") {
		return rt.pattern + wildcard
	}
	return strings.Replace(rt.pattern, "{id}", param, 1)
}

func convertAll[T any](layers []Layer, convert func(Layer) T) (out []T) {
	for _, layer := range layers {
		out = append(out, convert(layer))
	}
	return out
}
