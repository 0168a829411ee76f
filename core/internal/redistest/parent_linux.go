package redistest

import "syscall"

// dieWithParent ends the server even if the test binary is killed or times
// out, when no cleanup runs.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
