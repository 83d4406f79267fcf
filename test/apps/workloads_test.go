package apps

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestAJobRunsOncePerVersion(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		image, runs := shellImage(h), filepath.Join(h.Dir, "runs")
		onHost := runsOnce + dataFrom("hostPath: {path: "+h.Dir+"}")
		migrate := func(script string) string { return job("migrate", pod("migrate", image, script, mountsData, onHost)) }
		agent := h.StartAgent()
		save(h, "job.yaml", migrate("echo first | busybox tee -a /data/runs"))
		settle(h)
		h.Contains(berth(h, "logs job/migrate"), "first")
		agent.Crash(func() { h.Shell("rm -r " + host.RootDir + "/sources") })
		settle(h)
		agent.Halt(h.Reboot)
		settle(h)
		host.Equal(h, "the runs after a lost store and a reboot", h.Read(runs), "first\n")

		save(h, "job.yaml", migrate("echo second >>/data/runs"))
		settle(h)
		berth(h, "restart job/migrate")
		settle(h)
		host.Equal(h, "the runs after an edit and a restart", h.Read(runs), "first\nsecond\nsecond\n")
		save(h, "job.yaml", migrate("exit 3"))
		h.Contains(berthFails(h, "wait"), "Job default/migrate: It has failed", "code 3")

		save(h, "job.yaml", `{apiVersion: batch/v1, kind: CronJob, metadata: {name: broken}, spec: {schedule: "@yearly", failedJobsHistoryLimit: 0, jobTemplate: {spec: {backoffLimit: 0, template: {`+
			pod("broken", image, "echo no disk; exit 7", "", runsOnce)+`}}}}}`)
		run := h.Start(host.Program("berth-agent"), "run", "cronjob/broken")
		host.Equal(h, "the exit code of a run that fails", run.Wait(), 7)
		h.Contains(run.Output(), "has failed")
	})
}

func TestWorkloadsFollowTheirManifests(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside, image := h.Outside(), shellImage(h)
		h.StartAgent()
		watch := h.Start(host.Program("berth-agent"), "get", "deploy", "--watch")
		configured := func(value string) string {
			web := workload("Deployment", "web", pod("web", image, "echo $VALUE; "+idle, ", envFrom: [{secretRef: {name: settings}}], readinessProbe: {exec: {command: [busybox, 'true']}}", ""), "")
			return strings.Replace(web, "{name: web}, spec", `{name: web, annotations: {io.berth.rollout-on-config-change: "true"}}, spec`, 1) +
				"---\n{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {VALUE: " + value + "}}\n"
		}
		database := func(script string) string {
			return workload("StatefulSet", "db", pod("db", image, script, mountsData, ""),
				", volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]")
		}
		published := func(text string) string {
			return workload("Deployment", "edge", pod("edge", image, serves(text), ", ports: [{containerPort: 8080, hostPort: 8080}]", ""), "")
		}
		save(h, "web.yaml", configured("opal"))
		save(h, "db.yaml", database("echo kept >>/data/file; "+idle))
		save(h, "edge.yaml", published("first"))
		save(h, "others.yaml", workload("DaemonSet", "each", pod("each", image, idle, mountsData,
			dataFrom("ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}}")), "")+
			claim("files")+barePod(pod("bare", image, idle, mountsData, dataFrom("persistentVolumeClaim: {claimName: files}")))+
			"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}")
		settle(h)
		h.Contains(h.Status("/sources"), "ServiceAccount robot is ignored")
		h.Contains(berth(h, "get pvc"), "data-db-0", "files", "Bound")

		save(h, "web.yaml", configured("beryl"))
		save(h, "edge.yaml", published("second"))
		before := containers(h)
		berth(h, "restart ds/each")
		settle(h)
		h.Contains(inPod(h, "deploy/web", "echo $VALUE"), "beryl")
		visit(h, outside.Get, "http://"+host.NodeIP+":8080", "second")
		h.Lacks(before, strings.TrimPrefix(strings.Fields(berth(h, "get pods -o name"))[2], "pod/"))
		h.Lacks(h.Status("/workloads")+h.Status("/page/overview")+berth(h, "get -o yaml")+h.Read(host.RootDir+"/sources/workloads.journal"), "beryl")

		// A StatefulSet gets over a version that never comes up.
		save(h, "db.yaml", database("exit 1"))
		awaitOutput(h, "describe sts/db", "pod db-0: container main exited with code 1")
		save(h, "db.yaml", database(idle))
		settle(h)
		host.Equal(h, "the data", inPod(h, "db-0", "busybox cat /data/file"), "kept")

		save(h, "web.yaml", strings.ReplaceAll(configured("beryl"), "app: web", "app: other"))
		h.Contains(berthFails(h, "wait"), "Its edit is refused", "spec.selector")
		remove(h, "web.yaml")
		h.Eventually(func() error { return host.Missing(watch.Output(), "web", "1/1", "It is gone.") })
		watch.Interrupt()
	})
}

