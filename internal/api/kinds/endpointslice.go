package kinds

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

const (
	maxSliceEndpoints    = 1000
	maxSlicePorts        = 20000
	maxEndpointAddresses = 100
	maxHints             = 8
)

func endpointSliceKind() Kind {
	return rules[*discoveryv1.EndpointSlice]{
		name: apivalidation.NameIsDNSSubdomain,
		defaults: func(slice *discoveryv1.EndpointSlice) {
			for i := range slice.Ports {
				apifield.Fill(&slice.Ports[i].Name, new(""))
				apifield.Fill(&slice.Ports[i].Protocol, new(v1.ProtocolTCP))
			}
			// Only an API version that Berth does not serve can write this field.
			for i := range slice.Endpoints {
				slice.Endpoints[i].DeprecatedTopology = nil
			}
		},
		prepareCreate: func(slice *discoveryv1.EndpointSlice) { slice.Generation = 1 },
		prepareUpdate: func(slice, old *discoveryv1.EndpointSlice) {
			nextGeneration(slice, old, same(slice.Endpoints, old.Endpoints) && same(slice.Ports, old.Ports) && same(slice.Labels, old.Labels))
		},
		check: (*checker).endpointSlice,
		checkUpdate: func(c *checker, slice, old *discoveryv1.EndpointSlice) {
			apifield.Immutable(c, field.NewPath("addressType"), slice.AddressType, old.AddressType)
		},
		columns: endpointSliceColumns(),
	}.complete(Kind{
		Resource: discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), Name: "EndpointSlice", Namespaced: true, UnconditionalUpdate: true,
	}, &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{})
}

func (c *checker) endpointSlice(slice *discoveryv1.EndpointSlice) {
	apifield.OneOf(c, field.NewPath("addressType"), slice.AddressType, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6, discoveryv1.AddressTypeFQDN)
	c.MaxItems(field.NewPath("endpoints"), len(slice.Endpoints), maxSliceEndpoints)
	for i, endpoint := range slice.Endpoints {
		c.endpoint(field.NewPath("endpoints").Index(i), endpoint, slice.AddressType)
	}
	c.MaxItems(field.NewPath("ports"), len(slice.Ports), maxSlicePorts)
	names := sets.New[string]()
	for i, port := range slice.Ports {
		at := field.NewPath("ports").Index(i)
		c.Optional(at.Child("name"), *port.Name, validation.IsDNS1123Label)
		c.Unique(at.Child("name"), *port.Name, names)
		c.protocols(at, *port.Protocol, port.AppProtocol)
	}
}

func (c *checker) endpoint(at *field.Path, endpoint discoveryv1.Endpoint, kind discoveryv1.AddressType) {
	c.RequireIf(len(endpoint.Addresses) == 0, at.Child("addresses"), "must hold at least one address")
	c.MaxItems(at.Child("addresses"), len(endpoint.Addresses), maxEndpointAddresses)
	for i, address := range endpoint.Addresses {
		switch at := at.Child("addresses").Index(i); kind {
		case discoveryv1.AddressTypeFQDN:
			c.Add(validation.IsFullyQualifiedDomainName(at, address)...)
		case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
			c.routableIP(at, address)
			apifield.InvalidIf(c, string(familyOf(address)) != string(kind), at, address, "must be of the slice's addressType, "+string(kind))
		}
	}
	if endpoint.NodeName != nil {
		c.Named(at.Child("nodeName"), *endpoint.NodeName, validation.IsDNS1123Subdomain)
	}
	if endpoint.Hostname != nil {
		c.Named(at.Child("hostname"), *endpoint.Hostname, validation.IsDNS1123Label)
	}
	if hints := endpoint.Hints; hints != nil {
		c.hints(at.Child("hints", "forZones"), each(hints.ForZones, func(zone discoveryv1.ForZone) string { return zone.Name }), content.IsLabelValue)
		c.hints(at.Child("hints", "forNodes"), each(hints.ForNodes, func(node discoveryv1.ForNode) string { return node.Name }), validation.IsDNS1123Subdomain)
	}
}

func (c *checker) hints(at *field.Path, names []string, format func(string) []string) {
	c.MaxItems(at, len(names), maxHints)
	seen := sets.New[string]()
	for i, name := range names {
		apifield.Invalid(c, at.Index(i).Child("name"), name, format(name)...)
		c.Unique(at.Index(i).Child("name"), name, seen)
	}
}

func endpointSliceColumns() []column[*discoveryv1.EndpointSlice] {
	return []column[*discoveryv1.EndpointSlice]{
		nameColumn[*discoveryv1.EndpointSlice](),
		textColumn("AddressType", "IPv4, IPv6 or FQDN.", func(slice *discoveryv1.EndpointSlice) string { return string(slice.AddressType) }),
		textColumn("Ports", "The first few ports.", func(slice *discoveryv1.EndpointSlice) string {
			return firstThree(each(slice.Ports, func(port discoveryv1.EndpointPort) string {
				if port.Port == nil {
					return *port.Name
				}
				return fmt.Sprint(*port.Port)
			}), unset)
		}),
		textColumn("Endpoints", "The first few addresses.", func(slice *discoveryv1.EndpointSlice) string {
			var addresses []string
			for _, endpoint := range slice.Endpoints {
				addresses = append(addresses, endpoint.Addresses...)
			}
			return firstThree(addresses, unset)
		}),
		ageColumn[*discoveryv1.EndpointSlice](),
	}
}
