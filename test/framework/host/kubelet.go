package host

import (
	"fmt"
	"os"
)

// PrepareForKubelet keeps it from the real machine: it would set kernel parameters for all of that.
func (h *Host) PrepareForKubelet() {
	h.Shell(`cd "$1"
		for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
			file=$(mktemp -p .) && echo "${setting#*=}" >"$file" && mount --bind "$file" "/proc/sys/${setting%=*}"
		done
		if [ -e /sys/fs/cgroup/cgroup.controllers ]; then mkdir -p "/sys/fs/cgroup$2"; exit; fi
		for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$2"; done
		for group in "${2%/*}" "$2"; do
			[ -z "$group" ] || for file in cpus mems; do cat "/sys/fs/cgroup/cpuset/cpuset.$file" >"/sys/fs/cgroup/cpuset$group/cpuset.$file"; done
		done`, h.Dir, h.Cgroup)
}

// StartCRI starts containerd as a kubelet needs it, on a host without a runtime.
func (h *Host) StartCRI(pauseImage, cniDir string) *Process {
	h.Write("/etc/containerd/config.toml", fmt.Sprintf(`version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = %q
		restrict_oom_score_adj = true
		containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
		containerd.runtimes.test-handler.runtime_type = "io.containerd.runc.v2"
		cni = {bin_dir = %q, conf_dir = %q}`, pauseImage, h.CNIPlugins(), cniDir))
	containerd := h.Start("containerd", "--log-level=warn")
	h.Eventually(func() error { _, err := h.Try("ctr", "version"); return err })
	return containerd
}

// StartKubelet comes after PrepareForKubelet and StartCRI. It lifts the rate limits.
func (h *Host) StartKubelet(kubeconfig, caFile, nodeIP string) *Process {
	h.Write("/etc/kubernetes/kubelet.yaml", fmt.Sprintf(`# Read as JSON without this line.
{
		apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
		cgroupDriver: cgroupfs, cgroupRoot: %q, failSwapOn: false, oomScoreAdj: 0, maxOpenFiles: 20000, volumePluginDir: /etc/kubernetes/plugins,
		kubeAPIQPS: 1000, kubeAPIBurst: 1000, eventRecordQPS: 0, authentication: {x509: {clientCAFile: %q}},
		evictionHard: {memory.available: 100Mi}, imageGCHighThresholdPercent: 100}`, h.Cgroup, caFile))
	return h.Start(KubernetesProgram("kubelet"), "--config=/etc/kubernetes/kubelet.yaml", "--node-ip="+nodeIP, "--kubeconfig="+kubeconfig)
}

// CNIPlugins is the folder that has the machine's.
func (h *Host) CNIPlugins() string {
	for _, folder := range []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"} {
		if _, err := os.Stat(folder + "/bridge"); err == nil {
			return folder
		}
	}
	h.T.Fatal("the CNI plugins are missing")
	return ""
}
