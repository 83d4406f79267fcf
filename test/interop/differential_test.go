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

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/api/cluster"
	"berth/test/framework/host"
)

// withoutDefaultTaints turns off the two default plugins that would add to every pod and every Node. defaults.script shows what they add.
const withoutDefaultTaints = "--disable-admission-plugins=DefaultTolerationSeconds,TaintNodesByCondition"

// pair is the two servers under comparison.
type pair struct {
	host              *host.Host
	kubernetes, berth *server
}

// newPair runs no controllers, so it makes the default namespace's account. That mounts no token, which would hide a case's own volumes.
func newPair(h *host.Host, kubernetes *host.Kubernetes) pair {
	p := pair{h, newServer(h, kubernetes.Config), newServer(h, h.StartControlPlane("--controllers=false").Config)}
	p.create("/api/v1/namespaces/default/serviceaccounts", &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}, AutomountServiceAccountToken: new(false)})
	return p
}

func (p pair) servers() []*server { return []*server{p.kubernetes, p.berth} }

// create stores an object on both servers.
func (p pair) create(collection string, object runtime.Object) {
	for _, s := range p.servers() {
		post(s, collection, object)
	}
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
	if step.warns != nil && kubernetes["warns"] != *step.warns {
		lines = append(lines, "Kubernetes warned of: "+kubernetes["warns"])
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
		p := newPair(h, h.StartKubernetes(withoutDefaultTaints))
		files := p.scripts("kinds/*")
		host.Equal(h, "kinds with a script", len(files), len(cluster.NewCatalog().Snapshot().Resources()))
		p.compare(files...)
		p.compareDiscovery()
	})
}

func (p pair) documented(text string) {
	if !strings.Contains(p.host.Read("../../docs/api.md")+p.host.Read("../../docs/differences.md"), text) {
		p.host.T.Errorf("neither docs/api.md nor docs/differences.md describes the difference %s", text)
	}
}

func (p pair) scripts(pattern string) []string {
	files, err := filepath.Glob("testdata/" + pattern + ".script")
	p.host.Must(err)
	if len(files) == 0 {
		p.host.T.Fatalf("no script matches %s", pattern)
	}
	return files
}

func TestKubernetesAdmissionAddsOnlyWhatIsDocumented(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		p := newPair(h, h.StartKubernetes())
		p.compare(p.scripts("defaults")...)
	})
}

func TestBothServersAdmitAndWarnAlike(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		p := newPair(h, h.StartKubernetes(withoutDefaultTaints))
		p.compare(p.scripts("admission/*")...)
		p.compare(p.scripts("warnings")...)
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
	for i, warning := range response.Header["Warning"] {
		response.Header["Warning"][i] = strings.ReplaceAll(warning, t.from, t.to)
	}
	if strconv.Itoa(response.StatusCode) == t.from {
		response.StatusCode, err = strconv.Atoi(t.to)
	}
	return response, err
}

func TestTheComparisonFindsEachKindOfDifference(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		p := newPair(h, h.StartKubernetes(withoutDefaultTaints))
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
			{"create 201 spec: {imagePullSecrets: [{}]}\nwarns spec.imagePullSecrets[0].name", "[0].name", "[1].name",
				"new: warns: spec.imagePullSecrets[0].name | spec.imagePullSecrets[1].name"},
			{"create 201 spec: {imagePullSecrets: [{}]}\nwarns", "nothing", "nothing", "Kubernetes warned of: spec.imagePullSecrets[0].name"},
			{"create 201\n! mended code: 201 | 422", "nothing", "nothing", "gone: code: 201 | 422"},
		} {
			p.berth.client.Transport = tamperer{honest, test.from, test.to}
			steps := p.parse("inline", fmt.Sprintf("collection /api/v1/namespaces/default/pods\n"+
				"base metadata: {name: pod-%d}, spec: {containers: [{name: app, image: app}]}\n%s", i, test.request))
			host.Equal(h, test.request+" with "+test.to, strings.Join(p.complaints(steps[0]), "; "), test.want)
		}
	})
}
