package interop

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/api/cluster"
	"berth/test/framework/host"
)

// withoutAdmission turns off the plugins that Berth has no kinds or no use for. admission.script shows what they add.
const withoutAdmission = "--disable-admission-plugins=ServiceAccount,DefaultTolerationSeconds,RuntimeClass,TaintNodesByCondition"

// pair is the two servers under comparison.
type pair struct {
	host              *host.Host
	kubernetes, berth *server
}

func newPair(h *host.Host, kubernetes *host.Kubernetes) pair {
	return pair{h, newServer(h, kubernetes.Config), newServer(h, h.StartControlPlane("--controllers=false").Config)}
}

func (p pair) parse(file, text string) []step {
	steps, err := parseScript(file, text, time.Now())
	p.host.Must(err)
	return steps
}

// complaints plays a step on both servers. It reports each difference that is not known, and each known one that has gone.
func (p pair) complaints(step step) (lines []string) {
	kubernetes, berth := p.kubernetes.play(step), p.berth.play(step)
	if kubernetes["code"] != strconv.Itoa(step.code) {
		lines = append(lines, "Kubernetes answered "+kubernetes["code"])
	}
	found := differences(kubernetes, berth)
	for _, difference := range found {
		if step.known[difference] == "" {
			lines = append(lines, "new: "+difference)
		}
	}
	for _, difference := range slices.Sorted(maps.Keys(step.known)) {
		if !slices.Contains(found, difference) {
			lines = append(lines, "gone: "+difference)
		}
	}
	return lines
}

func (p pair) compare(files ...string) {
	requests, differing, names := 0, 0, sets.New[string]()
	for _, file := range files {
		for _, step := range p.parse(file, p.host.Read(file)) {
			if lines := p.complaints(step); len(lines) > 0 {
				p.host.T.Errorf("%s\n  %s\n  Kubernetes: %.700s\n  Berth: %.700s", step.source, strings.Join(lines, "\n  "),
					p.kubernetes.message, p.berth.message)
			}
			requests, differing = requests+1, differing+min(1, len(step.known))
			names.Insert(slices.Collect(maps.Values(step.known))...)
		}
	}
	p.host.T.Logf("%d requests, %d with known differences: %s", requests, differing, sets.List(names))
	for name := range names {
		p.documented("| `" + name + "` |")
	}
}

func TestBothServersGiveTheSameAnswers(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		files, err := filepath.Glob("testdata/kinds/*.script")
		h.Must(err)
		host.Equal(h, "kinds with a script", len(files), len(cluster.NewCatalog().Snapshot().Resources()))
		p := newPair(h, h.StartKubernetes(withoutAdmission))
		p.compare(files...)
		p.compareDiscovery()
	})
}

// compareDiscovery covers the kinds that Berth serves, with all their subresources.
func (p pair) compareDiscovery() {
	kubernetes, berth := answer{}, answer{}
	paths := sets.New("/api/v1")
	for _, resource := range cluster.NewCatalog().Snapshot().Resources() {
		if resource.Group != "" {
			paths.Insert("/apis/" + resource.GroupVersion().String())
		}
	}
	for path := range paths {
		p.kubernetes.addResources(kubernetes, path)
		p.berth.addResources(berth, path)
	}
	maps.DeleteFunc(kubernetes, func(name, _ string) bool {
		parent, _, _ := strings.Cut(strings.TrimSuffix(name, " verbs"), "/")
		return berth[parent] == ""
	})
	var names []string
	for _, line := range differences(kubernetes, berth) {
		name, _, _ := strings.Cut(line, ":")
		// A missing subresource lacks its verbs too.
		if resource := strings.TrimSuffix(name, " verbs"); resource == name || berth[resource] != "" {
			names = append(names, name)
			p.documented("`" + resource + "`")
		}
	}
	host.Equal(p.host, "differences in discovery", strings.Join(names, ", "),
		"namespaces/finalize verbs, nodes/proxy verbs, pods/proxy, services/proxy")
}

func (p pair) documented(text string) {
	if !strings.Contains(p.host.Read("../../docs/api.md"), text) {
		p.host.T.Errorf("docs/api.md does not describe the difference %s", text)
	}
}

func TestKubernetesAdmissionAddsOnlyWhatIsDocumented(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		kubernetes := h.StartKubernetes()
		kubernetes.Kubectl("create", "serviceaccount", "default")
		newPair(h, kubernetes).compare("testdata/admission.script")
	})
}

// tamperer rewrites a server's responses.
type tamperer struct {
	next     http.RoundTripper
	from, to string
}

func (t tamperer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func(body io.Closer) { _ = body.Close() }(response.Body)
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), t.from, t.to)))
	if strconv.Itoa(response.StatusCode) == t.from {
		response.StatusCode, err = strconv.Atoi(t.to)
	}
	return response, err
}

func TestTheComparisonFindsEachKindOfDifference(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		p := newPair(h, h.StartKubernetes(withoutAdmission))
		honest := p.berth.client.Transport
		for i, test := range []struct{ request, from, to, want string }{
			{"create 201", "nothing", "nothing", ""},
			{"create 201", `"ClusterFirst"`, `"Default"`, `new: spec.dnsPolicy: "ClusterFirst" | "Default"`},
			{"create 201", `"enableServiceLinks":true`, `"extra":{}`, "new: spec.enableServiceLinks: true | -; new: spec.extra: - | {}"},
			{"create 201", `"0/1"`, `"1/1"`, `new: cell Ready: "0/1" | "1/1"`},
			{"create 201", `"name":"Ready","type":"string"`, `"name":"Ready","type":"integer"`, "new: column[1]: Ready string  0 | Ready integer  0"},
			{"create 422 spec: {hostname: a.b}", "spec.hostname", "spec.subdomain", "new: blames: spec.hostname | spec.subdomain"},
			{"create 422 spec: {hostname: a.b}", "422", "400", "new: code: 422 | 400"},
			{"create 201 spec: {hostname: a.b}", "nothing", "nothing", "Kubernetes answered 422"},
			{"create 201\n! mended code: 201 | 422", "nothing", "nothing", "gone: code: 201 | 422"},
		} {
			p.berth.client.Transport = tamperer{honest, test.from, test.to}
			steps := p.parse("inline", fmt.Sprintf("collection /api/v1/namespaces/default/pods\n"+
				"base metadata: {name: pod-%d}, spec: {containers: [{name: app, image: app}]}\n%s", i, test.request))
			host.Equal(h, test.request+" with "+test.to, strings.Join(p.complaints(steps[0]), "; "), test.want)
		}
	})
}
