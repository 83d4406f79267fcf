package warnings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/podspec"
)

// pod takes the place of a template, or nil for a pod.
func (l *list) pod(at *field.Path, template *v1.PodTemplateSpec) {
	l.annotations(at.Child("metadata", "annotations"), template.Annotations)
	spec := &template.Spec
	l.placement(at.Child("spec"), spec)
	for i := range spec.InitContainers {
		l.container(at.Child("spec", "initContainers").Index(i), &spec.InitContainers[i])
	}
	ports := sets.New[string]()
	for i := range spec.Containers {
		at := at.Child("spec", "containers").Index(i)
		l.container(at, &spec.Containers[i])
		for j, port := range spec.Containers[i].Ports {
			l.addIf(repeats(ports, fmt.Sprint(port.ContainerPort, port.Protocol, port.HostIP, port.HostPort)), at.Child("ports").Index(j), "repeats an earlier port of the pod")
			l.addIf(port.Name != "" && repeats(ports, "name "+port.Name), at.Child("ports").Index(j), "has the name of an earlier port, which Services will take")
		}
	}
	secrets := sets.New[string]()
	for i, secret := range spec.ImagePullSecrets {
		l.addIf(secret.Name == "" || repeats(secrets, secret.Name), at.Child("spec", "imagePullSecrets").Index(i).Child("name"), "is empty or repeated")
	}
	addresses := sets.New[string]()
	for i, alias := range spec.HostAliases {
		l.addIf(repeats(addresses, alias.IP), at.Child("spec", "hostAliases").Index(i).Child("ip"), "is repeated; list all its names in one entry")
	}

	prefix := ""
	if at != nil {
		prefix = at.String() + "."
	}
	findings := podspec.ReviewAssigned(&v1.Pod{Spec: *spec})
	for _, refusal := range findings.Refusals {
		*l = append(*l, prefix+refusal+"; Berth's nodes will refuse the pod")
	}
	for _, warning := range findings.Warnings {
		*l = append(*l, prefix+warning)
	}
}

// repeats adds a value to those that were seen, and reports whether it was among them.
func repeats(seen sets.Set[string], value string) bool {
	before := seen.Len()
	return seen.Insert(value).Len() == before
}

func (l *list) annotations(at *field.Path, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		isSeccomp := key == "seccomp.security.alpha.kubernetes.io/pod" || strings.HasPrefix(key, "container.seccomp.security.alpha.kubernetes.io/")
		l.addIf(isSeccomp, at.Key(key), "has no effect; use securityContext.seccompProfile")
		l.addIf(strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/"), at.Key(key), "deprecated; use securityContext.appArmorProfile")
		l.addIf(key == "scheduler.alpha.kubernetes.io/critical-pod", at.Key(key), "has no effect; use priorityClassName")
	}
}

func (l *list) container(at *field.Path, container *v1.Container) {
	l.wholeBytes(at.Child("resources", "limits"), container.Resources.Limits)
	l.wholeBytes(at.Child("resources", "requests"), container.Resources.Requests)
	names := sets.New[string]()
	for i, variable := range container.Env {
		extends := strings.Contains(variable.Value, "$("+variable.Name+")")
		l.addIf(repeats(names, variable.Name) && !extends, at.Child("env").Index(i), fmt.Sprintf("hides the earlier value of %q", variable.Name))
	}
}

func (l *list) wholeBytes(at *field.Path, amounts v1.ResourceList) {
	for _, name := range []v1.ResourceName{v1.ResourceMemory, v1.ResourceEphemeralStorage, v1.ResourceStorage} {
		amount := amounts[name]
		l.addIf(amount.MilliValue()%1000 != 0, at.Key(string(name)), amount.String()+" is not a whole number of bytes; m means a thousandth, and Mi a mebibyte")
	}
}

func (l *list) placement(at *field.Path, spec *v1.PodSpec) {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		l.nodeLabel(at.Child("nodeSelector").Key(key), key)
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		at := at.Child("topologySpreadConstraints").Index(i)
		l.nodeLabel(at.Child("topologyKey"), constraint.TopologyKey)
		l.addIf(constraint.LabelSelector == nil, at.Child("labelSelector"), "is missing, so no pod is counted")
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return
	}
	at = at.Child("affinity", "nodeAffinity")
	term := func(at *field.Path, term v1.NodeSelectorTerm) {
		for i, expression := range term.MatchExpressions {
			l.nodeLabel(at.Child("matchExpressions").Index(i).Child("key"), expression.Key)
		}
	}
	if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for i := range required.NodeSelectorTerms {
			term(at.Child("requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms").Index(i), required.NodeSelectorTerms[i])
		}
	}
	for i, preferred := range spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		term(at.Child("preferredDuringSchedulingIgnoredDuringExecution").Index(i).Child("preference"), preferred.Preference)
	}
}

func (l *list) nodeLabel(at *field.Path, key string) {
	successor := map[string]string{
		"beta.kubernetes.io/arch":                  v1.LabelArchStable,
		"beta.kubernetes.io/os":                    v1.LabelOSStable,
		"beta.kubernetes.io/instance-type":         v1.LabelInstanceTypeStable,
		"failure-domain.beta.kubernetes.io/region": v1.LabelTopologyRegion,
		"failure-domain.beta.kubernetes.io/zone":   v1.LabelTopologyZone,
		"node-role.kubernetes.io/master":           "node-role.kubernetes.io/control-plane",
	}[key]
	l.addIf(successor != "", at, "the label is deprecated; use "+successor)
}
