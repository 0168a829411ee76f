package ginmw

import (
	"bufio"
	"context"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
)

// writer gives the cache's writer gin's manners: the status can change until
// the first write, and loggers can ask for it.
type writer struct {
	gin.ResponseWriter // the outer one, for Pusher
	to                 http.ResponseWriter
	ctx                context.Context
	status, size       int
	started            bool // to has the status
}

func (w *writer) Header() http.Header         { return w.to.Header() }
func (w *writer) Unwrap() http.ResponseWriter { return w.to }
func (w *writer) Status() int                 { return w.status }
func (w *writer) Size() int                   { return w.size }
func (w *writer) Written() bool               { return w.size >= 0 }
func (w *writer) WriteHeaderNow()             { w.size = max(w.size, 0) }

func (w *writer) WriteHeader(status int) {
	if w.started {
		w.to.WriteHeader(status) // too late for the client, but the cache should know
	} else if status > 0 && !w.Written() {
		w.status = status
	}
}

func (w *writer) start() {
	w.WriteHeaderNow()
	if !w.started {
		w.started = true
		w.to.WriteHeader(w.status)
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.start()
	n, err := w.to.Write(p)
	w.size += n
	return n, err
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Flush() {
	w.start()
	_ = http.NewResponseController(w.to).Flush() // gin's Flush has no way to fail
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.Written() { // as when a WebSocket library has sent its 101
		w.start()
	}
	w.WriteHeaderNow()
	w.started = true
	return http.NewResponseController(w.to).Hijack()
}

// CloseNotify follows the handler's context, which outlives the client while others wait.
func (w *writer) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { gone <- true })
	return gone
}

// watcher tells the cache what outer middleware makes of an error.
type watcher struct {
	gin.ResponseWriter
	result core.Result
}

func (w *watcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *watcher) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	w.result.Rendered(w.Status())
}
