//go:build unix

package dbtest

import (
	"os"
	"syscall"
)

// unprivileged returns how to run a server that owns dir. None of them runs as root.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return nil, nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}, os.Chown(dir, nobody, nobody)
}

// interrupt stops a server and its children, without waiting for its clients.
func interrupt(p *os.Process) { _ = p.Signal(syscall.SIGQUIT) }
