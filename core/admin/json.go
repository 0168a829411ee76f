package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
)

const maxRequestBody = 8 << 20

var errClosed = errors.New("seawall: the cache is closed")

// An endpoint returns a value to send as JSON. An error is a 503 unless it is a refusal.
type endpoint func(*http.Request) (any, error)

type refused struct {
	error
	status int
}

func refusal(status int, format string, args ...any) error {
	return refused{fmt.Errorf(format, args...), status}
}

func badRequest(format string, args ...any) error {
	return refusal(http.StatusBadRequest, format, args...)
}

func serveJSON(w http.ResponseWriter, r *http.Request, methods map[string]endpoint) {
	switch serve := methods[r.Method]; {
	case methods == nil:
		fail(w, refusal(http.StatusNotFound, "no such endpoint"))
	case serve == nil:
		wrongMethod(w, slices.Sorted(maps.Keys(methods))...)
	default:
		if reply, err := serve(r); err != nil {
			fail(w, err)
		} else {
			send(w, http.StatusOK, reply)
		}
	}
}

// withBody makes an endpoint of a function that takes the request's JSON.
func withBody[T any](serve func(*http.Request, T) (any, error)) endpoint {
	return func(r *http.Request) (any, error) {
		// No form can send this type, which protects browsers too old to say where a request is from.
		if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
			return nil, refusal(http.StatusUnsupportedMediaType, "want Content-Type: application/json")
		}
		var body T
		decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequestBody))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			if _, large := errors.AsType[*http.MaxBytesError](err); large {
				return nil, refusal(http.StatusRequestEntityTooLarge, "the body is over %d MiB", maxRequestBody>>20)
			}
			return nil, badRequest("the body: %w", err)
		}
		if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
			return nil, badRequest("the body: want one JSON object")
		}
		return serve(r, body)
	}
}

func wrongMethod(w http.ResponseWriter, allowed ...string) {
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	fail(w, refusal(http.StatusMethodNotAllowed, "want %s", strings.Join(allowed, " or ")))
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if r, ok := errors.AsType[refused](err); ok {
		status = r.status
	}
	send(w, status, map[string]string{"error": plain(err.Error())})
}

func send(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // fails only if the client has left
}

// list makes an empty slice [] in JSON, where scripts would trip over null.
func list[T any](s []T) []T { return append([]T{}, s...) }
