package podspec

import (
	"iter"
	"math"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// The resolver limits that Kubernetes enforces on a pod.
const (
	MaxNameservers     = 3
	MaxSearchDomains   = 32
	maxSearchLineBytes = 2048
)

// Validate checks a pod that has its defaults, as a node must before it runs it.
// No error of this package repeats an env value or a header value.
func Validate(pod *v1.Pod) field.ErrorList {
	c := &checker{onNode: true}
	c.pod(pod)
	c.noEphemeralContainers(field.NewPath("spec"), &pod.Spec)
	return c.Errors
}

// ValidateCreate checks a pod as the API does. Like Kubernetes, it accepts a few values that no node can run.
func ValidateCreate(pod *v1.Pod) field.ErrorList {
	c := &checker{}
	c.pod(pod)
	c.noEphemeralContainers(field.NewPath("spec"), &pod.Spec)
	c.ForbidIf(pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0, field.NewPath("spec", "nodeName"), "may not be set while the pod has schedulingGates")
	return c.Errors
}

// ValidateTemplate checks a pod template that has its defaults.
func ValidateTemplate(at *field.Path, template *v1.PodTemplateSpec) field.ErrorList {
	c := &checker{}
	c.Add(metavalidation.ValidateLabels(template.Labels, at.Child("labels"))...)
	c.Add(apivalidation.ValidateAnnotations(template.Annotations, at.Child("annotations"))...)
	c.annotations(at.Child("annotations"), template.Annotations, &template.Spec)
	c.spec(at.Child("spec"), &template.Spec)
	c.noEphemeralContainers(at.Child("spec"), &template.Spec)
	return c.Errors
}

func (c *checker) pod(pod *v1.Pod) {
	c.Add(apivalidation.ValidateObjectMeta(&pod.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))...)
	c.spec(field.NewPath("spec"), &pod.Spec)
	if c.onNode {
		return
	}
	c.Finalizers(field.NewPath("metadata", "finalizers"), pod.Finalizers)
	c.annotations(field.NewPath("metadata", "annotations"), pod.Annotations, &pod.Spec)
	for at, container := range containersAt(field.NewPath("spec"), &pod.Spec) {
		// Only a template may hold a blank image, for a tool to fill in.
		apifield.InvalidIf(c, container.Image != strings.TrimSpace(container.Image), at.Child("image"), container.Image, "must not start or end with white space")
		annotated := AnnotatedAppArmor(pod.Annotations, container.Name)
		if security := container.SecurityContext; annotated != nil && security != nil && security.AppArmorProfile != nil {
			c.ForbidIf(!equality.Semantic.DeepEqual(annotated, security.AppArmorProfile),
				at.Child("securityContext", "appArmorProfile", "type"), "differs from the container's AppArmor annotation; remove the annotation")
		}
	}
}

func (c *checker) spec(at *field.Path, spec *v1.PodSpec) {
	volumes := c.volumes(at.Child("volumes"), spec.Volumes)
	c.containers(at, spec, volumes)
	c.ephemeralContainers(at.Child("ephemeralContainers"), spec, volumes)
	c.podSecurity(at, spec)
	c.userNamespace(at, spec)
	c.naming(at, spec)
	c.dns(at, spec)
	apifield.OneOf(c, at.Child("restartPolicy"), spec.RestartPolicy, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever)
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil && (*deadline < 1 || *deadline > math.MaxInt32) {
		apifield.Invalid(c, at.Child("activeDeadlineSeconds"), *deadline, validation.InclusiveRangeError(1, math.MaxInt32))
	}
	for i, gate := range spec.ReadinessGates {
		c.Named(at.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType), validation.IsQualifiedName)
	}
	if spec.OS != nil {
		apifield.OneOf(c, at.Child("os", "name"), spec.OS.Name, v1.Linux, v1.Windows)
	}
	c.Add(metavalidation.ValidateLabels(spec.NodeSelector, at.Child("nodeSelector"))...)
	if spec.Resources != nil {
		c.podResources(at, spec)
	}
	if !c.onNode {
		c.scheduling(at, spec)
		c.allocation(at, spec)
		c.platform(at, spec)
		c.storage(at, spec)
	}
}

