// Package podspec holds Kubernetes' rules for a pod: defaults, validation, and which fields Berth honours.
package podspec

import (
	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// SetDefaults fills in what the Kubernetes API server would.
func SetDefaults(pod *v1.Pod) {
	spec := &pod.Spec
	fill(&pod.Namespace, metav1.NamespaceDefault)
	fill(&spec.RestartPolicy, v1.RestartPolicyAlways)
	fill(&spec.DNSPolicy, v1.DNSClusterFirst)
	fill(&spec.SchedulerName, v1.DefaultSchedulerName)
	fill(&spec.SecurityContext, &v1.PodSecurityContext{})
	fill(&spec.EnableServiceLinks, new(v1.DefaultEnableServiceLinks))
	fill(&spec.TerminationGracePeriodSeconds, new(int64(v1.DefaultTerminationGracePeriodSeconds)))
	fill(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	for container := range Containers(spec) {
		defaultContainer(container, spec.HostNetwork)
	}
}

func fill[T comparable](field *T, value T) {
	var unset T
	if *field == unset {
		*field = value
	}
}

func defaultContainer(c *v1.Container, hostNetwork bool) {
	fill(&c.ImagePullPolicy, defaultPullPolicy(c.Image))
	fill(&c.TerminationMessagePath, v1.TerminationMessagePathDefault)
	fill(&c.TerminationMessagePolicy, v1.TerminationMessageReadFile)
	for i := range c.Ports {
		fill(&c.Ports[i].Protocol, v1.ProtocolTCP)
		if hostNetwork {
			fill(&c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	defaultResources(&c.Resources)
	for _, probe := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		defaultProbe(probe)
	}
	if c.Lifecycle != nil {
		for _, hook := range []*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				defaultHTTPGet(hook.HTTPGet)
			}
		}
	}
}

func defaultPullPolicy(image string) v1.PullPolicy {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return v1.PullIfNotPresent
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
		return v1.PullAlways
	}
	return v1.PullIfNotPresent
}

func defaultResources(resources *v1.ResourceRequirements) {
	for name, limit := range resources.Limits {
		if _, set := resources.Requests[name]; !set {
			if resources.Requests == nil {
				resources.Requests = v1.ResourceList{}
			}
			resources.Requests[name] = limit.DeepCopy()
		}
	}
	for _, list := range []v1.ResourceList{resources.Limits, resources.Requests} {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}

func defaultProbe(probe *v1.Probe) {
	if probe == nil {
		return
	}
	fill(&probe.TimeoutSeconds, 1)
	fill(&probe.PeriodSeconds, 10)
	fill(&probe.SuccessThreshold, 1)
	fill(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		fill(&probe.GRPC.Service, new(""))
	}
}

func defaultHTTPGet(action *v1.HTTPGetAction) {
	if action != nil {
		fill(&action.Path, "/")
		fill(&action.Scheme, v1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *v1.ObjectFieldSelector) {
	if ref != nil {
		fill(&ref.APIVersion, "v1")
	}
}

func defaultVolume(source *v1.VolumeSource) {
	if ptr.AllPtrFieldsNil(source) {
		source.EmptyDir = &v1.EmptyDirVolumeSource{}
	}
	if source.HostPath != nil {
		fill(&source.HostPath.Type, new(v1.HostPathUnset))
	}
	if source.Secret != nil {
		fill(&source.Secret.DefaultMode, new(v1.SecretVolumeSourceDefaultMode))
	}
	if source.ConfigMap != nil {
		fill(&source.ConfigMap.DefaultMode, new(v1.ConfigMapVolumeSourceDefaultMode))
	}
	if source.DownwardAPI != nil {
		fill(&source.DownwardAPI.DefaultMode, new(v1.DownwardAPIVolumeSourceDefaultMode))
		defaultDownwardItems(source.DownwardAPI.Items)
	}
	if source.Projected != nil {
		fill(&source.Projected.DefaultMode, new(v1.ProjectedVolumeSourceDefaultMode))
		for _, projection := range source.Projected.Sources {
			if projection.DownwardAPI != nil {
				defaultDownwardItems(projection.DownwardAPI.Items)
			}
			if token := projection.ServiceAccountToken; token != nil {
				fill(&token.ExpirationSeconds, new(int64(3600)))
			}
		}
	}
}

func defaultDownwardItems(items []v1.DownwardAPIVolumeFile) {
	for _, item := range items {
		defaultFieldRef(item.FieldRef)
	}
}
