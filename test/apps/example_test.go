package apps

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/example"
	"berth/test/framework/host"
	"berth/test/framework/load"
	"berth/test/framework/pebble"
	"berth/test/framework/visitor"
)

const exampleURL = "http://" + host.NodeIP + example.Port

// visit asks once: after wait, no request may fail.
func visit(h *host.Host, get func(string) (string, error), url string, parts ...string) int {
	h.T.Helper()
	page, err := get(url)
	h.Must(err)
	h.Contains(page, parts...)
	return example.Visit(page)
}

func expectNoFailure(h *host.Host, what string, requests *load.Load) {
	h.T.Helper()
	result := requests.Stop()
	h.T.Logf("%s: %s", what, result)
	if result.Failed > 0 || result.Sent == 0 {
		h.T.Errorf("%s: %s", what, result)
	}
}

// restartAll kills the agent, whose next run replaces the helper as after an upgrade. Then it has the helper end.
func restartAll(h *host.Host, agent *host.Agent) {
	h.T.Helper()
	before := h.AwaitHelper(0)
	h.InstallRelease()
	agent.Crash(func() {})
	upgraded := h.AwaitHelper(before)
	h.Must(syscall.Kill(upgraded, syscall.SIGTERM))
	h.AwaitHelper(upgraded)
}

func TestTheExampleRunsFromOneFolder(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		outside := h.Outside()
		files := example.Install(h)
		h.Contains(berth(h, "validate --strict "+host.ManifestDir), "3 workloads")
		server := pebble.Start(h, 90*24*time.Hour)
		server.Resolve(example.Name, host.NodeIP)
		h.InstallRelease()
		agent := h.StartAgent(pebble.Flag)
		settle(h)
		host.Equal(h, "the first visit", visit(h, outside.Get, exampleURL, example.Greeting), 1)
		visit(h, h.Get, "http://localhost"+example.Port)
		visit(h, visitor.Visitor{From: h.InNetwork, Address: "127.0.0.1"}.Get, "http://visits.localhost", example.Greeting)
		save(h, "ingress.yaml", example.WithHTTPS(h))
		byName := visitor.Visitor{From: outside.InNetwork, Address: host.NodeIP, Roots: server.Roots}
		awaitAnswer(h, byName.Get, example.URL, example.Greeting)
		h.Apply(h.Pod("stranger"))
		h.Contains(h.Evidence.Ask("stranger", "resolve", "A db"), "10.")
		h.Must(host.Outcomes(host.Not(h.Reaches("stranger", "http://db:6379")), h.Reaches("stranger", "http://web/ready")))
		h.Delete("stranger")
		h.AwaitGone("stranger")
		clusterIP := get[v1.Service](h, "svc/web").Spec.ClusterIP

		fromOutside := load.Start(func() (string, error) { return outside.Get(exampleURL) })
		fromNode := load.Start(func() (string, error) { return h.Get("http://" + clusterIP) })
		browser := byName.Browser()
		overHTTPS := load.Start(func() (string, error) { return byName.Get(example.URL) })
		overHTTP2 := load.Start(func() (string, error) { return visitor.Get(browser, example.URL) })
		greet := func(greeting string) string { return strings.Replace(files["web.yaml"], example.Greeting, greeting, 1) }
		for edit := range 10 {
			greeting := fmt.Sprint("Edit ", edit)
			save(h, "web.yaml", greet(greeting))
			if edit == 5 {
				awaitOutput(h, "describe deploy/web", "Revision:    7")
				restartAll(h, agent)
			}
			settle(h)
			visit(h, outside.Get, exampleURL, greeting)
		}

		// Neither a version that crashes nor a broken file takes the site down.
		serving := containers(h)
		save(h, "web.yaml", strings.Replace(greet("Crashes"), "imagePullPolicy: Never", "imagePullPolicy: Never\n          command: [/absent]", 1))
		awaitOutput(h, "get deploy", "the old one goes on serving with 2 pods", "/absent")
		h.Contains(berthFails(h, "wait --timeout 1s"), "Deployment default/web: The new version does not come up")
		save(h, "web.yaml", strings.Replace(greet("Typo"), "image:", "imag:", 1))
		h.Contains(berthFails(h, "wait"), "web.yaml", "imag")
		h.Contains(berth(h, "describe web"), "Its manifest has an error")
		save(h, "web.yaml", greet("Edit 9"))
		settle(h)
		// The pod that crashes has been deleted by now, but its status may not say so yet.
		h.Eventually(func() error {
			if now := containers(h); now != serving {
				return fmt.Errorf("the containers after the undo are\n%s\nin place of\n%s", now, serving)
			}
			return nil
		})

		expectNoFailure(h, "over HTTPS", overHTTPS)
		expectNoFailure(h, "over HTTP/2", overHTTP2)
		host.Equal(h, "the certificates that were issued", server.Issued(), 1)
		agent.Crash(func() { h.Must(os.RemoveAll(host.RootDir)) })
		settle(h)
		host.Equal(h, "the containers after the root folder was lost", containers(h), serving)
		expectNoFailure(h, "from outside", fromOutside)
		expectNoFailure(h, "from the node", fromNode)

		h.Contains(berth(h, "run cronjob/dump"), "Transfer finished with success")
		h.Contains(h.Shell("head -c 5 /var/lib/berth-volumes/*/data/visits.rdb"), "REDIS")
		h.Contains(berth(h, "describe cronjob/dump"), "Its last run has completed", "Next run:", "02:30")
		awaitAnswer(h, byName.Get, example.URL, "Edit 9")
		visits := visit(h, outside.Get, exampleURL)

		// The power cut ends the ACME server too, so the certificate must come from the disk.
		agent.Crash(h.Reboot)
		settle(h)
		host.Equal(h, "the visit after a power cut", visit(h, h.Get, "http://"+clusterIP, "Edit 9"), visits+1)
		visit(h, visitor.Visitor{From: h.InNetwork, Address: host.NodeIP, Roots: server.Roots}.Get, example.URL, "Edit 9")

		remove(h, "db.yaml", "dump.yaml")
		awaitOutput(h, "volumes", "default/data-db-0  Orphaned", "default/dumps      Orphaned")
		save(h, "db.yaml", files["db.yaml"])
		settle(h)
		h.Eventually(func() error {
			_, err := h.Get(exampleURL + "/ready")
			return err
		})
		host.Equal(h, "the visit after the database's manifest was away", visit(h, h.Get, exampleURL), visits+3)
		h.Contains(berthFails(h, "volumes delete data-db-0"), "out of the manifests")
		h.Contains(berth(h, "volumes delete dumps"), "to the trash")
	})
}
