package podspec

import (
	"math"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The resolver limits that Kubernetes enforces on a pod.
const (
	MaxNameservers   = 3
	MaxSearchDomains = 32
)

// Validate checks a pod that has its defaults. No error repeats an env value or a header value.
func Validate(pod *v1.Pod) field.ErrorList {
	c := &checker{}
	c.add(apivalidation.ValidateObjectMeta(&pod.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))...)

	spec, at := &pod.Spec, field.NewPath("spec")
	c.containers(at, spec, c.volumes(at.Child("volumes"), spec.Volumes))
	c.podSecurity(at, spec)
	c.naming(at, spec)
	c.dns(at, spec)
	oneOf(c, at.Child("restartPolicy"), spec.RestartPolicy, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever)
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil && (*deadline < 1 || *deadline > math.MaxInt32) {
		invalid(c, at.Child("activeDeadlineSeconds"), *deadline, validation.InclusiveRangeError(1, math.MaxInt32))
	}
	for i, gate := range spec.ReadinessGates {
		c.named(at.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType), validation.IsQualifiedName)
	}
	if spec.OS != nil {
		oneOf(c, at.Child("os", "name"), spec.OS.Name, v1.Linux, v1.Windows)
	}
	c.add(metavalidation.ValidateLabels(spec.NodeSelector, at.Child("nodeSelector"))...)
	c.forbidIf(len(spec.EphemeralContainers) > 0, at.Child("ephemeralContainers"), "cannot be set when a pod is created")
	return c.errs
}

func (c *checker) naming(at *field.Path, spec *v1.PodSpec) {
	c.optional(at.Child("hostname"), spec.Hostname, validation.IsDNS1123Label)
	c.optional(at.Child("subdomain"), spec.Subdomain, validation.IsDNS1123Label)
	c.optional(at.Child("nodeName"), spec.NodeName, validation.IsDNS1123Subdomain)
	c.optional(at.Child("serviceAccountName"), spec.ServiceAccountName, validation.IsDNS1123Subdomain)
	c.optional(at.Child("priorityClassName"), spec.PriorityClassName, validation.IsDNS1123Subdomain)
	if spec.HostnameOverride != nil {
		at := at.Child("hostnameOverride")
		c.named(at, *spec.HostnameOverride, validation.IsDNS1123Subdomain)
		c.forbidIf(spec.HostNetwork, at, "may not be set when hostNetwork is true")
		if len(*spec.HostnameOverride) > 64 {
			invalid(c, at, *spec.HostnameOverride, validation.MaxLenError(64))
		}
	}
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		c.named(at.Child("ip"), alias.IP, isIP)
		for j, name := range alias.Hostnames {
			c.named(at.Child("hostnames").Index(j), name, validation.IsDNS1123Subdomain)
		}
	}
}

func (c *checker) dns(at *field.Path, spec *v1.PodSpec) {
	oneOf(c, at.Child("dnsPolicy"), spec.DNSPolicy, v1.DNSClusterFirst, v1.DNSClusterFirstWithHostNet, v1.DNSDefault, v1.DNSNone)
	config, at := spec.DNSConfig, at.Child("dnsConfig")
	if spec.DNSPolicy == v1.DNSNone && (config == nil || len(config.Nameservers) == 0) {
		c.add(field.Required(at.Child("nameservers"), "must name at least one server when dnsPolicy is None"))
	}
	if config == nil {
		return
	}
	if len(config.Nameservers) > MaxNameservers {
		c.add(field.TooMany(at.Child("nameservers"), len(config.Nameservers), MaxNameservers))
	}
	if len(config.Searches) > MaxSearchDomains {
		c.add(field.TooMany(at.Child("searches"), len(config.Searches), MaxSearchDomains))
	}
	for i, server := range config.Nameservers {
		c.named(at.Child("nameservers").Index(i), server, isIP)
	}
	for i, domain := range config.Searches {
		if domain != "." {
			c.named(at.Child("searches").Index(i), strings.TrimSuffix(domain, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		at := at.Child("options").Index(i)
		c.named(at.Child("name"), option.Name, isOneWord)
		if option.Value != nil {
			c.optional(at.Child("value"), *option.Value, isOneWord)
		}
	}
}

func (c *checker) containers(at *field.Path, spec *v1.PodSpec, volumes sets.Set[string]) {
	if len(spec.Containers) == 0 {
		c.add(field.Required(at.Child("containers"), "a pod needs at least one container"))
	}
	names, hostPorts := sets.New[string](), sets.New[string]()
	for i := range spec.Containers {
		container, at := &spec.Containers[i], at.Child("containers").Index(i)
		c.unique(at.Child("name"), container.Name, names)
		c.container(at, spec, container, volumes)
		c.ports(at.Child("ports"), container.Ports, spec.HostNetwork, hostPorts)
	}
	for i := range spec.InitContainers {
		container, at := &spec.InitContainers[i], at.Child("initContainers").Index(i)
		c.unique(at.Child("name"), container.Name, names)
		c.container(at, spec, container, volumes)
		// Init containers run one at a time, so they may reuse a host port.
		c.ports(at.Child("ports"), container.Ports, spec.HostNetwork, sets.New[string]())
		if !IsSidecar(container) {
			const detail = "may not be set on an init container without restartPolicy: Always"
			c.forbidIf(container.Lifecycle != nil, at.Child("lifecycle"), detail)
			c.forbidIf(container.StartupProbe != nil, at.Child("startupProbe"), detail)
			c.forbidIf(container.LivenessProbe != nil, at.Child("livenessProbe"), detail)
			c.forbidIf(container.ReadinessProbe != nil, at.Child("readinessProbe"), detail)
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
