// Package dbtest gives tests databases of their own, on real servers that it
// starts on loopback. A test skips if its server isn't installed.
package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/glebarez/go-sqlite" // the drivers
	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
)

// Drivers has one name for each kind of database.
var Drivers = []string{"sqlite", "pgx", "mysql"}

// Main is TestMain. It stops the servers that the tests have started.
func Main(m *testing.M) {
	defer func() {
		for _, s := range servers {
			s.stop()
		}
	}()
	m.Run()
}

var databases atomic.Int64

// New returns the address of an empty database.
func New(t testing.TB, driver string) (dsn string) {
	t.Helper()
	if driver == "sqlite" {
		return filepath.Join(t.TempDir(), "test.db") + "?_pragma=foreign_keys(1)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_pragma=busy_timeout(60000)"
	}
	s := servers[driver]
	if s.program(s.daemon) == "" {
		t.Skipf("needs %s", s.daemon)
	}
	s.once.Do(func() { s.err = s.start(driver) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	name := fmt.Sprint("test", databases.Add(1))
	s.exec(t, "CREATE DATABASE "+name)
	// On MySQL, tables of one name in several databases would count as one.
	t.Cleanup(func() { s.exec(t, "DROP DATABASE "+name+s.force) })
	return fmt.Sprintf(s.dsn, s.port, name)
}

type server struct {
	daemon, installer string
	directory         string // where they are, if not on PATH
	install, run      func(dir, port string) []string
	dsn, first, force string

	once      sync.Once
	err       error
	dir, port string
	process   *exec.Cmd
	admin     *sql.DB
}

var servers = map[string]*server{
	"pgx": {
		daemon: "postgres", installer: "initdb", directory: "/usr/lib/postgresql/*/bin",
		install: func(dir, _ string) []string {
			return []string{"-D", dir, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}
		},
		run: func(dir, port string) []string {
			return []string{"-D", dir, "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "deadlock_timeout=20ms", "-c", "jit=off"}
		},
		dsn: "postgres://test@127.0.0.1:%s/%s?sslmode=disable", first: "postgres", force: " WITH (FORCE)",
	},
	"mysql": {
		daemon: "mariadbd", installer: "mariadb-install-db", directory: "/usr/sbin",
		install: func(dir, _ string) []string {
			return []string{"--no-defaults", "--datadir=" + dir, "--auth-root-authentication-method=normal", "--skip-test-db", "--innodb-log-file-size=8M", "--debug-no-sync"}
		},
		run: func(dir, port string) []string {
			return []string{
				"--no-defaults", "--datadir=" + dir, "--socket=" + filepath.Join(dir, "socket"), "--bind-address=127.0.0.1", "--port=" + port,
				"--character-set-server=utf8mb4", "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync", "--innodb-flush-method=nosync",
			}
		},
		dsn: "root@tcp(127.0.0.1:%s)/%s",
	},
}

func (s *server) program(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	paths, _ := filepath.Glob(filepath.Join(s.directory, name)) // the pattern is valid
	return append(paths, "")[0]
}

func (s *server) start(driver string) (err error) {
	if s.port, err = freePort(); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", s.daemon); err != nil {
		return err
	}
	attributes, err := unprivileged(s.dir)
	if err != nil {
		return err
	}
	install := exec.Command(s.program(s.installer), s.install(s.dir, s.port)...)
	install.Dir, install.SysProcAttr = s.dir, attributes
	if out, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", s.installer, err, out)
	}
	process := exec.Command(s.program(s.daemon), s.run(s.dir, s.port)...)
	process.Dir, process.SysProcAttr = s.dir, attributes
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	if s.admin, err = sql.Open(driver, fmt.Sprintf(s.dsn, s.port, s.first)); err != nil {
		return err
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err = s.admin.Ping(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer l.Close()
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, err
}

func (s *server) exec(t testing.TB, statement string) {
	t.Helper()
	if _, err := s.admin.ExecContext(context.WithoutCancel(t.Context()), statement); err != nil {
		t.Fatal(err)
	}
}

func (s *server) stop() {
	if s.process != nil {
		s.admin.Close()
		interrupt(s.process.Process)
		_ = s.process.Wait() // it was told to stop
	}
	if s.dir != "" {
		os.RemoveAll(s.dir)
	}
}
