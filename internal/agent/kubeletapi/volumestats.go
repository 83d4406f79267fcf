package kubeletapi

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// volumeStats has the last measurements by pod, as a new one can take long.
func (s Server) volumeStats() map[types.UID][]stats.VolumeStats {
	byPod := map[types.UID][]stats.VolumeStats{}
	reports, _ := s.Volumes()
	for _, report := range reports {
		if !report.Measured() {
			continue
		}
		for _, use := range report.Uses {
			volume := stats.VolumeStats{Name: use.Volume, FsStats: stats.FsStats{
				Time:           metav1.NewTime(report.MeasuredAt),
				AvailableBytes: new(uint64(report.AvailableBytes)),
				CapacityBytes:  new(uint64(report.CapacityBytes)),
				UsedBytes:      new(uint64(report.UsedBytes)),
				InodesUsed:     new(uint64(report.UsedInodes)),
			}}
			if use.Claim != "" {
				volume.PVCRef = &stats.PVCReference{Namespace: use.Pod.Namespace, Name: use.Claim}
			}
			byPod[use.PodUID] = append(byPod[use.PodUID], volume)
		}
	}
	return byPod
}
