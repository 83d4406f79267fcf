package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"berth/test/framework/host"
)

const prometheusAddress = "127.0.0.1:9090"

func TestPrometheusScrapesWhatAPodUses(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		startPrometheus(h)
		container := h.Container("app", "run", "--port=80")
		container.Resources.Limits = v1.ResourceList{v1.ResourceCPU: resource.MustParse("200m"), v1.ResourceMemory: resource.MustParse("128Mi")}
		container.ReadinessProbe = &v1.Probe{PeriodSeconds: 1, ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Path: "/name", Port: intstr.FromInt32(80)}}}
		container.VolumeMounts = append(container.VolumeMounts, v1.VolumeMount{Name: "disk", MountPath: "/disk"}, v1.VolumeMount{Name: "memory", MountPath: "/memory"})
		pod := h.Pod("app", container, h.Container("idle"))
		pod.Spec.Volumes = append(pod.Spec.Volumes,
			v1.Volume{Name: "disk", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}},
			v1.Volume{Name: "memory", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}}})
		h.Apply(pod)
		h.AwaitReady("app")
		for _, file := range []string{"/disk/file=3", "/memory/file=2", "/file=5"} {
			h.Evidence.Ask("app", "fill", file)
		}
		h.Evidence.Ask("app", "print", "1-20000")
		h.Evidence.Ask("app", "allocate", "40")
		h.Evidence.Ask("app", "burn", "on")

		const mebibyte, name = 1 << 20, `namespace="default",pod="app-` + host.NodeName + `"`
		for _, job := range []string{"resource", "cadvisor"} {
			of := fmt.Sprintf(`{job=%q,%s,container="app"}`, job, name)
			awaitQuery(h, "rate(container_cpu_usage_seconds_total"+of+"[4s])", 0.05, 0.3)
			awaitQuery(h, "container_memory_working_set_bytes"+of, 40*mebibyte, 100*mebibyte)
		}
		awaitQuery(h, `rate(container_cpu_usage_seconds_total{job="cadvisor",container="idle",image!=""}[4s])`, 0, 0.02)
		awaitQuery(h, `pod_memory_working_set_bytes{`+name+`}`, 40*mebibyte, 120*mebibyte)
		awaitQuery(h, `container_memory_working_set_bytes{job="cadvisor",container="",`+name+`}`, 40*mebibyte, 120*mebibyte)
		awaitQuery(h, `container_spec_memory_limit_bytes{container="app"}`, 128*mebibyte, 128*mebibyte)
		awaitQuery(h, `container_spec_cpu_quota{container="app"} / container_spec_cpu_period`, 0.2, 0.2)
		awaitQuery(h, `container_cpu_cfs_throttled_periods_total{container="app"} / container_cpu_cfs_periods_total`, 0.01, 1)
		awaitQuery(h, `rate(container_network_receive_bytes_total{interface="eth0",`+name+`}[4s])`, 100, 1e5)
		awaitQuery(h, `increase(prober_probe_total{probe_type="Readiness",result="successful",container="app",`+name+`}[4s])`, 1, 8)
		awaitQuery(h, `histogram_quantile(0.5, prober_probe_duration_seconds_bucket{container="app"})`, 0.0001, 1)
		awaitQuery(h, `node_memory_working_set_bytes / on() machine_memory_bytes`, 0.001, 1)
		awaitQuery(h, `sum(resource_scrape_error or container_scrape_error)`, 0, 0)
		awaitQuery(h, `sum(up)`, 3, 3)
		checkSummary(h)

		// The first answer after a restart has the pod.
		agent.Crash(func() {})
		h.Contains(h.Status("/metrics/resource"), `container_memory_working_set_bytes{container="app",`+name+`}`)
		h.Delete("app")
		h.AwaitGone("app")
		h.Lacks(h.Status("/metrics/resource")+h.Status("/metrics/cadvisor")+h.Status("/metrics/probes")+h.Status("/stats/summary"), "app-"+host.NodeName)
	})
}

