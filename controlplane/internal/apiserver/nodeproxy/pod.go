package nodeproxy

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/internal/api/podspec"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// podProxy reaches a port of a pod.
type podProxy struct{ httpProxy }

func (podProxy) New() runtime.Object                                 { return &v1.PodProxyOptions{} }
func (p podProxy) NewConnectOptions() (runtime.Object, bool, string) { return p.New(), true, "path" }

func (p podProxy) Connect(ctx context.Context, id string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(id)
	if !valid {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid pod request %q: write NAME, NAME:PORT or SCHEME:NAME:[PORT]", id))
	}
	pod, err := p.agents.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	number, found := podPort(pod, scheme, port)
	if !found {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%q is neither a port number nor the name of a port of pod %s", port, name))
	}
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("pod %s has no IP address", name))
	}
	return p.toPod(ctx, backend{pod, netip.AddrPortFrom(ip, number)}, scheme, options.(*v1.PodProxyOptions).Path, responder)
}

// podPort takes a number or a name. Without either, it is the first port that a container declares, or else the scheme's own.
func podPort(pod *v1.Pod, scheme, port string) (number uint16, found bool) {
	if parsed, err := strconv.Atoi(port); err == nil {
		return uint16(parsed), parsed > 0 && parsed <= math.MaxUint16
	}
	if port != "" {
		return namedPort(pod, port)
	}
	for _, container := range pod.Spec.Containers {
		if len(container.Ports) > 0 {
			return uint16(container.Ports[0].ContainerPort), true
		}
	}
	if scheme == "https" {
		return httpsPort, true
	}
	return httpPort, true
}

func namedPort(pod *v1.Pod, name string) (number uint16, found bool) {
	for container := range podspec.Containers(&pod.Spec) {
		for _, declared := range container.Ports {
			if declared.Name == name {
				return uint16(declared.ContainerPort), true
			}
		}
	}
	return 0, false
}
