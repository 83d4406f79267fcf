package apps

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/load"
)

func TestServicesAndNamesWorkWithoutACluster(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		outside, image := h.Outside(), shellImage(h)
		h.StartAgent()
		save(h, "bare.yaml", barePod(pod("bare", image, serves("bare"), "", "")))
		settle(h)
		h.Lacks(h.Shell("ip -o link; nft list tables"), "berth-local")
		bare := containers(h)

		// It has no probe, and opens its port late.
		web := func(text string) string {
			return workload("Deployment", "web", pod("web", image, "busybox sleep 0.5; "+serves(text), "", ""), "") + service("web", 8000, ", type: LoadBalancer")
		}
		save(h, "web.yaml", web("first"))
		save(h, "others.yaml", service("bare", 80, ", type: NodePort")+service("db", 8080, ", clusterIP: None")+
			workload("StatefulSet", "db", pod("db", image, serves("$HOSTNAME"), "", ""), ", serviceName: db, replicas: 2")+
			"---\n{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: web.default.svc.cluster.local}}")
		settle(h)
		h.Contains(containers(h), bare)
		for url, want := range map[string]string{"web:8000": "first", "alias:8000": "first", "db-1.db:8080": "db-1", "bare.default.svc.cluster.local": "bare"} {
			for _, from := range []string{"bare", "deploy/web"} {
				h.Contains(fetchIn(h, from, "http://"+url), want)
			}
		}
		h.Contains(fetchIn(h, "deploy/web", "http://"+host.OutsideIP), host.NodeIP)
		nodePort := fmt.Sprint(host.NodeIP, ":", get[v1.Service](h, "svc/bare").Spec.Ports[0].NodePort)
		visit(h, outside.Get, "http://"+nodePort, "bare")
		h.Contains(berth(h, "describe svc/bare"), "It leads to 1 ready pod", nodePort)

		const balanced = "http://" + host.NodeIP + ":8000"
		requests := load.Start(func() (string, error) { return outside.Get(balanced) })
		save(h, "web.yaml", web("second"))
		settle(h)
		visit(h, outside.Get, balanced, "second")
		expectNoFailure(h, "a rollout without a probe", requests)

		// Another machine reaches only what is published.
		h.Shell("ip -n outside route add 10.56.0.0/15 via " + host.NodeIP)
		h.Unanswered("from outside", outside.Get, "http://"+get[v1.Service](h, "svc/web").Spec.ClusterIP+":8000", "http://"+get[v1.Pod](h, "pod/db-0").Status.PodIP+":8080")

		stop := h.Listen("tcp", ":8001")
		save(h, "web.yaml", strings.Replace(web("second"), "port: 8000", "port: 8001", 1))
		awaitOutput(h, "get svc", "8001/TCP is held by", host.Holder())
		stop()

		remove(h, "web.yaml", "others.yaml", "bare.yaml")
		h.AwaitClean()
	})
}
