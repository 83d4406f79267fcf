package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// webPod ends inside its container, so a test can append fields from line 9 on.
const webPod = `apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    image: nginx:1
`

func jsonPod(name string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": {"containers": [{"name": "app", "image": "nginx:1"}]}}`, name)
}

func mustParse(t *testing.T, text string) []*v1.Pod {
	t.Helper()
	objects, err := Parse("pod.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects.Pods
}

func TestDocumentsAndLists(t *testing.T) {
	a, b := jsonPod("a"), jsonPod("b")
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"documents":           {webPod + "---\n" + a, []string{"web", "a"}},
		"blank documents":     {"---\n# note\n---\n" + webPod + "...\n---\n", []string{"web"}},
		"JSON in a row":       {a + "\n" + b, []string{"a", "b"}},
		"JSON documents":      {a + "\n---\n" + b, []string{"a", "b"}},
		"joined with BOMs":    {"\uFEFF" + webPod + "\uFEFF---\n" + a, []string{"web", "a"}},
		"List":                {"apiVersion: v1\nkind: List\nitems:\n- " + b + "\n- " + a, []string{"b", "a"}},
		"PodList, bare items": {"apiVersion: v1\nkind: PodList\nitems:\n- {" + a[strings.Index(a, `"metadata"`):], []string{"a"}},
		"List of nothing":     {"apiVersion: v1\nkind: List\nitems: []", nil},
		"List as Go writes":   {`{"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": null}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, pod := range mustParse(t, test.text) {
				got = append(got, pod.Name)
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("pods = %q, want %q", got, test.want)
			}
		})
	}
}

func TestValuesAreReadAsKubernetesReadsThem(t *testing.T) {
	got := mustParse(t, webPod+`    args: ["010", 2024-01-02, "a\tb", yes, 1e5000x]
    tty: yes
    resources: {limits: {cpu: 0.5, memory: 1e6}}
    lifecycle:
      postStart: {httpGet: {port: http}}
      preStop: {httpGet: {port: 80}}
  volumes: [{name: v, configMap: {name: c, defaultMode: 0644}}]
`)[0].Spec
	want := v1.PodSpec{
		Containers: []v1.Container{{
			Name: "app", Image: "nginx:1", Args: []string{"010", "2024-01-02", "a\tb", "yes", "1e5000x"}, TTY: true,
			Resources: v1.ResourceRequirements{Limits: v1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("1M")}},
			Lifecycle: &v1.Lifecycle{
				PostStart: &v1.LifecycleHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromString("http")}},
				PreStop:   &v1.LifecycleHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromInt32(80)}},
			},
		}},
		Volumes: []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{
			ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "c"}, DefaultMode: new(int32(0o644))},
		}}},
	}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("spec = %v\nwant %v", &got, &want)
	}
}

func TestWrittenKeysWinOverMergedOnes(t *testing.T) {
	text := strings.Replace(webPod, "- name: app", "- &base\n    name: app", 1) +
		"  - name: second\n    <<: [{workingDir: /first}, *base, {workingDir: /last, image: other}]\n"
	got := mustParse(t, text)[0].Spec.Containers[1]
	if want := (v1.Container{Name: "second", Image: "nginx:1", WorkingDir: "/first"}); !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("container = %v, want %v", &got, &want)
	}
}

func TestWhatAServerFilledInIsDropped(t *testing.T) {
	got := mustParse(t, strings.Replace(webPod, "name: web", `name: web
  labels: {app: web}
  uid: abc
  resourceVersion: "7"
  creationTimestamp: 2024-01-02T03:04:05Z
  deletionTimestamp: "2024-01-02T03:04:05Z"
  managedFields: [{manager: kubectl, fieldsV1: {"f:spec": {}}}]`, 1)+"status: {phase: Failed}\n")[0]
	want := metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}}
	if !equality.Semantic.DeepEqual(got.ObjectMeta, want) || got.Status.Phase != "" {
		t.Errorf("pod = %v, want only a name and labels", got)
	}
}
