package quota

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// parse takes the inside of a YAML flow mapping.
func parse[T any](t *testing.T, fields string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &object); err != nil {
		t.Fatalf("parsing %s: %v", fields, err)
	}
	return &object
}

func show(amounts v1.ResourceList) string {
	var texts []string
	for _, name := range sortedNames(amounts) {
		texts = append(texts, fmt.Sprintf("%s=%s", name, new(amounts[name])))
	}
	return strings.Join(texts, " ")
}

func TestWhatAPodUses(t *testing.T) {
	const (
		counted  = "count/pods=1 limits.cpu=2 pods=1 requests.cpu=1"
		released = "count/pods=1 limits.cpu=0 pods=0 requests.cpu=0"
		outside  = "count/pods=0 limits.cpu=0 pods=0 requests.cpu=0"
	)
	now := time.Date(2020, 1, 1, 0, 1, 0, 0, time.UTC)
	for _, test := range []struct{ scopes, pod, want string }{
		{"", "", counted},
		{"", "status: {phase: Succeeded}", released},
		{"", "status: {phase: Failed}", released},
		{"", `metadata: {deletionTimestamp: "2020-01-01T00:00:31Z", deletionGracePeriodSeconds: 30}`, counted},
		{"", `metadata: {deletionTimestamp: "2020-01-01T00:00:30Z", deletionGracePeriodSeconds: 30}`, released},
		{"scopes: [NotBestEffort, NotTerminating]", "", counted},
		{"scopes: [NotBestEffort, Terminating]", "", outside},
		{"scopes: [BestEffort]", "", outside},
		{"scopes: [PriorityClass]", "", outside},
		{"scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [high]}]}", "", counted},
		{"scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}", "", outside},
	} {
		limit := parse[v1.ResourceQuota](t, "spec: {hard: {count/pods: 9, pods: 9, requests.cpu: 9, limits.cpu: 9, secrets: 9}, "+test.scopes+"}")
		pod := parse[v1.Pod](t, "spec: {containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 2}}}]}, "+test.pod)
		if got := show(Used(limit, v1.Resource("pods"), now, pod)); got != test.want {
			t.Errorf("%s with %s: got %s, want %s", test.pod, test.scopes, got, test.want)
		}
	}
}

func TestUnstated(t *testing.T) {
	limit := parse[v1.ResourceQuota](t, "spec: {hard: {cpu: 1, limits.memory: 1Gi, requests.ephemeral-storage: 1Gi}}")
	for spec, want := range map[string]string{
		"containers: [{name: a, resources: {requests: {cpu: 0}, limits: {memory: 1}}}]":          "",
		"containers: [{name: a}], resources: {requests: {cpu: 1}, limits: {memory: 1}}":          "",
		"containers: [{name: a, resources: {requests: {cpu: 1, memory: 1}}}]":                    "limits.memory for: a",
		"initContainers: [{name: a}], containers: [{name: b, resources: {limits: {memory: 1}}}]": "cpu for: a,b; limits.memory for: a",
	} {
		if got := strings.Join(Unstated(limit, parse[v1.Pod](t, "spec: {"+spec+"}")), "; "); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestDefaultsFillOnlyWhatIsMissing(t *testing.T) {
	pod := parse[v1.Pod](t, "spec: {containers: [{name: a, resources: {limits: {cpu: 3}}}]}")
	ApplyDefaults(pod, parse[v1.LimitRange](t, "spec: {limits: [{type: Container, default: {cpu: 2, memory: 1Gi}, defaultRequest: {cpu: 1}}]}"))
	resources := pod.Spec.Containers[0].Resources
	if got := show(resources.Requests) + ", " + show(resources.Limits); got != "cpu=1, cpu=3 memory=1Gi" {
		t.Errorf("got %s", got)
	}
}

func TestBoundsOfTwoEqualContainers(t *testing.T) {
	for _, test := range []struct {
		limit, resources string
		broken           int
	}{
		{"type: Container, min: {cpu: 1}, max: {cpu: 2}", "requests: {cpu: 1}, limits: {cpu: 2}", 0},
		{"type: Container, min: {cpu: 1}, max: {cpu: 2}", "", 4},
		{"type: Container, min: {cpu: 1}", "requests: {cpu: 999m}", 2},
		{"type: Container, max: {cpu: 2}", "limits: {cpu: 2001m}", 2},
		{"type: Container, maxLimitRequestRatio: {cpu: 3}", "requests: {cpu: 100m}, limits: {cpu: 300m}", 0},
		{"type: Container, maxLimitRequestRatio: {cpu: 3}", "requests: {cpu: 100m}, limits: {cpu: 301m}", 2},
		{"type: Pod, min: {cpu: 2}", "requests: {cpu: 1}", 0},
		{"type: Pod, max: {cpu: 3}", "limits: {cpu: 2}", 1},
		{"type: PersistentVolumeClaim, min: {storage: 1}", "", 0},
	} {
		pod := parse[v1.Pod](t, fmt.Sprintf("spec: {containers: [{resources: {%s}}, {resources: {%[1]s}}]}", test.resources))
		if got := CheckBounds(pod, parse[v1.LimitRange](t, "spec: {limits: [{"+test.limit+"}]}")); len(got) != test.broken {
			t.Errorf("%s against %s: got %v, want %d errors", test.resources, test.limit, got, test.broken)
		}
	}
}
