package machine

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/localimage"
	"berth/test/framework/host"
)

const (
	// ImageArchive holds Image, which is busybox.
	ImageArchive = "/busybox.tar"
	Image        = "localhost/busybox:1"
	// PostgresArchive holds PostgresImage.
	PostgresArchive = "/postgres.tar"
	PostgresImage   = "localhost/postgres:1"
)

func (m *Machine) writeImage(path string) {
	program, err := exec.LookPath("busybox")
	m.Check.Must(err)
	busybox, err := os.ReadFile(program)
	m.Check.Must(err)
	image, err := localimage.Build(registryv1.Config{}, map[string][]byte{"/bin/sh": busybox, "/bin/busybox": busybox})
	m.Check.Must(err)
	m.writeArchive(path, Image, image)
}

func (m *Machine) writeArchive(path, reference string, image registryv1.Image) {
	tag, err := name.NewTag(reference)
	m.Check.Must(err)
	m.Check.Must(tarball.WriteToFile(path, tag, image))
}

// Script is a command for a container. In it, "say WORD" adds a line to the machine's evidence, which does not come from Berth.
func Script(text string) []string {
	return []string{"/bin/sh", "-c", `say() { echo "$NAME $1" >>/evidence/log; }; ` + text}
}

// Pod runs until SIGTERM, and has a preStop hook and an emptyDir. It says "start", "hook", "hooked" and "term",
// and before its start "kept" if the emptyDir is not new.
func Pod(name string, hookSeconds int) *v1.Pod {
	return &v1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(200)),
			Containers: []v1.Container{{
				Name: "main", Image: Image, ImagePullPolicy: v1.PullNever, Env: []v1.EnvVar{{Name: "NAME", Value: name}},
				Command: Script(`trap 'say term; exit 0' TERM; [ ! -e /scratch/mark ] || say kept; : >/scratch/mark; say start; busybox sleep 86400 & wait`),
				Lifecycle: &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{
					Command: Script(fmt.Sprintf("say hook; busybox sleep %d; busybox ping -c 1 192.0.2.1 && say hooked", hookSeconds)),
				}}},
				VolumeMounts: []v1.VolumeMount{{Name: "evidence", MountPath: "/evidence"}, {Name: "scratch", MountPath: "/scratch"}},
			}},
			Volumes: []v1.Volume{
				{Name: "evidence", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/evidence"}}},
				{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}},
			},
		},
	}
}

// Apply makes a static pod.
func (m *Machine) Apply(pod *v1.Pod) {
	m.Check.T.Helper()
	m.Write("/etc/berth/manifests/"+pod.Name+".json", host.JSON(m.Check, pod))
}

// Create makes a pod through the machine's control plane.
func (m *Machine) Create(pod *v1.Pod) {
	m.Check.T.Helper()
	m.Write("/root/pod.json", host.JSON(m.Check, pod))
	m.Shell("kubectl create -f /root/pod.json")
}

func said(pod string) string {
	return fmt.Sprintf(`echo "[$(sed -n 's/^%s //p' /evidence/log | xargs)]"`, pod)
}

// AwaitSaid waits until a pod has said exactly these words, in that order.
func (m *Machine) AwaitSaid(pod, words string) {
	m.Check.T.Helper()
	m.Await(said(pod), "["+words+"]")
}

// ExpectSaid is AwaitSaid without the wait.
func (m *Machine) ExpectSaid(pod, words string) {
	m.Check.T.Helper()
	m.Expect(said(pod), "["+words+"]")
}

// Status returns a pod's status as the agent has it, or an empty one.
func (m *Machine) Status(name string) v1.PodStatus {
	m.Check.T.Helper()
	var list v1.PodList
	m.Check.Must(json.Unmarshal([]byte(m.Shell(listPods)), &list))
	for _, pod := range list.Items {
		if pod.Name == name || strings.HasPrefix(pod.Name, name+"-") {
			return pod.Status
		}
	}
	return v1.PodStatus{}
}

const listPods = "busybox wget -q -O - http://127.0.0.1:10255/pods"

// AwaitHeadline waits until the agent's unit has exactly that status line.
func (m *Machine) AwaitHeadline(line string) {
	m.Check.T.Helper()
	m.Await(`echo "[$(systemctl show --value -p StatusText berth-agent)]"`, "["+line+"]")
}

// Join installs the control plane, and joins the running agent to it with the one command.
func (m *Machine) Join() {
	m.Check.T.Helper()
	m.Install("berth-controlplane")
	m.Shell("$(berth-controlplane token create)")
	m.Await("kubectl get node machine --no-headers", " Ready ")
}
