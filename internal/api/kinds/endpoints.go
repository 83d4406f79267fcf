//lint:file-ignore SA1019 Endpoints are deprecated and still served.

package kinds

import (
	"net"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

func endpointsKind() Kind {
	return rules[*v1.Endpoints]{
		name: apivalidation.NameIsDNSSubdomain,
		defaults: func(endpoints *v1.Endpoints) {
			for _, subset := range endpoints.Subsets {
				for i := range subset.Ports {
					apifield.Fill(&subset.Ports[i].Protocol, v1.ProtocolTCP)
				}
			}
		},
		check: (*checker).endpoints,
		columns: []column[*v1.Endpoints]{
			nameColumn[*v1.Endpoints](),
			textColumn("Endpoints", "The first few ready addresses.", readyEndpoints),
			ageColumn[*v1.Endpoints](),
		},
	}.complete(Kind{
		Resource: v1.SchemeGroupVersion.WithResource("endpoints"), Name: "Endpoints", ShortNames: []string{"ep"},
		Namespaced: true, CreateOnUpdate: true, UnconditionalUpdate: true,
	}, &v1.Endpoints{}, &v1.EndpointsList{})
}

func (c *checker) endpoints(endpoints *v1.Endpoints) {
	for i, subset := range endpoints.Subsets {
		at := field.NewPath("subsets").Index(i)
		c.RequireIf(len(subset.Addresses)+len(subset.NotReadyAddresses) == 0, at, "must have addresses or notReadyAddresses")
		c.endpointAddresses(at.Child("addresses"), subset.Addresses)
		c.endpointAddresses(at.Child("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			at := at.Child("ports").Index(j)
			c.RequireIf(port.Name == "" && len(subset.Ports) > 1, at.Child("name"), "each of several ports needs a name")
			c.Optional(at.Child("name"), port.Name, validation.IsDNS1123Label)
			c.PortNumber(at.Child("port"), port.Port)
			c.protocols(at, port.Protocol, port.AppProtocol)
		}
	}
}

func (c *checker) endpointAddresses(at *field.Path, addresses []v1.EndpointAddress) {
	for i, address := range addresses {
		at := at.Index(i)
		c.routableIP(at.Child("ip"), address.IP)
		c.Optional(at.Child("hostname"), address.Hostname, validation.IsDNS1123Label)
		if address.NodeName != nil {
			c.Named(at.Child("nodeName"), *address.NodeName, validation.IsDNS1123Subdomain)
		}
	}
}

func readyEndpoints(endpoints *v1.Endpoints) string {
	if len(endpoints.Subsets) == 0 {
		return none
	}
	var ready []string
	for _, subset := range endpoints.Subsets {
		if len(subset.Ports) == 0 {
			ready = append(ready, each(subset.Addresses, func(address v1.EndpointAddress) string { return address.IP })...)
		}
		for _, port := range subset.Ports {
			for _, address := range subset.Addresses {
				ready = append(ready, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
			}
		}
	}
	return firstThree(ready, "")
}
