// Package cdi reads the files of the Container Device Interface, in which a vendor's tool describes the machine's devices.
// A file's kind, such as nvidia.com/gpu, is the resource that pods request.
package cdi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	specs "tags.cncf.io/container-device-interface/specs-go"
)

// Specs are the folders of those files. A device in a later one replaces that of its name in an earlier one.
type Specs struct{ Dirs []string }

// Inventory has the devices of each kind.
type Inventory map[v1.ResourceName][]Device

// Device is one that a pod can have to itself.
type Device struct {
	// Name includes the kind, as in nvidia.com/gpu=0.
	Name string
	// Nodes are its paths on the machine, and Missing is the first that does not exist, or "".
	Nodes   []string
	Missing string
}

// Resources counts the devices. One that is missing is not allocatable.
func (inventory Inventory) Resources() (capacity, allocatable v1.ResourceList) {
	capacity, allocatable = v1.ResourceList{}, v1.ResourceList{}
	for kind, devices := range inventory {
		capacity[kind] = *resource.NewQuantity(int64(len(devices)), resource.DecimalSI)
		allocatable[kind] = *resource.NewQuantity(int64(len(inventory.Present(kind))), resource.DecimalSI)
	}
	return capacity, allocatable
}

// Present names the devices of a kind that are not missing.
func (inventory Inventory) Present(kind v1.ResourceName) (names []string) {
	for _, device := range inventory[kind] {
		if device.Missing == "" {
			names = append(names, device.Name)
		}
	}
	return names
}

// KindOf is that in a device's name.
func KindOf(name string) v1.ResourceName {
	kind, _, _ := strings.Cut(name, "=")
	return v1.ResourceName(kind)
}

// Inventory leaves out the files that it reports as bad.
// NVIDIA's toolkit lists each GPU under several names, and all of them together as "all". Each counts once.
func (s Specs) Inventory() (Inventory, error) {
	described, err := s.read()
	listedSingly := sets.New[v1.ResourceName]()
	for _, each := range described {
		if !each.isAll() {
			listedSingly.Insert(KindOf(each.name))
		}
	}
	inventory, counted := Inventory{}, sets.New[string]()
	for _, each := range described {
		kind, own := KindOf(each.name), hostPaths(each.own)
		identity := fmt.Sprintf("%s %q", kind, own)
		if len(own) > 0 && counted.Has(identity) || each.isAll() && listedSingly.Has(kind) {
			continue
		}
		counted.Insert(identity)
		nodes := slices.Concat(own, hostPaths(*each.shared))
		inventory[kind] = append(inventory[kind], Device{Name: each.name, Nodes: nodes, Missing: firstMissing(nodes)})
	}
	return inventory, err
}

func hostPaths(edits specs.ContainerEdits) (paths []string) {
	for _, node := range edits.DeviceNodes {
		paths = append(paths, cmp.Or(node.HostPath, node.Path))
	}
	slices.Sort(paths)
	return paths
}

func firstMissing(paths []string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return path
		}
	}
	return ""
}

// Edits returns what some devices add to a container: once what each of their files has for all its devices, and then their own.
func (s Specs) Edits(names []string) (edits []specs.ContainerEdits, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	described, problem := s.read()
	files := sets.New[*specs.ContainerEdits]()
	for _, name := range names {
		i := slices.IndexFunc(described, func(each description) bool { return each.name == name })
		if i < 0 {
			return nil, errors.Join(fmt.Errorf("device %s is missing from the files in %s; generate them again", name, strings.Join(s.Dirs, " and ")), problem)
		}
		device := described[i]
		if path := firstMissing(slices.Concat(hostPaths(device.own), hostPaths(*device.shared))); path != "" {
			return nil, fmt.Errorf("device %s is missing its %s; attach it, or load its driver", name, path)
		}
		if !files.Has(device.shared) {
			files.Insert(device.shared)
			edits = append(edits, *device.shared)
		}
		edits = append(edits, device.own)
	}
	return edits, nil
}
