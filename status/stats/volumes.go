package stats

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// persistentVolumeStats has the last measurements by pod, as a new one can take long.
func (c *Collector) persistentVolumeStats() map[types.UID][]statsapi.VolumeStats {
	byPod := map[types.UID][]statsapi.VolumeStats{}
	reports, _ := c.options.Volumes()
	for _, report := range reports {
		if !report.Measured() {
			continue
		}
		for _, use := range report.Uses {
			volume := statsapi.VolumeStats{Name: use.Volume, FsStats: statsapi.FsStats{
				Time:           metav1.NewTime(report.MeasuredAt),
				AvailableBytes: count(report.AvailableBytes),
				CapacityBytes:  count(report.CapacityBytes),
				UsedBytes:      count(report.UsedBytes),
				InodesUsed:     count(report.UsedInodes),
			}}
			if use.Claim != "" {
				volume.PVCRef = &statsapi.PVCReference{Namespace: use.Pod.Namespace, Name: use.Claim}
			}
			byPod[use.PodUID] = append(byPod[use.PodUID], volume)
		}
	}
	return byPod
}
