package controllers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

func (c *cluster) rolling(app string, replicas, surge, unavailable int32, args ...string) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: selecting(app), Template: c.template(app, args...),
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable)),
			}},
		},
	}
}

// rollOut runs a kubectl command on a Deployment, and waits until the rollout is complete and the old pods are gone.
func (c *cluster) rollOut(app string, replicas int, command ...string) []v1.Pod {
	c.h.T.Helper()
	if len(command) > 0 {
		c.Kubectl(append(command, "deployment/"+app)...)
	}
	c.Kubectl("rollout", "status", "deployment/"+app)
	return c.awaitReady(app, replicas)
}

func (c *cluster) setVersion(app, version string) {
	c.h.T.Helper()
	c.Kubectl("set", "env", "deployment/"+app, "VERSION="+version)
}

func (c *cluster) breakImage(app string) {
	c.h.T.Helper()
	c.Kubectl("set", "image", "deployment/"+app, "main="+c.h.Registry.Address+"/absent:1")
}

// awaitSizes waits until an app's ReplicaSets have these sizes, by revision, and as many pods.
func (c *cluster) awaitSizes(app string, want map[string]int32) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		sets, err := c.Client.AppsV1().ReplicaSets("default").List(c.h.T.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		c.h.Must(err)
		sizes, pods := map[string]int32{}, map[string]int32{}
		for _, set := range sets.Items {
			revision := set.Annotations["deployment.kubernetes.io/revision"]
			sizes[revision], pods[revision] = *set.Spec.Replicas, set.Status.Replicas
		}
		if fmt.Sprint(sizes, pods) != fmt.Sprint(want, want) {
			return fmt.Errorf("the sizes are %v with the pods %v, want %v", sizes, pods, want)
		}
		return nil
	})
}

func (c *cluster) versionOf(pod v1.Pod) string { return c.h.Evidence.Ask(pod.Name, "env", "VERSION") }

func TestRolloutsKeepTheirBoundsAndTheirHistory(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, web := c.h, c.rolling("web", 3, 1, 0)
		web.Spec.RevisionHistoryLimit = new(int32(2))
		apply(c, web)
		c.rollOut("web", 3)
		extremesSince := c.watchExtremes("web")
		c.Kubectl("annotate", "deployment/web", "kubernetes.io/change-cause=first")
		c.Kubectl("rollout", "pause", "deployment/web")
		c.setVersion("web", "2")
		c.Kubectl("annotate", "deployment/web", "kubernetes.io/change-cause=second", "--overwrite")
		c.AwaitKubectl("get deployment web -o jsonpath={.status.updatedReplicas}/{.status.conditions[*].reason}", "DeploymentPaused")
		c.awaitSizes("web", map[string]int32{"1": 3})
		host.Equal(h, "the version", c.versionOf(c.rollOut("web", 3, "rollout", "resume")[0]), "2")
		h.Contains(strings.Join(strings.Fields(c.Kubectl("rollout", "history", "deployment/web")), " "), "1 first 2 second")

		host.Equal(h, "the version after undo", c.versionOf(c.rollOut("web", 3, "rollout", "undo")[0]), "")
		c.awaitSizes("web", map[string]int32{"2": 0, "3": 3})
		h.Lacks(c.Kubectl("get", "deployment/web", "-o", "jsonpath={.metadata.annotations}"), "io.berth")
		// The restart rolls over a rollout that is stuck.
		c.breakImage("web")
		c.awaitSizes("web", map[string]int32{"2": 0, "3": 3, "4": 1})
		c.Kubectl("rollout", "pause", "deployment/web")
		c.Kubectl("set", "image", "deployment/web", "main="+h.Registry.Workload())
		c.Kubectl("rollout", "resume", "deployment/web")
		c.rollOut("web", 3, "rollout", "restart")
		c.awaitSizes("web", map[string]int32{"4": 0, "5": 0, "6": 3})
		seen := extremesSince()
		host.Equal(h, "the most pods", seen.most, 4)
		host.Equal(h, "the fewest ready", seen.fewestReady, 3)

		c.Kubectl("rollout", "pause", "deployment/web")
		c.Kubectl("scale", "deployment/web", "--replicas=1")
		c.awaitReady("web", 1)
		c.Kubectl("delete", "deployment/web")
		c.awaitReady("web", 0)
		c.awaitSizes("web", map[string]int32{})
		c.a.AwaitClean()
		h.Lacks(c.Output(), "WARN", "ERROR")
	})
}

