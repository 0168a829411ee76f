package capture

import (
	"maps"
	"net/http"

	"github.com/seawall/seawall/core/internal/buffers"
	"github.com/seawall/seawall/core/internal/rfc"
)

// Tap returns a Recorder that holds nothing back: the client gets each write as it would without one.
func Tap(client http.ResponseWriter, limit int64, budget *buffers.Budget) *Recorder {
	return New(client, limit, budget, func(event Event, so Response) Mode {
		if event == Started || !so.Written {
			replace(client.Header(), so.Header)
		}
		if event == Started {
			client.WriteHeader(so.Status)
		}
		if event == Started && so.Status == http.StatusSwitchingProtocols {
			_, _ = client.Write(nil) // for outer writers that send the header only now
		}
		if event >= Overflowed || rfc.IsStream(so.Header["Content-Type"]) {
			return Pass
		}
		return Copy
	})
}

// EndTap gives the client the trailers or, if the response is left to the framework, the header.
func (r *Recorder) EndTap() {
	if !r.Started() {
		replace(r.client.Header(), r.header)
	}
	r.Finish(nil)
}

func replace(h, with http.Header) {
	clear(h)
	maps.Copy(h, with)
}
