package capture

import (
	"net/http"

	"github.com/seawall/seawall/core/internal/buffers"
)

// Tap returns a Recorder that holds nothing back: the client gets each write as it would without one.
func Tap(client http.ResponseWriter, limit int64, budget *buffers.Budget) *Recorder {
	return New(client, limit, budget, func(event Event, so Response) Mode {
		if event == Started || !so.Written {
			so.Fields.Apply(client.Header())
		}
		if event == Started {
			client.WriteHeader(so.Status)
		}
		if event >= Overflowed {
			return Pass
		}
		return Copy
	})
}

// EndTap gives the client the trailers or, if the response is left to the framework, the header.
func (r *Recorder) EndTap() {
	if !r.Started() {
		r.SoFar().Fields.Apply(r.client.Header())
	}
	r.Finish(nil)
}