func TestAStuckRolloutScalesInProportionAndRollsOver(t *testing.T) {
	onCluster(t, func(c *cluster) {
		apply(c, c.rolling("web", 4, 2, 1))
		c.rollOut("web", 4)
		extremesSince := c.watchExtremes("web")
		c.breakImage("web")
		c.awaitSizes("web", map[string]int32{"1": 3, "2": 3})
		c.Kubectl("scale", "deployment/web", "--replicas=6")
		c.awaitSizes("web", map[string]int32{"1": 4, "2": 4})
		c.Kubectl("set", "image", "deployment/web", "main=127.0.0.1:"+strings.TrimPrefix(c.h.Registry.Workload(), "localhost:"))
		c.rollOut("web", 6)
		c.awaitSizes("web", map[string]int32{"1": 0, "2": 0, "3": 6})
		host.Equal(c.h, "the extremes", extremesSince(), extremes{most: 8, fewestReady: 3, versions: 3})
	})
}

func TestEightReplicasThatNeedTenSecondsGetTheirFive(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, slow := c.h, c.rolling("slow", 8, 2, 2, "run", "--linger=10s")
		slow.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(5))
		apply(c, slow)
		old, nodes := c.rollOut("slow", 8), map[string]int{}
		for _, pod := range old {
			h.Evidence.Await(pod.Name + " start")
			nodes[pod.Spec.NodeName]++
		}
		host.Equal(h, "the spread", fmt.Sprint(nodes), "map[a:4 b:4]")
		extremesSince := c.watchExtremes("slow")
		c.setVersion("slow", "2")
		replacements := c.rollOut("slow", 8)
		seen := extremesSince()
		host.Equal(h, "the most pods", seen.most <= 10, true)
		host.Equal(h, "the fewest ready", seen.fewestReady >= 6, true)
		var firstGone, firstReplaced time.Time
		for i, pod := range old {
			signalled, gone, replaced := h.Evidence.Await(pod.Name+" SIGTERM"), h.Evidence.Await(pod.Name+" gone"), h.Evidence.Await(replacements[i].Name+" start")
			// The signal is sent after the period has begun, and noted later still.
			if took := gone.Sub(signalled); took < 3*time.Second || took > 9*time.Second {
				t.Errorf("%s had %s after its signal", pod.Name, took)
			}
			h.Evidence.Expect(1, pod.Name+" SIGTERM")
			h.Evidence.Expect(0, pod.Name+" lingered")
			if i == 0 || gone.Before(firstGone) {
				firstGone = gone
			}
			if i == 0 || replaced.Before(firstReplaced) {
				firstReplaced = replaced
			}
		}
		host.Equal(h, "a new pod ran before any old one had gone", firstReplaced.Before(firstGone), true)
	})
}

func TestRecreateAndMinReadySeconds(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, solo, careful := c.h, c.rolling("solo", 2, 0, 0, "run", "--linger=1s"), c.rolling("careful", 1, 1, 0)
		solo.Spec.Strategy, careful.Spec.MinReadySeconds = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, 2
		apply(c, solo)
		apply(c, careful)
		c.rollOut("solo", 2)
		extremesSince, old := c.watchExtremes("solo"), c.rollOut("careful", 1)[0]
		c.setVersion("solo", "2")
		c.setVersion("careful", "2")
		host.Equal(h, "the version", c.versionOf(c.rollOut("solo", 2)[0]), "2")
		host.Equal(h, "the extremes", extremesSince(), extremes{most: 2, fewestReady: 0, versions: 1})
		replacement := c.rollOut("careful", 1)[0]
		if overlap := h.Evidence.Await(old.Name + " SIGTERM").Sub(replacement.Status.ContainerStatuses[0].State.Running.StartedAt.Time); overlap < 2*time.Second {
			t.Errorf("the old pod was stopped %s after the new one had started", overlap)
		}
	})
}

