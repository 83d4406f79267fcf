package podspec

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// podFromYAML reads a pod named web whose spec has the given fields, in flow style.
func podFromYAML(t *testing.T, spec string) *v1.Pod {
	t.Helper()
	pod := &v1.Pod{}
	if err := yaml.UnmarshalStrict([]byte("metadata: {name: web}\nspec: {"+spec+"}"), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestDefaultsAreTheAPIServers(t *testing.T) {
	got := podFromYAML(t, `hostNetwork: true, serviceAccount: old,
  initContainers: [{image: a}],
  containers: [{image: "a:1", ports: [{containerPort: 80}],
    env: [{valueFrom: {fieldRef: {}}}],
    resources: {limits: {cpu: 100u, memory: 2Mi}, requests: {memory: 1Mi}},
    readinessProbe: {httpGet: {}}, lifecycle: {preStop: {httpGet: {}}}}],
  volumes: [{}, {hostPath: {}}, {secret: {}}, {configMap: {defaultMode: 0}}]`)
	const message = "terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File"
	want := podFromYAML(t, `hostNetwork: true, serviceAccount: old, serviceAccountName: old,
  restartPolicy: Always, dnsPolicy: ClusterFirst, schedulerName: default-scheduler,
  securityContext: {}, enableServiceLinks: true, terminationGracePeriodSeconds: 30,
  initContainers: [{image: a, imagePullPolicy: Always, `+message+`}],
  containers: [{image: "a:1", imagePullPolicy: IfNotPresent, `+message+`,
    ports: [{containerPort: 80, hostPort: 80, protocol: TCP}],
    env: [{valueFrom: {fieldRef: {apiVersion: v1}}}],
    resources: {limits: {cpu: 1m, memory: 2Mi}, requests: {cpu: 1m, memory: 1Mi}},
    readinessProbe: {httpGet: {path: /, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3},
    lifecycle: {preStop: {httpGet: {path: /, scheme: HTTP}}}}],
  volumes: [{emptyDir: {}}, {hostPath: {type: ""}}, {secret: {defaultMode: 420}}, {configMap: {defaultMode: 0}}]`)
	want.Namespace = "default"
	for round := range 2 {
		SetDefaults(got)
		if !equality.Semantic.DeepEqual(got, want) {
			t.Fatalf("round %d: got %v\nwant %v", round, got, want)
		}
	}
}

func TestAWrittenGracePeriodStaysUnlessNegative(t *testing.T) {
	for written, want := range map[int64]int64{0: 0, 5: 5, -3: 1} {
		pod := &v1.Pod{Spec: v1.PodSpec{TerminationGracePeriodSeconds: &written}}
		SetDefaults(pod)
		if *pod.Spec.TerminationGracePeriodSeconds != want {
			t.Errorf("%d became %d, want %d", written, *pod.Spec.TerminationGracePeriodSeconds, want)
		}
	}
}

func TestTheDefaultPullPolicyFollowsTheTag(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]v1.PullPolicy{
		"a": v1.PullAlways, "a:latest": v1.PullAlways, "localhost:5000/a": v1.PullAlways, "a:latest" + digest: v1.PullAlways,
		"a:1": v1.PullIfNotPresent, "a" + digest: v1.PullIfNotPresent,
	} {
		if got := defaultPullPolicy(image); got != want {
			t.Errorf("%s: %s, want %s", image, got, want)
		}
	}
}
