package podenv

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestServiceVariables(t *testing.T) {
	service := func(namespace, name, address string, ports ...v1.ServicePort) *v1.Service {
		return &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: v1.ServiceSpec{ClusterIP: address, Ports: ports}}
	}
	web := v1.ServicePort{Port: 80, Protocol: v1.ProtocolTCP}
	all := []*v1.Service{
		service("default", "kubernetes", "10.96.0.1", web), service("default", "foreign", "10.96.0.2", web), service("ns", "headless", "None", web), service("ns", "alias", "", web),
		service("ns", "my-db", "10.96.0.3", v1.ServicePort{Name: "a-b", Port: 53, Protocol: v1.ProtocolUDP}, web),
	}
	const api = "KUBERNETES_SERVICE_HOST=10.96.0.1 KUBERNETES_SERVICE_PORT=80 KUBERNETES_PORT=tcp://10.96.0.1:80 KUBERNETES_PORT_80_TCP=tcp://10.96.0.1:80 " +
		"KUBERNETES_PORT_80_TCP_PROTO=tcp KUBERNETES_PORT_80_TCP_PORT=80 KUBERNETES_PORT_80_TCP_ADDR=10.96.0.1"
	for links, want := range map[bool]string{
		false: api + " MY_DB_PORT=own",
		true: api + " MY_DB_SERVICE_HOST=10.96.0.3 MY_DB_SERVICE_PORT=53 MY_DB_PORT=own MY_DB_SERVICE_PORT_A_B=53 " +
			"MY_DB_PORT_53_UDP=udp://10.96.0.3:53 MY_DB_PORT_53_UDP_PROTO=udp MY_DB_PORT_53_UDP_PORT=53 MY_DB_PORT_53_UDP_ADDR=10.96.0.3 " +
			"MY_DB_PORT_80_TCP=tcp://10.96.0.3:80 MY_DB_PORT_80_TCP_PROTO=tcp MY_DB_PORT_80_TCP_PORT=80 MY_DB_PORT_80_TCP_ADDR=10.96.0.3",
	} {
		sources := Sources{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: v1.PodSpec{EnableServiceLinks: &links}}}
		sources.Cluster.Services = func(keep func(*v1.Service) bool) []*v1.Service {
			return slices.DeleteFunc(slices.Clone(all), func(s *v1.Service) bool { return !keep(s) })
		}
		env, err := sources.Resolve(&v1.Container{Env: []v1.EnvVar{{Name: "MY_DB_PORT", Value: "own"}}}, "h")
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(env.List()[1:], " "); got != want {
			t.Errorf("with links %t:\n got %s\nwant %s", links, got, want)
		}
	}
}