func startPrometheus(h *host.Host) {
	config := "global: {scrape_interval: 1s}\nscrape_configs:\n"
	for _, job := range []string{"resource", "cadvisor", "probes"} {
		config += fmt.Sprintf("- {job_name: %[1]s, metrics_path: /metrics/%[1]s, static_configs: [{targets: [%q]}]}\n", job, strings.TrimPrefix(host.StatusURL, "http://"))
	}
	h.Write(h.Dir+"/prometheus.yaml", config)
	h.Start(host.Program("prometheus"), "--config.file="+h.Dir+"/prometheus.yaml", "--storage.tsdb.path="+h.Dir+"/tsdb", "--web.listen-address="+prometheusAddress)
}

// awaitQuery waits until a query gives one series, with a value in the range.
func awaitQuery(h *host.Host, query string, least, most float64) {
	h.T.Helper()
	h.Eventually(func() error {
		body, err := h.Get("http://" + prometheusAddress + "/api/v1/query?query=" + url.QueryEscape(query))
		var answer struct {
			Data struct {
				Result []struct{ Value [2]json.Number }
			}
		}
		if err == nil && json.Unmarshal([]byte(body), &answer) == nil && len(answer.Data.Result) == 1 {
			if value, _ := strconv.ParseFloat(answer.Data.Result[0].Value[1].String(), 64); value >= least && value <= most {
				return nil
			}
		}
		return fmt.Errorf("%s gives %s (%v), want one value from %v to %v", query, body, err, least, most)
	})
}

func checkSummary(h *host.Host) {
	var summary stats.Summary
	h.Must(json.Unmarshal([]byte(h.Status("/stats/summary")), &summary))
	node, pod := summary.Node, summary.Pods[0]
	app := pod.Containers[0]
	volume := func(name string) *uint64 {
		return pod.VolumeStats[slices.IndexFunc(pod.VolumeStats, func(v stats.VolumeStats) bool { return v.Name == name })].UsedBytes
	}
	const mebibyte, plenty = 1 << 20, 1 << 60
	for _, figure := range []struct {
		name        string
		value       *uint64
		least, most uint64
	}{
		{"the container's rate", app.CPU.UsageNanoCores, 2e7, 3e8},
		{"the pod's rate", pod.CPU.UsageNanoCores, 2e7, 3e8},
		{"the node's rate", node.CPU.UsageNanoCores, 2e7, plenty},
		{"the memory below the limit", app.Memory.AvailableBytes, 28 * mebibyte, 88 * mebibyte},
		{"the container's own files", app.Rootfs.UsedBytes, 5 * mebibyte, 6 * mebibyte},
		{"the emptyDir", volume("disk"), 3 * mebibyte, 4 * mebibyte},
		{"the emptyDir in memory", volume("memory"), 2 * mebibyte, 3 * mebibyte},
		{"the ephemeral storage", pod.EphemeralStorage.UsedBytes, 8 * mebibyte, 18 * mebibyte},
		{"the received bytes", pod.Network.RxBytes, 100, mebibyte},
		{"the processes", pod.ProcessStats.ProcessCount, 2, 2},
		{"the node's disk", node.Fs.AvailableBytes, 1, plenty},
		{"the images' disk", node.Runtime.ImageFs.CapacityBytes, 1, plenty},
	} {
		if *figure.value < figure.least || *figure.value > figure.most {
			h.T.Errorf("%s: got %d, want from %d to %d", figure.name, *figure.value, figure.least, figure.most)
		}
	}
	if (app.Logs == nil) != (h.Runtime == host.Docker) || app.Logs != nil && *app.Logs.UsedBytes < mebibyte {
		h.T.Errorf("a log of 2 MB shows as %s", host.JSON(h, app.Logs))
	}
	h.Lacks(h.Status("/stats/summary?only_cpu_and_memory=true"), "rootfs", "network", "volume")
}
