package e2e

import (
	"bytes"
	"fmt"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/browser"
	"berth/test/framework/host"
)

// screenshotsEnv names a folder to keep the page's screenshots in.
const screenshotsEnv = "BERTH_SCREENSHOTS"

const markup = `<img src=x onerror="document.title='taken'">`

// look checks that the page fits the screen and has its brightness.
func look(h *host.Host, page *browser.Browser, name string, screen browser.Screen) {
	h.T.Helper()
	page.Emulate(screen)
	host.Equal(h, "the page's width on "+name, page.Eval("document.documentElement.scrollWidth"), fmt.Sprint(screen.Width))
	shot := page.Screenshot()
	picture, err := png.Decode(bytes.NewReader(shot))
	h.Must(err)
	_, green, _, _ := picture.At(1, 1).RGBA()
	host.Equal(h, name+" is dark", green < 0x8000, screen.Dark)
	if folder := os.Getenv(screenshotsEnv); folder != "" {
		h.Must(os.WriteFile(filepath.Join(folder, name+".png"), shot, 0o644))
	}
}

func openPage(h *host.Host) *browser.Browser {
	h.T.Helper()
	page := browser.Open(h)
	page.Visit(host.StatusURL)
	return page
}

// cardAt selects the card of the object with an address.
func cardAt(address string) string { return fmt.Sprintf("[id='#/%s']", address) }

// pageTitle is what the tab says of a node without trouble.
const pageTitle = host.NodeName + " · Berth"

const pageSections = `[...document.querySelectorAll("h2")].map((heading) => heading.innerText).join(", ")`

func TestThePageShowsTheNodeLive(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		web, api, worker := h.Container("web", "run", "-port=80"), h.Container("api"), withPreStop(h.Container("worker", "run", "-stubborn"), task("hook"))
		web.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromInt(80), Path: "/name"}}}
		api.Env = append(api.Env, secretEnv("PASSWORD", "db"))
		agent := h.StartAgent()
		page := openPage(h)
		page.AwaitText("main", "Berth on "+host.NodeName, "Ready", "runtime ok", "0 pods")
		// It would go with a reload.
		page.Eval("window.loaded = 'once'")

		run(h, withGrace(h.Pod("worker", worker), 600))
		h.Apply(h.Pod("api", api))
		page.AwaitText(".pod.bad", "default/api", "Secret default/db is missing")
		h.Delete("worker")
		run(h, h.Pod("web", web))
		page.AwaitText(".pod.good", "default/web", "1/1 ready", "% CPU", "MiB", "network", "readiness", "so far")
		page.AwaitText(".pod.busy", "default/worker", "Terminating", "to exit after SIGTERM", "preStop", "killed in 5")
		first := page.Text(".countdown")
		h.Eventually(func() error {
			if now := page.Text(".countdown"); now >= first {
				return fmt.Errorf("the countdown went from %q to %q", first, now)
			}
			return nil
		})
		bars := page.Eval(`[...document.querySelectorAll(".pod.good .step")].map((step) => step.querySelector(".bar").offsetLeft).join(" ")`)
		if !regexp.MustCompile(`^0 .* [1-9]\d\d?\d?$`).MatchString(bars) {
			h.T.Errorf("the bars do not advance: %s", bars)
		}
		host.Equal(h, "the sections for bare pods", page.Eval(pageSections), "Needs help, Sources, Pods")
		look(h, page, "desktop", browser.Screen{Width: 1060})

		// Markup arrives by a file's name, a manifest, a registry and a probe.
		h.Registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if refused := strings.Contains(r.URL.Path, "/closed/"); !refused {
				return false
			}
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintf(w, `{"errors": [{"code": "DENIED", "message": %q}]}`, "registry"+markup)
			return true
		})
		closed, probed, noisy := h.Container("closed"), h.Container("probed"), h.Container("noisy", "task", "-code=1", "-say=a line of the log")
		closed.Image, noisy.TerminationMessagePolicy = h.Registry.Address+"/closed:1", v1.TerminationMessageFallbackToLogsOnError
		probed.ReadinessProbe = patientProbe("check", "-code=1", "-say=hunter2 probe"+markup+strings.Repeat("w", 300))
		writeSecret(h, "db", "hunter2")
		h.Apply(h.Pod("closed", closed), h.Pod("probed", probed), withPolicy(h.Pod("noisy", noisy), v1.RestartPolicyNever))
		h.Write(host.ManifestDir+"/file"+markup+".yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: bad}\nspec:\n  containerz: []\n")
		page.AwaitText("main", "registry"+markup, "[redacted] probe"+markup, "file"+markup, "containerz", "as container noisy exited with code 1")
		host.Equal(h, "elements made from text", page.Eval(`document.querySelectorAll("img").length`), "0")
		h.Lacks(page.Eval("document.documentElement.outerHTML")+h.Status("/page/overview"), "hunter2", "a line of the log")
		look(h, page, "phone", browser.Screen{Width: 360, Phone: true, Dark: true})
		look(h, page, "dark", browser.Screen{Width: 1060, Dark: true})

		// The new pods are busy too, at times.
		const terminating = ".pod.busy:has(.countdown)"
		page.Click(terminating + " .badge")
		h.Lacks(page.Text(terminating), "preStop")
		h.Evidence.Exit("worker", 0)
		page.AwaitText("#removed", "Lately removed", "default/worker")
		page.Click("#removed .badge")
		page.AwaitText("#removed", "finalized")
		host.Equal(h, "complaints", strings.Join(page.Complaints(), "\n"), "")

		agent.Stop(syscall.SIGTERM)
		page.AwaitText("#offline", "The agent does not answer.")
		h.StopRuntime(syscall.SIGTERM)
		h.StartAgent()
		page.AwaitText("header", "Not ready", "runtime fails")
		host.Equal(h, "the banner is hidden", page.Eval(`document.querySelector("#offline").hidden`), "true")
		host.Equal(h, "the page was loaded", page.Eval("window.loaded"), "once")

		page.Visit("http://rebound.example:10255/")
		page.AwaitText("body", "does not answer under that host name")
	})
}

