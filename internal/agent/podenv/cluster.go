package podenv

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
)

// Cluster is what a pod takes from its node's cluster. A node without one has the zero value.
type Cluster struct {
	// Domain is "" if there is no cluster DNS.
	Domain      string
	NameServers []netip.Addr
	// Services lists by name those for which keep is true. It may be nil.
	Services func(keep func(*v1.Service) bool) []*v1.Service
	// Local means that these are the Services of the node's own manifests.
	Local bool
}

// FQDN is "" for a pod that has none.
func (s Sources) FQDN() string {
	if spec := &s.Pod.Spec; spec.Subdomain != "" && s.Cluster.Domain != "" && spec.HostnameOverride == nil {
		return fmt.Sprintf("%s.%s.%s.svc.%s", podspec.Hostname(s.Pod), spec.Subdomain, s.Pod.Namespace, s.Cluster.Domain)
	}
	return ""
}

// Hostname is that of a pod with a network of its own.
func (s Sources) Hostname() (string, error) {
	const kernelLimit = 64
	switch fqdn := s.FQDN(); {
	case fqdn == "" || !ptr.Deref(s.Pod.Spec.SetHostnameAsFQDN, false):
		return podspec.Hostname(s.Pod), nil
	case len(fqdn) > kernelLimit:
		return "", fmt.Errorf("the host name %s is longer than %d characters; shorten hostname or subdomain, or unset setHostnameAsFQDN", fqdn, kernelLimit)
	default:
		return fqdn, nil
	}
}

// linkServices sets Kubernetes' variables for the Services of the pod's namespace, and for the API's own if there is one.
func (s Sources) linkServices(env *Env) {
	if s.Cluster.Services == nil {
		return
	}
	links := ptr.Deref(s.Pod.Spec.EnableServiceLinks, true)
	services := s.Cluster.Services(func(service *v1.Service) bool {
		isAPI := service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
		address := service.Spec.ClusterIP
		return address != "" && address != v1.ClusterIPNone && len(service.Spec.Ports) > 0 && (isAPI || links && service.Namespace == s.Pod.Namespace)
	})
	// A Service of the pod's own namespace wins over the API's.
	for _, own := range []bool{false, true} {
		for _, service := range services {
			if (service.Namespace == s.Pod.Namespace) == own {
				link(env, service)
			}
		}
	}
}

func link(env *Env, service *v1.Service) {
	variable := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	prefix := variable(service.Name)
	address := service.Spec.ClusterIP
	env.set(prefix+"_SERVICE_HOST", address)
	for i, port := range service.Spec.Ports {
		number := fmt.Sprint(port.Port)
		protocol := strings.ToLower(string(port.Protocol))
		url := protocol + "://" + net.JoinHostPort(address, number)
		byNumber := prefix + "_PORT_" + number + "_" + string(port.Protocol)
		if i == 0 {
			env.set(prefix+"_SERVICE_PORT", number)
			env.set(prefix+"_PORT", url)
		}
		if port.Name != "" {
			env.set(prefix+"_SERVICE_PORT_"+variable(port.Name), number)
		}
		env.set(byNumber, url)
		env.set(byNumber+"_PROTO", protocol)
		env.set(byNumber+"_PORT", number)
		env.set(byNumber+"_ADDR", address)
	}
}
