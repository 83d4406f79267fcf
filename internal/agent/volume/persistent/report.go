package persistent

import (
	"fmt"
	"slices"
	"time"

	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
)

// Report is one volume on the node, as the status endpoint shows it.
type Report struct {
	// Name is the PersistentVolume's, or else an NFS export, or a folder's in the trash.
	Name string      `json:"name"`
	Kind volume.Kind `json:"kind"`
	// Namespace and Claim are empty for an NFS export that a pod names itself.
	Namespace string           `json:"namespace,omitempty"`
	Claim     string           `json:"claim,omitempty"`
	State     localstore.State `json:"state"`
	Path      string           `json:"path"`
	// Pods are NAMESPACE/NAME of those that have it.
	Pods      []string  `json:"pods,omitempty"`
	SizeBytes int64     `json:"sizeBytes,omitempty"`
	TrashedAt time.Time `json:"trashedAt,omitzero"`
	// PurgeAt is when the trash gives it up.
	PurgeAt time.Time `json:"purgeAt,omitzero"`
	Usage

	Uses  []volume.Use `json:"-"`
	entry localstore.Entry
}

// Usage is a volume's last measurement.
type Usage struct {
	// MeasuredAt is zero before the first.
	MeasuredAt time.Time `json:"measuredAt,omitzero"`
	// CapacityBytes is the size, or that of the file system if the volume has one to itself.
	CapacityBytes int64 `json:"capacityBytes"`
	UsedBytes     int64 `json:"usedBytes"`
	// AvailableBytes is what is left of the size, or of the disk if that is less.
	AvailableBytes int64 `json:"availableBytes"`
	UsedInodes     int64 `json:"usedInodes"`
	// Enforced means that a write past the size fails.
	Enforced   bool `json:"enforced"`
	NearlyFull bool `json:"nearlyFull"`
	// Problem says why it cannot be measured.
	Problem string `json:"problem,omitempty"`
}

// Measured reports whether the figures mean anything.
func (u Usage) Measured() bool { return !u.MeasuredAt.IsZero() && u.Problem == "" }

// Reports lists the store's entries, and the other volumes that pods have. It measures nothing.
func Reports(store localstore.Store, trashTTL time.Duration) ([]Report, error) {
	entries, err := store.Entries()
	if err != nil {
		return nil, err
	}
	uses, err := store.Pods.Uses()
	if err != nil {
		return nil, err
	}
	reports := []Report{}
	for _, entry := range entries {
		report := Report{
			Name:      entry.Name,
			Kind:      volume.KindLocalPath,
			Namespace: entry.Namespace,
			Claim:     entry.Claim,
			State:     entry.State,
			Path:      entry.Data(),
			SizeBytes: entry.Size,
			entry:     entry,
		}
		if entry.State == localstore.InTrash {
			report.TrashedAt = entry.Trashed.At
			report.PurgeAt = entry.Trashed.At.Add(trashTTL)
		}
		reports = append(reports, report)
	}
	for _, use := range uses {
		if !use.Ready {
			continue
		}
		i := slices.IndexFunc(reports, func(r Report) bool { return r.Name == use.Source && r.Path == use.Path })
		if i < 0 {
			i = len(reports)
			reports = append(reports, reportOf(use))
		}
		reports[i].Uses = append(reports[i].Uses, use)
		reports[i].Pods = append(reports[i].Pods, use.Pod.String())
	}
	return reports, nil
}

func reportOf(use volume.Use) Report {
	report := Report{Name: use.Source, Kind: use.Kind, Claim: use.Claim, State: localstore.Bound, Path: use.Path, SizeBytes: use.Size}
	if use.Claim != "" {
		report.Namespace = use.Pod.Namespace
	}
	return report
}

// Title names the volume as its user knows it.
func (r Report) Title() string {
	if r.Claim == "" {
		return "volume " + r.Name
	}
	return "the volume of claim " + r.Namespace + "/" + r.Claim
}

// FormatBytes spells an amount with Kubernetes' units.
func FormatBytes(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%.1fMi", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1fGi", float64(bytes)/(1<<30))
}
