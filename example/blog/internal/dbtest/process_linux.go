package dbtest

import (
	"os"
	"syscall"
)

// unprivileged returns how to run a server that owns dir, and ends with the tests. None of them runs as root.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	const nobody = 65534
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() != 0 {
		return attributes, nil
	}
	attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attributes, os.Chown(dir, nobody, nobody)
}

// interrupt stops a server and its children, without waiting for its clients.
func interrupt(p *os.Process) { _ = p.Signal(syscall.SIGQUIT) }
