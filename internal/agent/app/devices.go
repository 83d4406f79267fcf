package app

import (
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/cdi"
	"berth/internal/agent/host/pathwatch"
	"berth/internal/statefile"
	"berth/status"
)

// deviceKindsFile keeps every kind of CDI device that the node has had. One whose file is gone must count as none,
// and not as a resource that an administrator has put on the Node.
func deviceKindsFile(root string) statefile.File[[]v1.ResourceName] {
	return statefile.File[[]v1.ResourceName]{Path: filepath.Join(sourcesDir(root), "device-kinds.json")}
}

// deviceWatcher tells the manager and the status store of the machine's CDI devices.
type deviceWatcher struct {
	agent *agent
	last  cdi.Inventory
	// hadProblem spares a machine without bad files a line about them.
	hadProblem bool
}

// newDeviceWatcher reads them once, as the manager must know them before it admits a pod.
func (a *agent) newDeviceWatcher() *deviceWatcher {
	w := &deviceWatcher{agent: a, last: cdi.Inventory{}}
	kinds, _, err := deviceKindsFile(a.Root).Load()
	if err != nil {
		a.log.Warn("cannot tell which kinds of devices the node has had", "error", err)
	}
	for _, kind := range kinds {
		w.last[kind] = nil
	}
	w.publish(w.read())
	return w
}

func (w *deviceWatcher) read() cdi.Inventory {
	a := w.agent
	inventory, err := a.Policy.Devices.Inventory()
	if err != nil || w.hadProblem {
		a.reportImpairment(status.BadDeviceFiles(), "the devices of a CDI file cannot be used")(err)
		w.hadProblem = true
	}
	for kind := range w.last {
		if _, described := inventory[kind]; !described {
			inventory[kind] = nil
		}
	}
	return inventory
}

func (w *deviceWatcher) publish(inventory cdi.Inventory) {
	a := w.agent
	if len(inventory) > len(w.last) {
		if err := deviceKindsFile(a.Root).SaveDurably(slices.Sorted(maps.Keys(inventory))); err != nil {
			a.log.Warn("cannot store which kinds of devices the node has", "error", err)
		}
	}
	w.last = inventory
	a.manager.SetDevices(inventory)
	a.status.SetDevices(inventory.Resources())
}

// run follows the files and the devices' nodes until ctx ends.
func (w *deviceWatcher) run(ctx context.Context) {
	a := w.agent
	watcher := pathwatch.New(a.log, cdi.IsSpecFile)
	defer watcher.Close()
	for {
		for _, dir := range a.Policy.Devices.Dirs {
			watcher.Directory(watcher.Follow(dir))
		}
		for _, devices := range w.last {
			for _, device := range devices {
				for _, path := range device.Nodes {
					watcher.Follow(path)
				}
			}
		}
		watcher.DropUnused()
		// A change has another round, which watches the new nodes.
		if inventory := w.read(); !reflect.DeepEqual(inventory, w.last) {
			w.publish(inventory)
			a.manager.Retry()
		} else if !watcher.Wait(ctx, nil, a.Resync) {
			return
		}
	}
}
