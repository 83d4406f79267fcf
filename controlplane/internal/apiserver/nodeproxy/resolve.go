package nodeproxy

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth/controlplane/internal/apiserver/lookup"
)

// podDomain ends the host ADDRESS.POD, which stands for a pod. No resolver answers for it.
const podDomain = ".pod.invalid"

// ResolveService picks a ready endpoint of a Service at random, and returns a host and port for DialService.
// Unlike the proxy it follows any address, so its caller must verify whom it has reached.
func (a Agents) ResolveService(ctx context.Context, namespace, name string, port int32) (string, error) {
	if host, err := a.resolveService(ctx, namespace, name, port, false); err == nil {
		return host, nil
	}
	return a.resolveService(ctx, namespace, name, port, true)
}

func (a Agents) resolveService(ctx context.Context, namespace, name string, port int32, current bool) (string, error) {
	service, err := lookup.Get[*v1.Service](ctx, a.Stored, namespace, name, current)
	if err != nil {
		return "", err
	}
	number := strconv.Itoa(int(port))
	if service.Spec.Type == v1.ServiceTypeExternalName {
		return net.JoinHostPort(service.Spec.ExternalName, number), nil
	}
	portName, found := servicePortName(service, number)
	if !found {
		return "", fmt.Errorf("no service port %d found for service %q", port, name)
	}
	all, err := lookup.List[*discoveryv1.EndpointSlice](ctx, a.Stored, namespace, current)
	if err != nil {
		return "", err
	}
	var own []discoveryv1.EndpointSlice
	for _, slice := range all {
		if slice.Labels[discoveryv1.LabelServiceName] == name {
			own = append(own, *slice)
		}
	}
	ready := readyEndpoints(own, portName)
	rand.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
	for _, candidate := range ready {
		ref := candidate.target
		if ref == nil || ref.Kind != "Pod" || ref.Namespace != namespace {
			return candidate.address.String(), nil
		}
		// A slice outlasts its pod while a webhook refuses the writes of slices.
		pod, err := lookup.Get[*v1.Pod](ctx, a.Stored, namespace, ref.Name, current)
		if err == nil && slices.Contains(pod.Status.PodIPs, v1.PodIP{IP: candidate.address.Addr().String()}) {
			return podHost(pod.Name, candidate.address), nil
		}
	}
	return "", fmt.Errorf("no endpoints available for service %q", name)
}

// DialService opens a TCP connection to what ResolveService returned for that namespace: to a pod through its node,
// and to anything else from this machine.
func (a Agents) DialService(ctx context.Context, namespace, host string) (net.Conn, error) {
	name, address, isPod := parsePodHost(host)
	if !isPod {
		return new(net.Dialer).DialContext(ctx, "tcp", host) //nolint:wrapcheck // It names the host.
	}
	pod, err := lookup.Find[*v1.Pod](ctx, a.Stored, namespace, name)
	if err != nil {
		return nil, err
	}
	through, err := a.tunnelTo(ctx, pod, address)
	if err != nil {
		return nil, err
	}
	return through.DialContext(ctx, "tcp", address.String())
}

func podHost(pod string, address netip.AddrPort) string {
	return fmt.Sprintf("%x.%s%s:%d", address.Addr().AsSlice(), pod, podDomain, address.Port())
}

func parsePodHost(host string) (pod string, address netip.AddrPort, isPod bool) {
	rest, port, found := strings.Cut(host, podDomain+":")
	digits, pod, _ := strings.Cut(rest, ".")
	bytes, hexErr := hex.DecodeString(digits)
	ip, isIP := netip.AddrFromSlice(bytes)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return pod, netip.AddrPortFrom(ip, uint16(number)), found && isIP && hexErr == nil && portErr == nil
}
