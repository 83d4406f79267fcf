//lint:file-ignore SA1019 Endpoints are deprecated and still served.

package core

import (
	"net"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Endpoints returns the catalogue entry.
func Endpoints() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("endpoints"),
		Kind:                 "Endpoints",
		ShortNames:           []string{"ep"},
		Namespaced:           true,
		CreateOnUpdate:       true,
		UnconditionalUpdate:  true,
	}, &v1.Endpoints{}, &v1.EndpointsList{}, catalog.Rules[*v1.Endpoints]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(endpoints *v1.Endpoints) {
			for _, subset := range endpoints.Subsets {
				for i := range subset.Ports {
					apifield.Fill(&subset.Ports[i].Protocol, v1.ProtocolTCP)
				}
			}
		},
		Validate: validateEndpoints,
		Columns: []columns.Column[*v1.Endpoints]{
			columns.Name[*v1.Endpoints](),
			columns.Text("Endpoints", "The first few ready addresses.", readyEndpoints),
			columns.Age[*v1.Endpoints](),
		},
	})
}

func validateEndpoints(c *apifield.Checker, endpoints *v1.Endpoints) {
	for i, subset := range endpoints.Subsets {
		at := field.NewPath("subsets").Index(i)
		c.RequireIf(len(subset.Addresses)+len(subset.NotReadyAddresses) == 0, at, "must have addresses or notReadyAddresses")
		validateEndpointAddresses(c, at.Child("addresses"), subset.Addresses)
		validateEndpointAddresses(c, at.Child("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			at := at.Child("ports").Index(j)
			c.RequireIf(port.Name == "" && len(subset.Ports) > 1, at.Child("name"), "each of several ports needs a name")
			c.Optional(at.Child("name"), port.Name, validation.IsDNS1123Label)
			c.PortNumber(at.Child("port"), port.Port)
			c.PortProtocols(at, port.Protocol, port.AppProtocol)
		}
	}
}

func validateEndpointAddresses(c *apifield.Checker, at *field.Path, addresses []v1.EndpointAddress) {
	for i, address := range addresses {
		at := at.Index(i)
		c.RoutableIP(at.Child("ip"), address.IP)
		c.Optional(at.Child("hostname"), address.Hostname, validation.IsDNS1123Label)
		if address.NodeName != nil {
			c.Named(at.Child("nodeName"), *address.NodeName, validation.IsDNS1123Subdomain)
		}
	}
}

func readyEndpoints(endpoints *v1.Endpoints) string {
	if len(endpoints.Subsets) == 0 {
		return columns.None
	}
	var ready []string
	for _, subset := range endpoints.Subsets {
		if len(subset.Ports) == 0 {
			ready = append(ready, apifield.Strings(subset.Addresses, func(address v1.EndpointAddress) string { return address.IP })...)
		}
		for _, port := range subset.Ports {
			for _, address := range subset.Addresses {
				ready = append(ready, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
			}
		}
	}
	return columns.FirstThree(ready, "")
}
