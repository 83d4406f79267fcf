package podconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/ingressspec"
	"berth/internal/api/localpath"
	"berth/internal/api/networking"
	"berth/internal/spelling"
)

// links are what Ingresses, Services, policies, pods and claims can lead to in a set of manifests.
type links struct {
	// pods are those that are written or would be made, by each of their labels.
	pods map[podLabel][]*v1.Pod
	// claims and classes are the names of those that are written.
	claims         map[string][]string
	hasClaim       sets.Set[types.NamespacedName]
	classes        sets.Set[string]
	statefulSets   []*appsv1.StatefulSet
	services       map[types.NamespacedName]*v1.Service
	ingressClasses []*networkingv1.IngressClass
	suggested      int
}

type podLabel struct{ namespace, key, value string }

func linksOf(definitions []definition) *links {
	l := &links{pods: map[podLabel][]*v1.Pod{}, claims: map[string][]string{}, hasClaim: sets.New[types.NamespacedName](), classes: sets.New(localpath.Class)}
	l.services = map[types.NamespacedName]*v1.Service{}
	for _, d := range definitions {
		if pod, _ := d.podAndPlace(); pod != nil {
			for key, value := range pod.Labels {
				label := podLabel{pod.Namespace, key, value}
				l.pods[label] = append(l.pods[label], pod)
			}
		}
		switch object := d.written.(type) {
		case *v1.PersistentVolumeClaim:
			l.claims[object.Namespace] = append(l.claims[object.Namespace], object.Name)
			l.hasClaim.Insert(types.NamespacedName{Namespace: object.Namespace, Name: object.Name})
		case *v1.PersistentVolume:
			l.classes.Insert(object.Spec.StorageClassName)
		case *storagev1.StorageClass:
			l.classes.Insert(object.Name)
		case *appsv1.StatefulSet:
			l.statefulSets = append(l.statefulSets, object)
		case *v1.Service:
			l.services[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = object
		case *networkingv1.IngressClass:
			l.ingressClasses = append(l.ingressClasses, object)
		}
	}
	return l
}

// broken returns the warnings of a definition, each beginning with its field.
func (l *links) broken(d definition) (texts []string) {
	var given []string
	switch object := d.written.(type) {
	case *v1.Service:
		return l.ofService(object)
	case *networkingv1.Ingress:
		return l.ofIngress(object)
	case *networkingv1.NetworkPolicy:
		return l.ofPolicy(object)
	case *v1.PersistentVolumeClaim:
		return l.ofClass(field.NewPath("spec"), object.Spec)
	case *appsv1.StatefulSet:
		for i, template := range object.Spec.VolumeClaimTemplates {
			given = append(given, template.Name)
			texts = append(texts, l.ofClass(field.NewPath("spec", "volumeClaimTemplates").Index(i).Child("spec"), template.Spec)...)
		}
	}
	pod, prefix := d.podAndPlace()
	if pod == nil {
		return nil
	}
	for i, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && !slices.Contains(given, volume.Name) && !l.exists(pod.Namespace, claim.ClaimName) {
			texts = append(texts, fmt.Sprintf("%sspec.volumes[%d].persistentVolumeClaim.claimName: claim %s/%s is not among the valid objects of these files; %s",
				prefix, i, pod.Namespace, claim.ClaimName, l.remedyForClaim(pod.Namespace, claim.ClaimName)))
		}
	}
	return texts
}

// exists counts the claims that a StatefulSet makes too, which a backup may mount.
func (l *links) exists(namespace, claim string) bool {
	if l.hasClaim.Has(types.NamespacedName{Namespace: namespace, Name: claim}) {
		return true
	}
	return slices.ContainsFunc(l.statefulSets, func(set *appsv1.StatefulSet) bool {
		return set.Namespace == namespace && slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template v1.PersistentVolumeClaim) bool {
			return strings.HasPrefix(claim, template.Name+"-"+set.Name+"-")
		})
	})
}

