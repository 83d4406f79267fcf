package apps

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"berth/test/framework/host"
)

func TestAnAutoscalerInTheManifestsHasTheReplicas(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		image := shellImage(h)
		agent := h.StartAgent()
		// Each pod holds 8 MiB.
		web := func(inSpec string) string {
			return workload("Deployment", "web", pod("web", image, "busybox dd if=/dev/zero of=/dev/shm/held bs=1M count=8; "+idle,
				", readinessProbe: {exec: {command: [busybox, test, -s, /dev/shm/held]}}", ""), inSpec)
		}
		const head = "{kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3"
		byMemory := func(target string) string {
			return head + ", behavior: {scaleDown: {stabilizationWindowSeconds: 0}}, metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: " +
				target + "}}}]}, apiVersion: autoscaling/v2}"
		}
		replicas := func() int32 { return *get[appsv1.Deployment](h, "deploy web").Spec.Replicas }
		save(h, "web.yaml", web(""))
		settle(h)

		save(h, "hpa.yaml", head+", targetCPUUtilizationPercentage: 50}, apiVersion: autoscaling/v1}")
		awaitOutput(h, "get hpa", "cpu: <unknown>/50%", "has no request for cpu")
		h.Contains(berth(h, "describe hpa/web"), "It cannot scale")
		settle(h)

		save(h, "hpa.yaml", byMemory("2Mi"))
		awaitOutput(h, "get deploy", "3/3")
		settle(h)
		before := containers(h)
		save(h, "web.yaml", web(", revisionHistoryLimit: 4"))
		settle(h)
		host.Equal(h, "the replicas after an edit", replicas(), 3)
		agent.Crash(func() {})
		settle(h)
		host.Equal(h, "the containers after an edit and a restart", containers(h), before)
		awaitOutput(h, "describe hpa/web", "It has Deployment web at 3 replicas (memory: ")

		save(h, "hpa.yaml", byMemory("100Mi"))
		awaitOutput(h, "get deploy", "1/1")
	})
}
