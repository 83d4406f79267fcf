package formats

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

const (
	// shortGrace is far from the default, which a misread label would give.
	shortGrace = 3
	password   = "only-for-tests"
	keyNotice  = "A throw-away key of Berth's test fixtures. It is public, and protects nothing.\n"
)

// TestCapture is make fixtures.
func TestCapture(t *testing.T) {
	folder := os.Getenv("BERTH_CAPTURE")
	if folder == "" {
		t.Skip("it runs only for make fixtures")
	}
	for _, runtime := range []string{host.Containerd, host.Docker} {
		t.Run(runtime, func(t *testing.T) {
			host.On(t, runtime, func(h *host.Host) { captureAlone(h, filepath.Join(folder, runtime)) })
		})
	}
	t.Run(joinedNode, func(t *testing.T) { host.On(t, host.Containerd, func(h *host.Host) { captureCluster(h, folder) }) })
}

func argsOf(workload string) []string {
	switch workload {
	case "setup":
		return []string{"task"}
	case "web", "leaving":
		return []string{"run", "--stubborn"}
	}
	return []string{"run"}
}

func newContainer(h *host.Host, name string) v1.Container {
	c := h.Container(name, argsOf(name)...)
	c.Image = image
	return c
}

// newPod has a preStop hook.
func newPod(h *host.Host, name string, grace int64, hookArgs ...string) *v1.Pod {
	c := newContainer(h, name)
	c.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: append([]string{"/workload", "preStop"}, hookArgs...)}}}
	pod := h.Pod(name, c)
	pod.Spec.Volumes, pod.Spec.TerminationGracePeriodSeconds = []v1.Volume{host.HostPath("evidence", evidenceDir)}, &grace
	return pod
}

func withLogin(pod *v1.Pod) *v1.Pod {
	pod.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{
		{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "login"}}},
		{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "login"}}},
	}
	return pod
}