func (l *links) remedyForClaim(namespace, claim string) string {
	const remedy = "add a PersistentVolumeClaim of that name"
	l.suggested++
	if l.suggested > maxSuggestions {
		return remedy
	}
	return spelling.Suggest(claim, l.claims[namespace], remedy)
}

func (l *links) ofClass(at *field.Path, claim v1.PersistentVolumeClaimSpec) []string {
	class := ptr.Deref(claim.StorageClassName, "")
	if class == "" || l.classes.Has(class) {
		return nil
	}
	return []string{fmt.Sprintf("%s: there is no StorageClass %s, so the claim will wait; remove the field to get a folder on this machine", at.Child("storageClassName"), class)}
}

// writtenLabels leaves out those of a selector that a controller adds to each pod that it makes.
func writtenLabels(selector map[string]string) labels.Set {
	wanted := labels.Set(maps.Clone(selector))
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobNameLabel, "job-name"} {
		delete(wanted, key)
	}
	return wanted
}

func noPodHas(wanted labels.Set, namespace string) string {
	return fmt.Sprintf("no pod of these files has the labels %s in namespace %s; copy them from the workload's spec.template.metadata.labels", wanted, namespace)
}

// ofPolicy finds the mistakes that leave a pod open, which nothing else would show.
func (l *links) ofPolicy(policy *networkingv1.NetworkPolicy) (texts []string) {
	spec := policy.Spec
	if wanted := writtenLabels(spec.PodSelector.MatchLabels); len(wanted) > 0 && len(l.selected(policy.Namespace, wanted)) == 0 {
		texts = append(texts, "spec.podSelector: "+noPodHas(wanted, policy.Namespace))
	}
	lacks := func(direction networkingv1.PolicyType) bool {
		return len(spec.PolicyTypes) > 0 && !slices.Contains(spec.PolicyTypes, direction)
	}
	if len(spec.Ingress) > 0 && lacks(networkingv1.PolicyTypeIngress) {
		texts = append(texts, "spec.ingress: has no effect; add Ingress to policyTypes")
	}
	if len(spec.Egress) > 0 && lacks(networkingv1.PolicyTypeEgress) {
		texts = append(texts, "spec.egress: has no effect; add Egress to policyTypes")
	}
	return texts
}

func (l *links) ofService(service *v1.Service) (texts []string) {
	wanted := writtenLabels(service.Spec.Selector)
	if len(wanted) == 0 || service.Spec.Type == v1.ServiceTypeExternalName {
		return nil
	}
	selected := l.selected(service.Namespace, wanted)
	if len(selected) == 0 {
		return []string{"spec.selector: " + noPodHas(wanted, service.Namespace)}
	}
	for i, port := range service.Spec.Ports {
		name := port.TargetPort.StrVal
		if name != "" && !slices.ContainsFunc(selected, func(pod *v1.Pod) bool { return namesPort(pod, name) }) {
			texts = append(texts, fmt.Sprintf("spec.ports[%d].targetPort: no selected pod has a port named %q; give a containerPort that name, or write its number", i, name))
		}
	}
	return texts
}

func (l *links) ofIngress(ingress *networkingv1.Ingress) (texts []string) {
	if !networking.IsServed(ingress, l.ingressClasses) {
		return []string{"spec.ingressClassName: the class is not Berth's, so nothing here serves the Ingress; set it to " + networking.BuiltInClass}
	}
	for _, route := range ingressspec.Of(ingress).Routes {
		if problem := ingressspec.BackendProblem(route, l.services[types.NamespacedName{Namespace: ingress.Namespace, Name: route.Service}]); problem != "" {
			texts = append(texts, "spec: "+problem)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

func (l *links) selected(namespace string, wanted labels.Set) (pods []*v1.Pod) {
	key := slices.Min(slices.Collect(maps.Keys(wanted)))
	selector := labels.SelectorFromValidatedSet(wanted)
	for _, pod := range l.pods[podLabel{namespace, key, wanted[key]}] {
		if selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func namesPort(pod *v1.Pod, name string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c v1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port v1.ContainerPort) bool { return port.Name == name })
	})
}
