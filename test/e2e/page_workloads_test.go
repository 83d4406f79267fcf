package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/browser"
	"berth/test/framework/example"
	"berth/test/framework/host"
)

// troubledObjects has a workload without pods, a Service that is refused and one that leads nowhere, and an object without effect.
const troubledObjects = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: elsewhere}
spec:
  selector: {matchLabels: {app: elsewhere}}
  template:
    metadata: {labels: {app: elsewhere}}
    spec:
      nodeSelector: {disk: tape}
      containers: [{name: app, image: localhost/none:1}]
---
apiVersion: v1
kind: Service
metadata: {name: astray}
spec: {selector: {app: nothing}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: refused}
spec: {clusterIP: 192.0.2.1, ports: [{port: 80}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: unbound}
spec: {storageClassName: tape, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
`

func deploymentOf(h *host.Host, name string, replicas int32) string {
	labels := map[string]string{"app": name}
	return host.JSON(h, appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: h.Pod(name).Spec},
		},
	})
}

func countOn(selector string) string {
	return fmt.Sprintf("document.querySelectorAll(%q).length", selector)
}

func TestThePageShowsAnApplication(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		files := example.Install(h)
		h.StartAgent("--volume-stats-agg-period=200ms")
		page := openPage(h)
		web, dump := cardAt("deployment/default/web"), cardAt("cronjob/default/dump")
		berth(h, "wait", "--timeout=90s")
		page.AwaitText(web+".good", "2/2 ready", "revision 1", "berth-example-web:1")
		page.Await(countOn(web+" .pod.good"), "2")
		page.AwaitText(cardAt("statefulset/default/db")+" .pod", "default/db-0", "Running")
		page.AwaitText(cardAt("service/default/db"), "Headless", "6379/TCP")
		page.AwaitText(cardAt("service/default/web"), "web.default.svc.cluster.local", "cluster IP 10.", "80/TCP", "2 ready pods")
		site, err := h.Get(page.Eval(`document.querySelector(".service .rows a").href`))
		h.Must(err)
		h.Contains(site, example.Greeting)
		page.AwaitText(cardAt("ingress/default/web")+".good", "Serving", "http://visits.localhost/", "web:80", "2 ready backends")
		page.AwaitText(dump, "30 2 * * *", "no run yet", "next run in")

		berth(h, "run", "cronjob/dump")
		page.AwaitText(dump+".good", "last run", "Complete", "1 finished pod")
		host.Equal(h, "finished pods outside the fold", page.Eval(countOn(dump+" .pod")), "0")
		page.AwaitText(cardAt("persistentvolumeclaim/default/data-db-0"), "Bound", "of 100.0 MiB", "pod default/db-0")
		page.AwaitText(cardAt("persistentvolumeclaim/default/dumps"), "of 100.0 MiB")
		host.Equal(h, "cards for two claims and their volumes", page.Eval(countOn(".volume")), "2")
		host.Equal(h, "the sections", page.Eval(pageSections), "Sources, Workloads, Ingresses, Services, Volumes")
		host.Equal(h, "the title", page.Eval("document.title"), pageTitle)
		page.Click(cardAt("statefulset/default/db") + " .pod .badge")
		look(h, page, "application", browser.Screen{Width: 1060})
		page.Click(cardAt("statefulset/default/db") + " .pod .badge")

		h.Write(host.ManifestDir+"/web.yaml", strings.Replace(files["web.yaml"], "imagePullPolicy: Never", "imagePullPolicy: Never\n          command: [/absent]", 1))
		page.AwaitText("#help "+web, "revision 2", "0 of 2 new ready", "2 old still serving", "old version", "/absent")
		page.AwaitText(web+" .pod.bad:first-child", "0/1 ready")
		page.Await("document.title", "(1) "+pageTitle)

		h.Write(host.ManifestDir+"/more.yaml", troubledObjects)
		page.AwaitText(cardAt("daemonset/default/elsewhere"), "It has no pod")
		page.AwaitText("#help "+cardAt("service/default/astray"), "No pod has the labels app=nothing")
		page.AwaitText("#help "+cardAt("service/default/refused"), "Refused", "192.0.2.1")
		h.Lacks(page.Text(cardAt("service/default/refused")), "cluster IP")
		page.AwaitText("#help "+cardAt("persistentvolumeclaim/default/unbound"), "It is not bound")
		page.AwaitText("#sources", "more.yaml: Role reader is ignored")
		page.Await("document.title", "(4) "+pageTitle)
		host.Equal(h, "the first section", page.Text("h2"), "Needs help")
		look(h, page, "rollout", browser.Screen{Width: 1060})
		look(h, page, "rollout-phone", browser.Screen{Width: 360, Phone: true, Dark: true})

		page.Click(web + " a")
		page.AwaitText("#object .events", "ScalingReplicaSet")
		look(h, page, "workload", browser.Screen{Width: 1060, Dark: true})
		page.Visit(host.StatusURL + "/#/service/default/web")
		page.AwaitText("#object", "It leads to 2 ready pods", "pod default/web-")
		page.Back()
		page.Back()

		h.Write(host.ManifestDir+"/web.yaml", strings.Replace(files["web.yaml"], "image:", "imag:", 1))
		page.AwaitText(web, "Its manifest has an error")
		h.Contains(page.Text(web+" .pod"), "0/1 ready")
		look(h, page, "typo", browser.Screen{Width: 1060})
		host.Equal(h, "complaints", strings.Join(page.Complaints(), "\n"), "")
	})
}

func TestThePageKeepsAClustersWorkloadApartAndFoldsALongOne(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		plane := h.StartControlPlane()
		berth(h, plane.JoinArgs("127.0.0.1:6443")...)
		h.Write(host.ManifestDir+"/web.json", deploymentOf(h, "web", 7))
		h.StartAgent()
		plane.KubectlWith(deploymentOf(h, "web", 1), "apply", "-f", "-")
		page := openPage(h)
		local, assigned := cardAt("deployment/default/web"), cardAt("cluster/deployment/default/web")
		page.AwaitText(assigned, "from the cluster", "1/1 ready on this node")
		page.AwaitText(local, "7/7 ready", "3 more")
		host.Equal(h, "the cluster's pods", page.Eval(countOn(assigned+" .pod")), "1")
		host.Equal(h, "the local pods outside the fold", page.Eval(countOn(local+" .pod")), "4")
		look(h, page, "cluster", browser.Screen{Width: 1060})
		page.Click(local + " .fold summary")
		host.Equal(h, "the local pods", page.Eval(countOn(local+" .pod")), "7")

		h.Write(host.ManifestDir+"/web.json", strings.ReplaceAll(deploymentOf(h, "web", 7), `"app": "web"`, `"app": "other"`))
		page.AwaitText("#help "+local, "Its edit is refused", "7/7 ready")

		page.Click("#assigned " + assigned + " a")
		page.Reload()
		page.AwaitText("#object", "from the cluster")
		host.Equal(h, "the pods at its address", page.Eval(countOn(".pod")), "1")
	})
}