func TestThePagesHeaderAndTitleShowTrouble(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Apply(h.Pod("web"))
		agent := h.StartAgent()
		page := openPage(h)
		expect := func(title, badge, readyz string, reasons ...string) {
			h.T.Helper()
			page.Await("document.title", title+pageTitle)
			host.Equal(h, "the header", page.Text("header .badge"), badge)
			h.Contains(page.Text("header"), reasons...)
			host.Equal(h, "/readyz", h.Run("curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", host.StatusURL+"/readyz"), readyz)
		}
		page.AwaitText(".pod.good", "default/web")
		expect("", "Ready", "200")

		h.Write(host.ManifestDir+"/bad.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: bad}\nspec:\n  containerz: []\n")
		expect("(1) ", "Ready", "200")
		h.Must(os.Remove(host.ManifestDir + "/bad.yaml"))
		expect("", "Ready", "200")

		h.Must(os.Rename(host.ManifestDir, host.ManifestDir+".away"))
		expect("(1) Not ready · ", "Not ready", "503", "source-file fails", host.ManifestDir)
		look(h, page, "no-folder", browser.Screen{Width: 1060})
		h.Must(os.Rename(host.ManifestDir+".away", host.ManifestDir))
		expect("", "Ready", "200")

		h.SignalRuntime(syscall.SIGSTOP)
		expect("(2) Not ready · ", "Not ready", "503", "runtime fails")
		h.SignalRuntime(syscall.SIGCONT)
		expect("", "Ready", "200")

		// The title is all that shows of a tab out of view. Its long pauses are cut short here.
		page.Eval(`Object.defineProperty(document, "hidden", {value: true})`)
		page.Eval(`window.setTimeout = ((set) => (then, delay) => { window.lastPause = delay; return set(then, 100) })(setTimeout)`)
		page.Await("window.lastPause", "30000")
		agent.Stop(syscall.SIGTERM)
		page.Await("document.title", "(!) No answer · "+pageTitle)
	})
}

func TestTheEndpointAnswersUnderItsOwnNamesAndProfilesOnlyOnRequest(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		code := func(name, route string) string {
			return h.Run("curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", "-H", "Host: "+name, host.StatusURL+route)
		}
		agent := h.StartAgent("--runtime=auto", "--status-hosts=Node.Example.test")
		for name, want := range map[string]string{
			"127.0.0.1:10255": "200", "[::1]:10255": "200", "[::1]": "200", "192.0.2.1": "200", "LOCALHOST:8080": "200", host.NodeName: "200", "node.example.test.:10255": "200",
			"example.test": "403", "localhost.example.test": "403", "127.0.0.1.example.test:10255": "403", ":10255": "403",
		} {
			for _, route := range []string{"/", "/page/overview", "/pods"} {
				host.Equal(h, name+route, code(name, route), want)
			}
		}
		host.Equal(h, "profiles by default", code("localhost", "/debug/pprof/heap"), "404")
		agent.Stop(syscall.SIGTERM)

		h.StartAgent("--runtime=auto", "--profiling")
		h.Contains(h.Status("/debug/pprof/goroutine?debug=1"), "berth/lifecycle")
		host.Equal(h, "the command line", code("localhost", "/debug/pprof/cmdline"), "404")
		host.Equal(h, "profiles under a foreign name", code("example.test", "/debug/pprof/heap"), "403")
	})
}
