//go:build unix

package admin_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
)

type object = map[string]any

// A tab is a page in headless Chromium, driven by the DevTools protocol over
// the pipes that --remote-debugging-pipe reads and writes.
type tab struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	id       int
	session  string
	problems []string // uncaught exceptions and breaches of the page's policy
}

func openTab(t *testing.T) *tab {
	t.Helper()
	binary, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium on PATH")
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--no-proxy-server", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it won't start as root otherwise
	}
	cmd := exec.Command(binary, args...)
	theirCommands, commands := pipe(t)
	replies, theirReplies := pipe(t)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirReplies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // with its helpers, which write to the directory too
		_ = cmd.Wait()
	})
	if err := replies.SetReadDeadline(time.Now().Add(3 * time.Minute)); err != nil {
		t.Fatal(err)
	}

	b := &tab{t: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.do("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = b.do("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	b.do("Runtime.enable", object{})
	b.do("Log.enable", object{})
	return b
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

// do sends a command and returns its result.
func (b *tab) do(method string, params object) object {
	b.t.Helper()
	b.id++
	command := object{"id": b.id, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, _ := json.Marshal(command)
	if _, err := b.commands.Write(append(text, 0)); err != nil {
		b.t.Fatal(err)
	}
	for {
		var reply struct {
			ID            int
			Method        string
			Result, Error object
		}
		text, err := b.replies.ReadString(0)
		if err == nil {
			err = json.Unmarshal([]byte(text[:len(text)-1]), &reply)
		}
		switch {
		case err != nil || reply.Error != nil:
			b.t.Fatalf("%s: %v %v", method, err, reply.Error)
		case reply.ID == b.id:
			return reply.Result
		case reply.Method == "Runtime.exceptionThrown", strings.Contains(text, `"source":"security"`):
			b.problems = append(b.problems, text)
		}
	}
}

// eval returns the value of a JavaScript expression, whose %s are args as JSON.
func (b *tab) eval(format string, args ...any) any {
	b.t.Helper()
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	result := b.do("Runtime.evaluate", object{"expression": fmt.Sprintf(format, args...), "returnByValue": true})
	if thrown := result["exceptionDetails"]; thrown != nil {
		b.t.Fatalf("%s: %v", format, thrown)
	}
	return result["result"].(object)["value"]
}

// await waits until an element shows some text.
func (b *tab) await(selector, text string) {
	b.t.Helper()
	var last string
	defer func() {
		if b.t.Helper(); !strings.Contains(last, text) {
			b.t.Logf("it shows %q", last)
		}
	}()
	redistest.Eventually(b.t, selector+" shows "+text, func() bool {
		last, _ = b.eval(`document.querySelector(%s)?.innerText`, selector).(string)
		if len(b.problems) > 0 {
			b.t.Fatal(b.problems)
		}
		return strings.Contains(last, text)
	})
}

func (b *tab) fill(selector, text string) {
	b.eval(`document.querySelector(%s).value = %s`, selector, text)
}
func (b *tab) click(selector string) { b.eval(`document.querySelector(%s).click()`, selector) }
