package warnings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
)

const (
	podSeccompKey          = "seccomp.security.alpha.kubernetes.io/pod"
	containerSeccompPrefix = "container.seccomp.security.alpha.kubernetes.io/"
)

// pod takes the place of a template, or nil for a pod.
func (l *list) pod(at *field.Path, template *v1.PodTemplateSpec) {
	l.annotations(at.Child("metadata", "annotations"), template)
	spec := &template.Spec
	l.placement(at.Child("spec"), spec)
	ports := seenPorts{names: sets.New[string](), uses: sets.New[portUse]()}
	for i := range spec.InitContainers {
		l.container(at.Child("spec", "initContainers").Index(i), &spec.InitContainers[i], ports)
	}
	for i := range spec.Containers {
		l.container(at.Child("spec", "containers").Index(i), &spec.Containers[i], ports)
	}
	for i, volume := range spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			l.claim(at.Child("spec", "volumes").Index(i).Child("ephemeral", "volumeClaimTemplate", "spec"), volume.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
	l.addIf(ptr.Deref(spec.TerminationGracePeriodSeconds, 0) < 0, at.Child("spec", "terminationGracePeriodSeconds"), "is negative, and counts as 1")
	for i, server := range ptr.Deref(spec.DNSConfig, v1.PodDNSConfig{}).Nameservers {
		*l = append(*l, validation.GetWarningsForIP(at.Child("spec", "dnsConfig", "nameservers").Index(i), server)...)
	}
	secrets := sets.New[string]()
	for i, secret := range spec.ImagePullSecrets {
		l.addIf(secret.Name == "" || repeats(secrets, secret.Name), at.Child("spec", "imagePullSecrets").Index(i).Child("name"), "is empty or repeated")
	}
	addresses := sets.New[string]()
	for i, alias := range spec.HostAliases {
		l.addIf(repeats(addresses, alias.IP), at.Child("spec", "hostAliases").Index(i).Child("ip"), "is repeated; list all its names in one entry")
		*l = append(*l, validation.GetWarningsForIP(at.Child("spec", "hostAliases").Index(i).Child("ip"), alias.IP)...)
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

func (l *list) annotations(at *field.Path, template *v1.PodTemplateSpec) {
	// Charts set an annotation beside its field for older clusters, and then nothing is lost.
	hasSeccompField := sets.New[string]()
	if security := template.Spec.SecurityContext; security != nil && security.SeccompProfile != nil {
		hasSeccompField.Insert(podSeccompKey)
	}
	for container := range podspec.Containers(&template.Spec) {
		if security := container.SecurityContext; security != nil && security.SeccompProfile != nil {
			hasSeccompField.Insert(containerSeccompPrefix + container.Name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		isSeccomp := key == podSeccompKey || strings.HasPrefix(key, containerSeccompPrefix)
		l.addIf(isSeccomp && !hasSeccompField.Has(key), at.Key(key), "has no effect; use securityContext.seccompProfile")
		l.addIf(strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/"), at.Key(key), "deprecated; use securityContext.appArmorProfile")
		l.addIf(key == "scheduler.alpha.kubernetes.io/critical-pod", at.Key(key), "has no effect; use priorityClassName")
		isSysctls := key == "security.alpha.kubernetes.io/sysctls" || key == "security.alpha.kubernetes.io/unsafe-sysctls"
		l.addIf(isSysctls, at.Key(key), "has no effect; use securityContext.sysctls")
	}
}

func (l *list) container(at *field.Path, container *v1.Container, ports seenPorts) {
	l.ports(at.Child("ports"), container.Ports, ports)
	l.wholeBytes(at.Child("resources", "limits"), container.Resources.Limits)
	l.wholeBytes(at.Child("resources", "requests"), container.Resources.Requests)
	names := sets.New[string]()
	for i, variable := range container.Env {
		reference := "$(" + variable.Name + ")"
		extends := variable.Value != reference && strings.Contains(variable.Value, reference)
		l.addIf(repeats(names, variable.Name) && !extends, at.Child("env").Index(i), fmt.Sprintf("hides the earlier value of %q", variable.Name))
	}
}

func (l *list) wholeBytes(at *field.Path, amounts v1.ResourceList) {
	for _, name := range []v1.ResourceName{v1.ResourceMemory, v1.ResourceEphemeralStorage, v1.ResourceStorage} {
		amount := amounts[name]
		l.addIf(amount.MilliValue()%1000 != 0, at.Key(string(name)), amount.String()+" is not a whole number of bytes; m means a thousandth, and Mi a mebibyte")
	}
}
