package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/catalog"
	"berth/internal/api/ingressspec"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

// Resource is an object that the node's own controllers act on. It has its kind set.
type Resource struct{ catalog.Object }

// Ref names it.
func (r Resource) Ref() podspec.Ref {
	return podspec.Ref{Kind: r.GetObjectKind().GroupVersionKind().Kind, Namespace: r.GetNamespace(), Name: r.GetName()}
}

// MarshalJSON implements json.Marshaler.
func (r Resource) MarshalJSON() ([]byte, error) {
	return json.Marshal(r.Object) //nolint:wrapcheck // The caller's own encoding wraps it.
}

// UnmarshalJSON implements json.Unmarshaler.
//
//nolint:wrapcheck // The caller's own decoding wraps it.
func (r *Resource) UnmarshalJSON(data []byte) error {
	var header metav1.TypeMeta
	if err := json.Unmarshal(data, &header); err != nil {
		return err
	}
	rank := Rank(header.Kind)
	if rank < 0 || kinds()[rank].define == nil {
		return fmt.Errorf("a manifest cannot hold the kind %q", header.Kind)
	}
	r.Object = kinds()[rank].define().New()
	return json.Unmarshal(data, r.Object)
}

// resource validates an object as an API server would on its creation.
func (r *reader) resource(node *yaml.Node, rules catalog.Resource, version string) {
	if len(r.objects.Resources) == MaxResources {
		r.abort(node, fmt.Sprintf("more than the limit of %d workloads, Services and claims; split the manifest", MaxResources))
		return
	}
	object, decoded := r.decodeAs(node, rules, version)
	if !decoded {
		return
	}
	meta := object.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
	*meta = authoredMeta(*meta)
	meta.Namespace = cmp.Or(meta.Namespace, metav1.NamespaceDefault)
	if !rules.Namespaced {
		meta.Namespace = ""
	}
	// kubectl keeps a second copy of the object there.
	delete(meta.Annotations, v1.LastAppliedConfigAnnotation)

	trial := object.DeepCopyObject().(catalog.Object)
	trial.SetUID(uuid.NewUUID())
	rules.Default(trial)
	rules.PrepareCreate(trial)
	errs := rules.Validate(trial)
	if template, _ := workloadspec.TemplateOf(object); template != nil {
		errs = suggestVolumes(&template.Spec, errs)
	}
	if r.accept(object, errs) {
		r.objects.Resources = append(r.objects.Resources, Resource{object})
	}
}

// decodeAs returns an object in its storage version.
func (r *reader) decodeAs(node *yaml.Node, rules catalog.Resource, version string) (_ catalog.Object, decoded bool) {
	object := rules.New()
	for _, other := range rules.OtherVersions {
		if other.Version == version {
			written := other.New()
			decoded = r.decode(node, written)
			other.ToStorage(written, object)
			object.GetObjectKind().SetGroupVersionKind(rules.GroupVersion().WithKind(rules.Kind))
			return object, decoded
		}
	}
	return object, r.decode(node, object)
}

// TemplatePod returns a pod as the resource would make it, and the place of its template. It is nil for a kind that makes none.
func (r Resource) TemplatePod() (*v1.Pod, *field.Path) {
	template, at := workloadspec.TemplateOf(r.Object)
	if template == nil {
		return nil, nil
	}
	pod := &v1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Namespace = r.GetNamespace()
	podspec.SetDefaults(pod)
	return pod, at
}

// Review finds the fields that Berth does not honour. more, if it is not nil, adds refusals of the pod.
func (r Resource) Review(more func(*v1.Pod) []string) (findings podspec.Findings) {
	if pod, at := r.TemplatePod(); pod != nil {
		ofPod := podspec.ReviewLocal(pod)
		if more != nil {
			ofPod.Refusals = append(ofPod.Refusals, more(pod)...)
		}
		for _, text := range ofPod.Refusals {
			findings.Refusals = append(findings.Refusals, at.String()+"."+text)
		}
		for _, text := range ofPod.Warnings {
			findings.Warnings = append(findings.Warnings, at.String()+"."+text)
		}
	}
	findings.Warnings = append(findings.Warnings, r.ignoredFields()...)
	return findings
}

func (r Resource) ignoredFields() []string {
	const dataStays = "only berth-agent volumes deletes a volume's data"
	switch object := r.Object.(type) {
	case *batchv1.Job:
		if object.Spec.TTLSecondsAfterFinished != nil {
			return []string{"spec.ttlSecondsAfterFinished is ignored: the Job stays for as long as its manifest, or it would run again"}
		}
	case *appsv1.StatefulSet:
		const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		if policy := object.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil && (policy.WhenDeleted == deletes || policy.WhenScaled == deletes) {
			return []string{"spec.persistentVolumeClaimRetentionPolicy is ignored: " + dataStays}
		}
	case *networkingv1.Ingress:
		return ingressspec.Of(object).Findings()
	case *storagev1.StorageClass:
		if ptr.Deref(object.ReclaimPolicy, "") == v1.PersistentVolumeReclaimDelete {
			return []string{"reclaimPolicy is ignored: " + dataStays}
		}
	}
	return nil
}
