package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/memo"
)

// Options configure the handler. Only Authorize is required.
type Options struct {
	// Authorize reports whether a request is an operator's. It is asked for
	// every request, and whoever passes can empty the cache or close the origin.
	Authorize func(*http.Request) bool

	// Challenge is the WWW-Authenticate header for a request that doesn't pass,
	// such as `Basic realm="cache"`. Default: none, and the status is 403.
	Challenge string

	// Site says how clients ask for the URLs that are looked up and warmed.
	// Default Base: the scheme and host of the operator's own request, and
	// with them its X-Forwarded-Proto, X-Forwarded-Host and the like.
	Site core.Site

	// TrustedOrigins may write although they are not the handler's own origin,
	// as behind a proxy that rewrites Host. Default: none.
	TrustedOrigins []string
}

type handler struct {
	Options
	cache     *core.Cache
	log       *slog.Logger
	crossSite *http.CrossOriginProtection
	endpoints map[string]map[string]endpoint // by name, then method

	monitor    *monitor
	forecast   memo.Memo[core.Forecast]
	hot        memo.Memo[[]hotURL]
	warm, ramp job
}

// New returns a handler to mount under any prefix, stripped or not, or an error
// that names a bad option. It samples the cache's figures each second from now
// until the cache is closed, so make one for a cache and make it at start-up.
func New(cache *core.Cache, o Options) (http.Handler, error) {
	if cache == nil {
		return nil, errors.New("seawall: admin: the cache is nil")
	}
	if err := o.validate(); err != nil {
		return nil, err
	}
	hub := link.Of(cache)
	o.Site.Header = o.Site.Header.Clone()
	h := &handler{Options: o, cache: cache, log: hub.Logger(), crossSite: http.NewCrossOriginProtection()}
	for _, origin := range o.TrustedOrigins {
		if err := h.crossSite.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("seawall: admin.Options.TrustedOrigins: %w", err)
		}
	}

	h.forecast = memo.Memo[core.Forecast]{Work: cache.Forecast, MaxAge: 30 * time.Second, Go: hub.Go}
	h.hot = memo.Memo[[]hotURL]{Work: h.findHot, MaxAge: 15 * time.Second, Go: hub.Go}
	h.warm.launch, h.ramp.launch = hub.Go, hub.Go
	h.endpoints = map[string]map[string]endpoint{
		"state.json":      {http.MethodGet: h.getState},
		"forecast.json":   {http.MethodGet: h.getForecast},
		"hot.json":        {http.MethodGet: h.getHot},
		"lookup.json":     {http.MethodPost: withBody(h.lookUp)}, // not GET, since it sends a request through the app
		"invalidate.json": {http.MethodPost: withBody(h.invalidate)},
		"share.json":      {http.MethodPost: withBody(h.setShare)},
		"warm.json":       {http.MethodPost: withBody(h.startWarm), http.MethodDelete: h.warm.delete},
		"ramp.json":       {http.MethodPost: withBody(h.startRamp), http.MethodDelete: h.stopRamp},
	}

	h.monitor = newMonitor(cache, h.log)
	if !hub.Go(h.monitor.run) {
		return nil, errClosed
	}
	return h, nil
}

func (o *Options) validate() error {
	if o.Authorize == nil {
		return errors.New("seawall: admin.Options.Authorize is nil; the page must not be open to everyone")
	}
	if _, err := background.NewSite(o.Site.Base, o.Site.Header); err != nil {
		return fmt.Errorf("seawall: admin.Options.%w", err)
	}
	return nil
}

// ServeHTTP routes by the last element of the path, which is why any prefix works.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range safetyHeaders {
		w.Header().Set(name, value)
	}
	name := path.Base(r.URL.Path)
	switch {
	case core.IsBackground(r): // a look-up or warm-up of the page itself
		fail(w, refusal(http.StatusForbidden, "not for background requests"))
	case !h.Authorize(r):
		h.challenge(w)
	case h.crossSite.Check(r) != nil:
		fail(w, refusal(http.StatusForbidden, "cross-site writes are refused; see admin.Options.TrustedOrigins"))
	case strings.HasSuffix(name, ".json"):
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		serveJSON(w, r.WithContext(ctx), h.endpoints[name])
	default:
		servePage(w, r)
	}
}

func (h *handler) challenge(w http.ResponseWriter) {
	status := http.StatusForbidden
	if h.Challenge != "" {
		w.Header().Set("WWW-Authenticate", h.Challenge)
		status = http.StatusUnauthorized
	}
	fail(w, refusal(status, "not authorised"))
}