func (c *checker) naming(at *field.Path, spec *v1.PodSpec) {
	c.Optional(at.Child("hostname"), spec.Hostname, validation.IsDNS1123Label)
	c.Optional(at.Child("subdomain"), spec.Subdomain, validation.IsDNS1123Label)
	c.Optional(at.Child("nodeName"), spec.NodeName, validation.IsDNS1123Subdomain)
	c.Optional(at.Child("serviceAccountName"), spec.ServiceAccountName, validation.IsDNS1123Subdomain)
	c.Optional(at.Child("priorityClassName"), spec.PriorityClassName, validation.IsDNS1123Subdomain)
	if spec.RuntimeClassName != nil {
		c.Named(at.Child("runtimeClassName"), *spec.RuntimeClassName, validation.IsDNS1123Subdomain)
	}
	if spec.HostnameOverride != nil {
		at := at.Child("hostnameOverride")
		c.Named(at, *spec.HostnameOverride, validation.IsDNS1123Subdomain)
		c.ForbidIf(spec.HostNetwork, at, "may not be set when hostNetwork is true")
		if len(*spec.HostnameOverride) > 64 {
			apifield.Invalid(c, at, *spec.HostnameOverride, validation.MaxLenError(64))
		}
	}
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		c.Named(at.Child("ip"), alias.IP, isIP)
		for j, name := range alias.Hostnames {
			c.Named(at.Child("hostnames").Index(j), name, validation.IsDNS1123Subdomain)
		}
	}
}

func (c *checker) dns(at *field.Path, spec *v1.PodSpec) {
	apifield.OneOf(c, at.Child("dnsPolicy"), spec.DNSPolicy, v1.DNSClusterFirst, v1.DNSClusterFirstWithHostNet, v1.DNSDefault, v1.DNSNone)
	config := spec.DNSConfig
	at = at.Child("dnsConfig")
	if spec.DNSPolicy == v1.DNSNone && (config == nil || len(config.Nameservers) == 0) {
		c.Add(field.Required(at.Child("nameservers"), "must name at least one server when dnsPolicy is None"))
	}
	if config == nil {
		return
	}
	if !c.onNode {
		c.MaxBytes(at.Child("searches"), len(strings.Join(config.Searches, " ")), maxSearchLineBytes)
	}
	if len(config.Nameservers) > MaxNameservers {
		c.Add(field.TooMany(at.Child("nameservers"), len(config.Nameservers), MaxNameservers))
	}
	if len(config.Searches) > MaxSearchDomains {
		c.Add(field.TooMany(at.Child("searches"), len(config.Searches), MaxSearchDomains))
	}
	for i, server := range config.Nameservers {
		c.Named(at.Child("nameservers").Index(i), server, isIP)
	}
	for i, domain := range config.Searches {
		if domain != "." {
			c.Named(at.Child("searches").Index(i), strings.TrimSuffix(domain, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		at := at.Child("options").Index(i)
		c.Named(at.Child("name"), option.Name, c.byNode(isOneWord))
		if option.Value != nil {
			c.Optional(at.Child("value"), *option.Value, c.byNode(isOneWord))
		}
	}
}

func (c *checker) containers(at *field.Path, spec *v1.PodSpec, volumes sets.Set[string]) {
	if len(spec.Containers) == 0 {
		c.Add(field.Required(at.Child("containers"), "a pod needs at least one container"))
	}
	names := sets.New[string]()
	hostPorts := sets.New[string]()
	for i := range spec.Containers {
		container := &spec.Containers[i]
		at := at.Child("containers").Index(i)
		c.Unique(at.Child("name"), container.Name, names)
		c.container(at, spec, container, volumes)
		c.ports(at.Child("ports"), container.Ports, spec.HostNetwork, hostPorts)
	}
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		at := at.Child("initContainers").Index(i)
		c.Unique(at.Child("name"), container.Name, names)
		c.container(at, spec, container, volumes)
		// Init containers run one at a time, so they may reuse a host port.
		c.ports(at.Child("ports"), container.Ports, spec.HostNetwork, sets.New[string]())
		if !IsSidecar(container) {
			const detail = "may not be set on an init container without restartPolicy: Always"
			c.ForbidIf(container.Lifecycle != nil, at.Child("lifecycle"), detail)
			c.ForbidIf(container.StartupProbe != nil, at.Child("startupProbe"), detail)
			c.ForbidIf(container.LivenessProbe != nil, at.Child("livenessProbe"), detail)
			c.ForbidIf(container.ReadinessProbe != nil, at.Child("readinessProbe"), detail)
		}
	}
}

// containersAt yields every container with its path.
func containersAt(at *field.Path, spec *v1.PodSpec) iter.Seq2[*field.Path, *v1.Container] {
	return func(yield func(*field.Path, *v1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(at.Child("initContainers").Index(i), &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(at.Child("containers").Index(i), &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(at.Child("ephemeralContainers").Index(i), AsContainer(&spec.EphemeralContainers[i])) {
				return
			}
		}
	}
}

// IsSidecar reports whether an init container keeps running beside the regular ones.
func IsSidecar(initContainer *v1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == v1.ContainerRestartPolicyAlways
}

func isIP(value string) []string {
	if addr, err := netip.ParseAddr(value); err != nil || addr.Zone() != "" {
		return []string{"must be a valid IP address, such as 10.9.8.7"}
	}
	return nil
}

// isOneWord keeps a value from adding lines to resolv.conf.
func isOneWord(value string) []string {
	if strings.ContainsAny(value, " \t\r\n\x00") {
		return []string{"must not contain white space"}
	}
	return nil
}
