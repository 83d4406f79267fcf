// Package browser drives headless Chromium on a test host, through ChromeDriver.
package browser

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"

	"berth/test/framework/host"
)

// The host's loopback is its own, so the port is free.
const driver = "http://127.0.0.1:9515"

// Browser is one window.
type Browser struct {
	host    *host.Host
	session string
}

// Open starts Chromium, in which every host name leads to the host's loopback.
func Open(h *host.Host) *Browser {
	h.T.Helper()
	chromium, err := exec.LookPath("chromium")
	h.Must(err)
	h.Start("chromedriver", "--port=9515")
	h.Eventually(func() error { _, err := h.Get(driver + "/status"); return err })
	// Tests run as root, where Chromium has no sandbox.
	request := fmt.Sprintf(`{"capabilities": {"alwaysMatch": {"goog:loggingPrefs": {"browser": "WARNING"}, "goog:chromeOptions": {"binary": %q, "args": [
		"--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars",
		"--host-resolver-rules=MAP * 127.0.0.1", %q]}}}}`, chromium, "--user-data-dir="+h.Dir+"/chromium")
	b := &Browser{host: h, session: driver + "/session"}
	b.session += "/" + post[struct{ SessionID string }](b, "", request).SessionID
	return b
}

func post[Answer any](b *Browser, route, request string) Answer {
	b.host.T.Helper()
	response, err := http.Post(b.session+route, "application/json", bytes.NewBufferString(request))
	b.host.Must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	b.host.Must(err)
	if response.StatusCode != http.StatusOK {
		b.host.T.Fatalf("%s %s: %s", route, request, body)
	}
	var answer struct{ Value Answer }
	b.host.Must(json.Unmarshal(body, &answer))
	return answer.Value
}

func devTools[Answer any](b *Browser, command, parameters string) Answer {
	b.host.T.Helper()
	return post[Answer](b, "/goog/cdp/execute", fmt.Sprintf(`{"cmd": %q, "params": %s}`, command, parameters))
}

// Visit loads a page.
func (b *Browser) Visit(url string) {
	post[json.RawMessage](b, "/url", fmt.Sprintf(`{"url": %q}`, url))
}

// Reload loads the present address anew.
func (b *Browser) Reload() { post[json.RawMessage](b, "/refresh", "{}") }

// Back goes one step back in the history.
func (b *Browser) Back() { post[json.RawMessage](b, "/back", "{}") }

// Forward undoes Back.
func (b *Browser) Forward() { post[json.RawMessage](b, "/forward", "{}") }

// Eval returns the value of a JavaScript expression, as text.
func (b *Browser) Eval(expression string) string {
	b.host.T.Helper()
	return post[string](b, "/execute/sync", fmt.Sprintf(`{"script": %s, "args": []}`, host.JSON(b.host, "return String("+expression+")")))
}

// Await waits until a JavaScript expression has a value.
func (b *Browser) Await(expression, want string) {
	b.host.T.Helper()
	b.host.Eventually(func() error {
		if got := b.Eval(expression); got != want {
			return fmt.Errorf("%s is %q, not %q", expression, got, want)
		}
		return nil
	})
}

// Text is what a reader sees of the first element that a selector finds, or "".
func (b *Browser) Text(selector string) string {
	b.host.T.Helper()
	return b.Eval(fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

// AwaitText waits until an element shows every part.
func (b *Browser) AwaitText(selector string, parts ...string) {
	b.host.T.Helper()
	b.host.Eventually(func() error { return host.Missing(b.Text(selector), parts...) })
}

// Click clicks on an element as a mouse would.
func (b *Browser) Click(selector string) {
	b.host.T.Helper()
	for _, id := range post[map[string]string](b, "/element", fmt.Sprintf(`{"using": "css selector", "value": %q}`, selector)) {
		post[json.RawMessage](b, "/element/"+id+"/click", "{}")
	}
}

// Key has WebDriver's code for one.
type Key string

const (
	Tab   Key = "\ue004"
	Enter Key = "\ue007"
)

// Press sends a key to the element that has the focus.
func (b *Browser) Press(key Key) {
	b.host.T.Helper()
	post[json.RawMessage](b, "/actions", fmt.Sprintf(`{"actions": [{"type": "key", "id": "keyboard", "actions": [
		{"type": "keyDown", "value": %[1]q}, {"type": "keyUp", "value": %[1]q}]}]}`, key))
}

// Block makes the requests for URLs that match a pattern fail, and lets all others pass.
func (b *Browser) Block(patterns ...string) {
	b.host.T.Helper()
	devTools[json.RawMessage](b, "Network.enable", "{}")
	devTools[json.RawMessage](b, "Network.setBlockedURLs", fmt.Sprintf(`{"urls": %s}`, host.JSON(b.host, append([]string{}, patterns...))))
}

// Screen is a device.
type Screen struct {
	Width       int
	Phone, Dark bool
}

// Emulate shows the page as a device does.
func (b *Browser) Emulate(screen Screen) {
	b.host.T.Helper()
	scheme := "light"
	if screen.Dark {
		scheme = "dark"
	}
	devTools[json.RawMessage](b, "Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 700, "deviceScaleFactor": 1, "mobile": %t}`, screen.Width, screen.Phone))
	devTools[json.RawMessage](b, "Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
}

// Screenshot returns the whole page as PNG.
func (b *Browser) Screenshot() []byte {
	b.host.T.Helper()
	clip := b.Eval(`JSON.stringify({x: 0, y: 0, width: innerWidth, height: document.documentElement.scrollHeight, scale: 1})`)
	return devTools[struct{ Data []byte }](b, "Page.captureScreenshot", `{"captureBeyondViewport": true, "clip": `+clip+`}`).Data
}

// Complaints are the console's warnings and errors since the last call.
func (b *Browser) Complaints() (messages []string) {
	b.host.T.Helper()
	for _, entry := range post[[]struct{ Message string }](b, "/se/log", `{"type": "browser"}`) {
		// Chromium drops its requests when a pod's network link appears, and a page has to ask again.
		if !strings.Contains(entry.Message, "ERR_NETWORK_CHANGED") {
			messages = append(messages, entry.Message)
		}
	}
	return messages
}
