package podspec

import (
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// Containers yields the init containers and then the regular ones.
func Containers(spec *v1.PodSpec) iter.Seq[*v1.Container] {
	return func(yield func(*v1.Container) bool) {
		for _, list := range [][]v1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// AllContainers yields those, and then the ephemeral ones.
func AllContainers(spec *v1.PodSpec) iter.Seq[*v1.Container] {
	return func(yield func(*v1.Container) bool) {
		for container := range Containers(spec) {
			if !yield(container) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(AsContainer(&spec.EphemeralContainers[i])) {
				return
			}
		}
	}
}

// AsContainer gives the same memory the type of a container, which has the same fields.
func AsContainer(ephemeral *v1.EphemeralContainer) *v1.Container {
	return (*v1.Container)(&ephemeral.EphemeralContainerCommon)
}

// Ephemeral finds an ephemeral container by name, or returns nil.
func Ephemeral(spec *v1.PodSpec, name string) *v1.EphemeralContainer {
	for i := range spec.EphemeralContainers {
		if spec.EphemeralContainers[i].Name == name {
			return &spec.EphemeralContainers[i]
		}
	}
	return nil
}

// Container finds a container of any kind by name, or returns nil.
func Container(spec *v1.PodSpec, name string) *v1.Container {
	for container := range AllContainers(spec) {
		if container.Name == name {
			return container
		}
	}
	return nil
}

// HostPorts lists the node's ports that the pod holds while it runs.
func HostPorts(spec *v1.PodSpec) []v1.ContainerPort {
	var ports []v1.ContainerPort
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c v1.Container) bool { return !IsSidecar(&c) })
	for _, container := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// ResolvePort replaces the name of one of the container's ports by its number. An unknown name stays.
func ResolvePort(container *v1.Container, port intstr.IntOrString) intstr.IntOrString {
	for _, declared := range container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return intstr.FromInt32(declared.ContainerPort)
		}
	}
	return port
}

// Hostname is the host name inside a pod that has a network of its own.
func Hostname(pod *v1.Pod) string {
	switch {
	case pod.Spec.HostnameOverride != nil:
		return *pod.Spec.HostnameOverride
	case pod.Spec.Hostname != "":
		return pod.Spec.Hostname
	}
	return strings.TrimRight(pod.Name[:min(len(pod.Name), validation.DNS1123LabelMaxLength)], "-.")
}

// AffinityTerms lists the terms of the pod's affinity and anti-affinity to other pods, required and preferred.
func AffinityTerms(spec *v1.PodSpec) []v1.PodAffinityTerm {
	var terms []v1.PodAffinityTerm
	for _, rules := range podAffinities(spec) {
		terms = append(terms, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, weighted := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	return terms
}

// podAffinities returns the affinity and then the anti-affinity, which have the same fields.
func podAffinities(spec *v1.PodSpec) [2]v1.PodAffinity {
	affinity := ptr.Deref(spec.Affinity, v1.Affinity{})
	return [2]v1.PodAffinity{ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}), v1.PodAffinity(ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}))}
}

// Seconds converts a period from a manifest without overflow.
func Seconds(seconds int64) time.Duration {
	return time.Duration(min(seconds, math.MaxInt32)) * time.Second
}
