package noderules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/internal/api/localpath"
	"berth/internal/trust"
)

func TestANodeNeedsBothItsNameAndItsGroup(t *testing.T) {
	for user, want := range map[string]bool{"system:node:a": true, "system:node:": false, "a": false} {
		if _, got := NodeOf(user, []string{trust.NodeGroup}); got != want {
			t.Errorf("%q is a node: %v", user, got)
		}
		if _, got := NodeOf(user, nil); got {
			t.Errorf("%q is a node without the group", user)
		}
	}
}

func TestEachResourceAllowsOnlyItsVerbs(t *testing.T) {
	for _, c := range []struct{ resource, namespace, name, selected, want string }{
		{"pods", "", "", "a", "get? list watch create delete?"},
		{"pods", "", "", "b", "get? create delete?"},
		{"pods/status", "team", "p", "", "get? update? patch?"},
		{"pods/binding", "team", "p", "", ""},
		{"pods/exec", "team", "p", "a", ""},
		{"pods.other.group", "team", "p", "a", ""},
		{"secrets", "team", "s", "", "get? list? watch?"},
		{"secrets", "team", "", "a", ""},
		{"configmaps", "", "s", "", ""},
		{"persistentvolumeclaims", "team", "c", "", "get?"},
		{"persistentvolumeclaims/status", "team", "c", "", ""},
		{"persistentvolumes", "", "v", "a", "get? list watch update?"},
		{"persistentvolumes", "", "v", "b", "get? update?"},
		{"persistentvolumes/status", "", "v", "a", ""},
		{"nodes", "", "a", "", "get list watch create update patch"},
		{"nodes", "", "b", "", "get list watch create"},
		{"nodes/proxy", "", "a", "", ""},
		{"leases.coordination.k8s.io", "kube-node-lease", "a", "", "get create update patch"},
		{"leases.coordination.k8s.io", "kube-node-lease", "b", "", "create"},
		{"leases.coordination.k8s.io", "kube-system", "a", "", ""},
		{"events", "team", "e", "", "create update patch"},
		{"services", "team", "a", "a", "get list watch"},
	} {
		var allowed []string
		for verb := range strings.FieldsSeq("get list watch create update patch delete deletecollection impersonate") {
			switch when, _ := Decide(Request{Node: "a", Verb: verb, Resource: c.resource, Namespace: c.namespace, Name: c.name, SelectedNode: c.selected, SelectedNodeLabel: c.selected}); when {
			case Always:
				allowed = append(allowed, verb)
			case IfOwnPod, IfUsed, IfOwnVolume:
				allowed = append(allowed, verb+"?")
			}
		}
		if got := strings.Join(allowed, " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestEveryReferenceIsFoundAndBarsAMirrorPod(t *testing.T) {
	name := v1.LocalObjectReference{Name: "x"}
	volume := func(source v1.VolumeSource) v1.PodSpec {
		return v1.PodSpec{Volumes: []v1.Volume{{VolumeSource: source}}}
	}
	projected := func(source v1.VolumeProjection) v1.PodSpec {
		return volume(v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{source}}})
	}
	env := func(source v1.EnvVarSource) v1.PodSpec {
		return v1.PodSpec{InitContainers: []v1.Container{{Env: []v1.EnvVar{{}, {ValueFrom: &source}}}}}
	}
	envFrom := func(source v1.EnvFromSource) v1.PodSpec {
		return v1.PodSpec{Containers: []v1.Container{{EnvFrom: []v1.EnvFromSource{source}}}}
	}
	for resource, specs := range map[string][]v1.PodSpec{
		"secrets": {
			{ImagePullSecrets: []v1.LocalObjectReference{name}},
			volume(v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "x"}}),
			projected(v1.VolumeProjection{Secret: &v1.SecretProjection{LocalObjectReference: name}}),
			env(v1.EnvVarSource{SecretKeyRef: &v1.SecretKeySelector{LocalObjectReference: name}}),
			envFrom(v1.EnvFromSource{SecretRef: &v1.SecretEnvSource{LocalObjectReference: name}}),
		},
		"persistentvolumeclaims": {volume(v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "x"}})},
		"configmaps": {
			volume(v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: name}}),
			projected(v1.VolumeProjection{ConfigMap: &v1.ConfigMapProjection{LocalObjectReference: name}}),
			env(v1.EnvVarSource{ConfigMapKeyRef: &v1.ConfigMapKeySelector{LocalObjectReference: name}}),
			envFrom(v1.EnvFromSource{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: name}}),
		},
	} {
		for i, spec := range specs {
			if got := References(&v1.Pod{Spec: spec}); !slices.Equal(got, []Reference{{resource, "x"}}) {
				t.Errorf("%s %d: got %v", resource, i, got)
			}
			expect(t, CheckCreate("a", mirror(spec)), resource+"/x")
		}
	}
	expect(t, CheckCreate("a", mirror(projected(v1.VolumeProjection{ServiceAccountToken: &v1.ServiceAccountTokenProjection{}}))), "service account")
}

func mirror(spec v1.PodSpec, owners ...metav1.OwnerReference) *v1.Pod {
	spec.NodeName = "a"
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1.MirrorPodAnnotationKey: "hash"}, OwnerReferences: owners}, Spec: spec}
}

func TestANodeCannotChooseOwnersOrRestrictedLabels(t *testing.T) {
	own := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: "a"}
	replicaSet := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "a"}
	expect(t, CheckCreate("a", mirror(v1.PodSpec{}, own)), "")
	expect(t, CheckCreate("a", mirror(v1.PodSpec{}, own, replicaSet)), "owned by its Node")
	labelled := func(key string) *v1.Node {
		return &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{key: ""}}}
	}
	for _, c := range []struct {
		object, old runtime.Object
		want        string
	}{
		{mirror(v1.PodSpec{}, replicaSet), mirror(v1.PodSpec{}), "owners"},
		{mirror(v1.PodSpec{}), &v1.Pod{}, "not bound"},
		{&v1.Node{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{replicaSet}}}, &v1.Node{}, "owners"},
		{labelled("team.node-restriction.kubernetes.io/x"), &v1.Node{}, "labels"},
		{&v1.Node{}, labelled("node-restriction.kubernetes.io/x"), "labels"},
		{labelled("not-node-restriction.kubernetes.io/x"), labelled("node-restriction.kubernetes.io"), ""},
	} {
		expect(t, CheckUpdate("a", c.object, c.old), c.want)
	}
}

func TestANodeCanOnlyReportOnTheFoldersThatItStores(t *testing.T) {
	stored := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-1"}}
	localpath.Place(stored, "a")
	created := localpath.WithFolder(stored, localpath.FolderCreated)
	expect(t, CheckUpdate("a", created, stored), "")
	expect(t, CheckUpdate("b", created, stored), "not stored on")
	for _, change := range []func(*v1.PersistentVolume){
		func(volume *v1.PersistentVolume) { delete(volume.Annotations, localpath.FolderAnnotation) },
		func(volume *v1.PersistentVolume) { volume.Annotations[localpath.TrashAnnotation] = "false" },
		func(volume *v1.PersistentVolume) { volume.Spec.ClaimRef = &v1.ObjectReference{Name: "another"} },
		func(volume *v1.PersistentVolume) { volume.Labels = nil },
	} {
		changed := created.DeepCopy()
		change(changed)
		expect(t, CheckUpdate("a", changed, created), "can only report")
	}
}

// expect requires an error with the text, or none if that is empty.
func expect(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}
