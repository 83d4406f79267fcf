package apps

import (
	"strings"
	"syscall"
	"testing"

	"berth/test/framework/host"
)

func TestAVersionOnTheWrongPortDoesNotReplaceOneThatServes(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside := h.Outside()
		web := workload("Deployment", "web", pod("web", shellImage(h), serves("served"), "", ""), "") + service("web", 8000, ", type: LoadBalancer")
		save(h, "web.yaml", web)
		h.StartAgent()
		settle(h)
		for target, problem := range map[string]string{"3000": "No ready pod listens on port 3000", "http": `No pod has a containerPort named "http"`} {
			save(h, "web.yaml", strings.Replace(web, "targetPort: 8080", "targetPort: "+target, 1))
			h.Contains(berthFails(h, "wait svc/web --timeout 1s"), problem)
			berth(h, "wait default/web")
		}
		save(h, "web.yaml", strings.Replace(web, "-p 8080", "-p 3000", 1))
		awaitOutput(h, "get deploy", "the old one goes on serving", "it does not listen on port 8080, to which its Service leads")
		visit(h, outside.Get, "http://"+host.NodeIP+":8000", "served")
	})
}

func TestWhatIsNotInForceSaysSo(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		image := shellImage(h)
		set := func(script string) string {
			return workload("StatefulSet", "db", pod("db", image, script, mountsData+", envFrom: [{configMapRef: {name: settings}}]", ""),
				", replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]")
		}
		const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
		save(h, "db.yaml", set(idle))
		save(h, "settings.yaml", settings)
		save(h, "settings-again.yaml", settings)
		h.StartAgent()
		settle(h)

		remove(h, "settings.yaml", "settings-again.yaml")
		h.Contains(berthFails(h, "wait --timeout 1s"), "StatefulSet default/db: ConfigMap default/settings is missing")
		save(h, "settings.yaml", settings)
		save(h, "db-backup.yaml", set(idle))
		save(h, "db.yaml", set("echo edited; "+idle))
		h.Contains(berthFails(h, "wait"), "db.yaml is ignored, as /etc/berth/manifests/db-backup.yaml defines it first")
		h.Contains(berth(h, "describe db"), "db-backup.yaml defines it first")

		// Without a probe, the first replica's crash still spares the other.
		first := strings.Split(containers(h), "\n")[0]
		save(h, "db.yaml", set("busybox sleep 0.5; exit 1"))
		remove(h, "db-backup.yaml")
		awaitOutput(h, "describe db", "the old one goes on serving with 1 pod", "it restarts in")
		h.Contains(containers(h), first)

		save(h, "db.yaml", strings.Replace(set(idle), "replicas: 2", "replicas: 1", 1))
		settle(h)
		h.Contains(berth(h, "volumes delete data-db-1"), "to the trash")
		remove(h, "db.yaml")
		settle(h)
		h.Contains(berth(h, "volumes delete data-db-0"), "to the trash")

		save(h, "job.yaml", job("migrate", pod("migrate", image, "exit 3", "", ", restartPolicy: OnFailure")))
		berthFails(h, "wait")
		awaitOutput(h, "describe migrate", "It has failed", "exited with code 3")
	})
}

func TestAnAgentThatHasJustStartedKnowsItsPods(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		image := shellImage(h)
		save(h, "web.yaml", workload("Deployment", "web", pod("web", image, "echo from web; "+idle, "", ""), ""))
		h.Apply(h.Pod("bare"))
		agent := h.StartAgent()
		settle(h)
		awaitOutput(h, "logs deploy/web", "from web")
		for command, part := range map[string]string{
			"logs deploy/web":                   "from web",
			"exec web -- busybox echo answered": "answered",
			"describe bare":                     "The pod is ready",
			"pods":                              "bare",
			"get deploy":                        "1/1",
		} {
			agent.Crash(func() {})
			h.Contains(berth(h, command), part)
		}
		agent.Crash(func() {})
		host.Equal(h, "the number of pods", len(h.Pods()), 2)

		agent.Crash(func() { h.SignalRuntime(syscall.SIGSTOP) })
		// It "has not answered" or "is unavailable", by which timeout comes first.
		h.Contains(berthFails(h, "logs bare"), "the container runtime ")
		h.SignalRuntime(syscall.SIGCONT)
		settle(h)
	})
}
