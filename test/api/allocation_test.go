package api

import (
	"fmt"
	"sync"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/test/framework/host"
)

func newService(name string) *v1.Service {
	return &v1.Service{ObjectMeta: named(name), Spec: v1.ServiceSpec{Type: v1.ServiceTypeNodePort, Ports: []v1.ServicePort{{Port: 80}}}}
}

func TestTwoServersNeverHandOutTheSameAddress(t *testing.T) {
	const size = 14
	ranges := []string{"--service-cluster-ip-range=10.96.0.0/28", "--service-node-port-range=30000-30013"}
	onExternal(t, func(c *cluster) {
		h := c.h
		h.Shell(`mkdir /var/lib/second; cp -a "$1/keys" /var/lib/second`, c.Dir)
		servers := []*host.ControlPlane{c.ControlPlane, h.StartControlPlaneIn("/var/lib/second", append(ranges, externalEtcd, apiAlone, "--listen=127.0.0.1:6444")...)}
		c.Kubectl("delete", "service", "kubernetes")
		var writers sync.WaitGroup
		for i := range size {
			writers.Go(func() {
				core, name := servers[i%2].Client.CoreV1(), fmt.Sprint("n", i)
				if _, err := core.Services("default").Create(c.ctx, newService(name), metav1.CreateOptions{}); err != nil {
					h.T.Error(err)
				}
				if _, err := core.Nodes().Create(c.ctx, &v1.Node{ObjectMeta: named(name)}, metav1.CreateOptions{}); err != nil {
					h.T.Error(err)
				}
			})
		}
		writers.Wait()
		for resource, path := range map[string]string{"services": "..clusterIP", "svc": "..nodePort", "nodes": "..podCIDR"} {
			host.Equal(h, "distinct values of "+path, sets.New(words(c.field(resource, path))...).Len(), size)
		}
	}, ranges...)
}

func TestAddressesAreHeldAcrossACrashAndFreedByADelete(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h := c.h
		try := func(service *v1.Service) error {
			return errorOf(c.Client.CoreV1().Services("default").Create(c.ctx, service, metav1.CreateOptions{}))
		}
		c.Kubectl(words("create service nodeport dry --tcp=80 --dry-run=server")...)
		first := create(c, c.Client.CoreV1().Services("default"), newService("first"))
		c.Stop(syscall.SIGKILL)
		c.Start()
		c.Kubectl("delete", "service", "kubernetes")

		copied := newService("copied")
		copied.Spec.ClusterIP = first.Spec.ClusterIP
		c.fails(try(copied), apierrors.IsInvalid, "already allocated", "default/first")
		c.Kubectl(words("create service clusterip second --tcp=80")...)
		c.fails(try(newService("third")), apierrors.IsInternalError, "10.96.0.0/30")
		c.kubectlFails("", []string{"patch", "service/second", "-p", fmt.Sprintf(`{"spec":{"type":"NodePort","ports":[{"port":80,"nodePort":%d}]}}`, first.Spec.Ports[0].NodePort)},
			"already allocated")
		c.Kubectl("patch", "service/second", "-p", `{"spec":{"type":"NodePort"}}`)
		h.Contains(c.field("service/second", "..nodePort"), "3")

		c.Kubectl("delete", "service/first")
		h.Must(try(copied))
	}, "--service-cluster-ip-range=10.96.0.0/30")
}
