package ingresses

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/helper/routing"
)

// served is an Ingress of one of Berth's classes.
type served struct {
	*networkingv1.Ingress
	spec ingressspec.Spec
}

// owners has the namespace that has each host.
type owners map[string]string

// grantHosts takes the Ingresses oldest first. A host stays with its namespace for as long as an Ingress there asks for it,
// even if an older one elsewhere is edited to ask for it too. A wildcard also holds the names that it covers and that were free.
func grantHosts(all []served) owners {
	granted := owners{}
	for _, ingress := range all {
		asked := ingress.spec.Hosts()
		for _, host := range networking.StateOf(ingress.Ingress).Hosts {
			if _, stillAsked := slices.BinarySearch(asked, host); stillAsked && granted[host] == "" {
				granted[host] = ingress.Namespace
			}
		}
	}
	for _, ingress := range all {
		for _, host := range ingress.spec.Hosts() {
			if wildcard := granted[routing.WildcardOf(host)]; granted[host] == "" && (wildcard == "" || wildcard == ingress.Namespace) {
				granted[host] = ingress.Namespace
			}
		}
	}
	return granted
}

// hostsOf are those that an Ingress asks for and has.
func (o owners) hostsOf(ingress served) []string {
	return slices.DeleteFunc(ingress.spec.Hosts(), func(host string) bool { return o[host] != ingress.Namespace })
}
