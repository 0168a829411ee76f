//go:build unix

package admin_test

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	*browser
	session string
}

type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	id       int
	problems []string // uncaught exceptions and breaches of the page's policy
	// passwords are typed into the browser's own prompts, in turn. After the last, it cancels.
	passwords []string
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

	return (&browser{t: t, commands: commands, replies: bufio.NewReader(replies)}).newTab()
}

func (br *browser) newTab() *tab {
	b := &tab{browser: br}
	target := b.do("Target.createTarget", object{"url": "about:blank", "newWindow": true})["targetId"]
	b.session = b.do("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	b.do("Runtime.enable", object{})
	b.do("Log.enable", object{})
	b.do("Emulation.setFocusEmulationEnabled", object{"enabled": true}) // the page rests while it is hidden
	return b
}

// open goes to the page, and says yes to whatever that asks.
func (b *tab) open(url string) {
	b.t.Helper()
	b.do("Page.navigate", object{"url": url})
	b.await("#updated", "as of")
	b.eval(`window.confirm = () => true; 0`)
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

// send sends a command and returns its id.
func (b *tab) send(method string, params object) int {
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
	return b.id
}

// do sends a command and returns its result.
func (b *tab) do(method string, params object) object {
	b.t.Helper()
	for id := b.send(method, params); ; {
		var reply struct {
			ID                    int
			Method                string
			Result, Error, Params object
		}
		text, err := b.replies.ReadString(0)
		if err == nil {
			err = json.Unmarshal([]byte(text[:len(text)-1]), &reply)
		}
		switch {
		case err != nil || reply.ID == id && reply.Error != nil:
			b.t.Fatalf("%s: %v %v", method, err, reply.Error)
		case reply.ID == id:
			return reply.Result
		case reply.Method == "Fetch.requestPaused":
			b.send("Fetch.continueRequest", object{"requestId": reply.Params["requestId"]})
		case reply.Method == "Fetch.authRequired":
			b.send("Fetch.continueWithAuth", object{"requestId": reply.Params["requestId"], "authChallengeResponse": b.answerPrompt()})
		case reply.Method == "Runtime.exceptionThrown", strings.Contains(text, `"source":"security"`):
			b.problems = append(b.problems, text)
		}
	}
}

func (br *browser) answerPrompt() object {
	if len(br.passwords) == 0 {
		return object{"response": "CancelAuth"}
	}
	password := br.passwords[0]
	br.passwords = br.passwords[1:]
	return object{"response": "ProvideCredentials", "username": "ann", "password": password}
}

// eval returns the value of a JavaScript expression, whose %s are args as JSON.
func (b *tab) eval(format string, args ...any) any {
	b.t.Helper()
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	return b.value(fmt.Sprintf(format, args...))
}

func (b *tab) value(expression string) any {
	b.t.Helper()
	result := b.do("Runtime.evaluate", object{"expression": expression, "returnByValue": true})
	if thrown := result["exceptionDetails"]; thrown != nil {
		b.t.Fatalf("%s: %v", expression, thrown)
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

// until waits for a JavaScript expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	redistest.Eventually(b.t, expression, func() bool { return b.value(expression) == true })
}

func (b *tab) expect(expression string, want any) {
	b.t.Helper()
	if got := b.value(expression); got != want {
		b.t.Errorf("%s is %v; want %v", expression, got, want)
	}
}

func (b *tab) fill(selector, text string) {
	b.eval(`{const box = document.querySelector(%s); box.focus(); box.value = %s; box.dispatchEvent(new Event("input"))}`, selector, text)
}

// press waits until a button takes input, and then presses Enter on it.
func (b *tab) press(selector string) {
	b.t.Helper()
	redistest.Eventually(b.t, selector+" can be pressed", func() bool {
		return b.eval(`{const button = document.querySelector(%s); button?.focus(); button?.ariaDisabled === null}`, selector) == true
	})
	b.do("Input.dispatchKeyEvent", object{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13})
	b.do("Input.dispatchKeyEvent", object{"type": "keyUp", "key": "Enter", "windowsVirtualKeyCode": 13})
}

var screenshots = flag.String("screenshots", "", "a directory for pictures of the page")

func (b *tab) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	b.do("Emulation.setDeviceMetricsOverride", object{"width": 1280, "height": 1600, "deviceScaleFactor": 1, "mobile": false})
	picture, _ := base64.StdEncoding.DecodeString(b.do("Page.captureScreenshot", object{})["data"].(string))
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600); err != nil {
		b.t.Error(err)
	}
}
