package eviction

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/host/pressure"
	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
)

// ImageCollector removes unused images. short reports whether their disk is below an eviction threshold.
type ImageCollector interface {
	NeedsImageCollection(imageDir string, short func() bool) bool
	CollectImages(ctx context.Context, imageDir string, short func() bool, wanted func(reference string) bool)
}

// disks says where the images are.
type disks struct {
	// imageDir is "" until the runtime has told it.
	imageDir string
	// shared means that the root folder and the images are on one file system.
	shared bool
}

// holdImages reports whether a signal is of the disk with the images and the containers' layers.
func (d disks) holdImages(signal pressure.Signal) bool {
	return signal == pressure.ImageBytes || signal == pressure.ImageInodes || (d.shared && signal != pressure.Memory)
}

// holdFolders reports whether a signal is of the disk with the pods' folders.
func (d disks) holdFolders(signal pressure.Signal) bool {
	return signal == pressure.NodeBytes || signal == pressure.NodeInodes || (d.shared && signal != pressure.Memory)
}

// findImageDir leaves it unknown after a failure, and the next round asks again.
func (m *Manager) findImageDir(ctx context.Context) {
	if m.disks.imageDir != "" {
		return
	}
	dir, err := m.options.Runtime.ImageDir(ctx)
	shared := false
	if err == nil {
		shared, err = pressure.SameFileSystem(m.options.Root, dir)
	}
	if err != nil {
		m.options.Log.Debug("cannot find the images' disk", "error", err)
		return
	}
	m.disks = disks{imageDir: dir, shared: shared}
}

func (m *Manager) collectImages(ctx context.Context, inventory Inventory) {
	short := func() bool {
		return slices.ContainsFunc(m.measureShortages(), func(s pressure.Shortage) bool { return m.disks.holdImages(s.Signal) })
	}
	if m.disks.imageDir == "" || !m.options.Images.NeedsImageCollection(m.disks.imageDir, short) {
		return
	}
	if inventory.Incomplete && inventory.IncompleteReason != m.loggedUnknownSource {
		m.options.Log.Warn("no image is collected, as a pod may need it", "cause", inventory.IncompleteReason)
	}
	m.loggedUnknownSource = inventory.IncompleteReason
	if inventory.Incomplete {
		return
	}
	wanted := sets.New[string]()
	for _, pod := range inventory.Pods {
		if pod.Desired == nil {
			continue
		}
		for container := range podspec.AllContainers(&pod.Desired.Spec) {
			wanted.Insert(m.options.ImageNames(container.Image)...)
		}
		for _, mounted := range volume.MountedImages(pod.Desired) {
			wanted.Insert(m.options.ImageNames(mounted.Image.Reference)...)
		}
	}
	m.options.Images.CollectImages(ctx, m.disks.imageDir, short, wanted.Has)
}
