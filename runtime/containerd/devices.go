package containerd

import (
	"fmt"
	"slices"

	"github.com/containerd/containerd/v2/pkg/oci"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"berth/runtime"
)

func addDevices(s *specs.Spec, devices []runtime.Device) error {
	for _, wanted := range devices {
		device, err := oci.DeviceFromPath(wanted.Source)
		if err != nil {
			return fmt.Errorf("looking at the device %s: %w", wanted.Source, err)
		}
		s.Linux.Resources.Devices = append(s.Linux.Resources.Devices, specs.LinuxDeviceCgroup{
			Allow: true, Type: device.Type, Major: &device.Major, Minor: &device.Minor, Access: wanted.Access,
		})
		if wanted.Target == "" {
			continue
		}
		// The container's own user can then open it, as with other runtimes that read CDI.
		device.Path, device.UID, device.GID = wanted.Target, &s.Process.User.UID, &s.Process.User.GID
		s.Linux.Devices = append(slices.DeleteFunc(s.Linux.Devices, func(other specs.LinuxDevice) bool { return other.Path == device.Path }), *device)
	}
	return nil
}

func addHooks(s *specs.Spec, hooks []cdi.Hook) {
	if len(hooks) == 0 {
		return
	}
	s.Hooks = &specs.Hooks{}
	stages := map[string]*[]specs.Hook{
		// The one has replaced the other, and runs at the same point.
		"prestart": &s.Hooks.CreateRuntime, "createRuntime": &s.Hooks.CreateRuntime,
		"createContainer": &s.Hooks.CreateContainer, "startContainer": &s.Hooks.StartContainer,
		"poststart": &s.Hooks.Poststart, "poststop": &s.Hooks.Poststop,
	}
	for _, hook := range hooks {
		stage := stages[hook.HookName]
		*stage = append(*stage, specs.Hook{Path: hook.Path, Args: hook.Args, Env: hook.Env, Timeout: hook.Timeout})
	}
}
