package echomw

import (
	"encoding/json"
	"errors"
	"reflect"

	"github.com/labstack/echo/v4"

	"github.com/seawall/seawall/core"
)

// A returned error is rendered after the middleware has returned, by a handler
// that may add a request id or pick a format. So the cache keeps the error, not
// its rendering, and a hit returns a new one.
type note struct {
	Sentinel bool              `json:",omitempty"`
	Text     *string           `json:",omitempty"`
	Map      echo.Map          `json:",omitempty"`
	Strings  map[string]string `json:",omitempty"`
}

// endingOf calls an error repeatable only if it comes back from its note exactly.
func endingOf(err error) core.Ending {
	end := core.Ending{Erred: true, Unrepeatable: true}
	he, ok := errors.AsType[*echo.HTTPError](err)
	if !ok {
		return end
	}
	n := note{Sentinel: he == echo.ErrNotFound}
	switch message := he.Message.(type) {
	case string:
		n.Text = &message
	case echo.Map:
		n.Map = message
	case map[string]string:
		n.Strings = message
	}
	end.Status = he.Code
	end.Note, _ = json.Marshal(n) // a failure shows in the comparison
	end.Unrepeatable = !reflect.DeepEqual(errorFrom(end), err)
	return end
}

func errorFrom(end core.Ending) error {
	var n note
	_ = json.Unmarshal(end.Note, &n) // without a note, the status's own text will do
	switch {
	case n.Sentinel:
		return echo.ErrNotFound
	case n.Text != nil:
		return echo.NewHTTPError(end.Status, *n.Text)
	case n.Map != nil:
		return echo.NewHTTPError(end.Status, n.Map)
	case n.Strings != nil:
		return echo.NewHTTPError(end.Status, n.Strings)
	}
	return echo.NewHTTPError(end.Status)
}
