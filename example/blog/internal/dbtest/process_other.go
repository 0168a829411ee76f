//go:build !linux

package dbtest

import (
	"os"
	"syscall"
)

func unprivileged(string) (*syscall.SysProcAttr, error) { return nil, nil }

func interrupt(p *os.Process) { _ = p.Kill() }
