package core_test

import (
	"net/http/httptest"
	"runtime"
	"testing/synctest"

	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// holding is a client that never reads, and so keeps what it is being sent alive.
type holding struct {
	*httptest.ResponseRecorder
	gone <-chan struct{}
}

func (h holding) Write(p []byte) (int, error) {
	<-h.gone
	runtime.KeepAlive(p)
	return len(p), nil
}

func (h holding) ask(a *App, url string) {
	go a.Router().ServeHTTP(holding{httptest.NewRecorder(), h.gone}, a.Request("GET", url))
	synctest.Wait()
}
