package httpapi

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/volume/persistent"
)

// volumeList is the answer of /volumes.
type volumeList struct {
	Volumes []persistent.Report `json:"volumes"`
	Error   string              `json:"error,omitempty"`
}

func (e Endpoint) volumeList() volumeList {
	reports, err := e.Volumes()
	if err != nil {
		return volumeList{Volumes: []persistent.Report{}, Error: err.Error()}
	}
	return volumeList{Volumes: reports}
}

func (e Endpoint) serveVolumes(w http.ResponseWriter, _ *http.Request) { writeJSON(w, e.volumeList()) }

// volumeGauges have the kubelet's names, which the usual alerts on full volumes look for.
type volumeGauges struct {
	endpoint                          Endpoint
	capacity, available, used, inodes *prometheus.Desc
}

func newVolumeGauges(endpoint Endpoint) volumeGauges {
	gauge := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("kubelet_volume_stats_"+name, help, []string{"namespace", "persistentvolumeclaim"}, nil)
	}
	return volumeGauges{
		endpoint:  endpoint,
		capacity:  gauge("capacity_bytes", "What a claim's volume may hold."),
		available: gauge("available_bytes", "What is left of a claim's size, or of its disk if that is less."),
		used:      gauge("used_bytes", "What a claim's volume holds."),
		inodes:    gauge("inodes_used", "Files and folders in a claim's volume."),
	}
}

func (g volumeGauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{g.capacity, g.available, g.used, g.inodes} {
		descriptions <- description
	}
}

func (g volumeGauges) Collect(samples chan<- prometheus.Metric) {
	// Each pod mounts an NFS volume for itself.
	sent := sets.New[types.NamespacedName]()
	for _, report := range g.endpoint.volumeList().Volumes {
		claim := types.NamespacedName{Namespace: report.Namespace, Name: report.Claim}
		if report.Claim == "" || len(report.Uses) == 0 || !report.Measured() || sent.Has(claim) {
			continue
		}
		sent.Insert(claim)
		send := func(description *prometheus.Desc, value int64) {
			samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), claim.Namespace, claim.Name)
		}
		send(g.capacity, report.CapacityBytes)
		send(g.available, report.AvailableBytes)
		send(g.used, report.UsedBytes)
		send(g.inodes, report.UsedInodes)
	}
}
