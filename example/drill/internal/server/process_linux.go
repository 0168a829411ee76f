package server

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// nobody runs the servers in root's place, since PostgreSQL refuses to run as root.
const nobody = 65534

func own(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}

// attributes make a server end with this process, but not at a Ctrl-C: the clean-up still needs it.
func attributes() *syscall.SysProcAttr {
	a := &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT, Setpgid: true}
	if os.Geteuid() == 0 {
		a.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return a
}

// interrupt stops a server without waiting for its clients.
func interrupt(p *os.Process) { _ = p.Signal(syscall.SIGINT) }

// confine keeps a process, and the children that it starts from now on, to one of its cores.
func confine(p *os.Process) error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(p.Pid, &allowed); err != nil {
		return err
	}
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	one.Set(core)
	return unix.SchedSetaffinity(p.Pid, &one)
}
