package controlplane_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/controlplane/controlplanetest"
)

func TestEndpointsThatAClientWroteGoWithTheirService(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	services, endpoints := c.client.CoreV1().Services("default"), c.client.CoreV1().Endpoints("default")
	create(c, services, &v1.Service{ObjectMeta: named("outside"), Spec: v1.ServiceSpec{ClusterIP: v1.ClusterIPNone}})
	create(c, endpoints, &v1.Endpoints{ObjectMeta: named("outside")})

	c.must(services.Delete(c.ctx, "outside", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	c.must(errorOf(endpoints.Get(c.ctx, "outside", metav1.GetOptions{})))
	c.must(services.Delete(c.ctx, "outside", metav1.DeleteOptions{}))
	c.must(notFound(endpoints.Get(c.ctx, "outside", metav1.GetOptions{})))
}
