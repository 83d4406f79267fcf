package bench

import (
	"os"
	"os/exec"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

const (
	cniDir  = "/etc/kubernetes/cni"
	cniFile = cniDir + "/bench.conflist"
)

// machine is a host that is the same for every system, with the images present.
type machine struct {
	*host.Host
	// image runs a shell that exits on SIGTERM, and pause is Kubernetes' sandbox.
	image, pause string
	// containerd is nil on Docker.
	containerd *host.Process
}

// newMachine starts containerd unless the host has Docker. It puts the images in one of its namespaces.
func newMachine(h *host.Host, namespace string) *machine {
	h.Outside()
	m := &machine{
		Host:  h,
		image: pushBusybox(h, "shell:1", "sh", "-c", "trap 'exit 0' TERM; /busybox sleep 2147483647 & wait"),
		pause: pushBusybox(h, "pause:1", "sleep", "2147483647"),
	}
	if h.Runtime == host.Docker {
		h.Run("docker", "pull", m.image)
		return m
	}
	// Without masquerading, which would cost Kubernetes and the floor some calls of iptables for each pod.
	h.Write(cniFile, `{"cniVersion": "0.4.0", "name": "bench", "plugins": [
		{"type": "bridge", "bridge": "bench0", "isGateway": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]}},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`)
	m.containerd = h.StartCRI(m.pause, cniDir)
	for _, image := range []string{m.image, m.pause} {
		h.Run("ctr", "-n", namespace, "images", "pull", "--plain-http", image)
	}
	return m
}

func pushBusybox(h *host.Host, name string, args ...string) string {
	path, err := exec.LookPath("busybox")
	h.Must(err)
	busybox, err := os.ReadFile(path)
	h.Must(err)
	return h.Registry.Push(name, registryv1.Config{Entrypoint: append([]string{"/busybox"}, args...)}, map[string][]byte{"/busybox": busybox})
}
