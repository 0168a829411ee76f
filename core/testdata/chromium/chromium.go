//go:build unix

// Package chromium drives the admin page in a browser, for tests.
package chromium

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

// An Object is a command's parameters, or its result.
type Object = map[string]any

// A Tab is a page in headless Chromium, driven by the DevTools protocol over
// the pipes that --remote-debugging-pipe reads and writes.
type Tab struct {
	*browser
	session string
}

type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	id       int
	Problems []string // uncaught exceptions and breaches of the page's policy
	// Passwords are typed into the browser's own prompts, in turn. After the last, it cancels.
	Passwords []string
}

// Start runs a browser until the test ends, and returns its first tab. It skips the test if there is none.
func Start(t *testing.T) *Tab {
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

	return (&browser{t: t, commands: commands, replies: bufio.NewReader(replies)}).NewTab()
}

// NewTab opens another window.
func (br *browser) NewTab() *Tab {
	b := &Tab{browser: br}
	target := b.Do("Target.createTarget", Object{"url": "about:blank", "newWindow": true})["targetId"]
	b.session = b.Do("Target.attachToTarget", Object{"targetId": target, "flatten": true})["sessionId"].(string)
	b.Do("Runtime.enable", Object{})
	b.Do("Log.enable", Object{})
	b.Do("Emulation.setFocusEmulationEnabled", Object{"enabled": true}) // the page rests while it is hidden
	return b
}

// Open goes to the page, and says yes to whatever that asks.
func (b *Tab) Open(url string) {
	b.t.Helper()
	b.Do("Page.navigate", Object{"url": url})
	b.Await("#updated", "as of")
	b.Eval(`window.confirm = () => true; 0`)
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
func (b *Tab) send(method string, params Object) int {
	b.t.Helper()
	b.id++
	command := Object{"id": b.id, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, _ := json.Marshal(command)
	if _, err := b.commands.Write(append(text, 0)); err != nil {
		b.t.Fatal(err)
	}
	return b.id
}

// Do sends a command and returns its result.
func (b *Tab) Do(method string, params Object) Object {
	b.t.Helper()
	for id := b.send(method, params); ; {
		var reply struct {
			ID                    int
			Method                string
			Result, Error, Params Object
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
			b.send("Fetch.continueRequest", Object{"requestId": reply.Params["requestId"]})
		case reply.Method == "Fetch.authRequired":
			b.send("Fetch.continueWithAuth", Object{"requestId": reply.Params["requestId"], "authChallengeResponse": b.answerPrompt()})
		case reply.Method == "Runtime.exceptionThrown", strings.Contains(text, `"source":"security"`):
			b.Problems = append(b.Problems, text)
		}
	}
}

func (br *browser) answerPrompt() Object {
	if len(br.Passwords) == 0 {
		return Object{"response": "CancelAuth"}
	}
	password := br.Passwords[0]
	br.Passwords = br.Passwords[1:]
	return Object{"response": "ProvideCredentials", "username": "ann", "password": password}
}

// Eval returns the value of a JavaScript expression, whose %s are args as JSON.
func (b *Tab) Eval(format string, args ...any) any {
	b.t.Helper()
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	return b.value(fmt.Sprintf(format, args...))
}

func (b *Tab) value(expression string) any {
	b.t.Helper()
	result := b.Do("Runtime.evaluate", Object{"expression": expression, "returnByValue": true})
	if thrown := result["exceptionDetails"]; thrown != nil {
		b.t.Fatalf("%s: %v", expression, thrown)
	}
	return result["result"].(Object)["value"]
}

// Await waits until an element shows some text.
func (b *Tab) Await(selector, text string) {
	b.t.Helper()
	var last string
	defer func() {
		b.t.Helper()
		if !strings.Contains(last, text) {
			b.t.Logf("it shows %q", last)
		}
	}()
	redistest.Eventually(b.t, selector+" shows "+text, func() bool {
		last, _ = b.Eval(`document.querySelector(%s)?.innerText`, selector).(string)
		if len(b.Problems) > 0 {
			b.t.Fatal(b.Problems)
		}
		return strings.Contains(last, text)
	})
}

// Until waits for a JavaScript expression to be true.
func (b *Tab) Until(expression string) {
	b.t.Helper()
	redistest.Eventually(b.t, expression, func() bool { return b.value(expression) == true })
}

// Expect checks the present value of a JavaScript expression.
func (b *Tab) Expect(expression string, want any) {
	b.t.Helper()
	if got := b.value(expression); got != want {
		b.t.Errorf("%s is %v; want %v", expression, got, want)
	}
}

// Fill types text into a box, in place of what it has.
func (b *Tab) Fill(selector, text string) {
	b.Eval(`{const box = document.querySelector(%s); box.focus(); box.value = %s; box.dispatchEvent(new Event("input"))}`, selector, text)
}

// Press waits until a button takes input, and then presses Enter on it.
func (b *Tab) Press(selector string) {
	b.t.Helper()
	redistest.Eventually(b.t, selector+" can be pressed", func() bool {
		return b.Eval(`{const button = document.querySelector(%s); button?.focus(); button?.ariaDisabled === null}`, selector) == true
	})
	b.Do("Input.dispatchKeyEvent", Object{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13})
	b.Do("Input.dispatchKeyEvent", Object{"type": "keyUp", "key": "Enter", "windowsVirtualKeyCode": 13})
}

var screenshots = flag.String("screenshots", "", "a directory for pictures of the page")

// Screenshot saves a picture, if the flag -screenshots says where.
func (b *Tab) Screenshot(name string) {
	if *screenshots == "" {
		return
	}
	b.Do("Emulation.setDeviceMetricsOverride", Object{"width": 1280, "height": 1600, "deviceScaleFactor": 1, "mobile": false})
	picture, _ := base64.StdEncoding.DecodeString(b.Do("Page.captureScreenshot", Object{})["data"].(string))
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600); err != nil {
		b.t.Error(err)
	}
}
