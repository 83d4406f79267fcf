package staticpod

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/podconfig/internal/sourcetest"
)

func static(t *testing.T, text, source, node string) *v1.Pod {
	t.Helper()
	objects, err := manifest.Parse("pod.yaml", []byte(text))
	sourcetest.Must(t, err)
	pod, err := New(objects.Pods[0], source, node)
	sourcetest.Must(t, err)
	return pod
}

func TestTheUIDFollowsTheSpecAndNothingElse(t *testing.T) {
	for name, test := range map[string]struct {
		old, new string
		same     bool
	}{
		"unchanged":          {"", "", true},
		"comment":            {"spec:", "# note\nspec: # note", true},
		"key order":          {"name: app\n    image: nginx:1", "image: nginx:1\n    name: app", true},
		"labels":             {"name: web", "name: web\n  labels: {a: b}\n  annotations: {c: d}", true},
		"written UID":        {"name: web", "name: web\n  uid: abc", true},
		"default namespace":  {"name: web", "name: web\n  namespace: default", true},
		"empty objects":      {"spec:", "spec:\n  securityContext: {}\n  tolerations: []\n  affinity: {nodeAffinity: {}}\n  dnsConfig:", true},
		"quantity spelling":  {"cpu: 0.5, memory: 1Gi", "cpu: 500m, memory: 1024Mi", true},
		"image":              {"nginx:1", "nginx:2", false},
		"order of args":      {`a, "<b> & é"`, `"<b> & é", a`, false},
		"empty arg":          {"[a,", `[a, "",`, false},
		"grace period of 0":  {"spec:", "spec:\n  terminationGracePeriodSeconds: 0", false},
		"an explicit false":  {"spec:", "spec:\n  enableServiceLinks: false", false},
		"name":               {"name: web", "name: shop", false},
		"name and namespace": {"name: web", "name: web\n  namespace: shop", false},
	} {
		if uid := static(t, strings.Replace(sourcetest.GoldenPod, test.old, test.new, 1), desired.SourceFile, "node").UID; (uid == sourcetest.GoldenUID) != test.same {
			t.Errorf("%s: UID = %s; want the same as %s: %t", name, uid, sourcetest.GoldenUID, test.same)
		}
	}
	if static(t, sourcetest.GoldenPod, desired.SourceHTTP, "node").UID == sourcetest.GoldenUID || static(t, sourcetest.GoldenPod, desired.SourceFile, "other").UID == sourcetest.GoldenUID {
		t.Error("another source or node gives the same UID")
	}
}

func TestAStaticPodHasItsNodeSourceAndDefaults(t *testing.T) {
	text := strings.Replace(sourcetest.GoldenPod, "name: web", "name: web\n  annotations: {kubernetes.io/config.source: file}", 1)
	pod := static(t, text, desired.SourceHTTP, "node")
	got := strings.Join([]string{pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Annotations[desired.SourceAnnotation], string(pod.Spec.RestartPolicy)}, " ")
	if want := "default web-node node http Always"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
