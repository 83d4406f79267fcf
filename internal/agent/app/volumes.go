package app

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/localplane"
	"berth/internal/agent/settings"
	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
	"berth/internal/agent/volume/persistent"
	"berth/internal/api/localpath"
	"berth/status"
)

// VolumeStore is the machine's. It needs no agent, and nothing of the root folder.
func VolumeStore(s settings.Volumes) localstore.Store {
	return localstore.Store{Dir: s.VolumesDir, Pods: volume.Layout{RunDir: runDir}}
}

func (a *agent) newMounter() *persistent.Mounter {
	store := localstore.Store{Dir: a.VolumesDir, Pods: podLayout(a.Root)}
	mounter := &persistent.Mounter{Store: store, Monitor: persistent.NewMonitor(persistent.MonitorOptions{
		Store:    store,
		Period:   a.VolumeStatsPeriod,
		TrashTTL: a.TrashTTL,
		Lost:     func(pod types.UID, message string) { a.manager.VolumeLost(pod, message) },
		Warn:     a.warnOfVolume,
		Log:      a.log,
	})}
	newKeeper := func(volumes persistent.Volumes, owns func(string) bool) *persistent.Keeper {
		return persistent.NewKeeper(persistent.KeeperOptions{Store: store, Volumes: volumes, Owns: owns, Node: a.NodeName, TrashTTL: a.TrashTTL, Log: a.log})
	}
	// Imported data that no claim has taken has no volume's name, and one of the two must expire it from the trash.
	mounter.Local = newKeeper(localplane.Volumes{Plane: a.localPlane}, func(name string) bool {
		return localpath.IsLocal(name) || a.client == nil && !localpath.IsName(name)
	})
	if a.client != nil {
		mounter.Cluster = newKeeper(persistent.ClusterVolumes{Client: a.client, Node: a.NodeName}, func(name string) bool { return !localpath.IsLocal(name) })
	}
	return mounter
}

func (a *agent) warnOfVolume(use volume.Use, reason, message string) {
	pod := a.status.Entry(use.PodUID).Pod
	if pod == nil {
		return
	}
	a.status.Record(status.Event{Pod: pod, Type: v1.EventTypeWarning, Reason: reason, Message: message})
	if use.Claim != "" {
		claim := &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: use.Claim, UID: use.ClaimUID}
		a.status.Record(status.Event{Other: claim, Type: v1.EventTypeWarning, Reason: reason, Message: message})
	}
}

// mentionVolumes is for a reset, which leaves them.
func (a *agent) mentionVolumes() {
	if entries, _ := a.volumes.Store.Entries(); len(entries) > 0 {
		fmt.Printf("The data in %s stays. berth-agent volumes lists it, and can delete it.\n", a.VolumesDir)
	}
}
