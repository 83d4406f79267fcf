package operators

import (
	"fmt"
	"testing"
)

// prometheus takes an image. The Makefile names the same version.
const prometheus = `
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: main}
spec:
  image: %s
  version: v2.34.0
  serviceAccountName: prometheus
  securityContext: {runAsUser: 65534, runAsNonRoot: true, fsGroup: 65534}
  scrapeInterval: 1s
  serviceMonitorSelector: {}
`

func TestThePrometheusOperatorRunsAPrometheusThatScrapesAPod(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		const published, version = "quay.io/prometheus-operator/", ":v0.91.0"
		manifests := c.withImages(h.Read(upstream("prometheus-operator-bundle.yaml")),
			published+"prometheus-operator"+version, c.push("operator", "/bin/operator", "65534"),
			published+"prometheus-config-reloader"+version, c.push("prometheus-config-reloader", "/bin/prometheus-config-reloader", "65534"))
		c.KubectlWith(manifests, "apply", "--server-side", "--filename=-")
		c.Kubectl("wait", "--for=condition=Available", "--timeout=80s", "deployment/prometheus-operator")

		// The operator's examples have Prometheus' rights, and a ServiceMonitor of the operator's own pod.
		var examples []string
		for _, name := range []string{
			"prometheus/prometheus-service-account", "prometheus/prometheus-cluster-role", "prometheus/prometheus-cluster-role-binding",
			"prometheus-operator/prometheus-operator-service-monitor",
		} {
			examples = append(examples, "--filename="+upstream("prometheus-operator-rbac/"+name+".yaml"))
		}
		server := fmt.Sprintf(prometheus, c.push("prometheus/bin/prometheus", "/bin/prometheus", "65534"))
		c.Kubectl(append([]string{"apply"}, examples...)...)
		c.KubectlWith(server, "apply", "--filename=-")
		c.Kubectl("wait", "--for=condition=Available", "--timeout=80s", "prometheus/main")

		pod := c.Kubectl("get", "pods", "--selector=app.kubernetes.io/name=prometheus-operator", "--output=jsonpath={.items[0].metadata.name}")
		c.AwaitKubectl("get --raw /api/v1/namespaces/default/services/prometheus-operated:web/proxy/api/v1/query?query=prometheus_operator_ready", `"pod":"`+pod+`"`, `"1"]`)

		// The StatefulSet, its Secrets and its Service are the Prometheus' dependents.
		c.KubectlWith(server, "delete", "--filename=-")
		c.Kubectl(append([]string{"delete"}, examples...)...)
		c.KubectlWith(manifests, "delete", "--filename=-")
		// The operator makes this Service without an owner, so it outlasts it on Kubernetes too.
		c.Kubectl("delete", "--namespace=kube-system", "service/kubelet")
		c.awaitUninstalled()
	})
}
