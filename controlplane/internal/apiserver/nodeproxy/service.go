package nodeproxy

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"
)

// serviceProxy reaches a ready pod of a Service.
type serviceProxy struct{ httpProxy }

func (serviceProxy) New() runtime.Object { return &v1.ServiceProxyOptions{} }
func (s serviceProxy) NewConnectOptions() (runtime.Object, bool, string) {
	return s.New(), true, "path"
}

func (s serviceProxy) Connect(ctx context.Context, id string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(id)
	if !valid {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid service request %q: write NAME, NAME:PORT or SCHEME:NAME:[PORT]", id))
	}
	to, err := chooseBackend(ctx, s.agents.Cluster, request.NamespaceValue(ctx), name, port)
	if err != nil {
		return nil, err
	}
	return s.toPod(ctx, to, scheme, options.(*v1.ServiceProxyOptions).Path, responder)
}

// chooseBackend picks a ready endpoint at random. Whoever may write a slice can put any address in it,
// so only that of a pod in the Service's namespace is followed.
func chooseBackend(ctx context.Context, cluster Cluster, namespace, name, port string) (backend, error) {
	service, err := cluster.Service(ctx, namespace, name)
	if err != nil {
		return backend{}, err
	}
	portName, found := servicePortName(service, port)
	if !found {
		return backend{}, apierrors.NewServiceUnavailable(fmt.Sprintf("no service port %s found for service %q", port, name))
	}
	endpointSlices, err := cluster.EndpointSlicesOf(ctx, namespace, name)
	if err != nil {
		return backend{}, err
	}
	ready := readyEndpoints(endpointSlices, portName)
	rand.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
	for _, candidate := range ready {
		if ref := candidate.target; ref == nil || ref.Kind != "Pod" || ref.Namespace != namespace || ref.Name == "" {
			continue
		}
		pod, err := cluster.Pod(ctx, namespace, candidate.target.Name)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return backend{}, err
		}
		if slices.Contains(pod.Status.PodIPs, v1.PodIP{IP: candidate.address.Addr().String()}) {
			return backend{pod, candidate.address}, nil
		}
	}
	message := fmt.Sprintf("no endpoints available for service %q", name)
	if len(ready) > 0 {
		message += ": the proxy follows only an endpoint whose targetRef is a pod of this namespace with that address"
	} else if !slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return p.Name == portName }) {
		message += fmt.Sprintf(": it has no port named %q; write %s:PORT with the name or number of one", portName, name)
	}
	return backend{}, apierrors.NewServiceUnavailable(message)
}

// servicePortName turns the number of a Service's TCP port into its name, by which the slices know it.
func servicePortName(service *v1.Service, port string) (name string, found bool) {
	number, err := strconv.Atoi(port)
	if err != nil {
		return port, true
	}
	for _, declared := range service.Spec.Ports {
		if int(declared.Port) == number && declared.Protocol == v1.ProtocolTCP {
			return declared.Name, true
		}
	}
	return "", false
}

// endpoint is what a slice claims.
type endpoint struct {
	target  *v1.ObjectReference
	address netip.AddrPort
}

func readyEndpoints(endpointSlices []discoveryv1.EndpointSlice, portName string) (ready []endpoint) {
	for _, slice := range endpointSlices {
		index := slices.IndexFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
			return ptr.Deref(port.Name, "") == portName && port.Port != nil && ptr.Deref(port.Protocol, v1.ProtocolTCP) == v1.ProtocolTCP
		})
		if index < 0 {
			continue
		}
		port := uint16(*slice.Ports[index].Port)
		for _, listed := range slice.Endpoints {
			if !ptr.Deref(listed.Conditions.Ready, true) || len(listed.Addresses) == 0 {
				continue
			}
			if ip, err := netip.ParseAddr(listed.Addresses[0]); err == nil {
				ready = append(ready, endpoint{listed.TargetRef, netip.AddrPortFrom(ip, port)})
			}
		}
	}
	return ready
}