// kustomize gives a ConfigMap a new name with each change, and leaves the old one out.
func TestKustomizeOutputKeepsServingThroughABadVersion(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		image, dir := shellImage(h), filepath.Join(h.Dir, "base")
		h.Write(dir+"/web.yaml", service("web", 80, "")+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"+
			workload("Deployment", "web", pod("web", image, `[ "$TEXT" != bad ] || exit 1; `+serves("$TEXT"), ", envFrom: [{configMapRef: {name: settings}}]", ""), ""))
		build := func(text string) {
			h.Write(dir+"/kustomization.yaml", fmt.Sprintf("namespace: shop\nnamePrefix: my-\nresources: [web.yaml]\nconfigMapGenerator: [{name: settings, literals: [TEXT=%s]}]\n", text))
			h.Shell(`"$1" kustomize "$2" >"$3/shop.yaml"`, host.Program("kubectl"), dir, host.ManifestDir)
		}
		h.Shell("mkdir -p " + host.ManifestDir)
		agent := h.StartAgent()
		build("good")
		settle(h)
		build("bad")
		awaitOutput(h, "get deploy -n shop", "the old one goes on serving with 1 pod")
		agent.Crash(h.Reboot)
		awaitOutput(h, "get deploy -n shop", "the old one goes on serving with 1 pod")
		h.Contains(fetchIn(h, "svc/my-web", "http://my-web.shop"), "good")
	})
}

func TestABadFileIsNamedWhereverItMatters(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		image := shellImage(h)
		h.StartAgent()
		h.Contains(berthFails(h, "wait"), host.ManifestDir)
		live := barePod(pod("live", image, idle, "", ""))
		save(h, "live.yaml", live)
		settle(h)
		save(h, "live.yaml", strings.Replace(live, "image:", "imag:", 1))
		awaitOutput(h, "describe live", "Its manifest has an error, so the last good version stays", "live.yaml", `did you mean "image"?`)
		h.Contains(berth(h, "pods"), "Running", "Its manifest has an error")

		save(h, "live.yaml", live)
		save(h, "new.yaml", barePod(pod("new", image, idle, "", ""))+"---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringDat: {A: b}}")
		awaitOutput(h, "describe new", "there is no pod new, but it may be in a manifest that has an error", "new.yaml", "stringDat")
		h.Contains(berth(h, "pods"), "A manifest has an error, and changes nothing", "new.yaml")
		save(h, "user.yaml", workload("Deployment", "user", pod("user", image, idle, ", envFrom: [{secretRef: {name: db}}]", ""), "")+
			workload("Deployment", "stores", pod("stores", image, idle, mountsData, dataFrom("persistentVolumeClaim: {claimName: odd}")), "")+
			strings.Replace(claim("odd"), "spec: {", "spec: {storageClassName: gp3, ", 1))
		awaitOutput(h, "describe deploy/user", "Secret default/db is missing, and may be in a manifest that has an error", "new.yaml")
		awaitOutput(h, "describe deploy/stores", "claim odd is not bound", "StorageClass gp3 does not exist")

		// A bad file may be where a workload has moved to.
		remove(h, "user.yaml")
		awaitOutput(h, "get deploy", "No manifest has it, but it stays", "new.yaml")
		remove(h, "new.yaml")
		awaitOutput(h, "get deploy,pvc", "There are none")
	})
}

func TestAURLHasWorkloadsToo(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		manifest := workload("Deployment", "web", pod("web", shellImage(h), serves("from the URL"), "", ""), "") + service("web", 80, "")
		var away atomic.Bool
		url := h.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if away.Load() {
				w.WriteHeader(http.StatusBadGateway)
			}
			_, _ = io.WriteString(w, manifest)
		}))
		agent := h.StartAgent("--manifest-url=http://" + url)
		settle(h)
		away.Store(true)
		agent.Crash(h.Reboot)
		awaitOutput(h, "describe svc/web", "It leads to 1 ready pod")
		h.Contains(berth(h, "describe deploy/web"), "1 of 1 pod ready")
		h.Contains(berthFails(h, "wait"), "502")
		h.Eventually(func() error {
			_, err := h.Get("http://" + get[v1.Service](h, "svc/web").Spec.ClusterIP)
			return err
		})
	})
}