func TestARolloutOnHostPortsSaysWhatBlocksItAndMovesWhenFreed(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, edge := c.h, c.rolling("edge", 2, 1, 0, "run", "--port=80")
		edge.Spec.Template.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
		apply(c, edge)
		c.rollOut("edge", 2)
		c.setVersion("edge", "2")
		c.AwaitKubectl("describe deployment edge", "Blocked", "HostPortInUse", "host port 8080/TCP", "maxUnavailable to 1")
		extremesSince := c.watchExtremes("edge")
		for _, pod := range c.rollOut("edge", 2, "patch", "-p", `{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}`) {
			host.Equal(h, "the version", c.versionOf(pod), "2")
			name, err := host.Get("http://" + pod.Status.HostIP + ":8080/name")
			h.Must(err)
			host.Equal(h, "the port's holder", name, pod.Name)
		}
		host.Equal(h, "the fewest ready", extremesSince().fewestReady, 1)
		h.Lacks(c.Kubectl("get", "deployment/edge", "-o", "jsonpath={.status.conditions}"), "Blocked")
		c.rollOut("edge", 2, "rollout", "restart")
		host.Equal(h, "alarms", c.Kubectl("get", "events", "--field-selector=reason=HostPortInUse", "-o", "jsonpath={.items[*].count}"), "1")
	})
}

func TestTheProgressDeadlineAndTheTwoAnnotations(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.Kubectl("create", "secret", "generic", "login", "--from-literal=VERSION=hunter2")
		c.Kubectl("create", "configmap", "settings", "--from-literal=COLOUR=red")
		for _, app := range []string{"plain", "opted"} {
			d := c.rolling(app, 1, 1, 0)
			d.Spec.Template.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{
				{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "login"}}},
				{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "settings"}}},
			}
			if app == "opted" {
				d.Annotations = map[string]string{"io.berth.rollback-on-deadline": "true", "io.berth.rollout-on-config-change": "True"}
			}
			apply(c, d)
			c.rollOut(app, 1)
		}
		c.Kubectl("label", "configmap", "settings", "only=metadata")
		c.Kubectl("patch", "secret", "login", "-p", `{"stringData":{"VERSION":"hunter3"}}`)
		c.awaitSizes("opted", map[string]int32{"1": 0, "2": 1})
		c.Kubectl("patch", "configmap", "settings", "-p", `{"data":{"COLOUR":"blue"}}`)
		c.awaitSizes("opted", map[string]int32{"1": 0, "2": 0, "3": 1})
		good := c.rollOut("opted", 1)[0]
		host.Equal(h, "the new values", c.versionOf(good)+h.Evidence.Ask(good.Name, "env", "COLOUR"), "hunter3blue")
		c.awaitSizes("plain", map[string]int32{"1": 1})
		h.Lacks(c.Kubectl("get", "deployments,rs,pods,events", "-o", "yaml")+c.Output(), "hunter")

		for _, app := range []string{"plain", "opted"} {
			c.Kubectl("patch", "deployment", app, "-p", `{"spec":{"progressDeadlineSeconds":1}}`)
			c.breakImage(app)
		}
		output, _ := c.TryKubectl("", "rollout", "status", "deployment/plain")
		h.Contains(output, "exceeded its progress deadline")
		c.awaitSizes("opted", map[string]int32{"1": 0, "2": 0, "4": 0, "5": 1})
		host.Equal(h, "the pod after the rollback", c.awaitReady("opted", 1)[0].Name, good.Name)
		c.AwaitKubectl("describe deployment opted", "RolledBack", "ConfigChanged", "NewReplicaSetAvailable")
		c.awaitSizes("plain", map[string]int32{"1": 1, "2": 1})
	})
}

func TestOnlyTheLeaderActsAndAnotherTakesOver(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		h.StartEtcd()
		first := h.StartControlPlane("--etcd-servers=" + host.EtcdURL)
		h.Eventually(func() error { return host.Missing(first.Output(), "leading:") })
		h.Shell(`mkdir -m 700 /var/lib/second; cp -a "$1/keys" /var/lib/second/`, first.Dir)
		second := h.StartControlPlaneIn("/var/lib/second", "--etcd-servers="+host.EtcdURL, "--listen=127.0.0.1:6444")
		c := &cluster{ControlPlane: second, h: h, pods: h.PodsOf(second.Client)}
		apply(c, c.rolling("web", 20, 1, 0))
		c.awaitSizes("web", map[string]int32{"1": 20})
		h.Lacks(second.Output(), "leading:")
		extremesSince := c.watchExtremes("web")
		first.Stop(syscall.SIGKILL)
		c.Kubectl("scale", "deployment/web", "--replicas=30")
		c.awaitSizes("web", map[string]int32{"1": 30})
		host.Equal(h, "the most pods", extremesSince().most, 30)
	})
}
