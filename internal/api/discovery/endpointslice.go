package discovery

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
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

const (
	maxSliceEndpoints    = 1000
	maxSlicePorts        = 20000
	maxEndpointAddresses = 100
	maxHints             = 8
)

// EndpointSlices returns the catalogue entry.
func EndpointSlices() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
		Kind:                 "EndpointSlice",
		Namespaced:           true,
		UnconditionalUpdate:  true,
	}, &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{}, catalog.Rules[*discoveryv1.EndpointSlice]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(slice *discoveryv1.EndpointSlice) {
			for i := range slice.Ports {
				apifield.Fill(&slice.Ports[i].Name, new(""))
				apifield.Fill(&slice.Ports[i].Protocol, new(v1.ProtocolTCP))
			}
			// Only an API version that Berth does not serve can write this field.
			for i := range slice.Endpoints {
				slice.Endpoints[i].DeprecatedTopology = nil
			}
		},
		PrepareCreate: func(slice *discoveryv1.EndpointSlice) { slice.Generation = 1 },
		PrepareUpdate: func(slice, old *discoveryv1.EndpointSlice) {
			catalog.NextGeneration(slice, old, apifield.Equal(slice.Endpoints, old.Endpoints) && apifield.Equal(slice.Ports, old.Ports) && apifield.Equal(slice.Labels, old.Labels))
		},
		Validate: validateEndpointSlice,
		ValidateUpdate: func(c *apifield.Checker, slice, old *discoveryv1.EndpointSlice) {
			apifield.Immutable(c, field.NewPath("addressType"), slice.AddressType, old.AddressType)
		},
		Columns: endpointSliceColumns(),
	})
}

func validateEndpointSlice(c *apifield.Checker, slice *discoveryv1.EndpointSlice) {
	apifield.OneOf(c, field.NewPath("addressType"), slice.AddressType, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6, discoveryv1.AddressTypeFQDN)
	c.MaxItems(field.NewPath("endpoints"), len(slice.Endpoints), maxSliceEndpoints)
	for i, endpoint := range slice.Endpoints {
		validateEndpoint(c, field.NewPath("endpoints").Index(i), endpoint, slice.AddressType)
	}
	c.MaxItems(field.NewPath("ports"), len(slice.Ports), maxSlicePorts)
	names := sets.New[string]()
	for i, port := range slice.Ports {
		at := field.NewPath("ports").Index(i)
		c.Optional(at.Child("name"), *port.Name, validation.IsDNS1123Label)
		c.Unique(at.Child("name"), *port.Name, names)
		c.PortProtocols(at, *port.Protocol, port.AppProtocol)
	}
}

func validateEndpoint(c *apifield.Checker, at *field.Path, endpoint discoveryv1.Endpoint, kind discoveryv1.AddressType) {
	c.RequireIf(len(endpoint.Addresses) == 0, at.Child("addresses"), "must hold at least one address")
	c.MaxItems(at.Child("addresses"), len(endpoint.Addresses), maxEndpointAddresses)
	for i, address := range endpoint.Addresses {
		switch at := at.Child("addresses").Index(i); kind {
		case discoveryv1.AddressTypeFQDN:
			c.Add(validation.IsFullyQualifiedDomainName(at, address)...)
		case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
			c.RoutableIP(at, address)
			apifield.InvalidIf(c, string(apifield.IPFamily(address)) != string(kind), at, address, "must be of the slice's addressType, "+string(kind))
		}
	}
	if endpoint.NodeName != nil {
		c.Named(at.Child("nodeName"), *endpoint.NodeName, validation.IsDNS1123Subdomain)
	}
	if endpoint.Hostname != nil {
		c.Named(at.Child("hostname"), *endpoint.Hostname, validation.IsDNS1123Label)
	}
	if hints := endpoint.Hints; hints != nil {
		validateHints(c, at.Child("hints", "forZones"), apifield.Strings(hints.ForZones, func(zone discoveryv1.ForZone) string { return zone.Name }), content.IsLabelValue)
		validateHints(c, at.Child("hints", "forNodes"), apifield.Strings(hints.ForNodes, func(node discoveryv1.ForNode) string { return node.Name }), validation.IsDNS1123Subdomain)
	}
}

func validateHints(c *apifield.Checker, at *field.Path, names []string, format func(string) []string) {
	c.MaxItems(at, len(names), maxHints)
	seen := sets.New[string]()
	for i, name := range names {
		apifield.Invalid(c, at.Index(i).Child("name"), name, format(name)...)
		c.Unique(at.Index(i).Child("name"), name, seen)
	}
}

func endpointSliceColumns() []columns.Column[*discoveryv1.EndpointSlice] {
	return []columns.Column[*discoveryv1.EndpointSlice]{
		columns.Name[*discoveryv1.EndpointSlice](),
		columns.Text("AddressType", "IPv4, IPv6 or FQDN.", func(slice *discoveryv1.EndpointSlice) string { return string(slice.AddressType) }),
		columns.Text("Ports", "The first few ports.", func(slice *discoveryv1.EndpointSlice) string {
			return columns.FirstThree(apifield.Strings(slice.Ports, func(port discoveryv1.EndpointPort) string {
				if port.Port == nil {
					return *port.Name
				}
				return fmt.Sprint(*port.Port)
			}), columns.Unset)
		}),
		columns.Text("Endpoints", "The first few addresses.", func(slice *discoveryv1.EndpointSlice) string {
			var addresses []string
			for _, endpoint := range slice.Endpoints {
				addresses = append(addresses, endpoint.Addresses...)
			}
			return columns.FirstThree(addresses, columns.Unset)
		}),
		columns.Age[*discoveryv1.EndpointSlice](),
	}
}
