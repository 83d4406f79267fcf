package control

import (
	"time"

	"berth/status"
)

func (s Server) rows() (rows []PodRow) {
	for _, pod := range s.Store.DescribeAll() {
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
		if pod.Waits {
			row.Why = pod.Summary
		}
		if pod.State != status.StateGone {
			rows = append(rows, row)
		}
	}
	return rows
}
