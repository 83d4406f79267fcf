package runtime

import (
	"slices"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"
)

// Device is a character or block device of the node that a container may use.
type Device struct {
	Source string
	// Target is where the runtime makes a node for it. It is "" for one that a Mount brings.
	Target string
	// Access has the letters r, w and m, for mknod.
	Access string
}

// DeviceAccess is that through a mount.
func DeviceAccess(readOnly bool) string {
	if readOnly {
		return "r"
	}
	return "rw"
}

// DeviceNames are the CDI devices that a pod holds, as in vendor.com/gpu=0, with commas between them.
type DeviceNames string

// JoinDevices is the reverse of List.
func JoinDevices(names []string) DeviceNames { return DeviceNames(strings.Join(names, ",")) }

// List keeps their order.
func (d DeviceNames) List() []string {
	return strings.FieldsFunc(string(d), func(r rune) bool { return r == ',' })
}

// CDI is what some devices' descriptions add to a container.
type CDI struct {
	Names   []string
	Env     []string
	Mounts  []Mount
	Devices []Device
	Groups  []int64
	// Hooks are programs of the node that runc runs as it makes the container.
	Hooks []specs.Hook
}

// WithCDI returns the spec with all that but the hooks.
func (s ContainerSpec) WithCDI() ContainerSpec {
	s.Env = slices.Concat(s.Env, s.CDI.Env)
	s.Mounts = slices.Concat(s.Mounts, s.CDI.Mounts)
	s.Devices = slices.Concat(s.Devices, s.CDI.Devices)
	s.Security.Groups = slices.Concat(s.Security.Groups, s.CDI.Groups)
	return s
}
