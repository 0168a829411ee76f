package core

import (
	"bytes"
	"net/http"

	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/why"
)

// readBody returns the body of a QUERY, or of a POST that the policy takes for
// a read. For any other request it returns nil.
func (r *request) readBody() *key.Body {
	isRead, query := r.mount.policy.IsRead, r.Request.Method == "QUERY"
	if !query && (r.Request.Method != http.MethodPost || isRead == nil) {
		return nil
	}
	body := key.ReadBody(r.Request)
	if body == nil {
		r.route.advisor.NotCached(why.RequestBody, nil)
		return nil
	}
	shown := shallowCopy(r.Request)
	shown.Body = body.Reader()
	if query || isRead(shown, bytes.Clone(body.Bytes)) {
		return body
	}
	return nil
}

// replayedAsWrite deals with a background request that this mount doesn't take
// for a read. Only the mount that sent it did, so only that one may call the handler.
func (r *request) replayedAsWrite() Result {
	if job := r.mark.job; job.Primary != "" && r.mark.depth < job.Depth {
		return r.passThrough()
	} else if r.job != nil {
		job.Report(background.Result{Intercepted: true})
	}
	return Result{}
}

// passOn changes onward, which the caller must own, and returns it. It gets
// a mark, and the request's body unread, whoever has read it before.
func (r *request) passOn(onward *http.Request, m mark) *http.Request {
	m.attach(onward)
	if r.body != nil {
		onward.Body = r.body.Reader()
	}
	return onward
}
