package volumes

import (
	"testing"

	"berth/test/framework/browser"
	"berth/test/framework/host"
)

func TestANearlyFullVolumeIsFlaggedUntilItsClaimGrows(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := &cluster{h: h, ControlPlane: h.StartControlPlane()}
		c.pods = h.PodsOf(c.Client)
		h.Run(host.Program("berth-agent"), c.JoinArgs("")...)
		h.StartAgent("--volume-stats-agg-period=200ms")
		c.claim("data", "")
		c.run(c.pod("db", "data", ""))
		h.Evidence.Ask("db", "fill", "/data/table=9")

		const series = `{namespace="default",persistentvolumeclaim="data"} `
		h.AwaitStatus("/volumes", `"nearlyFull": true`)
		h.AwaitStatus("/metrics", "kubelet_volume_stats_capacity_bytes"+series+"1.048576e+07", "kubelet_volume_stats_used_bytes"+series+"9.4")
		c.AwaitKubectl("get --raw /api/v1/nodes/"+host.NodeName+"/proxy/stats/summary", `"capacityBytes":10485760,"usedBytes":94`, `"pvcRef":{"name":"data"`)
		c.AwaitKubectl("describe pvc data", "VolumeNearlyFull", "over 90% full")
		h.Contains(h.Run(host.Program("berth-agent"), "volumes"), "9.0Mi  10.0Mi  default/db", "nearly full")
		page := browser.Open(h)
		page.Visit(host.StatusURL)
		page.AwaitText(".volume.bad", "default/data", "Nearly full", "9.0 MiB of 10.0 MiB", "pod default/db")

		c.Kubectl("patch", "pvc", "data", "-p", `{"spec": {"resources": {"requests": {"storage": "1Gi"}}}}`)
		c.AwaitKubectl("get pvc data", "Bound", " 1Gi ")
		page.AwaitText(".volume.good", "Bound", "9.0 MiB of 1.0 GiB")
		host.Equal(h, "the console's complaints", len(page.Complaints()), 0)
		h.Evidence.Undisturbed("db")
	})
}
