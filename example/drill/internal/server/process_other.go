//go:build !linux

package server

import (
	"os"
	"syscall"
)

func own(string) error { return nil }

func attributes() *syscall.SysProcAttr { return nil }

func interrupt(p *os.Process) {
	if p.Signal(os.Interrupt) != nil {
		_ = p.Kill()
	}
}

func confine(*os.Process) error { return nil }
