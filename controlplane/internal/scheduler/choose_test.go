package scheduler

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"berth/internal/api/podspec"
)

// parse lays YAML that lacks its outer braces over an object.
func parse[T any](t testing.TB, object *T, text string) *T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(text, "\t", " ")+"}"), object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return object
}

func testNode(t testing.TB, name, text string) *v1.Node {
	node := parse(t, &v1.Node{}, fmt.Sprintf(`metadata: {name: %s, labels: {host: %[1]s}},
		status: {allocatable: {cpu: 2, memory: 2Gi, pods: 100}, conditions: [{type: Ready, status: "True"}]}`, name))
	return parse(t, node, text)
}

func testPod(t testing.TB, name, text string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default", UID: types.UID(name)}}
	parse(t, pod, text)
	if len(pod.Spec.Containers) == 0 {
		pod.Spec.Containers = []v1.Container{{Image: "web"}}
	}
	podspec.SetDefaults(pod)
	return pod
}

func TestChoice(t *testing.T) {
	const (
		east, west = "metadata: {labels: {zone: east}}", "metadata: {labels: {zone: west}}"
		web        = "metadata: {labels: {app: web}}, "
		leaving    = `metadata: {labels: {app: web}, deletionTimestamp: "2020-01-01T00:00:00Z"}, `
		owned      = "metadata: {ownerReferences: [{uid: set, controller: true}]}, "
		onA, onB   = "spec: {nodeName: a}", "spec: {nodeName: b}"
		ofWeb      = "topologyKey: zone, labelSelector: {matchLabels: {app: web}}"
		hasImage   = `status: {images: [{names: ["docker.io/library/web:latest"]}]}`
	)
	spec := func(parts ...string) string { return "spec: {" + strings.Join(parts, ", ") + "}" }
	asks := func(requests string) string {
		return "containers: [{image: web, resources: {requests: {" + requests + "}}}]"
	}
	port := func(more string) string { return "containers: [{ports: [{hostPort: 80, " + more + "}]}]" }
	taint := func(effect string) string { return "spec: {taints: [{key: k, value: v, effect: " + effect + "}]}" }
	condition := func(kind string) string {
		return `status: {conditions: [{type: Ready, status: "True"}, {type: ` + kind + `, status: "True"}]}`
	}
	requires := func(kind, term string) string {
		return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [{" + term + "}]}}"
	}
	prefers := func(kind string) string {
		return "affinity: {" + kind + ": {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, podAffinityTerm: {" + ofWeb + "}}]}}"
	}
	spreads := func(when, more string) string {
		return "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: " + when + ", " + ofWeb + ", " + more + "}]"
	}
	type list = []string
	for name, c := range map[string]struct {
		// nodes are named a, b and so on. Among equals, a wins.
		nodes, placed list
		pod, want     string
	}{
		"an exact fit":             {list{""}, list{spec("nodeName: a", asks("cpu: 1500m"))}, spec(asks("cpu: 500m")), "a"},
		"every shortage is named":  {list{""}, nil, spec(asks("cpu: 2001m, memory: 3Gi, x.io/gpu: 1")), "insufficient cpu (1), insufficient memory (1), insufficient x.io/gpu (1)"},
		"a huge request":           {list{""}, nil, spec(asks("cpu: 8E")), "insufficient cpu (1)"},
		"an extended resource":     {list{"", "status: {allocatable: {x.io/gpu: 1}}"}, nil, spec(asks("x.io/gpu: 1")), "b"},
		"no request, a full node":  {list{""}, list{spec("nodeName: a", asks("cpu: 3"))}, "", "a"},
		"an init container":        {list{""}, nil, spec("initContainers: [{resources: {requests: {cpu: 2}}}]", asks("cpu: 2")), "a"},
		"a sidecar":                {list{""}, nil, spec("initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}]", asks("cpu: 2")), "insufficient cpu (1)"},
		"overhead":                 {list{""}, nil, spec("overhead: {cpu: 1m}", asks("cpu: 2")), "insufficient cpu (1)"},
		"the pod limit":            {list{"status: {allocatable: {pods: 1}}"}, list{onA}, "", "pod limit reached (1)"},
		"a terminating pod holds":  {list{""}, list{leaving + spec("nodeName: a", port(""))}, spec(port("")), "host port 80/TCP in use (1)"},
		"a finished pod does not":  {list{""}, list{"status: {phase: Failed}, " + spec("nodeName: a", port(""))}, spec(port("")), "a"},
		"another protocol":         {list{""}, list{spec("nodeName: a", port(""))}, spec(port("protocol: UDP")), "a"},
		"another address":          {list{""}, list{spec("nodeName: a", port("hostIP: 10.0.0.1"))}, spec(port("hostIP: 10.0.0.2")), "a"},
		"a node selector":          {list{east, west}, nil, spec("nodeSelector: {zone: west}"), "b"},
		"a daemon's affinity":      {list{"", ""}, nil, spec("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [b]}]}]}}}"), "b"},
		"taints":                   {list{taint("NoSchedule"), taint("NoExecute")}, nil, spec("tolerations: [{key: k, value: other}]"), "untolerated taint k (2)"},
		"a toleration for no time": {list{taint("NoExecute")}, nil, spec("tolerations: [{key: k, value: v, tolerationSeconds: 0}]"), "untolerated taint k (1)"},
		"a toleration":             {list{taint("NoExecute")}, nil, spec("tolerations: [{key: k, value: v}]"), "a"},
		"conditions before taints": {list{"spec: {unschedulable: true}", "status: {conditions: []}", "status: {conditions: [{type: Ready, status: Unknown}]}"}, nil, "", "cordoned (1), not ready (1), unreachable (1)"},
		"a tolerated cordon":       {list{"spec: {unschedulable: true}"}, nil, spec("tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]"), "a"},
		"pressure, best effort":    {list{condition("MemoryPressure"), condition("DiskPressure"), ""}, nil, "", "c"},
		"pressure, with requests":  {list{condition("DiskPressure"), condition("MemoryPressure")}, nil, spec(asks("cpu: 1")), "b"},

		"affinity, by domain":         {list{east, west, west}, list{web + onB}, spec(requires("podAffinity", ofWeb)), "c"},
		"affinity, to nobody":         {list{east}, nil, spec(requires("podAffinity", ofWeb)), "pod affinity not met (1)"},
		"affinity, the first of them": {list{"", east}, nil, web + spec(requires("podAffinity", ofWeb)), "b"},
		"affinity, the second":        {list{east, west}, list{web + onB}, web + spec(requires("podAffinity", ofWeb)), "b"},
		"another namespace":           {list{east}, list{"metadata: {namespace: team, labels: {app: web}}, " + onA}, spec(requires("podAntiAffinity", ofWeb)), "a"},
		"a named namespace":           {list{east}, list{"metadata: {namespace: team, labels: {app: web}}, " + onA}, spec(requires("podAffinity", ofWeb+", namespaces: [team]")), "a"},
		"a selected namespace":        {list{east, west}, list{web + onA, "metadata: {namespace: team, labels: {app: web}}, " + onB}, spec(requires("podAffinity", ofWeb+", namespaceSelector: {matchLabels: {tier: gold}}")), "b"},
		"anti-affinity":               {list{east, east}, list{leaving + onA}, spec(requires("podAntiAffinity", ofWeb)), "pod anti-affinity not met (2)"},
		"anti-affinity, no label":     {list{""}, list{web + onA}, spec(requires("podAntiAffinity", ofWeb)), "a"},
		"another's anti-affinity":     {list{east}, list{spec("nodeName: a", requires("podAntiAffinity", ofWeb))}, web, "another pod's anti-affinity (1)"},

		"spread":                    {list{east, east, west}, list{web + onA, "spec: {nodeName: c}"}, web + spec(spreads("DoNotSchedule", "")), "c"},
		"spread, terminating":       {list{east}, list{leaving + onA}, web + spec(spreads("DoNotSchedule", "minDomains: 2")), "a"},
		"spread, minDomains":        {list{east, ""}, list{web + onA}, web + spec(spreads("DoNotSchedule", "minDomains: 2")), "topology spread lacks the label zone (1), topology spread too uneven over zone (1)"},
		"spread, not of its own":    {list{east}, list{web + onA}, spec(spreads("DoNotSchedule", "minDomains: 2")), "a"},
		"spread, affinity honoured": {list{east, west}, list{web + onA}, web + spec("nodeSelector: {zone: east}", spreads("DoNotSchedule", "")), "a"},
		"spread, affinity ignored":  {list{east, west}, list{web + onA}, web + spec("nodeSelector: {zone: east}", spreads("DoNotSchedule", "nodeAffinityPolicy: Ignore")), "node selector or node affinity not met (1), topology spread too uneven over zone (1)"},
		"spread, taints ignored":    {list{east, west + ", " + taint("NoSchedule")}, list{web + onA}, web + spec(spreads("DoNotSchedule", "")), "topology spread too uneven over zone (1), untolerated taint k (1)"},
		"spread, taints honoured":   {list{east, west + ", " + taint("NoSchedule")}, list{web + onA}, web + spec(spreads("DoNotSchedule", "nodeTaintsPolicy: Honor")), "a"},

		"ScheduleAnyway":           {list{"", east, east, west}, list{web + onB}, web + spec(spreads("ScheduleAnyway", "")), "d"},
		"ScheduleAnyway, anyway":   {list{""}, nil, web + spec(spreads("ScheduleAnyway", "")), "a"},
		"PreferNoSchedule":         {list{taint("PreferNoSchedule"), ""}, list{onB}, "", "b"},
		"PreferNoSchedule, anyway": {list{taint("PreferNoSchedule")}, nil, "", "a"},
		"preferred node affinity":  {list{east, west}, list{owned + onB}, owned + spec("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [west]}]}}]}}"), "b"},
		"preferred affinity":       {list{east, west}, list{web + onB}, spec(prefers("podAffinity")), "b"},
		"preferred anti-affinity":  {list{east, west}, list{web + onA, onB, onB}, spec(prefers("podAntiAffinity")), "b"},
		"another's preference":     {list{east, west}, list{spec("nodeName: b", prefers("podAffinity"))}, web, "b"},
		"replicas before images":   {list{hasImage, ""}, list{owned + onA, onB, onB}, owned, "b"},
		"the image":                {list{"", hasImage}, list{onB}, "", "b"},
		"the image, within limits": {list{hasImage, ""}, list{spec("nodeName: a", asks("cpu: 1"))}, "", "b"},
		"the emptier node":         {list{"", ""}, list{spec("nodeName: a", asks("memory: 1Gi")), onB, onB}, "", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue()
			q.namespaceChanged(nil, parse(t, &v1.Namespace{}, "metadata: {name: team, labels: {tier: gold}}"))
			for i, node := range c.nodes {
				q.nodeChanged(nil, testNode(t, string(rune('a'+i)), node))
			}
			for i, pod := range c.placed {
				q.podChanged(nil, testPod(t, fmt.Sprint("placed", i), pod))
			}
			node, why := q.choose(requestOf(podInfoOf(testPod(t, "new", c.pod))), nil)
			if got := cmp.Or(node, strings.TrimPrefix(why, fmt.Sprintf("0/%d nodes fit: ", len(c.nodes)))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// BenchmarkSchedule fills each node with 30 pods, of owners that have 100 each.
func BenchmarkSchedule(b *testing.B) {
	for _, kind := range [][2]string{
		{"plain", ""},
		{"spread", "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: host, labelSelector: {matchLabels: {app: APP}}}]"},
	} {
		for _, count := range []int{50, 500} {
			b.Run(fmt.Sprint(kind[0], "/", count, "nodes"), func(b *testing.B) {
				var nodes []*v1.Node
				var pods []*v1.Pod
				for i := range count {
					nodes = append(nodes, testNode(b, fmt.Sprint("node", i), ""))
				}
				for i := range 30 * count {
					pods = append(pods, testPod(b, fmt.Sprint(i), strings.ReplaceAll(`metadata: {labels: {app: APP}, ownerReferences: [{uid: APP, controller: true}]},
						spec: {containers: [{image: web, resources: {requests: {cpu: 10m, memory: 10Mi}}}], `+kind[1]+"}", "APP", fmt.Sprint("app", i/100))))
				}
				for b.Loop() {
					q := newQueue()
					for _, node := range nodes {
						q.nodeChanged(nil, node)
					}
					for _, pod := range pods {
						q.podChanged(nil, pod)
						q.schedule(func(*v1.Pod, result) {})
					}
					if len(q.waiting) > 0 {
						b.Fatalf("%d pods wait", len(q.waiting))
					}
				}
				b.ReportMetric(float64(b.N*len(pods))/b.Elapsed().Seconds(), "pods/s")
			})
		}
	}
}
