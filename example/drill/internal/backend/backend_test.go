package backend

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
)

func open(t *testing.T, c Config) *Backend {
	t.Helper()
	b, err := Open(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestCloseDeletesItsOwnKeysAlone(t *testing.T) {
	server := miniredis.RunT(t)
	b := open(t, Config{Server: server.Addr(), Breakable: true})
	others := []string{"cart:7", "seawall:" + b.Namespace + "2:e", "seawall:shop:e"}
	for _, key := range others {
		_ = server.Set(key, "")
	}
	for i := range 6000 { // more than a page of the scan
		_ = server.Set(fmt.Sprint(b.Prefix(), i), "")
	}
	b.Proxy.Freeze()
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	if left := server.Keys(); !slices.Equal(left, others) {
		t.Errorf("%d keys are left, want %q", len(left), others)
	}
}

func TestEmbeddedKeysExpire(t *testing.T) {
	b := open(t, Config{})
	defer b.Close()
	client := b.Client()
	if err := client.Set(t.Context(), "k", "", time.Millisecond).Err(); err != nil {
		t.Fatal(err)
	}
	for range 1000 {
		if n, err := client.Exists(t.Context(), "k").Result(); n == 0 && err == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the key stayed")
}

func TestProxyFreezesAndKills(t *testing.T) {
	const long, brief = 10 * time.Second, 100 * time.Millisecond
	p, err := NewProxy(miniredis.RunT(t).Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", p.Addr())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	read := func(conn net.Conn, wait time.Duration) error {
		_ = conn.SetDeadline(time.Now().Add(wait))
		_, err := bufio.NewReader(conn).ReadString('\n')
		return err
	}
	ping := func(conn net.Conn, wait time.Duration) error {
		fmt.Fprint(conn, "*1\r\n$4\r\nPING\r\n")
		return read(conn, wait)
	}

	conn := dial()
	p.Freeze()
	if err := ping(conn, brief); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("frozen: %v, want silence", err)
	}
	p.Restore()
	if err := read(conn, long); err != nil {
		t.Fatalf("thawed: %v, want the late reply", err)
	}
	p.Kill()
	for _, conn := range []net.Conn{conn, dial()} {
		if err := ping(conn, long); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("killed: %v, want a cut connection", err)
		}
	}
	p.Restore()
	if err := ping(dial(), long); err != nil {
		t.Fatalf("restored: %v", err)
	}
}
