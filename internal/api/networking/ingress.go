package networking

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Ingresses returns the catalogue entry.
func Ingresses() catalog.Resource {
	type ingress = *networkingv1.Ingress
	return catalog.Define(catalog.Resource{
		GroupVersionResource: networkingv1.SchemeGroupVersion.WithResource("ingresses"),
		Kind:                 "Ingress",
		ShortNames:           []string{"ing"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		RarelyOwner:          true,
	}, &networkingv1.Ingress{}, &networkingv1.IngressList{}, catalog.Rules[ingress]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		PrepareCreate: func(i ingress) {
			i.Status = networkingv1.IngressStatus{}
			i.Generation = 1
			IngressState{}.WriteTo(i)
		},
		PrepareUpdate: func(i, old ingress) {
			i.Status = old.Status
			StateOf(old).WriteTo(i)
			catalog.NextGeneration(i, old, apifield.Equal(i.Spec, old.Spec))
		},
		Validate: validateIngress,
		ValidateCreate: func(c *apifield.Checker, i ingress) {
			annotated, set := i.Annotations[ClassAnnotation]
			differs := set && ptr.Deref(i.Spec.IngressClassName, annotated) != annotated
			apifield.InvalidIf(c, differs, field.NewPath("annotations").Child(ClassAnnotation), annotated, "must be the same as spec.ingressClassName; remove the annotation")
		},
		PrepareStatus:  func(i, old ingress) { i.Spec = old.Spec },
		ValidateStatus: validateIngressStatus,
		Columns: []columns.Column[ingress]{
			columns.Name[ingress](),
			columns.Text("Class", "The class that says who serves it.", func(i ingress) string { return ptr.Deref(i.Spec.IngressClassName, "<none>") }),
			columns.Text("Hosts", "The names that it answers to.", hostsCell),
			columns.Text("Address", "Where it is served.", addressCell),
			columns.Text("Ports", "The ports on which it is served.", func(i ingress) string {
				if len(i.Spec.TLS) > 0 {
					return "80, 443"
				}
				return "80"
			}),
			columns.Age[ingress](),
		},
	})
}

func hostsCell(ingress *networkingv1.Ingress) string {
	hosts := apifield.Strings(ingress.Spec.Rules, func(rule networkingv1.IngressRule) string { return rule.Host })
	return columns.FirstThree(slices.DeleteFunc(hosts, func(host string) bool { return host == "" }), "*")
}

func addressCell(ingress *networkingv1.Ingress) string {
	addresses := sets.New[string]()
	for _, address := range ingress.Status.LoadBalancer.Ingress {
		addresses.Insert(cmp.Or(address.IP, address.Hostname))
	}
	return strings.Join(sets.List(addresses.Delete("")), ",")
}

func validateIngress(c *apifield.Checker, ingress *networkingv1.Ingress) {
	spec, at := &ingress.Spec, field.NewPath("spec")
	apifield.InvalidIf(c, len(spec.Rules) == 0 && spec.DefaultBackend == nil, at, "", "must have rules or a defaultBackend")
	if spec.DefaultBackend != nil {
		validateBackend(c, at.Child("defaultBackend"), spec.DefaultBackend)
	}
	if spec.IngressClassName != nil {
		apifield.Invalid(c, at.Child("ingressClassName"), *spec.IngressClassName, validation.IsDNS1123Subdomain(*spec.IngressClassName)...)
	}
	for i, rule := range spec.Rules {
		at := at.Child("rules").Index(i)
		apifield.InvalidIf(c, netutils.ParseIPSloppy(rule.Host) != nil, at.Child("host"), rule.Host, "must be a name and not an address; leave it out to answer to any")
		c.Optional(at.Child("host"), rule.Host, isHost)
		if rule.HTTP == nil {
			continue
		}
		c.RequireIf(len(rule.HTTP.Paths) == 0, at.Child("http", "paths"), "must hold at least one path")
		for j, path := range rule.HTTP.Paths {
			validatePath(c, at.Child("http", "paths").Index(j), path)
		}
	}
	for i, entry := range spec.TLS {
		at := at.Child("tls").Index(i)
		for j, host := range entry.Hosts {
			apifield.Invalid(c, at.Child("hosts").Index(j), host, isHost(host)...)
		}
		c.Optional(at.Child("secretName"), entry.SecretName, validation.IsDNS1123Subdomain)
	}
}

func isHost(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return validation.IsDNS1123Subdomain(host)
}

func validatePath(c *apifield.Checker, at *field.Path, entry networkingv1.HTTPIngressPath) {
	if entry.PathType == nil {
		c.RequireIf(true, at.Child("pathType"), "must be Prefix, Exact or ImplementationSpecific")
		return
	}
	apifield.OneOf(c, at.Child("pathType"), *entry.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix)
	path := entry.Path
	literal := *entry.PathType == networkingv1.PathTypeExact || *entry.PathType == networkingv1.PathTypePrefix
	needsSlash := literal || path != "" && *entry.PathType == networkingv1.PathTypeImplementationSpecific
	apifield.InvalidIf(c, needsSlash && !strings.HasPrefix(path, "/"), at.Child("path"), path, "must start with /")
	for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		apifield.InvalidIf(c, literal && strings.Contains(path, part), at.Child("path"), path, "may not hold "+part)
	}
	for _, end := range []string{"/.", "/.."} {
		apifield.InvalidIf(c, literal && strings.HasSuffix(path, end), at.Child("path"), path, "may not end in "+end)
	}
	validateBackend(c, at.Child("backend"), &entry.Backend)
}

func validateBackend(c *apifield.Checker, at *field.Path, backend *networkingv1.IngressBackend) {
	switch service, resource := backend.Service, backend.Resource; {
	case (service == nil) == (resource == nil):
		apifield.Invalid(c, at, "", "must have either a service or a resource")
	case resource != nil:
		validateReference(c, at.Child("resource"), resource.APIGroup, resource.Kind, resource.Name)
	default:
		c.Named(at.Child("service", "name"), service.Name, validation.IsDNS1035Label)
		port := service.Port
		c.RequireIf(port.Name == "" && port.Number == 0, at, "must name the Service's port, in service.port.name or service.port.number")
		switch {
		case port.Name != "" && port.Number != 0:
			apifield.Invalid(c, at, "", "may not have both service.port.name and service.port.number; remove one")
		case port.Number != 0:
			c.PortNumber(at.Child("service", "port", "number"), port.Number)
		default:
			c.Optional(at.Child("service", "port", "name"), port.Name, validation.IsValidPortName)
		}
	}
}

func validateReference(c *apifield.Checker, at *field.Path, group *string, kind, name string) {
	if group != nil {
		apifield.Invalid(c, at.Child("apiGroup"), *group, validation.IsDNS1123Subdomain(*group)...)
	}
	c.Named(at.Child("kind"), kind, content.IsPathSegmentName)
	c.Named(at.Child("name"), name, content.IsPathSegmentName)
}

func validateIngressStatus(c *apifield.Checker, ingress, _ *networkingv1.Ingress) {
	for i, address := range ingress.Status.LoadBalancer.Ingress {
		at := field.NewPath("status", "loadBalancer", "ingress").Index(i)
		if address.IP != "" {
			c.IP(at.Child("ip"), address.IP)
		}
		c.Optional(at.Child("hostname"), address.Hostname, validation.IsDNS1123Subdomain)
		apifield.InvalidIf(c, netutils.ParseIPSloppy(address.Hostname) != nil, at.Child("hostname"), address.Hostname, "must be a name; an address goes in ip")
	}
}
