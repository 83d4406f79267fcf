package control

import (
	"strings"
	"time"

	"berth/internal/agent/desired"
	"berth/status"
)

func rowsOf(pods []status.Description) (rows []PodRow) {
	for _, pod := range pods {
		if pod.State != status.StateGone {
			rows = append(rows, rowOf(pod))
		}
	}
	return rows
}

func rowOf(pod status.Description) PodRow {
	row := PodRow{
		Namespace:  pod.Namespace,
		Name:       pod.Name,
		State:      pod.State,
		IP:         pod.IP,
		Ready:      pod.Ready,
		Containers: pod.Containers,
		Restarts:   pod.Restarts,
		Started:    pod.Created,
		CPU:        time.Duration(pod.CPUSeconds * float64(time.Second)),
		Memory:     pod.MemoryBytes,
	}
	if pod.Source == desired.SourceLocal && pod.Owner.Kind != "" {
		row.Workload = strings.ToLower(pod.Owner.Kind) + "/" + pod.Owner.Name
	}
	if pod.Waits {
		row.Why = pod.Summary
	}
	return row
}
