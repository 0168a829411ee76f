//go:build !unix

package redistest

import (
	"errors"
	"os"
)

const canSuspend = false

func suspend(*os.Process) error { return errors.ErrUnsupported }
func resume(*os.Process) error  { return errors.ErrUnsupported }
