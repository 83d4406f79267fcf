package bench

import (
	"fmt"
	"time"

	"k8s.io/client-go/kubernetes"

	"berth/test/framework/host"
)

// The systems, as the reports name them.
const (
	berth       = "Berth"
	berthDocker = "Berth-on-Docker"
	peer        = "Kubernetes"
	floor       = "floor"
	podman      = "Podman"
)

// cluster is one node with its control plane.
type cluster struct {
	*machine
	client kubernetes.Interface
	agent  *host.Process
	plane  []*host.Process
	// coldStart is the seconds from empty folders to a Ready node.
	coldStart float64
}

// startBerth leaves all at its default, but for the cgroup that keeps the host apart.
func startBerth(h *host.Host, agentFlags ...string) *cluster {
	c := &cluster{machine: newMachine(h, "berth")}
	began := time.Now()
	plane := h.StartControlPlane()
	h.Run(host.Program("berth-agent"), plane.JoinArgs("")...)
	if h.Runtime == host.Docker {
		agentFlags = append(agentFlags, "--runtime=docker")
	}
	c.client, c.plane, c.agent = plane.Client, []*host.Process{plane.Process}, h.Start(host.Program("berth-agent"), append(agentFlags, "--cgroup-root="+h.Cgroup)...)
	c.coldStart = awaitReadyNode(h, c.client).Sub(began).Seconds()
	return c
}

// startKubernetes lifts the rate limits, and runs no kube-proxy and no DNS, which Berth's agent has within it.
func startKubernetes(h *host.Host) *cluster {
	c := &cluster{machine: newMachine(h, "k8s.io")}
	prepareForKubelet(h)
	began := time.Now()
	k := h.StartDurableKubernetes()
	h.Write("/etc/kubernetes/kubelet.yaml", fmt.Sprintf(`# Read as JSON without this line.
{
		apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
		cgroupDriver: cgroupfs, cgroupRoot: %q, failSwapOn: false, oomScoreAdj: 0, maxOpenFiles: 20000, volumePluginDir: /etc/kubernetes/plugins,
		kubeAPIQPS: 1000, kubeAPIBurst: 1000, eventRecordQPS: 0, authentication: {x509: {clientCAFile: %q}}}`, h.Cgroup, k.CAFile))
	c.agent = h.Start(host.KubernetesProgram("kubelet"), "--config=/etc/kubernetes/kubelet.yaml", "--node-ip="+host.NodeIP, "--kubeconfig="+k.NodeKubeconfig(host.NodeName))
	controllers := k.LaunchControllers()
	c.client, c.plane = k.Client, append(controllers, k.Process, k.Etcd)
	c.coldStart = awaitReadyNode(h, c.client).Sub(began).Seconds()
	k.AwaitControllers()
	return c
}

// prepareForKubelet keeps it from the real machine: it would set kernel parameters for all of that, and write to its /var/log.
func prepareForKubelet(h *host.Host) {
	h.Shell(`cd "$1"
		mkdir log && mount --bind log /var/log
		for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
			file=$(mktemp -p .) && echo "${setting#*=}" >"$file" && mount --bind "$file" "/proc/sys/${setting%=*}"
		done
		if [ -e /sys/fs/cgroup/cgroup.controllers ]; then mkdir "/sys/fs/cgroup$2"; exit; fi
		for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$2"; done
		for file in cpus mems; do cat "/sys/fs/cgroup/cpuset/cpuset.$file" >"/sys/fs/cgroup/cpuset$2/cpuset.$file"; done`, h.Dir, h.Cgroup)
}
