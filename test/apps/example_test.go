package apps

import (
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/example"
	"berth/test/framework/host"
	"berth/test/framework/load"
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

func TestTheExampleRunsFromOneFolder(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		outside := h.Outside()
		files := example.Install(h)
		h.Contains(berth(h, "validate --strict "+host.ManifestDir), "3 workloads")
		agent := h.StartAgent()
		settle(h)
		host.Equal(h, "the first visit", visit(h, outside.Get, exampleURL, example.Greeting), 1)
		visit(h, h.Get, "http://localhost"+example.Port)
		h.Apply(h.Pod("stranger"))
		h.Contains(h.Evidence.Ask("stranger", "resolve", "A db"), "10.")
		h.Must(host.Outcomes(host.Not(h.Reaches("stranger", "http://db:6379")), h.Reaches("stranger", "http://web/ready")))
		h.Delete("stranger")
		h.AwaitGone("stranger")
		clusterIP := get[v1.Service](h, "svc/web").Spec.ClusterIP

		fromOutside := load.Start(func() (string, error) { return outside.Get(exampleURL) })
		fromNode := load.Start(func() (string, error) { return h.Get("http://" + clusterIP) })
		greet := func(greeting string) string { return strings.Replace(files["web.yaml"], example.Greeting, greeting, 1) }
		for edit := range 10 {
			greeting := fmt.Sprint("Edit ", edit)
			save(h, "web.yaml", greet(greeting))
			if edit == 5 {
				awaitOutput(h, "describe deploy/web", "Revision:    7")
				agent.Crash(func() {})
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

		agent.Crash(func() { h.Must(os.RemoveAll(host.RootDir)) })
		settle(h)
		host.Equal(h, "the containers after the root folder was lost", containers(h), serving)
		expectNoFailure(h, "from outside", fromOutside)
		expectNoFailure(h, "from the node", fromNode)

		h.Contains(berth(h, "run cronjob/dump"), "Transfer finished with success")
		h.Contains(h.Shell("head -c 5 /var/lib/berth-volumes/*/data/visits.rdb"), "REDIS")
		h.Contains(berth(h, "describe cronjob/dump"), "Its last run has completed", "Next run:", "02:30")
		visits := visit(h, outside.Get, exampleURL)

		agent.Crash(h.Reboot)
		settle(h)
		host.Equal(h, "the visit after a power cut", visit(h, h.Get, "http://"+clusterIP, "Edit 9"), visits+1)

		remove(h, "db.yaml", "dump.yaml")
		awaitOutput(h, "volumes", "default/data-db-0  Orphaned", "default/dumps      Orphaned")
		save(h, "db.yaml", files["db.yaml"])
		settle(h)
		h.Eventually(func() error {
			_, err := h.Get(exampleURL + "/ready")
			return err
		})
		host.Equal(h, "the visit after the database's manifest was away", visit(h, h.Get, exampleURL), visits+2)
		h.Contains(berthFails(h, "volumes delete data-db-0"), "out of the manifests")
		h.Contains(berth(h, "volumes delete dumps"), "to the trash")
	})
}
