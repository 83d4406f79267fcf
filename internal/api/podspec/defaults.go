// Package podspec holds Kubernetes' rules for a pod: defaults, validation, and which fields Berth honours.
package podspec

import (
	"maps"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

// SetDefaults fills in what the Kubernetes API server would.
func SetDefaults(pod *v1.Pod) {
	apifield.Fill(&pod.Namespace, metav1.NamespaceDefault)
	SetSpecDefaults(&pod.Spec)
}

// SetSpecDefaults fills in the spec of a pod, which gets a few defaults that a template does not.
func SetSpecDefaults(spec *v1.PodSpec) {
	SetTemplateDefaults(spec)
	apifield.Fill(&spec.EnableServiceLinks, new(v1.DefaultEnableServiceLinks))
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for container := range Containers(spec) {
		requestLimits(&container.Resources)
		for i := range container.Ports {
			if spec.HostNetwork {
				apifield.Fill(&container.Ports[i].HostPort, container.Ports[i].ContainerPort)
			}
		}
	}
	if whole := spec.Resources; whole != nil && len(whole.Limits) > 0 {
		needed := ContainerRequests(spec)
		maps.DeleteFunc(needed, func(name v1.ResourceName, _ resource.Quantity) bool {
			return name != v1.ResourceCPU && name != v1.ResourceMemory
		})
		maps.Copy(needed, whole.Requests)
		whole.Requests = needed
		requestLimits(whole)
	}
}

// SetTemplateDefaults fills in the spec of a pod template.
func SetTemplateDefaults(spec *v1.PodSpec) {
	apifield.Fill(&spec.RestartPolicy, v1.RestartPolicyAlways)
	apifield.Fill(&spec.DNSPolicy, v1.DNSClusterFirst)
	apifield.Fill(&spec.SchedulerName, v1.DefaultSchedulerName)
	apifield.Fill(&spec.SecurityContext, &v1.PodSecurityContext{})
	apifield.Fill(&spec.TerminationGracePeriodSeconds, new(int64(v1.DefaultTerminationGracePeriodSeconds)))
	apifield.Fill(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	RoundResources(spec.Overhead)
	if spec.Resources != nil {
		RoundResources(spec.Resources.Limits, spec.Resources.Requests)
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
		defaultStorage(&spec.Volumes[i].VolumeSource)
	}
	for container := range AllContainers(spec) {
		defaultContainer(container)
	}
}

func defaultContainer(c *v1.Container) {
	apifield.Fill(&c.ImagePullPolicy, defaultPullPolicy(c.Image))
	apifield.Fill(&c.TerminationMessagePath, v1.TerminationMessagePathDefault)
	apifield.Fill(&c.TerminationMessagePolicy, v1.TerminationMessageReadFile)
	for i := range c.Ports {
		apifield.Fill(&c.Ports[i].Protocol, v1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	RoundResources(c.Resources.Limits, c.Resources.Requests)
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

func requestLimits(resources *v1.ResourceRequirements) {
	for name, limit := range resources.Limits {
		if _, set := resources.Requests[name]; !set {
			if resources.Requests == nil {
				resources.Requests = v1.ResourceList{}
			}
			resources.Requests[name] = limit.DeepCopy()
		}
	}
}

// RoundResources rounds quantities up to a thousandth, the finest unit that Kubernetes stores.
func RoundResources(lists ...v1.ResourceList) {
	for _, list := range lists {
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
	apifield.Fill(&probe.TimeoutSeconds, 1)
	apifield.Fill(&probe.PeriodSeconds, 10)
	apifield.Fill(&probe.SuccessThreshold, 1)
	apifield.Fill(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		apifield.Fill(&probe.GRPC.Service, new(""))
	}
}

func defaultHTTPGet(action *v1.HTTPGetAction) {
	if action != nil {
		apifield.Fill(&action.Path, "/")
		apifield.Fill(&action.Scheme, v1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *v1.ObjectFieldSelector) {
	if ref != nil {
		apifield.Fill(&ref.APIVersion, "v1")
	}
}

func defaultVolume(source *v1.VolumeSource) {
	if ptr.AllPtrFieldsNil(source) {
		source.EmptyDir = &v1.EmptyDirVolumeSource{}
	}
	if source.HostPath != nil {
		apifield.Fill(&source.HostPath.Type, new(v1.HostPathUnset))
	}
	if image := source.Image; image != nil {
		apifield.Fill(&image.PullPolicy, defaultPullPolicy(image.Reference))
	}
	if source.Secret != nil {
		apifield.Fill(&source.Secret.DefaultMode, new(v1.SecretVolumeSourceDefaultMode))
	}
	if source.ConfigMap != nil {
		apifield.Fill(&source.ConfigMap.DefaultMode, new(v1.ConfigMapVolumeSourceDefaultMode))
	}
	if source.DownwardAPI != nil {
		apifield.Fill(&source.DownwardAPI.DefaultMode, new(v1.DownwardAPIVolumeSourceDefaultMode))
		defaultDownwardItems(source.DownwardAPI.Items)
	}
	if source.Projected != nil {
		apifield.Fill(&source.Projected.DefaultMode, new(v1.ProjectedVolumeSourceDefaultMode))
		for _, projection := range source.Projected.Sources {
			if projection.DownwardAPI != nil {
				defaultDownwardItems(projection.DownwardAPI.Items)
			}
			if token := projection.ServiceAccountToken; token != nil {
				apifield.Fill(&token.ExpirationSeconds, new(int64(3600)))
			}
		}
	}
}

func defaultDownwardItems(items []v1.DownwardAPIVolumeFile) {
	for _, item := range items {
		defaultFieldRef(item.FieldRef)
	}
}

// defaultStorage covers the kinds of volume that the API accepts and Berth's agent refuses.
func defaultStorage(source *v1.VolumeSource) {
	if source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil {
		claim := &source.Ephemeral.VolumeClaimTemplate.Spec
		apifield.Fill(&claim.VolumeMode, new(v1.PersistentVolumeFilesystem))
		RoundResources(claim.Resources.Limits, claim.Resources.Requests)
	}
	if source.ISCSI != nil {
		apifield.Fill(&source.ISCSI.ISCSIInterface, "default")
	}
	if rbd := source.RBD; rbd != nil {
		apifield.Fill(&rbd.RBDPool, "rbd")
		apifield.Fill(&rbd.RadosUser, "admin")
		apifield.Fill(&rbd.Keyring, "/etc/ceph/keyring")
	}
	if disk := source.AzureDisk; disk != nil {
		apifield.Fill(&disk.CachingMode, new(v1.AzureDataDiskCachingReadWrite))
		apifield.Fill(&disk.Kind, new(v1.AzureSharedBlobDisk))
		apifield.Fill(&disk.FSType, new("ext4"))
		apifield.Fill(&disk.ReadOnly, new(false))
	}
	if scaleIO := source.ScaleIO; scaleIO != nil {
		apifield.Fill(&scaleIO.StorageMode, "ThinProvisioned")
		apifield.Fill(&scaleIO.FSType, "xfs")
	}
}
