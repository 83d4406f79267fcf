package docker

import (
	"fmt"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"berth/runtime"
)

// withCDI leaves the devices that have hooks to Docker, whose API takes no hook.
func (d *daemon) withCDI(spec runtime.ContainerSpec) (runtime.ContainerSpec, []container.DeviceRequest, error) {
	switch {
	case len(spec.CDI.Hooks) == 0:
		return spec.WithCDI(), nil, nil
	case d.cdi:
		return spec, []container.DeviceRequest{{Driver: "cdi", DeviceIDs: spec.CDI.Names}}, nil
	}
	return spec, nil, fmt.Errorf(`device %s has hooks, which need Docker 25 or later with "features": {"cdi": true} in /etc/docker/daemon.json, or containerd`, spec.CDI.Names[0])
}

func addDevices(host *container.HostConfig, devices []runtime.Device) error {
	for _, device := range devices {
		if device.Target != "" {
			host.Devices = append(host.Devices, container.DeviceMapping{PathOnHost: device.Source, PathInContainer: device.Target, CgroupPermissions: device.Access})
			continue
		}
		var stat unix.Stat_t
		if err := unix.Stat(device.Source, &stat); err != nil {
			return fmt.Errorf("looking at the device %s: %w", device.Source, err)
		}
		kind := "c"
		if stat.Mode&unix.S_IFMT == unix.S_IFBLK {
			kind = "b"
		}
		host.DeviceCgroupRules = append(host.DeviceCgroupRules, fmt.Sprintf("%s %d:%d %s", kind, unix.Major(stat.Rdev), unix.Minor(stat.Rdev), device.Access))
	}
	return nil
}