const login = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"PASSWORD": "` + password + `"}}
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "login"}, "data": {"LOGIN": "tester"}, "binaryData": {"icon": "AP8="}}
`

// webPod uses every label. Its hook is too long for one.
func webPod(h *host.Host) *v1.Pod {
	pod := newPod(h, "web", shortGrace, "--say="+strings.Repeat("long ", 850))
	helper, web := newContainer(h, "helper"), &pod.Spec.Containers[0]
	helper.RestartPolicy, web.Lifecycle.StopSignal = new(v1.ContainerRestartPolicyAlways), new(v1.SIGQUIT)
	web.Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	web.Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("10m")}
	web.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"/workload", "probe"}}}}
	web.VolumeMounts = append(web.VolumeMounts, v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
	pod.Spec.InitContainers, pod.Spec.Volumes = []v1.Container{newContainer(h, "setup"), helper}, append(pod.Spec.Volumes, v1.Volume{Name: "scratch"})
	return pod
}

func captureAlone(h *host.Host, folder string) {
	furnish(h)
	remote := host.JSON(h, withLogin(newPod(h, "remote", 30))) + login
	serveAt(h, urlAddress, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, remote) }))
	tag, err := name.NewTag("localhost:5000/archived:1")
	h.Must(err)
	h.Write(host.RootDir+"/images/archived.tar", "")
	h.Must(tarball.WriteToFile(host.RootDir+"/images/archived.tar", tag, h.Registry.Build(registryv1.Config{}, nil)))
	h.Apply(webPod(h), newPod(h, "kept", 30), newPod(h, "leaving", 3600), newPod(h, "broken", 30))
	agent := h.StartAgent("--manifest-url=http://" + urlAddress)
	for _, pod := range []string{"web", "kept", "leaving", "broken", "remote"} {
		h.AwaitReady(pod)
		h.Evidence.Await(pod + " start")
	}

	h.Evidence.Exit("web", 5)
	h.Evidence.AwaitNth("web start", 2)
	web := h.AwaitPod("web", func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
	h.Write(notePath(web), "written before")
	// The edited version waits for a Secret that the directory lacks.
	h.Apply(withLogin(newPod(h, "kept", 30)))
	h.Write(host.ManifestDir+"/broken.json", "{")
	h.Delete("leaving")
	awaitInRoot(h, "ls . pods/*; cat sources/* pods/*/state.json", "kept-spec.json", "imported-images.json", `"signalled"`, `"broken":`)
	agent.Stop(syscall.SIGTERM)
	captureNode(h, folder)
}

// awaitInRoot repeats a script in the agent's folder until it prints every part. It may fail meanwhile, as files come and go.
func awaitInRoot(h *host.Host, script string, parts ...string) {
	h.Eventually(func() error {
		output, err := h.Try("sh", "-ec", "cd "+host.RootDir+"; "+script)
		return cmp.Or(err, host.Missing(output, parts...))
	})
}

func notePath(web *v1.Pod) string {
	return fmt.Sprintf("%s/pods/berth-%s/volumes/scratch/note", host.RootDir, web.UID)
}

func captureCluster(h *host.Host, folder string) {
	furnish(h)
	plane := h.StartControlPlane()
	// A second address, at which nothing answers, makes the node store a list of servers.
	h.Run(host.Program("berth-agent"), slices.Insert(plane.JoinArgs(apiAddress), 2, "https://127.0.0.1:6444")...)
	agent := h.StartAgent()
	labels := map[string]string{"app": "web"}
	plane.KubectlWith(login+host.JSON(h, appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: withLogin(newPod(h, "web", shortGrace)).Spec},
		},
	}), "apply", "-f", "-")
	plane.Kubectl("expose", "deployment", "web", "--port=80")
	plane.Kubectl("rollout", "status", "deployment/web")
	plane.AwaitKubectl("get replicasets -o yaml", "io.berth.completed")
	awaitInRoot(h, "cat sources/*", `"PASSWORD"`, `"serving":true`)
	agent.Stop(syscall.SIGTERM)
	captureNode(h, filepath.Join(folder, joinedNode))

	plane.Flags = []string{apiAlone}
	plane.Restart(func() {})
	plane.Kubectl("create", "-f", everyKind)
	folder = filepath.Join(folder, controlPlane)
	h.Write(folder+"/join.json", host.JSON(h, plane.JoinArgs(apiAddress, "--ttl=2000000h")))
	h.Write(folder+"/objects.json", host.JSON(h, allObjects(h, plane)))
	plane.Command("snapshot", "save", h.Dir+"/snapshot")
	h.Lacks(h.Read(h.Dir+"/snapshot"), filepath.Base(h.Dir))
	h.Shell(`gzip -9n <"$1" >"$2"`, h.Dir+"/snapshot", folder+"/snapshot.gz")
	plane.Stop(syscall.SIGTERM)
	captureFiles(h, folder, host.ControlPlaneDir, nil)
}

func captureNode(h *host.Host, folder string) {
	m := machine{Mounts: map[string]string{}}
	for line := range strings.Lines(h.Read("/proc/self/mounts")) {
		if fields := strings.Fields(line); strings.HasPrefix(fields[1], "/run/berth/") {
			m.Mounts[fields[1]] = fields[2]
		}
	}
	for id, labels := range h.Containers() {
		c := container{ID: id, Labels: labels, Workload: labels["io.kubernetes.container.name"]}
		c.Args = argsOf(c.Workload)
		if h.Runtime == host.Docker {
			_, err := fmt.Sscan(h.Run("docker", "inspect", "--format={{slice .Name 1}} {{.State.Running}} {{.State.ExitCode}}", id), &c.Name, &c.Running, &c.ExitCode)
			h.Must(err)
		} else {
			c.Running = strings.Contains(h.Run("ctr", "-n", "berth", "tasks", "ls", "-q"), id)
		}
		m.Containers = append(m.Containers, c)
	}
	// A container's labels name its sandbox and its last run, which must be made first.
	slices.SortFunc(m.Containers, func(a, b container) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Labels["io.kubernetes.container.restartCount"], b.Labels["io.kubernetes.container.restartCount"]))
	})
	h.Lacks(host.JSON(h, m), filepath.Base(h.Dir))
	h.Write(folder+"/machine.json", host.JSON(h, m))
	for _, root := range []string{host.RootDir, host.ManifestDir, "/var/lib/cni", "/run/berth"} {
		captureFiles(h, folder, root, m.Mounts)
	}
}

// leftOut are the user's archives, the store that the snapshot stands for, and what each start writes anew.
var leftOut = regexp.MustCompile(`^/(images|etcd)/|lock$|^/admin\.kubeconfig$`)

func captureFiles(h *host.Host, folder, root string, mounts map[string]string) {
	if _, err := os.Stat(root); err != nil {
		return
	}
	eachFile(h, root, func(path string) {
		if leftOut.MatchString(path) || mounts[root+path] != "" {
			return
		}
		content := h.Read(root + path)
		if strings.Contains(content, "PRIVATE KEY") {
			content = keyNotice + content
		}
		h.Lacks(content, filepath.Base(h.Dir))
		h.Write(folder+"/files"+root+path, content)
	})
}
